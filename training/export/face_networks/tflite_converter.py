"""Conversion of a MediaPipe TFLite graph to channels-first ONNX with dynamic input dimensions.

The rewrites keep ONNX Runtime's CPU kernels in their blocked memory layout from the first layer
to the last. Each is exact, except for the order of floating-point sums.

Integer tensor arguments are TFLite tensor indices, and string ones are ONNX value names.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import tflite
from graph_builder import GraphBuilder
from onnx import TensorProto, helper

BLOCK_CHANNELS = 16  # One AVX-512 block. A layer of another width leaves the blocked layout.


class TfliteConverter:
    """Converts one network, whose input becomes `bgr`: uint8 with shape (n, height, width, 3).

    Args:
        flatbuffer: Contents of the .tflite file.
        input_offset: The network expects RGB values as `(value - input_offset) * input_scale`.
        input_scale: See `input_offset`.
    """

    def __init__(self, flatbuffer: bytes, input_offset: float, input_scale: float) -> None:
        self._model = tflite.Model.GetRootAs(flatbuffer)
        self._graph = self._model.Subgraphs(0)
        self._input_scale = input_scale
        self._builder = GraphBuilder()
        self._float16_sources: dict[int, int] = {}
        self._pad_sources: dict[int, int] = {}
        self._conv_arguments: dict[int, tuple[str, np.ndarray, np.ndarray]] = {}

        self._outputs = [int(tensor) for tensor in self._graph.OutputsAsNumpy()]
        self._operators = []
        for operator in map(self._graph.Operators, range(self._graph.OperatorsLength())):
            if self._get_operator_name(operator) == "reshape":
                # The final reshapes fix the input size, so their inputs become the outputs.
                self._outputs[self._outputs.index(operator.Outputs(0))] = operator.Inputs(0)
            else:
                self._operators.append(operator)

        image = self._builder.add_image_input()
        if input_offset:
            image = self._builder.add_node("Sub", image, np.array(input_offset))
        self._value_names = {self._graph.Inputs(0): image}

    def convert_model(self, output_names: Sequence[str]) -> onnx.ModelProto:
        """Return the ONNX model, with outputs of shape (n, channels, rows, columns)."""
        for operator in self._operators:
            convert = getattr(self, f"_convert_{self._get_operator_name(operator)}")
            inputs = [int(tensor) for tensor in operator.InputsAsNumpy()]
            self._value_names[operator.Outputs(0)] = convert(operator, *inputs)

        outputs = []
        for tensor, name in zip(self._outputs, output_names, strict=True):
            self._builder.add_output(self._value_names[tensor], name)
            shape: list[str | int] = ["n", self._get_shape(tensor)[3], "rows", "columns"]
            outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        return self._builder.build_model("mediapipe", outputs)

    # `convert_model` calls these by the operator's name. Each returns its ONNX output, or "" if
    # the operator is merged into its consumer.

    def _convert_dequantize(self, operator: Any, source: int) -> str:
        self._float16_sources[operator.Outputs(0)] = source
        return ""

    def _convert_pad(self, operator: Any, source: int, _amounts: int) -> str:
        self._pad_sources[operator.Outputs(0)] = source
        return ""

    def _convert_conv_2d(self, operator: Any, source: int, kernel: int, bias: int) -> str:
        weight = self._read_tensor(kernel).transpose(0, 3, 1, 2)
        out_channels, in_channels = weight.shape[:2]
        if source == self._graph.Inputs(0):
            weight = weight[:, ::-1] * self._input_scale  # Folds in BGR to RGB, and the scale.
        else:
            in_channels = _round_up_to_block(in_channels)
        if operator.Outputs(0) not in self._outputs:
            out_channels = _round_up_to_block(out_channels)

        arguments = (
            self._value_names[source],
            _pad_with_zeros(weight, out_channels, in_channels),
            _pad_with_zeros(self._read_tensor(bias), out_channels),
        )
        self._conv_arguments[operator.Outputs(0)] = arguments
        attributes = self._compute_conv_attributes(operator, tflite.Conv2DOptions(), weight)
        return self._builder.add_node("Conv", *arguments, **attributes)

    def _convert_depthwise_conv_2d(self, operator: Any, source: int, kernel: int, bias: int) -> str:
        weight = self._read_tensor(kernel).transpose(3, 0, 1, 2)
        channels = _round_up_to_block(len(weight))
        return self._builder.add_node(
            "Conv",
            self._value_names[source],
            _pad_with_zeros(weight, channels),
            _pad_with_zeros(self._read_tensor(bias), channels),
            group=channels,
            **self._compute_conv_attributes(operator, tflite.DepthwiseConv2DOptions(), weight),
        )

    def _convert_relu(self, _operator: Any, source: int) -> str:
        return self._builder.add_node("Relu", self._value_names[source])

    def _convert_prelu(self, operator: Any, source: int, slopes: int) -> str:
        """Compute slope * x + (1 - slope) * relu(x), since PRelu has no blocked kernel."""
        slope = self._read_tensor(slopes).reshape(-1, 1, 1, 1)
        channels = len(slope)
        bias = np.zeros(channels, np.float32)
        add_node = self._builder.add_node
        linear_term = add_node("Conv", self._value_names[source], slope, bias, group=channels)
        rectified = self._convert_relu(operator, source)
        rectified_term = add_node("Conv", rectified, 1 - slope, bias, group=channels)
        return add_node("Add", rectified_term, linear_term)

    def _convert_max_pool_2d(self, _operator: Any, source: int) -> str:
        return self._builder.add_max_pool(self._value_names[source])

    def _convert_add(self, _operator: Any, first: int, second: int) -> str:
        add_node = self._builder.add_node
        if first in self._pad_sources:
            first, second = second, first
        if second not in self._pad_sources:
            return add_node("Add", self._value_names[first], self._value_names[second])

        # conv(x) + zero_pad(skip) equals the convolution's first channels plus skip, concatenated
        # with its remaining channels.
        skip = self._pad_sources[second]
        source, weight, bias = self._conv_arguments[first]
        skip_channels = self._get_shape(skip)[3]
        shared = add_node("Conv", source, weight[:skip_channels], bias[:skip_channels])
        shared = add_node("Add", shared, self._value_names[skip])
        remaining = add_node("Conv", source, weight[skip_channels:], bias[skip_channels:])
        return add_node("Concat", shared, remaining, axis=1)

    def _convert_resize_bilinear(self, operator: Any, source: int, _size: int) -> str:
        options = _read_options(operator, tflite.ResizeBilinearOptions())
        coordinate_mode = "half_pixel" if options.HalfPixelCenters() else "asymmetric"
        return self._builder.add_upsampling(
            self._value_names[source], mode="linear", coordinate_transformation_mode=coordinate_mode
        )

    def _get_operator_name(self, operator: Any) -> str:
        code = self._model.OperatorCodes(operator.OpcodeIndex()).BuiltinCode()
        return str(tflite.opcode2name(code)).lower()

    def _get_shape(self, tensor: int) -> list[int]:
        return [int(length) for length in self._graph.Tensors(tensor).ShapeAsNumpy()]

    def _read_tensor(self, tensor: int) -> np.ndarray:
        stored = self._graph.Tensors(self._float16_sources.get(tensor, tensor))
        dtype = np.float16 if stored.Type() == tflite.TensorType.FLOAT16 else np.float32
        values = self._model.Buffers(stored.Buffer()).DataAsNumpy().view(dtype)
        return np.array(values, np.float32).reshape(self._get_shape(tensor))

    def _compute_conv_attributes(
        self, operator: Any, options: Any, weight: np.ndarray
    ) -> dict[str, Any]:
        """Return the strides and pads that reproduce TFLite's output size."""
        stride = _read_options(operator, options).StrideH()
        input_size = self._get_shape(operator.Inputs(0))[1]
        output_size = self._get_shape(operator.Outputs(0))[1]
        total_padding = max((output_size - 1) * stride + weight.shape[-1] - input_size, 0)
        leading_padding = total_padding // 2
        trailing_padding = total_padding - leading_padding
        return {"strides": [stride] * 2, "pads": [leading_padding] * 2 + [trailing_padding] * 2}


def _read_options(operator: Any, options: Any) -> Any:
    """Initialize the empty flatbuffer table `options` from `operator`, and return it."""
    table = operator.BuiltinOptions()
    options.Init(table.Bytes, table.Pos)
    return options


def _round_up_to_block(channels: int) -> int:
    return math.ceil(channels / BLOCK_CHANNELS) * BLOCK_CHANNELS


def _pad_with_zeros(array: np.ndarray, *leading_lengths: int) -> np.ndarray:
    """Extend the first axes of `array` to `leading_lengths`."""
    padded = np.zeros((*leading_lengths, *array.shape[len(leading_lengths) :]), array.dtype)
    padded[tuple(slice(length) for length in array.shape)] = array
    return padded
