"""User corrections, and their application to the model's results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from agecam.core.types import Face, Gender, Result

MAX_AGE = 100
LABEL_FIELDS = ("gender", "age")
CORRECTION_FIELDS = (*LABEL_FIELDS, "not_a_face")

_P_FEMALE_BY_GENDER: dict[Gender, float] = {"female": 1.0, "male": 0.0, "uncertain": 0.5}

type FieldValues = Mapping[str, Any]
"""Values for some of `CORRECTION_FIELDS`, by field name."""


@dataclass(frozen=True, slots=True)
class Correction:
    """The user's overrides for one face. An instance that overrides nothing is falsy.

    Attributes:
        gender: Replaces the predicted gender, unless None.
        age: Replaces the predicted age in years, unless None.
        not_a_face: Whether the detection is a false positive.
        withdrawn_labels: The (field, value) pairs that the user once set and has since replaced
            or reset. They distinguish this user's outdated labels in a sidecar from other users'.

    Raises:
        ValueError: A field has the wrong type or is out of range.
    """

    gender: Gender | None = None
    age: int | None = None
    not_a_face: bool = False
    withdrawn_labels: frozenset[tuple[str, str | int]] = field(default=frozenset(), compare=False)

    def __post_init__(self) -> None:
        if self.gender not in (None, *_P_FEMALE_BY_GENDER):
            raise ValueError(f"gender must be female, male, uncertain or None; got {self.gender!r}")
        if self.age is not None and not (type(self.age) is int and 0 <= self.age <= MAX_AGE):
            raise ValueError(f"age must be an int from 0 to {MAX_AGE} or None; got {self.age!r}")
        if type(self.not_a_face) is not bool:
            raise ValueError(f"not_a_face must be a bool; got {self.not_a_face!r}")

    def __bool__(self) -> bool:
        return self.gender is not None or self.age is not None or self.not_a_face

    @property
    def corrected_fields(self) -> str:
        """The overridden labels as in the `corrected` column, such as "gender+age"."""
        return "+".join(name for name in LABEL_FIELDS if getattr(self, name) is not None)

    def apply_to_face(self, face: Face) -> Face:
        """Return `face` with the overridden labels. `not_a_face` is left to the caller."""
        if not (self or self.withdrawn_labels):
            return face
        labels: dict[str, Any] = {}
        if self.gender is not None:
            labels.update(gender=self.gender, p_female=_P_FEMALE_BY_GENDER[self.gender])
        if self.age is not None:
            labels.update(age=self.age, age_low=self.age, age_high=self.age)
        return replace(
            face, **labels, corrected=self.corrected_fields, withdrawn_labels=self.withdrawn_labels
        )


NO_CORRECTION = Correction()


def correct_result(result: Result, corrections: Sequence[Correction]) -> Result:
    """Return `result` with corrected labels, and with false positives in `rejected_faces`.

    Args:
        result: The model's result for one image.
        corrections: One correction per item of `result.faces`.
    """
    faces = []
    rejected_faces = []
    for face, correction in zip(result.faces, corrections, strict=True):
        if correction.not_a_face:
            rejected_faces.append(face)
        else:
            faces.append(correction.apply_to_face(face))
    return replace(result, faces=tuple(faces), rejected_faces=tuple(rejected_faces))
