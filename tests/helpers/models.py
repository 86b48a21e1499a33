"""Model files and devices for tests."""

import json

import onnx
import pytest

from agecam.inference import cuda, registry

CUDA_UNAVAILABLE_REASON = cuda.get_cuda_unavailable_reason()
requires_cuda = pytest.mark.skipif(
    CUDA_UNAVAILABLE_REASON is not None, reason=str(CUDA_UNAVAILABLE_REASON)
)
requires_no_cuda = pytest.mark.skipif(CUDA_UNAVAILABLE_REASON is None, reason="CUDA is available")


def load_tiny_model():
    return onnx.load(registry.resolve_model_path("tiny"))


def read_stored_metadata(model):
    return json.loads(model.metadata_props[0].value)


def set_stored_metadata(model, fields):
    onnx.helper.set_model_props(model, {"agecam": json.dumps(fields)})
    return model
