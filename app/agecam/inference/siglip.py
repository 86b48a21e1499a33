"""The SigLIP 2 vision encoder (Tschannen et al.) as an ONNX graph, built from Google's weights.

Tensors are passed between methods as ONNX value names. Token tensors have shape
(n, 196, 768): one token for each patch of a 14 x 14 grid.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_HIDDEN_SIZE = 768
_HEAD_COUNT = 12
_LAYER_COUNT = 12
_PATCH_SIZE = 16
_CONTRIB_DOMAIN = "com.microsoft"  # ONNX Runtime's fused operators, on the CPU and on CUDA.

INPUT_SIZE = 224
EMBEDDING_SIZE = 3 * _HIDDEN_SIZE
OPSETS = [helper.make_opsetid("", 18), helper.make_opsetid(_CONTRIB_DOMAIN, 1)]

_GRID_SIZE = INPUT_SIZE // _PATCH_SIZE
_FACE_MARGIN_PATCHES = 3  # Patches between the border of the input and the face.
_TEXTURE_LAYER_INDEX = 8  # This layer still encodes skin texture, which predicts age.
_GELU_LOWER_BOUND = -0.2


def build_encoder_graph(weights: Mapping[str, np.ndarray], quantize: bool) -> onnx.GraphProto:
    """Build the encoder's graph.

    Its input `heads` is uint8 BGR with shape (n, INPUT_SIZE, INPUT_SIZE, 3). Its output
    `embedding` is float32 with shape (n, EMBEDDING_SIZE), and concatenates the attention-pooled
    output with the mean face token of the last layer and of an intermediate layer.

    Args:
        weights: Float32 tensors, named as in the checkpoint without the "vision_model." prefix.
        quantize: Use dynamic INT8 matrix products, which run only on the CPU.
    """
    return _EncoderBuilder(weights, quantize).build_graph()


class _EncoderBuilder:
    def __init__(self, weights: Mapping[str, np.ndarray], quantize: bool) -> None:
        self._weights = weights
        self._quantize = quantize
        self._nodes: list[onnx.NodeProto] = []
        self._initializers: list[onnx.TensorProto] = []

    def build_graph(self) -> onnx.GraphProto:
        """Return the graph that `build_encoder_graph` describes."""
        tokens = self._add_patch_embedding("heads")
        for layer_index in range(_LAYER_COUNT):
            name = f"encoder.layers.{layer_index}"
            normalized = self._add_layer_norm(tokens, f"{name}.layer_norm1")
            attended = self._add_attention(normalized, f"{name}.self_attn")
            tokens = self._add_node("Add", tokens, attended)
            normalized = self._add_layer_norm(tokens, f"{name}.layer_norm2")
            if layer_index == _TEXTURE_LAYER_INDEX:
                texture_features = self._add_face_pooling(normalized)
            tokens = self._add_node("Add", tokens, self._add_mlp(normalized, f"{name}.mlp"))
        tokens = self._add_layer_norm(tokens, "post_layernorm")

        features = [
            self._add_attention_pooling(tokens),
            self._add_face_pooling(tokens),
            texture_features,
        ]
        self._nodes.append(helper.make_node("Concat", features, ["embedding"], axis=1))
        input_shape: list[str | int] = ["n", INPUT_SIZE, INPUT_SIZE, 3]
        return helper.make_graph(
            self._nodes,
            "siglip2",
            [helper.make_tensor_value_info("heads", TensorProto.UINT8, input_shape)],
            [helper.make_tensor_value_info("embedding", TensorProto.FLOAT, ["n", EMBEDDING_SIZE])],
            self._initializers,
        )

    def _add_patch_embedding(self, bgr_images: str) -> str:
        # The encoder expects RGB in [-1, 1]. That conversion is folded into the convolution.
        kernel, bias = self._get_parameters("embeddings.patch_embedding")
        bgr_kernel = kernel[:, ::-1] / 127.5
        bgr_bias = bias - kernel.sum(axis=(1, 2, 3))

        images = self._add_node("Cast", bgr_images, to=TensorProto.FLOAT)
        images = self._add_node("Transpose", images, perm=[0, 3, 1, 2])
        patches = self._add_node("Conv", images, bgr_kernel, bgr_bias, strides=[_PATCH_SIZE] * 2)
        patches = self._add_node("Reshape", patches, np.array([0, _HIDDEN_SIZE, _GRID_SIZE**2]))
        tokens = self._add_node("Transpose", patches, perm=[0, 2, 1])
        return self._add_node("Add", tokens, self._weights["embeddings.position_embedding.weight"])

    def _add_attention(self, tokens: str, name: str) -> str:
        projections = [
            self._add_linear(tokens, *self._get_parameters(f"{name}.{projection}"))
            for projection in ("q_proj", "k_proj", "v_proj")
        ]
        attended = self._add_node(
            "MultiHeadAttention", *projections, num_heads=_HEAD_COUNT, domain=_CONTRIB_DOMAIN
        )
        return self._add_linear(attended, *self._get_parameters(f"{name}.out_proj"))

    def _add_mlp(self, tokens: str, name: str) -> str:
        hidden = self._add_linear(tokens, *self._get_parameters(f"{name}.fc1"))
        hidden = self._add_node("FastGelu", hidden, domain=_CONTRIB_DOMAIN)
        weight, bias = self._get_parameters(f"{name}.fc2")
        if not self._quantize:
            return self._add_linear(hidden, weight, bias)

        # A few tokens are about 1000 times larger than the rest here, so each token gets its own
        # quantization scale. GELU is bounded below, so the maximum bounds the magnitude.
        scale = self._add_node("ReduceMax", hidden, np.array([-1]))
        scale = self._add_node("Add", scale, np.array(-_GELU_LOWER_BOUND, np.float32))
        normalized = self._add_node("Div", hidden, scale)
        output = self._add_linear(normalized, weight, np.zeros_like(bias))
        return self._add_node("Add", self._add_node("Mul", output, scale), bias)

    def _add_attention_pooling(self, tokens: str) -> str:
        # The only query is a learned constant, so it is folded into the key projection.
        projection_weights = self._weights["head.attention.in_proj_weight"]
        query_weight, key_weight, value_weight = np.split(projection_weights, 3)
        query_bias, _, value_bias = np.split(self._weights["head.attention.in_proj_bias"], 3)
        query = query_weight @ self._weights["head.probe"].ravel() + query_bias
        head_weights = (query[:, None] * key_weight).reshape(_HEAD_COUNT, -1, _HIDDEN_SIZE)
        score_weight = head_weights.sum(axis=1).T / (_HIDDEN_SIZE // _HEAD_COUNT) ** 0.5

        scores = self._add_node("MatMul", tokens, score_weight)
        attention = self._add_node("Softmax", scores, axis=1)
        attention = self._add_node("Unsqueeze", attention, np.array([3]))
        values = self._add_linear(tokens, value_weight, value_bias)
        values = self._add_node("Reshape", values, np.array([0, 0, _HEAD_COUNT, -1]))
        weighted_values = self._add_node("Mul", values, attention)
        pooled = self._add_node("ReduceSum", weighted_values, np.array([1]))
        pooled = self._add_node("Flatten", pooled)
        pooled = self._add_linear(pooled, *self._get_parameters("head.attention.out_proj"))
        normalized = self._add_layer_norm(pooled, "head.layernorm")
        return self._add_node("Add", pooled, self._add_mlp(normalized, "head.mlp"))

    def _add_face_pooling(self, tokens: str) -> str:
        """Average the central tokens, which cover the face."""
        face_size = _GRID_SIZE - 2 * _FACE_MARGIN_PATCHES
        face_weights = np.full((face_size, face_size), 1 / face_size**2, np.float32)
        token_weights = np.pad(face_weights, _FACE_MARGIN_PATCHES).reshape(1, -1)
        return self._add_node("Flatten", self._add_node("MatMul", token_weights, tokens))

    def _add_layer_norm(self, tokens: str, name: str) -> str:
        scale, bias = self._get_parameters(name)
        return self._add_node("LayerNormalization", tokens, scale, bias, epsilon=1e-6)

    def _add_linear(self, tokens: str, weight: np.ndarray, bias: np.ndarray) -> str:
        if self._quantize:
            scales = np.abs(weight).max(axis=1) / 127
            int8_weight = np.round(weight.T / scales).astype(np.int8)
            zero_point = ""  # An empty name omits an optional input.
            inputs = (tokens, int8_weight, scales, zero_point, bias)
            return self._add_node("DynamicQuantizeMatMul", *inputs, domain=_CONTRIB_DOMAIN)
        # Float16 storage halves the file size. ONNX Runtime folds the cast when it loads the file.
        float_weight = self._add_node("Cast", weight.T.astype(np.float16), to=TensorProto.FLOAT)
        return self._add_node("Add", self._add_node("MatMul", tokens, float_weight), bias)

    def _get_parameters(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]

    def _add_node(self, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        """Append a node and return its output's name. Array inputs become initializers."""
        input_names = [
            value if isinstance(value, str) else self._add_initializer(value) for value in inputs
        ]
        output_name = f"siglip.{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, input_names, [output_name], **attributes))
        return output_name

    def _add_initializer(self, array: np.ndarray) -> str:
        name = f"siglip.weight.{len(self._initializers)}"
        self._initializers.append(numpy_helper.from_array(array, name))
        return name
