"""Metrics against values computed by hand."""

from pathlib import Path

import numpy as np
import pytest

from agecam.evaluation.labels import LabeledImage
from agecam.evaluation.metrics import (
    compute_calibration_error,
    compute_metrics,
    compute_wilson_interval,
)
from agecam.evaluation.predictions import PredictionRecord


def make_label(female, age_range, group=""):
    return LabeledImage("a.jpg", Path("a.jpg"), female, age_range, group)


def make_record(gender, p_female, age):
    return PredictionRecord(gender, p_female, age, age - 5, age + 5, yaw=0, is_detected=True)


def test_metrics_use_only_applicable_labels():
    labels, records = zip(
        (make_label(True, (30, 30), "a"), make_record("female", 0.9, 34)),
        (make_label(False, (20, 29), "a"), make_record("uncertain", 0.6, 25)),
        (make_label(False, None, "b"), make_record("male", 0.1, 70)),
        (make_label(None, (2, 2), "b"), make_record("male", 0.1, 19)),
        (make_label(True, (50, 50)), None),
        strict=True,
    )
    metrics = compute_metrics(labels, records)

    assert metrics.count == 4
    assert metrics.undetected_count == 1
    assert metrics.gender_accuracy == 66.67
    assert metrics.coverage == 66.67
    assert metrics.selective_accuracy == 100
    assert metrics.worst_group_accuracy == 0
    assert metrics.age_mae == (4 + 0 + 17) / 3
    assert metrics.age_mae_ci == (0, 17.06)
    assert metrics.age_in_range == 33.33
    assert metrics.age_interval_coverage == 50
    assert metrics.minors_predicted_adult == metrics.infants_predicted_adult == 100
    assert metrics.infant_median_age == 19
    assert {name: age.age_mae for name, age in metrics.by_age.items()} == {"0-19": 17, "20-49": 2}
    assert list(metrics.by_group) == ["a, female", "a, male", "b", "b, male"]


def test_metrics_without_predictions_are_none():
    metrics = compute_metrics([make_label(True, (5, 5))], [None])
    assert metrics.model_dump(exclude_defaults=True) == {"count": 0, "undetected_count": 1}


@pytest.mark.parametrize(
    ("success_count", "count", "expected"),
    [(81, 263, (25.53, 36.62)), (0, 20, (0, 16.11)), (10, 10, (72.25, 100))],
)
def test_wilson_interval(success_count, count, expected):
    outcomes = [index < success_count for index in range(count)]
    assert compute_wilson_interval(outcomes) == expected


def test_calibration_error_weights_bins_by_count():
    confidences = np.array([0.62, 0.62, 0.62, 1.0])
    is_correct = np.array([True, False, False, True])
    assert compute_calibration_error(confidences, is_correct) == pytest.approx(0.86 / 4)
