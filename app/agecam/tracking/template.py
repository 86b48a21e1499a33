"""Follow a face between detections by template matching, without a network."""

import cv2
import numpy as np

from agecam.core.geometry import FaceBox
from agecam.core.transforms import downscale_image, to_grayscale, warp_crop

# Sizes in template pixels. The template covers the face's box.
_TEMPLATE_SIZE = 20
_SEARCH_RADIUS = 10
_WINDOW_SIZE = _TEMPLATE_SIZE + 2 * _SEARCH_RADIUS
_WINDOW_CENTER = np.s_[_SEARCH_RADIUS:-_SEARCH_RADIUS, _SEARCH_RADIUS:-_SEARCH_RADIUS]
_HALF_SIZE = _TEMPLATE_SIZE // 2
# Left, right and top, which an occluder from the side or from below leaves unchanged.
_HALVES = (np.s_[:, :_HALF_SIZE], np.s_[:, _HALF_SIZE:], np.s_[:_HALF_SIZE])
# A face that differs by less than this many gray levels on average has not moved.
_MIN_MOTION_DIFFERENCE = 2.5


class FaceTemplate:
    """A small grayscale copy of a face, taken at its last detection.

    Args:
        image: uint8 frame, BGR or grayscale.
        box: The detected face.

    Attributes:
        correlation: Normalized correlation of the last `locate_face` result with the template.
    """

    def __init__(self, image: np.ndarray, box: FaceBox) -> None:
        window, _ = _crop_search_window(image, box)
        self._template = window[_WINDOW_CENTER].copy()
        self._last_patch = self._template
        self.correlation = 1.0
        self._window = window
        self._previous_patch = self._template

    def compute_half_correlation(self) -> float:
        """Return how well the best half of the previous frame's face matches in this frame.

        It stays high when something moves in front of the face, and falls if the face is replaced.
        """
        halves = (self._previous_patch[half] for half in _HALVES)
        maps = (cv2.matchTemplate(self._window, half, cv2.TM_CCOEFF_NORMED) for half in halves)
        return max(float(correlations.max()) for correlations in maps)

    def locate_face(self, image: np.ndarray, predicted_box: FaceBox) -> FaceBox:
        """Return the best match within half a face size of `predicted_box`."""
        window, window_box = _crop_search_window(image, predicted_box)
        self._window = window
        self._previous_patch = self._last_patch
        patch = window[_WINDOW_CENTER]
        if cv2.norm(patch, self._last_patch, cv2.NORM_L1) < _MIN_MOTION_DIFFERENCE * patch.size:
            return predicted_box

        correlations = cv2.matchTemplate(window, self._template, cv2.TM_CCOEFF_NORMED)
        _, self.correlation, _, (column, row) = cv2.minMaxLoc(correlations)
        self._last_patch = window[row : row + _TEMPLATE_SIZE, column : column + _TEMPLATE_SIZE]
        pixel_size = window_box.size / _WINDOW_SIZE
        peak_x = _interpolate_peak(correlations[row], column)
        peak_y = _interpolate_peak(correlations[:, column], row)
        x = window_box.x + pixel_size * (peak_x - _SEARCH_RADIUS)
        y = window_box.y + pixel_size * (peak_y - _SEARCH_RADIUS)
        return predicted_box.translate_by(x - predicted_box.x, y - predicted_box.y)


def _crop_search_window(image: np.ndarray, box: FaceBox) -> tuple[np.ndarray, FaceBox]:
    """Return the grayscale surroundings of `box`, and the area of the image that they cover.

    The area is axis-aligned and on whole pixels, so a slice usually replaces an affine warp.
    """
    size = max(round(box.size * _WINDOW_SIZE / _TEMPLATE_SIZE), 1)
    left = round(box.x - size / 2)
    top = round(box.y - size / 2)
    window_box = FaceBox(left + size / 2, top + size / 2, size)
    height, width = image.shape[:2]
    if 0 <= left <= width - size and 0 <= top <= height - size:
        area = image[top : top + size, left : left + size]
        window = downscale_image(area, (_WINDOW_SIZE, _WINDOW_SIZE))
    else:
        window = warp_crop(image, window_box, _WINDOW_SIZE, crop_scale=1)
    return to_grayscale(window), window_box


def _interpolate_peak(values: np.ndarray, index: int) -> float:
    """Return the subpixel position of a maximum, from a parabola through its neighbors."""
    if not 0 < index < len(values) - 1:
        return index
    before, peak, after = values[index - 1 : index + 2].tolist()
    return float(index + (after - before) / (2 * (2 * peak - before - after) + 1e-9))
