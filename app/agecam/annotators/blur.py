"""Cover faces with soft-edged ellipses, and extend that coverage to neighboring frames."""

import functools
import math
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace

import cv2
import numpy as np

from agecam.core.geometry import FaceBox
from agecam.core.types import Result

# The opaque part of the ellipse, in face sizes. A face box spans brow to chin, so the ellipse is
# shifted upward to include the forehead.
_SEMI_AXIS_X = 0.6
_SEMI_AXIS_Y = 0.72
_UPWARD_SHIFT = 0.08
_FEATURE_RADIUS = 0.45  # The eyes, nose and mouth lie within this many face sizes of the center.
_FEATHER_FRACTION = 0.2  # Width of the soft edge, relative to the opaque part.
_PADDING_PIXELS = 1.5  # Allows for the position error of very small faces.
# The fill has this many colors per axis at any size: enough to blend in, too few to show an eye.
_GRID_SIZE = 3
_MAX_SAMPLES_PER_AXIS = 48  # Enough for a mean color.
_SMOOTHING_SIZE_WH = (16, 16)
_MASK_RADIUS = 200  # Of the opaque part, in pixels of the mask that every ellipse is warped from.

# Just before and after a face is detected, it is partly visible or turned away. Each frame is
# therefore also blurred where a face is detected within this time of it.
DILATION_SECONDS = 0.2
_TIMESTAMP_TOLERANCE_SECONDS = 1e-3
_MAX_BUFFERED_PIXELS = 200_000_000


def apply_blur(image: np.ndarray, regions: Iterable[FaceBox]) -> np.ndarray:
    """Return a copy of a uint8 BGR image with an ellipse over each region."""
    image = image.copy()
    for region in _remove_covered_regions(regions):
        _fill_ellipse(image, region)
    return image


def compute_covering_region(x: float, y: float, width: float, height: float) -> FaceBox:
    """Return the region whose opaque ellipse contains a rectangle with top left corner (x, y)."""
    size = math.hypot(width / (2 * _SEMI_AXIS_X), height / (2 * _SEMI_AXIS_Y))
    return FaceBox(x + width / 2, y + height / 2 + _UPWARD_SHIFT * size, size)


class TemporalDilation[T]:
    """Adds the `blur_regions` of neighboring frames to each result.

    Each result travels with an item of type `T`, usually its `Frame`, which is not inspected.
    """

    def __init__(self, lookahead: bool = True) -> None:
        """Create a dilation.

        Args:
            lookahead: Whether to buffer each frame until the following ones are known. Without
                it there is no delay, as a preview requires, and the blur cannot start early.
        """
        self._delay_seconds = DILATION_SECONDS if lookahead else -math.inf
        self._pending: deque[tuple[T, Result]] = deque()
        self._history: deque[tuple[float, list[FaceBox]]] = deque()

    def add_frame(self, frame: T, result: Result) -> list[tuple[T, Result]]:
        """Add the next frame, and return those whose regions are now complete, in order."""
        time = result.time or 0.0
        is_rewound = bool(self._history) and time < self._history[-1][0]  # A seek or a loop.
        completed = self.flush() if is_rewound else []
        self._pending.append((frame, result))
        self._history.append((time, _remove_covered_regions(result.blur_regions)))

        pixels_per_frame = math.prod(result.size_wh)
        while self._pending:
            oldest_time = self._pending[0][1].time or 0.0
            is_full = len(self._pending) * pixels_per_frame > _MAX_BUFFERED_PIXELS
            if time - oldest_time <= self._delay_seconds and not is_full:
                break
            completed.append(self._pop_frame())
        return completed

    def flush(self) -> list[tuple[T, Result]]:
        """Return all buffered frames, and start a new sequence."""
        completed = [self._pop_frame() for _ in range(len(self._pending))]
        self._history.clear()
        return completed

    def discard_history(self, should_discard: Callable[[FaceBox], bool]) -> None:
        """Stop extending the matching regions of earlier frames to the following ones."""
        for _, regions in self._history:
            regions[:] = [region for region in regions if not should_discard(region)]

    def _pop_frame(self) -> tuple[T, Result]:
        frame, result = self._pending.popleft()
        time = result.time or 0.0
        radius_seconds = DILATION_SECONDS + _TIMESTAMP_TOLERANCE_SECONDS
        while self._history[0][0] < time - radius_seconds:
            self._history.popleft()

        # The closest frames come first, so that their regions win over near duplicates.
        regions: list[FaceBox] = []
        for other_time, other_regions in sorted(
            self._history, key=lambda entry: abs(entry[0] - time)
        ):
            if abs(other_time - time) <= radius_seconds:
                regions += other_regions
        return frame, replace(result, blur_regions=tuple(_remove_covered_regions(regions)))


def _remove_covered_regions(regions: Iterable[FaceBox]) -> list[FaceBox]:
    """Drop each region whose facial features lie within the ellipse of an earlier region."""
    kept_regions: list[FaceBox] = []
    for region in regions:
        is_covered = any(
            math.hypot(region.x - kept.x, region.y - kept.y) + _FEATURE_RADIUS * region.size
            <= _SEMI_AXIS_X * kept.size
            for kept in kept_regions
        )
        if not is_covered:
            kept_regions.append(region)
    return kept_regions


def _fill_ellipse(image: np.ndarray, region: FaceBox) -> None:
    """Replace an ellipse of `image`, in place, with an interpolated grid of its mean colors."""
    cos = math.cos(region.roll)
    sin = math.sin(region.roll)
    center_x = region.x + _UPWARD_SHIFT * region.size * sin
    center_y = region.y - _UPWARD_SHIFT * region.size * cos
    semi_axis_x = _SEMI_AXIS_X * region.size + _PADDING_PIXELS
    semi_axis_y = _SEMI_AXIS_Y * region.size + _PADDING_PIXELS

    extent_x = (1 + _FEATHER_FRACTION) * math.hypot(semi_axis_x * cos, semi_axis_y * sin)
    extent_y = (1 + _FEATHER_FRACTION) * math.hypot(semi_axis_x * sin, semi_axis_y * cos)
    left, width, column_count = _compute_patch_range(center_x, extent_x, image.shape[1])
    top, height, row_count = _compute_patch_range(center_y, extent_y, image.shape[0])
    patch = image[top : top + height, left : left + width]

    stride = max(min(height, width) // _MAX_SAMPLES_PER_AXIS, 1)
    samples = patch[::stride, ::stride]
    mean_colors = cv2.resize(samples, (column_count, row_count), interpolation=cv2.INTER_AREA)
    smoothed = cv2.resize(mean_colors, _SMOOTHING_SIZE_WH, interpolation=cv2.INTER_CUBIC)
    fill = cv2.resize(smoothed, (width, height))

    mask = _build_circular_mask()
    rotation = np.array([[cos, sin], [-sin, cos]]) * _MASK_RADIUS / [[semi_axis_x], [semi_axis_y]]
    offset = rotation @ (left + 0.5 - center_x, top + 0.5 - center_y) + len(mask) // 2
    opacity = cv2.warpAffine(
        mask,
        np.column_stack([rotation, offset]),
        (width, height),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
    )
    opacity = cv2.cvtColor(opacity, cv2.COLOR_GRAY2BGR)
    background = cv2.multiply(patch, cv2.bitwise_not(opacity), scale=1 / 255)
    patch[:] = cv2.add(background, cv2.multiply(fill, opacity, scale=1 / 255))


@functools.cache
def _build_circular_mask() -> np.ndarray:
    """Return the uint8 opacity of a circle with a soft edge. Its center is the middle pixel."""
    outer_radius = round((1 + _FEATHER_FRACTION) * _MASK_RADIUS)
    offsets = np.arange(-outer_radius, outer_radius + 1)
    distances = np.hypot(offsets, offsets[:, None])
    return np.interp(distances, (_MASK_RADIUS + 1, outer_radius), (255, 0)).astype(np.uint8)


def _compute_patch_range(center: float, extent: float, image_size: int) -> tuple[int, int, int]:
    """Return the start, the length and the number of grid cells of a patch along one axis.

    At the edge of the image the patch is shifted inward. A cropped patch would have smaller cells,
    which could reveal features.
    """
    full_length = math.ceil(2 * extent) + 1
    length = min(full_length, image_size)
    start = min(max(int(center - extent), 0), image_size - length)
    return start, length, max(round(_GRID_SIZE * length / full_length), 1)
