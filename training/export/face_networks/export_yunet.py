# /// script
# requires-python = ">=3.11,<3.12"
# dependencies = ["yuface==2023.5.1", "numpy<2", "onnx", "onnxruntime", "matplotlib"]
# ///
"""Export YuNet-s (Wu, Peng and Yu) to models/faces, and check it against its authors' package.

    uv run training/export/face_networks/export_yunet.py        (on x86-64 Linux)

The package's shared library exports the weights as named arrays, with batch normalization folded
in.
"""

import ctypes
import hashlib
import math
import os
from pathlib import Path
from typing import NamedTuple

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
import yuface
from graph_builder import INPUT_NAME, GraphBuilder
from matplotlib import cbook
from matplotlib.image import imread
from onnx import TensorProto, helper

OUTPUT_PATH = Path(__file__).parents[3] / "models" / "faces" / "yunet.onnx"
LIBRARY_PATH = Path(yuface.__file__).with_name("libfacedetection.so")
LIBRARY_SHA256 = "7fc3c140b563f449ce7cb5bd102ece650681e5bfeffc87efe79272be1932c4f4"
STRIDES = (8, 16, 32)
STAGE_CHANNELS = ((16, 32), (32, 64), (64, 64), (64, 64), (64, 64))  # (input, output)
NECK_CHANNELS = 64
HEAD_CHANNELS = {"cls": 1, "obj": 1, "bbox": 4, "kps": 10}  # In the order of the output channels.
MAX_ERROR = 1.0  # The package truncates its scores and coordinates to integers.


class SeparableWeights(NamedTuple):
    """A pointwise convolution and the depthwise convolution that follows it."""

    pointwise_weight: np.ndarray
    pointwise_bias: np.ndarray
    depthwise_weight: np.ndarray
    depthwise_bias: np.ndarray


class YuNetBuilder:
    """Builds the ONNX model from the arrays in `LIBRARY_PATH`."""

    def __init__(self) -> None:
        self._library = ctypes.CDLL(str(LIBRARY_PATH))
        self._graph = GraphBuilder()

    def build_model(self) -> onnx.ModelProto:
        """Return the model, with one output of shape (n, 16, rows, columns) for each stride."""
        pyramid = self._add_backbone()[-len(STRIDES) :]
        features = pyramid[-1]
        for level in reversed(range(len(STRIDES))):
            if level < len(STRIDES) - 1:
                upsampled = self._graph.add_upsampling(features)
                features = self._graph.add_node("Add", upsampled, pyramid[level])
            name = f"neck__lateral_convs__{level}"
            features = self._add_separable_block(features, name, NECK_CHANNELS, NECK_CHANNELS)
            self._graph.add_output(self._add_head(features, level), f"stride{STRIDES[level]}")

        shape: list[str | int | None] = ["n", sum(HEAD_CHANNELS.values()), None, None]
        outputs = [
            helper.make_tensor_value_info(f"stride{stride}", TensorProto.FLOAT, shape)
            for stride in STRIDES
        ]
        return self._graph.build_model("yunet", outputs)

    def _add_backbone(self) -> list[str]:
        """Return the output of each stage."""
        # The library stores the first 3 x 3 layer as a 1 x 1 layer over 27 values, padded to 32.
        stem_weight = self._read_array("backbone__model0_pw_weight", 16, 32)[:, :27]
        stem_weight = stem_weight.reshape(16, 3, 3, 3).transpose(0, 3, 1, 2)
        stem_bias = self._read_array("backbone__model0_pw_bias", 16)
        features = self._add_conv(self._graph.add_image_input(), stem_weight, stem_bias, stride=2)
        features = self._graph.add_node("Relu", features)
        features = self._add_separable_block(features, "backbone__model0_dp", 16, 16)

        stage_outputs = []
        for stage, (in_channels, out_channels) in enumerate(STAGE_CHANNELS, start=1):
            if stage != 2:
                features = self._graph.add_max_pool(features)
            name = f"backbone__model{stage}"
            features = self._add_separable_block(features, f"{name}_dp1", in_channels, in_channels)
            features = self._add_separable_block(features, f"{name}_dp2", in_channels, out_channels)
            stage_outputs.append(features)
        return stage_outputs

    def _add_head(self, features: str, level: int) -> str:
        """Merge the four heads into one of 16 channels, which fills a vector register."""
        heads = [
            self._read_separable(f"bbox_head__multi_level_{name}__{level}", NECK_CHANNELS, channels)
            for name, channels in HEAD_CHANNELS.items()
        ]
        merged = SeparableWeights(*map(np.concatenate, zip(*heads, strict=True)))
        return self._add_separable_conv(features, merged)

    def _add_separable_block(
        self, features: str, name: str, in_channels: int, out_channels: int
    ) -> str:
        weights = self._read_separable(name, in_channels, out_channels)
        return self._graph.add_node("Relu", self._add_separable_conv(features, weights))

    def _add_separable_conv(self, features: str, weights: SeparableWeights) -> str:
        features = self._add_conv(features, weights.pointwise_weight, weights.pointwise_bias)
        return self._add_conv(features, weights.depthwise_weight, weights.depthwise_bias)

    def _add_conv(
        self, features: str, weight: np.ndarray, bias: np.ndarray, stride: int = 1
    ) -> str:
        group = len(weight) if weight.shape[1] == 1 else 1
        pads = [weight.shape[-1] // 2] * 4
        return self._graph.add_node(
            "Conv", features, weight, bias, group=group, pads=pads, strides=[stride] * 2
        )

    def _read_separable(self, name: str, in_channels: int, out_channels: int) -> SeparableWeights:
        return SeparableWeights(
            self._read_array(f"{name}_pw_weight", out_channels, in_channels, 1, 1),
            self._read_array(f"{name}_pw_bias", out_channels),
            self._read_array(f"{name}_dw_weight", 1, 3, 3, out_channels).transpose(3, 0, 1, 2),
            self._read_array(f"{name}_dw_bias", out_channels),
        )

    def _read_array(self, symbol: str, *shape: int) -> np.ndarray:
        values = (ctypes.c_float * math.prod(shape)).in_dll(self._library, symbol)
        return np.array(values, np.float32).reshape(shape)


def measure_error(model: onnx.ModelProto, bgr_image: np.ndarray) -> float:
    """Return the largest difference from the package in the best face's score, box or points."""
    scores, boxes, points = yuface.detect(bgr_image)
    expected = np.concatenate([scores[:1], boxes[0], points[0]])

    session = onnxruntime.InferenceSession(model.SerializeToString())
    outputs = session.run(None, {INPUT_NAME: bgr_image[None]})
    faces = []
    for stride, (output,) in zip(STRIDES, outputs, strict=True):
        score_map = 100 / np.sqrt((1 + np.exp(-output[0])) * (1 + np.exp(-output[1])))
        row, column = np.unravel_index(score_map.argmax(), score_map.shape)
        offsets = output[2:, row, column].reshape(7, 2)  # Center, log size, then five points.
        positions = stride * (offsets + np.array([column, row]))
        size_wh = stride * np.exp(offsets[1])
        top_left = positions[0] - size_wh / 2
        faces.append([score_map.max(), *top_left, *size_wh, *positions[2:].ravel()])
    return float(np.abs(np.array(max(faces)) - expected).max())


def main() -> None:
    """Build, check and save the model."""
    checksum = hashlib.sha256(LIBRARY_PATH.read_bytes()).hexdigest()
    if checksum != LIBRARY_SHA256:
        raise SystemExit(f"{LIBRARY_PATH}: expected SHA-256 {LIBRARY_SHA256}, got {checksum}.")
    model = YuNetBuilder().build_model()
    properties = {"author": "Shiqi Yu", "licence": "BSD-3-Clause", "source_sha256": checksum}
    helper.set_model_props(model, properties)
    onnx.checker.check_model(model, full_check=True)

    portrait = imread(cbook.get_sample_data("grace_hopper.jpg"))[:512, :512, ::-1]
    for step in (1, 2, 4, 8):  # Each stride gives the best face at one of these sizes.
        error = measure_error(model, portrait[::step, ::step].copy())
        print(f"At {len(portrait) // step} px: error {error:.3f} (limit: {MAX_ERROR})")
        if error > MAX_ERROR:
            raise SystemExit("The exported model differs from the yuface package.")
    onnx.save(model, OUTPUT_PATH)


if __name__ == "__main__":
    main()
