"""Loading of invalid and unsafe model files."""

import onnx
import pytest

import agecam
from agecam.inference import session
from tests.helpers.models import load_tiny_model


def test_load_error_keeps_onnx_runtime_cause(tmp_path):
    path = tmp_path / "bad.onnx"
    path.write_bytes(b"hello")
    with pytest.raises(agecam.ModelError, match=r"bad\.onnx.*INVALID_PROTOBUF") as raised:
        session.create_session(path)
    assert "INVALID_PROTOBUF" in str(raised.value.__cause__)


def test_oversized_model_is_rejected(tmp_path):
    path = tmp_path / "large.onnx"
    with path.open("wb") as file:
        file.truncate(session.MAX_MODEL_BYTES + 1_000_000)
    with pytest.raises(agecam.ModelError, match="limit is 500 MB; got 501 MB"):
        session.create_session(path)


@pytest.mark.parametrize(
    "location", ["weights.bin", "../weights.bin", "../../weights.bin", "absolute"]
)
def test_external_data_is_rejected(working_directory, location):
    model = load_tiny_model()
    tensor = max(model.graph.initializer, key=lambda initializer: len(initializer.raw_data))
    weights_path = working_directory / "weights.bin"
    weights_path.write_bytes(tensor.raw_data)
    onnx.external_data_helper.set_external_data(
        tensor, str(weights_path) if location == "absolute" else location
    )
    tensor.ClearField("raw_data")
    model_path = working_directory / "model.onnx"
    model_path.write_bytes(model.SerializeToString())

    with pytest.raises(agecam.ModelError, match="refers to external data"):
        agecam.Pipeline(model_path)
