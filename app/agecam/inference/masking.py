"""A graph rewrite that makes a detector's outputs independent of the padding of its input.

A convolution reads zeros beyond the border of its input. In a padded image it would read the
features of black pixels there instead, which shifts scores and boxes. The rewrite zeroes the
padding before each such convolution, so that CUDA's fixed input shapes give the CPU's results.
"""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from agecam.inference.input_shapes import MASK_INPUT_NAME


def add_padding_mask(model_bytes: bytes) -> bytes:
    """Add the input `MASK_INPUT_NAME` to a serialized detector, and apply it in every layer.

    The mask is uint8 with shape (n, height, width, 1): 1 in the image and 0 in its padding. The
    detector must be fully convolutional, and may change its resolution only by factors of 2.
    """
    model = onnx.load_from_string(model_bytes)
    _MaskInserter(model.graph).insert_masks()
    return bytes(model.SerializeToString())


class _MaskInserter:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self._graph = graph
        self._nodes: list[onnx.NodeProto] = []
        mask = self._add_node("Transpose", MASK_INPUT_NAME, perm=[0, 3, 1, 2])
        self._masks_by_stride = {1: self._add_node("Cast", mask, to=TensorProto.FLOAT)}

    def insert_masks(self) -> None:
        """Modify the graph in place."""
        strides = {self._graph.input[0].name: 1}  # Input pixels per element of each tensor.
        for node in self._graph.node:
            attributes = {item.name: helper.get_attribute_value(item) for item in node.attribute}
            stride = strides[node.input[0]]
            if node.op_type == "Resize":
                strides[node.output[0]] = stride // 2
            else:
                strides[node.output[0]] = stride * attributes.get("strides", [1])[0]

            if node.op_type == "Resize" and attributes.get("mode") == b"linear":
                self._add_masked_interpolation(node, stride, attributes)
                continue
            if node.op_type == "Conv" and any(attributes.get("pads", [])):
                node.input[0] = self._add_node("Mul", node.input[0], self._get_mask(stride))
            self._nodes.append(node)

        self._graph.ClearField("node")
        self._graph.node.extend(self._nodes)
        self._graph.input.append(
            helper.make_tensor_value_info(MASK_INPUT_NAME, TensorProto.UINT8, ["n", "h", "w", 1])
        )

    def _add_masked_interpolation(
        self, node: onnx.NodeProto, stride: int, attributes: dict[str, Any]
    ) -> None:
        """Interpolate unmasked elements only, which equals the clamping at a real border."""
        features, *resize_inputs = node.input
        mask = self._get_mask(stride)
        masked_features = self._add_node("Mul", features, mask)
        weighted_sum = self._add_node("Resize", masked_features, *resize_inputs, **attributes)
        weight = self._add_node("Resize", mask, *resize_inputs, **attributes)
        epsilon = numpy_helper.from_array(np.array(1e-6, np.float32), f"{weight}.epsilon")
        self._graph.initializer.append(epsilon)
        nonzero_weight = self._add_node("Max", weight, epsilon.name)
        self._nodes.append(helper.make_node("Div", [weighted_sum, nonzero_weight], node.output))

    def _get_mask(self, stride: int) -> str:
        if stride not in self._masks_by_stride:
            self._masks_by_stride[stride] = self._add_node(
                "MaxPool", self._get_mask(stride // 2), kernel_shape=[2, 2], strides=[2, 2]
            )
        return self._masks_by_stride[stride]

    def _add_node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output_name = f"mask.{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [output_name], **attributes))
        return output_name
