"""The model card and the results tables describe the bundled model files."""

import json

import pytest

from agecam.inference import registry
from training.evaluation.model_card import CARD_PATH, RESULTS_DIRECTORY, format_card_tables


@pytest.mark.parametrize("model_id", ["mga-large", "mga-mobile", "mga-mobile-open", "mga", "tiny"])
def test_results_match_bundled_model(model_id):
    paths = registry.list_model_paths() | registry.list_partial_model_paths()
    metadata = registry.read_model_info(paths[model_id]).metadata
    results = json.loads((RESULTS_DIRECTORY / f"{model_id}.json").read_text("utf-8"))
    assert results["fairface"]["gender_accuracy"] == metadata.gender_accuracy >= 80
    assert results["utkface"]["age_mae"] == metadata.age_mae
    assert len(results["fairface"]["by_group"]) == 14


def test_card_tables_are_current():
    tables = format_card_tables()
    assert "| Black, female |" in tables
    assert tables in CARD_PATH.read_text("utf-8"), "run `python -m training card`"
