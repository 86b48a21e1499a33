"""A model's output for one face, and its conversion to a label."""

import math
from dataclasses import dataclass

import numpy as np

from agecam.core.geometry import FaceBox
from agecam.core.types import Gender, Label

_AGE_INTERVAL_QUANTILES = (0.1, 0.9)

_FULL_QUALITY_FACE_SIZE = 96  # Pixels. A larger face gives no better prediction.
_PROFILE_PENALTY = 0.75  # Fraction of the quality that a full profile loses.
_MIN_QUALITY_SCORE = -3  # Lower detection logits are clipped, so that quality stays positive.


@dataclass(frozen=True, slots=True, eq=False)
class Prediction:
    """Gender and age distribution of one face.

    Attributes:
        gender_logit: Log odds that the face appears female.
        age_probabilities: Array of shape (101,), with the probability of each year from 0 to 100.
        weight: Weight among other predictions for the same face, from 0 to 1.
    """

    gender_logit: float
    age_probabilities: np.ndarray
    weight: float = 1.0

    @property
    def p_female(self) -> float:
        """Probability that the face appears female."""
        return 1 / (1 + math.exp(-self.gender_logit))

    def to_label(self, gender_threshold: float) -> Label:
        """Return the gender, the median age and the 80% age interval."""
        cumulative = self.age_probabilities.cumsum()
        median = int(cumulative.searchsorted(0.5))
        # A year is in the interval if its midpoint is. Including every year that touches the
        # interval would cover more than 80%.
        midpoints = cumulative - self.age_probabilities / 2
        start, stop = midpoints.searchsorted(_AGE_INTERVAL_QUANTILES).tolist()
        return Label(
            gender=classify_gender(self.p_female, gender_threshold),
            p_female=self.p_female,
            age=median,
            age_low=min(start, median),
            age_high=max(stop - 1, median),
        )


def classify_gender(p_female: float, gender_threshold: float) -> Gender:
    """Return "uncertain" unless the more probable gender reaches `gender_threshold`."""
    if max(p_female, 1 - p_female) < gender_threshold:
        return "uncertain"
    return "female" if p_female > 0.5 else "male"


def compute_box_quality(box: FaceBox) -> float:
    """Rate a face from 0 to 1 by its size, yaw and detection score."""
    size_factor = min(box.size / _FULL_QUALITY_FACE_SIZE, 1)
    pose_factor = 1 - _PROFILE_PENALTY * box.yaw**2
    return size_factor * pose_factor / (1 + math.exp(-max(box.score, _MIN_QUALITY_SCORE)))
