"""Building a model from a partial model and the encoder."""

import shutil

import numpy as np
import onnx
import pytest

import agecam
from agecam.inference import assembly, registry


def test_lora_update_is_added_to_named_weight():
    weights = {"mlp.fc1.weight": np.ones((3, 2), np.float32), "mlp.fc1.bias": np.ones(3)}
    factors = {
        "lora.mlp.fc1.weight.up": np.array([[1], [2], [0]], np.float16),
        "lora.mlp.fc1.weight.down": np.array([[0.5, -1]], np.float16),
        "classifier.weight": np.zeros(4, np.float32),
    }
    initializers = [onnx.numpy_helper.from_array(array, name) for name, array in factors.items()]
    graph = onnx.helper.make_graph([], "partial", [], [], initializers)

    merged = assembly.merge_lora_weights(weights, graph)

    assert merged["mlp.fc1.weight"].tolist() == [[1.5, 0], [2, -1], [1, 1]]
    assert merged["mlp.fc1.weight"].dtype == np.float32
    assert merged["mlp.fc1.bias"] is weights["mlp.fc1.bias"]
    assert weights["mlp.fc1.weight"].min() == 1


def test_build_does_not_replace_user_model():
    path = registry.get_user_model_directory() / "mga-large.onnx"
    path.parent.mkdir(parents=True)
    shutil.copy(registry.resolve_model_path("tiny"), path)
    with pytest.raises(agecam.ModelError, match="model of your own"):
        assembly.build_model("mga-large")


def test_build_rejects_complete_model():
    with pytest.raises(agecam.ModelError, match="'tiny' is not downloadable"):
        assembly.build_model("tiny")
