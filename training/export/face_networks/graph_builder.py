"""Construction of the face networks' ONNX graphs, shared by the export scripts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

INPUT_NAME = "bgr"


class GraphBuilder:
    """Collects nodes. Each `add_` method takes and returns ONNX value names."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._initializers: list[onnx.TensorProto] = []

    def add_node(self, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        """Append a node. Array inputs become float32 initializers."""
        input_names = [
            value if isinstance(value, str) else self._add_initializer(value) for value in inputs
        ]
        output_name = f"t{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, input_names, [output_name], **attributes))
        return output_name

    def add_image_input(self) -> str:
        """Convert the uint8 (n, height, width, 3) input to float32 (n, 3, height, width)."""
        channels_first = self.add_node("Transpose", INPUT_NAME, perm=[0, 3, 1, 2])
        return self.add_node("Cast", channels_first, to=TensorProto.FLOAT)

    def add_max_pool(self, features: str) -> str:
        """Halve the height and width."""
        return self.add_node("MaxPool", features, kernel_shape=[2, 2], strides=[2, 2])

    def add_upsampling(self, features: str, **attributes: Any) -> str:
        """Double the height and width, with the given attributes of ONNX's Resize."""
        return self.add_node("Resize", features, "", np.array([1, 1, 2, 2]), **attributes)

    def add_output(self, value: str, output_name: str) -> None:
        """Expose `value` under `output_name`."""
        self._nodes.append(helper.make_node("Identity", [value], [output_name]))

    def build_model(self, name: str, outputs: Sequence[onnx.ValueInfoProto]) -> onnx.ModelProto:
        """Return the model, without the nodes and initializers that no output depends on."""
        used_names = {output.name for output in outputs}
        for node in reversed(self._nodes):
            if node.output[0] in used_names:
                used_names.update(node.input)
        graph = helper.make_graph(
            [node for node in self._nodes if node.output[0] in used_names],
            name,
            [helper.make_tensor_value_info(INPUT_NAME, TensorProto.UINT8, ["n", "h", "w", 3])],
            outputs,
            [tensor for tensor in self._initializers if tensor.name in used_names],
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)

    def _add_initializer(self, array: np.ndarray) -> str:
        name = f"w{len(self._initializers)}"
        self._initializers.append(numpy_helper.from_array(np.array(array, np.float32), name))
        return name
