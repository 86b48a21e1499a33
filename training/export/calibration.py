"""Fit a model's calibration on validation faces."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from agecam.classification.prediction import Prediction
from training import losses
from training.models.heads import AGE_CLASS_COUNT, ModelOutput
from training.models.large import LogitBlend

_TEMPERATURES = torch.logspace(-0.5, 0.5, 101).tolist()
_TARGET_SELECTIVE_ACCURACY = 0.965
# In poor light many more faces lie just above the threshold, so it is at least 0.8.
_GENDER_THRESHOLDS = [percent / 100 for percent in range(80, 91)]
_AGE_SMOOTHING_STDS = [tenths / 10 for tenths in range(0, 100, 2)]
_TARGET_INTERVAL_COVERAGE = 0.8
_MIN_AGE_FREQUENCY = 1e-3  # Bounds the logit adjustment of an age that no label has.
_BLEND_STEP_COUNT = 150


@dataclass(frozen=True)
class ValidationLogits:
    """A network's logits on the validation faces of one dataset, and their labels."""

    gender_logits: Tensor
    age_logits: Tensor
    labels: losses.Labels


@dataclass(frozen=True)
class Calibration:
    """The corrections that turn a network's logits into calibrated probabilities.

    Attributes:
        gender_temperature: Divides the gender logit.
        age_temperature: Divides the age logits.
        gender_threshold: The lowest probability at which the app names a gender.
        age_smoothing_std: Years by which an adult's age distribution is smoothed.
        age_logit_offsets: Added to the age logits, shape (101,).
    """

    gender_temperature: float = 1.0
    age_temperature: float = 1.0
    gender_threshold: float = _GENDER_THRESHOLDS[-1]
    age_smoothing_std: float = 0.0
    age_logit_offsets: Tensor | float = 0.0


def fit_calibration(
    clean: Sequence[ValidationLogits],
    degraded: Sequence[ValidationLogits] = (),
    logit_adjustment: float = 0.0,
) -> Calibration:
    """Fit the temperatures, the gender threshold and the age corrections.

    Args:
        clean: One item per dataset. The first sets the gender threshold.
        degraded: The same faces as a poor camera gives them. They count in the gender temperature.
        logit_adjustment: The fraction of the data's age prior to remove.
    """
    if not clean:
        return Calibration()
    gender_temperature = _fit_gender_temperature([*clean, *degraded])
    age_logits = torch.cat([item.age_logits for item in clean])
    age_ranges = torch.cat([item.labels.age_ranges for item in clean])
    age_temperature = _minimize_over_temperatures(
        lambda temperature: losses.compute_age_nll(age_logits / temperature, age_ranges)
    )
    age_prior = losses.make_soft_age_targets(age_ranges).mean(0) + _MIN_AGE_FREQUENCY
    age_logit_offsets = -logit_adjustment * age_prior.log()
    age_probabilities = (age_logits / age_temperature + age_logit_offsets).softmax(1)
    return Calibration(
        gender_temperature=gender_temperature,
        age_temperature=age_temperature,
        gender_threshold=_select_gender_threshold(clean[0], gender_temperature),
        age_smoothing_std=_fit_age_smoothing(age_probabilities, age_ranges),
        age_logit_offsets=age_logit_offsets,
    )


def fit_blend(datasets: Sequence[tuple[ModelOutput, ModelOutput, losses.Labels]]) -> LogitBlend:
    """Fit the blend of a large model's two branches.

    Args:
        datasets: The mobile output, the encoder output and the labels of each validation set.
            Each set has the same weight, since the small whole-head sets are most like a webcam.
    """
    blend = LogitBlend()
    optimizer = torch.optim.Adam(blend.parameters(), lr=0.02)
    for _ in range(_BLEND_STEP_COUNT):
        optimizer.zero_grad()
        for mobile_output, encoder_output, labels in datasets:
            output = blend(mobile_output, encoder_output)
            gender_loss = losses.compute_gender_loss(output.gender_logits, labels.p_female)
            (gender_loss + losses.compute_age_nll(output.age_logits, labels.age_ranges)).backward()
        optimizer.step()
    return blend


def build_age_smoothing_matrix(std_years: float) -> Tensor:
    """Return a (101, 101) Gaussian smoothing matrix. It is narrower below the age of 20."""
    ages = torch.arange(AGE_CLASS_COUNT)
    stds = std_years * ((ages[:, None] + 1) / 20).clamp(max=1) + 1e-3
    return (-0.5 * ((ages - ages[:, None]) / stds).square()).softmax(1)


def _fit_gender_temperature(datasets: Sequence[ValidationLogits]) -> float:
    logits = torch.cat([item.gender_logits for item in datasets])
    p_female = torch.cat([item.labels.p_female for item in datasets])
    # Platt's smoothed targets keep a small set without errors from making the model overconfident.
    smoothing = 2 / ((p_female >= 0).sum() / 2 + 2)
    targets = torch.where(p_female >= 0, p_female + smoothing * (0.5 - p_female), p_female)
    return _minimize_over_temperatures(
        lambda temperature: losses.compute_gender_loss(logits / temperature, targets)
    )


def _minimize_over_temperatures(compute_loss: Callable[[float], Tensor]) -> float:
    """Return the temperature with the lowest loss, or 1 if there are no labels and so no loss."""
    values = [float(compute_loss(temperature)) for temperature in _TEMPERATURES]
    return float(_TEMPERATURES[values.index(min(values))]) if any(values) else 1.0


def _select_gender_threshold(dataset: ValidationLogits, temperature: float) -> float:
    is_labeled = dataset.labels.p_female >= 0
    logits = dataset.gender_logits[is_labeled] / temperature
    is_correct = (logits > 0) == dataset.labels.p_female[is_labeled].bool()
    for threshold in _GENDER_THRESHOLDS:
        is_named = logits.abs().sigmoid() >= threshold
        if is_correct[is_named].float().mean() >= _TARGET_SELECTIVE_ACCURACY:
            return threshold
    return _GENDER_THRESHOLDS[-1]


def _fit_age_smoothing(probabilities: Tensor, age_ranges: Tensor) -> float:
    """Return the smoothing at which the 80% interval contains 80% of the labeled ranges.

    A network that never saw an exact age omits the uncertainty within a range. With any exact
    label, the result is 0.
    """
    is_bounded = (age_ranges[:, 0] >= 0) & (age_ranges[:, 1] < AGE_CLASS_COUNT - 1)
    lowest, highest = age_ranges[is_bounded].unbind(1)
    if not is_bounded.any() or (lowest == highest).any():
        return 0.0
    for std_years in _AGE_SMOOTHING_STDS:
        smoothed = probabilities[is_bounded] @ build_age_smoothing_matrix(std_years)
        labels = [Prediction(0, row).to_label(1) for row in smoothed.numpy()]
        intervals = torch.tensor([(label.age_low, label.age_high) for label in labels])
        is_covered = (intervals[:, 0] <= lowest) & (highest <= intervals[:, 1])
        if is_covered.float().mean() >= _TARGET_INTERVAL_COVERAGE:
            return std_years
    return _AGE_SMOOTHING_STDS[-1]
