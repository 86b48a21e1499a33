"""Analyzed files, and the entries that represent them in the collection's grid and table."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from agecam.collection.content_hash import ImageHashes
from agecam.collection.corrections import NO_CORRECTION, Correction
from agecam.collection.normalized_box import NormalizedBox
from agecam.core.types import Face, Result

# Low-confidence thresholds. Stricter values flag more errors, but also more correct labels.
MIN_GENDER_CONFIDENCE = 0.9  # probability of the more likely gender
WIDE_AGE_INTERVAL_YEARS = 25  # width of the 80% interval


@dataclass(frozen=True, slots=True)
class VideoAnalysis:
    """The per-frame data of an analyzed video.

    Attributes:
        results: One result per frame, for the exported table.
        thumbnails: JPEG data by track ID, kept in memory because seeking is slow.
    """

    results: tuple[Result, ...]
    thumbnails: Mapping[int, bytes]


@dataclass(frozen=True, slots=True, eq=False)
class AnalyzedFile:
    """A file with its uncorrected result. Instances compare by identity.

    Attributes:
        index: Index of the file in the directory listing.
        result: For a video, has each track's face from the frame in which its label settled.
        hashes: Set only for an image with faces.
        orientation: EXIF orientation, 1 to 8.
        video: Set only for a video.
    """

    index: int
    result: Result
    hashes: ImageHashes | None = None
    orientation: int = 1
    video: VideoAnalysis | None = None

    def compute_boxes(self) -> list[NormalizedBox]:
        """Return the normalized box of each face in `result`."""
        return [
            NormalizedBox.from_face(face, self.result.size_wh, self.orientation)
            for face in self.result.faces
        ]


@dataclass(slots=True, eq=False)
class Entry:
    """One face, or a file that has no face or could not be read. Instances compare by identity.

    Attributes:
        file: The file that the entry belongs to.
        prediction: The model's uncorrected face, or None if the entry stands for the file.
        correction: The user's correction. Change it with `set_correction`.
        face: The corrected face, or None if there is none or the user rejected it.
    """

    file: AnalyzedFile
    prediction: Face | None = None
    correction: Correction = NO_CORRECTION
    face: Face | None = field(init=False)

    def __post_init__(self) -> None:
        self.face = self.prediction

    def set_correction(self, correction: Correction) -> None:
        """Replace the correction and update `face`."""
        if self.prediction is None or correction.not_a_face:
            self.face = None
        else:
            self.face = correction.apply_to_face(self.prediction)
        self.correction = correction

    @property
    def source(self) -> str:
        """The path of the file."""
        return self.file.result.source

    @property
    def is_correctable(self) -> bool:
        """Whether the entry is a face in an image."""
        return self.prediction is not None and self.file.hashes is not None

    @property
    def is_error(self) -> bool:
        """Whether the entry stands for a read error."""
        return self.prediction is None and bool(self.file.result.error)

    @property
    def gender_confidence(self) -> float:
        """The probability of the more likely gender, or 1 if it is not a prediction."""
        face = self.face
        if face is None or self.correction.gender:
            return 1.0
        return max(face.p_female, 1 - face.p_female)

    @property
    def has_low_gender_confidence(self) -> bool:
        """Whether the predicted gender is uncertain or below `MIN_GENDER_CONFIDENCE`."""
        face = self.face
        if face is None or self.correction.gender:
            return False
        return face.gender == "uncertain" or self.gender_confidence < MIN_GENDER_CONFIDENCE

    @property
    def has_low_age_confidence(self) -> bool:
        """Whether the age interval spans at least `WIDE_AGE_INTERVAL_YEARS`."""
        face = self.face
        return face is not None and face.age_high - face.age_low >= WIDE_AGE_INTERVAL_YEARS

    @property
    def is_low_confidence(self) -> bool:
        """Whether the gender or the age has low confidence."""
        return self.has_low_gender_confidence or self.has_low_age_confidence

    @property
    def caption(self) -> str:
        """Short display text, such as "Female, 34" or "No face"."""
        face = self.face
        if face is not None:
            return f"{face.gender.capitalize()}, {face.age}"
        return "Unreadable" if self.is_error else self.status.capitalize()

    @property
    def status(self) -> str:
        """Display text for the table's Status column."""
        if self.prediction is None:
            return self.file.result.status if self.is_error else "no face"
        if self.correction.not_a_face:
            return "not a face"
        if self.correction:
            return f"{self.correction.corrected_fields.replace('+', ' and ')} corrected"
        return "low confidence" if self.is_low_confidence else "ok"


def create_entries(file: AnalyzedFile) -> list[Entry]:
    """Return one entry per face, plus one for the file if it has no face or has an error."""
    entries = [Entry(file, face) for face in file.result.faces]
    if file.result.error or not entries:
        entries.append(Entry(file))
    return entries
