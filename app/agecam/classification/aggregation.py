"""Aggregate one track's predictions into a stable label, and decide when it needs another."""

from dataclasses import replace

import numpy as np

from agecam.classification.prediction import Prediction, classify_gender, compute_box_quality
from agecam.core.geometry import FaceBox
from agecam.core.types import Label
from agecam.inference.metadata import ModelMetadata

# Times are in seconds of video. The interval between predictions grows within these bounds,
# because views that are close in time have nearly the same error.
MIN_INFERENCE_INTERVAL = 0.4
_MAX_INTERVAL = 3.0
_SETTLE_SECONDS = 1.0
# The interval is twice as long while the mean gender logit is at least this far from 0.
_CONFIDENT_GENDER_LOGIT = 2.0
# A box whose quality exceeds the best so far by this factor is classified ahead of schedule.
_QUALITY_GAIN = 1.3
# After this many predictions, a large model runs only on such boxes.
_MAX_LARGE_MODEL_PREDICTIONS = 3

# The displayed age may lag the aggregate by the width of its interval divided by this.
_AGE_TOLERANCE_DIVISOR = 8


class PredictionAggregator:
    """The weighted mean of one model's predictions for one track.

    Errors on frames of the same face are correlated, so predictions are averaged instead of
    multiplied: a long track is more stable than a short one, but no more confident than the model.

    Attributes:
        prediction_count: Number of predictions added.
        label: The current label, or None before the first prediction.
    """

    def __init__(self, metadata: ModelMetadata) -> None:
        self.prediction_count = 0
        self.label: Label | None = None
        self._metadata = metadata
        self._weight_sum = 0.0
        self._logit_sum = 0.0
        self._age_sum: np.ndarray | float = 0.0
        self._first_timestamp = 0.0
        self._last_timestamp = 0.0
        self._best_quality = 0.0

    def needs_inference(self, tracked_box: FaceBox, timestamp: float) -> bool:
        """Return whether the face should be classified in the frame at `timestamp`."""
        if self.prediction_count == 0:
            return True
        elapsed = timestamp - self._last_timestamp
        if elapsed < MIN_INFERENCE_INTERVAL:
            return False
        if compute_box_quality(tracked_box) > _QUALITY_GAIN * self._best_quality:
            return True

        is_large = self._metadata.is_large
        if is_large and self.prediction_count >= _MAX_LARGE_MODEL_PREDICTIONS:
            return False
        interval = max(self._last_timestamp - self._first_timestamp, MIN_INFERENCE_INTERVAL)
        if is_large or abs(self._logit_sum) >= _CONFIDENT_GENDER_LOGIT * self._weight_sum:
            interval *= 2
        return elapsed >= min(interval, _MAX_INTERVAL)

    def is_settled(self, timestamp: float) -> bool:
        """Return whether the first prediction is old enough for the label to be stable."""
        return timestamp - self._first_timestamp >= _SETTLE_SECONDS

    def add(self, prediction: Prediction, tracked_box: FaceBox, timestamp: float) -> None:
        """Add the prediction for the frame at `timestamp`, and update `label`."""
        if self.prediction_count == 0:
            self._first_timestamp = timestamp
            self._last_timestamp = timestamp
        weight = prediction.weight
        self._weight_sum += weight
        self._logit_sum += weight * prediction.gender_logit
        self._age_sum = self._age_sum + weight * prediction.age_probabilities
        self._last_timestamp = timestamp
        self._best_quality = max(self._best_quality, compute_box_quality(tracked_box))
        self.prediction_count += 1

        mean_ages = np.asarray(self._age_sum / self._weight_sum)
        mean_prediction = Prediction(self._logit_sum / self._weight_sum, mean_ages)
        label = mean_prediction.to_label(self._metadata.gender_threshold)
        if self.label and self.is_settled(timestamp):
            label = self._apply_hysteresis(self.label, label)
        self.label = label

    def _apply_hysteresis(self, previous: Label, current: Label) -> Label:
        """Keep the previous gender and age until the aggregate has clearly moved away from them."""
        gender = current.gender
        relaxed_threshold = (self._metadata.gender_threshold + 0.5) / 2
        relaxed_gender = classify_gender(current.p_female, relaxed_threshold)
        if gender == "uncertain" and relaxed_gender == previous.gender:
            gender = previous.gender

        tolerance = max((current.age_high - current.age_low) // _AGE_TOLERANCE_DIVISOR, 1)
        min_age = max(current.age - tolerance, current.age_low)
        max_age = min(current.age + tolerance, current.age_high)
        return replace(current, gender=gender, age=min(max(previous.age, min_age), max_age))
