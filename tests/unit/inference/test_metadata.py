"""Parsing and validation of model metadata."""

import onnx
import pytest

import agecam
from agecam.inference import registry
from agecam.inference.metadata import SCHEMA_VERSION, ModelMetadata
from tests.helpers.models import load_tiny_model, read_stored_metadata, set_stored_metadata
from tests.helpers.scenes import make_two_face_frame


def make_invalid_model_bytes(defect):
    model = load_tiny_model()
    fields = read_stored_metadata(model)
    match defect:
        case "truncated":
            return model.SerializeToString()[:5000]
        case "text":
            return b"hello"
        case "no_metadata":
            model = onnx.load(registry.FACE_MESH_PATH)
        case "wrong_inputs":
            model = set_stored_metadata(onnx.load(registry.FACE_MESH_PATH), fields)
        case "newer_schema":
            set_stored_metadata(model, fields | {"contract": SCHEMA_VERSION + 1})
        case "invalid_field":
            set_stored_metadata(model, fields | {"crop_size": 2})
        case "not_object":
            set_stored_metadata(model, [fields])
    return model.SerializeToString()


@pytest.mark.parametrize(
    ("defect", "expected_cause"),
    [
        ("truncated", "cannot load"),
        ("text", "cannot load"),
        ("no_metadata", "expected agecam's metadata"),
        ("not_object", "expected agecam's metadata"),
        ("wrong_inputs", ""),
        ("newer_schema", "requires a newer agecam"),
        ("invalid_field", "crop_size"),
    ],
)
def test_invalid_model_leaves_current_model_in_use(pipeline, tmp_path, defect, expected_cause):
    path = tmp_path / "bad.onnx"
    path.write_bytes(make_invalid_model_bytes(defect))
    expected = pipeline.process(make_two_face_frame())
    with pytest.raises(agecam.ModelError, match=rf"bad\.onnx.*{expected_cause}"):
        pipeline.use_model(path)
    assert pipeline.process(make_two_face_frame()) == expected


@pytest.mark.parametrize("value", [False, True])
def test_explicit_fields_override_legacy_defaults(value):
    model = registry.read_model_info(registry.resolve_model_path("tiny"))
    update = {"commercial_use": value, "is_large": value, "license": "No research only clause"}
    expected = model.metadata.model_copy(update=update)
    actual = ModelMetadata.from_onnx_properties(expected.to_onnx_properties(), model.path)
    assert actual == expected
    assert actual.commercial_use is value
    assert actual.is_large is value


def test_only_open_model_allows_commercial_use():
    models = registry.list_models() + registry.list_downloadable_models()
    assert [model.id for model in models if model.metadata.commercial_use] == [
        registry.COMMERCIAL_MODEL_ID
    ]
    assert [model.id for model in models if model.metadata.is_large] == ["mga-large"]
