"""Scale, rotate, pad and tile an image for the detection networks."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from agecam.core.transforms import downscale_image

# Both networks need a height and width that are multiples of this.
_SIZE_MULTIPLE = 32
# A side that exceeds such a multiple by at most this fraction is shrunk instead of padded.
_MAX_SHRINK_FRACTION = 0.04
# A larger input exceeds the CPU cache, and costs about 50% more per pixel.
_MAX_TILE_SIZE = 1024
# A face that is wider than the overlap is also found at a coarser scale.
_TILE_OVERLAP = 96
# The rotation that makes a face upright, by the face's clockwise quarter turns.
_ROTATE_CODES = {1: cv2.ROTATE_90_COUNTERCLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_CLOCKWISE}


class DetectorInput(NamedTuple):
    """A batch for a detection network.

    Attributes:
        images: uint8 BGR array of shape (N, height, width, 3).
        matrices: Array of shape (N, 2, 3) that maps each of `images` to the original image.
    """

    images: np.ndarray
    matrices: np.ndarray


def letterbox_image(
    image: np.ndarray, scale: float, quarter_turns: int = 0, border: int = 0
) -> DetectorInput:
    """Scale, rotate and pad an image into a batch of one.

    Args:
        image: uint8 BGR array.
        scale: Resize factor.
        quarter_turns: Clockwise quarter turns of the faces that should become upright.
        border: Black margin on every side, in pixels after scaling.
    """
    height, width = image.shape[:2]
    scaled_wh = (_round_length(width * scale, border), _round_length(height * scale, border))
    scaled = downscale_image(image, scaled_wh)
    if quarter_turns:
        scaled = cv2.rotate(scaled, _ROTATE_CODES[quarter_turns])
    bottom, right = (border + -(side + 2 * border) % _SIZE_MULTIPLE for side in scaled.shape[:2])
    padded = cv2.copyMakeBorder(scaled, border, bottom, border, right, cv2.BORDER_CONSTANT)

    angle = quarter_turns * math.pi / 2
    rotation = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    padded_center = np.array(scaled.shape[1::-1]) / 2 + border
    translation = np.array(scaled_wh) / 2 - rotation @ padded_center
    pixel_sizes = np.array([[width / scaled_wh[0]], [height / scaled_wh[1]]])
    matrix = pixel_sizes * np.column_stack([rotation, translation])
    return DetectorInput(padded[None], matrix[None])


def split_into_tiles(detector_input: DetectorInput) -> Iterator[DetectorInput]:
    """Yield overlapping tiles of equal shape. A face may appear in more than one."""
    images, matrices = detector_input
    height, width = images.shape[1:3]
    for rows, columns in itertools.product(_get_tile_slices(height), _get_tile_slices(width)):
        tile_matrices = matrices.copy()
        tile_matrices[..., 2] = matrices @ (columns.start, rows.start, 1)
        yield DetectorInput(np.ascontiguousarray(images[:, rows, columns]), tile_matrices)


def _round_length(length: float, border: int) -> int:
    """Round to whole pixels, and down to a size that needs no padding if that is close."""
    rounded = max(round(length), 1)
    excess = (rounded + 2 * border) % _SIZE_MULTIPLE
    return rounded - excess if excess <= _MAX_SHRINK_FRACTION * rounded else rounded


def _get_tile_slices(length: int) -> list[slice]:
    """Cover one axis with the fewest tiles of equal length."""
    tile_count = max(math.ceil((length - _TILE_OVERLAP) / (_MAX_TILE_SIZE - _TILE_OVERLAP)), 1)
    total_length = length + (tile_count - 1) * _TILE_OVERLAP
    tile_length = math.ceil(total_length / tile_count / _SIZE_MULTIPLE) * _SIZE_MULTIPLE
    starts = np.linspace(0, length - tile_length, tile_count).astype(int)
    return [slice(start, start + tile_length) for start in starts]
