"""Model files from releases 0.1.0 (schema version 1) and 0.2.0 (schema version 2)."""

import json
from pathlib import Path

import pytest

import agecam
from agecam.inference.metadata import ModelMetadata
from tests.helpers.environment import DATA_DIRECTORY
from tests.helpers.scenes import make_two_face_frame


def test_schema_1_model_uses_tight_crop():
    pipeline = agecam.Pipeline(DATA_DIRECTORY / "0.1.0" / "exported.onnx")
    assert pipeline.model.metadata.schema_version == 1
    assert pipeline.model.metadata.crop_scale == 1.15
    assert len(pipeline.process(make_two_face_frame()).faces) == 2


@pytest.mark.parametrize(
    ("model_id", "commercial_use", "is_large"),
    [("mga-mobile", False, False), ("mga-mobile-open", True, False), ("mga-large", False, True)],
)
def test_schema_2_metadata_is_migrated(model_id, commercial_use, is_large):
    path = DATA_DIRECTORY / "0.2.0" / "model-metadata.json"
    stored_fields = json.loads(path.read_text("utf-8"))[model_id]
    metadata = ModelMetadata.from_onnx_properties({"agecam": json.dumps(stored_fields)}, Path())
    assert json.loads(metadata.to_onnx_properties()["agecam"]) == stored_fields | {
        "commercial_use": commercial_use,
        "is_large": is_large,
    }
    assert metadata.gender_accuracy == stored_fields["scores"]["fairface"]["gender"]
