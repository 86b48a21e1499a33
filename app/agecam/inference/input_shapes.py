"""Padding of network inputs to a small, fixed set of shapes.

cuDNN plans every convolution again when the input shape changes, and a CUDA graph is valid for one
shape only. Padding bounds that work for any input.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np


class InputShape(NamedTuple):
    """The leading dimensions of an image batch with shape (n, height, width, 3)."""

    batch_size: int
    height: int
    width: int


MASK_INPUT_NAME = "padding_mask"  # See `agecam.inference.masking`.
BATCH_SIZES = (1, 4, 16)
DETECTOR_INPUT_SHAPES = (
    # Face crops.
    InputShape(4, 64, 64),
    InputShape(16, 64, 64),
    InputShape(16, 96, 96),
    # Downscaled images, up to the detector's tile size.
    InputShape(1, 192, 192),
    InputShape(1, 256, 448),
    InputShape(1, 448, 448),
    InputShape(1, 448, 768),
    InputShape(1, 768, 448),
    InputShape(1, 704, 1024),
    InputShape(1, 1024, 1024),
)


def get_input_shape(inputs: Mapping[str, np.ndarray]) -> InputShape:
    """Return the shape of the image batch in a network's inputs."""
    images = next(array for array in inputs.values() if array.ndim == 4)
    return InputShape(*images.shape[:3])


def select_padded_shape(shape: InputShape, is_detector: bool) -> InputShape | None:
    """Select the fixed shape that processes a batch in the fewest runs, with the least padding.

    Args:
        shape: Shape of the batch.
        is_detector: The network is fully convolutional, so that height and width may be padded
            too. For other networks only the batch size is padded.

    Returns:
        The shape of each run, or None if the images are larger than every detector shape.
    """
    if is_detector:
        candidates = [
            candidate
            for candidate in DETECTOR_INPUT_SHAPES
            if candidate.height >= shape.height and candidate.width >= shape.width
        ]
    else:
        candidates = [shape._replace(batch_size=batch_size) for batch_size in BATCH_SIZES]

    def compute_cost(candidate: InputShape) -> tuple[int, int]:
        run_count = math.ceil(shape.batch_size / candidate.batch_size)
        return run_count, math.prod(candidate)

    return min(candidates, key=compute_cost, default=None)


def pad_input(array: np.ndarray, shape: InputShape, padded_shape: InputShape) -> np.ndarray:
    """Append zeros to one input of a batch, to extend the batch from `shape` to `padded_shape`."""
    if shape == padded_shape:
        return np.ascontiguousarray(array)
    if shape[1:] == padded_shape[1:]:
        padded = np.zeros((padded_shape.batch_size, *array.shape[1:]), array.dtype)
    else:
        padded = np.zeros((*padded_shape, array.shape[3]), array.dtype)
    padded[tuple(slice(length) for length in array.shape)] = array
    return padded


def crop_output(output: np.ndarray, shape: InputShape, padded_shape: InputShape) -> np.ndarray:
    """Return a copy of one output without the part that `pad_input` added.

    A detector's outputs must have shape (n, channels, height / stride, width / stride).
    """
    output = output[: shape.batch_size]
    if shape[1:] != padded_shape[1:]:
        stride = padded_shape.height // output.shape[2]
        output = output[:, :, : shape.height // stride, : shape.width // stride]
    return output.copy()
