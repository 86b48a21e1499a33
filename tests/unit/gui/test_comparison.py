"""Tests for the statistics of a model comparison."""

import pytest

from agecam.core.types import Label
from agecam.gui.classifiers import ModelLabels
from agecam.gui.comparison import AGE_HISTORY_SECONDS, KnownAttributes, ModelComparison
from agecam.inference import registry


def make_label(gender, age):
    return Label(gender, 0.5, age, age - 5, age + 5)


@pytest.fixture
def comparison():
    return ModelComparison(registry.list_models()[:2])


def add_frame(comparison, timestamp, *label_maps):
    outputs = map(ModelLabels, comparison.models, label_maps, strict=False)
    comparison.add_outputs(list(outputs), timestamp)


def test_disagreement_counts_only_tracks_labeled_by_all_models(comparison):
    first_labels = {
        1: make_label("female", 30),
        2: make_label("male", 40),
        3: make_label("male", 9),
    }
    second_labels = {1: make_label("uncertain", 35), 2: make_label("male", 46)}
    add_frame(comparison, 0.0, first_labels, second_labels)
    assert comparison.sample_count == 2
    assert comparison.gender_disagreement_count == 1
    assert comparison.age_disagreement_count == 1


def test_age_history_expires_and_resets_on_seek(comparison):
    model = next(iter(comparison.models.values()))
    late_time = AGE_HISTORY_SECONDS + 5
    for timestamp, age in ((0, 20), (10, 21), (late_time, 22)):
        add_frame(comparison, timestamp, {1: make_label("male", age)})
    assert model.get_age_series(1) == [(10, 21), (late_time, 22)]
    add_frame(comparison, 1, {1: make_label("male", 23)})
    assert model.get_age_series(1) == [(1, 23)]


@pytest.mark.parametrize(
    ("attributes", "label_gender", "expected_text"),
    [
        (KnownAttributes(), "male", ""),
        (KnownAttributes(age=0), "male", "+30 y"),
        (KnownAttributes(34, "male"), "male", "-4 y ✓"),
        (KnownAttributes(gender="female"), "male", "✗"),
        (KnownAttributes(gender="female"), "uncertain", "?"),
    ],
)
def test_error_text(attributes, label_gender, expected_text):
    assert attributes.format_error(make_label(label_gender, 30)) == expected_text
