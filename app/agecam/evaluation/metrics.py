"""Accuracy, calibration and age error, overall and by subgroup.

Rates are in percent, and ages and errors in years. A metric is None if no face has the label that
it needs. Intervals are two-sided, at 95% confidence, and treat the faces as independent.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import BaseModel

from agecam.evaluation.labels import LabeledImage
from agecam.evaluation.predictions import PredictionRecord

AGE_GROUP_STARTS = {"0-19": 0, "20-49": 20, "50+": 50}
"""The first year of each age group. They match the three experts of the MGA models."""

_ADULT_AGE = 18
_MAX_INFANT_AGE = 2
_CALIBRATION_BIN_COUNT = 10
_Z_95 = 1.96

Interval = tuple[float, float]


@dataclass(frozen=True)
class ScoredFace:
    """A label and the prediction for it."""

    label: LabeledImage
    prediction: PredictionRecord

    @property
    def is_gender_correct(self) -> bool:
        """Whether `p_female` is on the labeled side of 0.5, even if the gender is "uncertain"."""
        return (self.prediction.p_female > 0.5) == self.label.female

    @property
    def gender_confidence(self) -> float:
        """The probability of the more likely gender."""
        return max(self.prediction.p_female, 1 - self.prediction.p_female)

    @property
    def labeled_age(self) -> float:
        """The midpoint of the labeled age range, or NaN without one."""
        return sum(self.label.age_range) / 2 if self.label.age_range else math.nan

    @property
    def age_error(self) -> float:
        """The distance from the predicted age to the labeled range, or NaN without one."""
        if self.label.age_range is None:
            return math.nan
        age_min, age_max = self.label.age_range
        return max(age_min - self.prediction.age, self.prediction.age - age_max, 0)


class SubgroupMetrics(BaseModel):
    """The main metrics of a set of faces.

    Attributes:
        count: Number of faces.
        gender_accuracy: Rate of `ScoredFace.is_gender_correct`.
        gender_accuracy_ci: Its Wilson score interval.
        age_mae: Mean of `ScoredFace.age_error`.
        age_mae_ci: Its normal-approximation interval. It needs two faces.
    """

    count: int
    gender_accuracy: float | None = None
    gender_accuracy_ci: Interval | None = None
    age_mae: float | None = None
    age_mae_ci: Interval | None = None


class Metrics(SubgroupMetrics):
    """All metrics of a set of faces. The field names are the keys of `agecam evaluate --json`.

    Attributes:
        undetected_count: Labels with no detected face. Such a portrait is classified as a whole
            and scored. Such a box is not scored.
        worst_group_accuracy: The lowest gender accuracy in `by_group`.
        calibration_error: Expected calibration error of the gender, from 0 to 1.
        coverage: Rate of genders other than "uncertain".
        selective_accuracy: Gender accuracy on those faces.
        age_in_range: Rate of ages within the labeled range.
        age_interval_coverage: Rate of exact ages within the predicted 80% interval.
        minors_predicted_adult: Rate of ages of 18 or more among faces labeled under 18.
        infants_predicted_adult: The same among faces labeled 0 to 2.
        infant_median_age: Median predicted age of faces labeled 0 to 2.
        by_age: Metrics for each of `AGE_GROUP_STARTS`.
        by_gender: Metrics for each labeled gender.
        by_group: Metrics for each combination of the `group` column and the labeled gender.
    """

    undetected_count: int = 0
    worst_group_accuracy: float | None = None
    calibration_error: float | None = None
    coverage: float | None = None
    selective_accuracy: float | None = None
    age_in_range: float | None = None
    age_interval_coverage: float | None = None
    minors_predicted_adult: float | None = None
    infants_predicted_adult: float | None = None
    infant_median_age: float | None = None
    by_age: dict[str, SubgroupMetrics] = {}
    by_gender: dict[str, SubgroupMetrics] = {}
    by_group: dict[str, SubgroupMetrics] = {}


def pair_predictions(
    labels: Sequence[LabeledImage], records: Sequence[PredictionRecord | None]
) -> list[ScoredFace]:
    """Pair each label with the record at the same index, and omit those that have none."""
    pairs = zip(labels, records, strict=True)
    return [ScoredFace(label, record) for label, record in pairs if record]


def compute_metrics(
    labels: Sequence[LabeledImage], records: Sequence[PredictionRecord | None]
) -> Metrics:
    """Compute all metrics, from labels and the corresponding `PredictionRun.records`."""
    faces = pair_predictions(labels, records)
    by_group = _compute_subgroup_metrics(faces, _get_group_name)
    group_accuracies = [
        group.gender_accuracy for group in by_group.values() if group.gender_accuracy is not None
    ]
    return Metrics(
        **dict(_compute_main_metrics(faces)),
        **_compute_confidence_metrics(faces),
        **_compute_age_metrics(faces),
        undetected_count=sum(not (record and record.is_detected) for record in records),
        worst_group_accuracy=min(group_accuracies, default=None),
        by_age=_compute_subgroup_metrics(faces, _get_age_group_name),
        by_gender=_compute_subgroup_metrics(faces, _get_gender_name),
        by_group=by_group,
    )


def compute_calibration_error(confidences: np.ndarray, is_correct: np.ndarray) -> float | None:
    """Return the expected calibration error, over equal-width bins of confidence from 0.5 to 1.

    Args:
        confidences: Probability of the predicted gender, with shape (n,).
        is_correct: Whether that gender is the labeled one, with shape (n,).
    """
    if len(is_correct) == 0:
        return None
    bin_indices = ((confidences - 0.5) * 2 * _CALIBRATION_BIN_COUNT).astype(int)
    bin_indices = np.minimum(bin_indices, _CALIBRATION_BIN_COUNT - 1)
    bin_gaps = np.bincount(bin_indices, weights=confidences - is_correct)
    return round(float(np.abs(bin_gaps).sum() / len(is_correct)), 4)


def compute_wilson_interval(outcomes: Sequence[bool]) -> Interval | None:
    """Return the interval of a rate in percent. It remains valid for rates of 0% and 100%."""
    count = len(outcomes)
    if count == 0:
        return None
    rate = sum(outcomes) / count
    correction = _Z_95**2 / count
    center = (rate + correction / 2) / (1 + correction)
    margin = _Z_95 * math.sqrt((rate * (1 - rate) + correction / 4) / count) / (1 + correction)
    return round(100 * max(center - margin, 0), 2), round(100 * (center + margin), 2)


def _compute_main_metrics(faces: Sequence[ScoredFace]) -> SubgroupMetrics:
    gender_outcomes = [face.is_gender_correct for face in faces if face.label.female is not None]
    age_errors = [face.age_error for face in faces if face.label.age_range]
    return SubgroupMetrics(
        count=len(faces),
        gender_accuracy=_compute_rate(gender_outcomes),
        gender_accuracy_ci=compute_wilson_interval(gender_outcomes),
        age_mae=round(float(np.mean(age_errors)), 2) if age_errors else None,
        age_mae_ci=_compute_mean_interval(age_errors),
    )


def _compute_confidence_metrics(faces: Sequence[ScoredFace]) -> dict[str, Any]:
    faces = [face for face in faces if face.label.female is not None]
    confidences = np.array([face.gender_confidence for face in faces])
    is_correct = np.array([face.is_gender_correct for face in faces], bool)
    is_confident = np.array([face.prediction.gender != "uncertain" for face in faces], bool)
    return {
        "calibration_error": compute_calibration_error(confidences, is_correct),
        "coverage": _compute_rate(is_confident),
        "selective_accuracy": _compute_rate(is_correct[is_confident]),
    }


def _compute_age_metrics(faces: Sequence[ScoredFace]) -> dict[str, Any]:
    rows = [
        (*face.label.age_range, face.prediction.age_low, face.prediction.age_high)
        for face in faces
        if face.label.age_range
    ]
    label_min, label_max, interval_min, interval_max = np.array(rows).reshape(-1, 4).T
    ages = np.array([face.prediction.age for face in faces if face.label.age_range])
    is_in_interval = (interval_min <= label_min) & (label_max <= interval_max)
    infant_ages = ages[label_max <= _MAX_INFANT_AGE]
    return {
        "age_in_range": _compute_rate((label_min <= ages) & (ages <= label_max)),
        "age_interval_coverage": _compute_rate(is_in_interval[label_min == label_max]),
        "minors_predicted_adult": _compute_rate(ages[label_max < _ADULT_AGE] >= _ADULT_AGE),
        "infants_predicted_adult": _compute_rate(infant_ages >= _ADULT_AGE),
        "infant_median_age": float(np.median(infant_ages)) if len(infant_ages) else None,
    }


def _compute_subgroup_metrics(
    faces: Sequence[ScoredFace], get_name: Callable[[ScoredFace], str]
) -> dict[str, SubgroupMetrics]:
    """Group the faces by `get_name`, which returns "" for a face that is in no subgroup."""
    subgroups = defaultdict(list)
    for face in faces:
        subgroups[get_name(face)].append(face)
    return {name: _compute_main_metrics(subgroups[name]) for name in sorted(subgroups) if name}


def _get_gender_name(face: ScoredFace) -> str:
    return {True: "female", False: "male", None: ""}[face.label.female]


def _get_age_group_name(face: ScoredFace) -> str:
    names = [name for name, start in AGE_GROUP_STARTS.items() if face.labeled_age >= start]
    return names[-1] if names else ""


def _get_group_name(face: ScoredFace) -> str:
    if face.label.group and face.label.female is not None:
        return f"{face.label.group}, {_get_gender_name(face)}"
    return face.label.group


def _compute_rate(outcomes: Sequence[bool] | np.ndarray) -> float | None:
    return round(100 * float(np.mean(outcomes)), 2) if len(outcomes) else None


def _compute_mean_interval(errors: Sequence[float]) -> Interval | None:
    if len(errors) < 2:
        return None
    mean = float(np.mean(errors))
    margin = _Z_95 * float(np.std(errors, ddof=1)) / math.sqrt(len(errors))
    return round(max(mean - margin, 0), 2), round(mean + margin, 2)
