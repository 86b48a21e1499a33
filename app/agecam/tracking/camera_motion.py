"""Estimate camera motion, cuts and changed regions from grayscale thumbnails of the frames."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from agecam.core.geometry import FaceBox
from agecam.core.transforms import downscale_image, to_grayscale

_THUMBNAIL_WH = (96, 54)

# Mean absolute differences between two thumbnails, in gray levels.
_MIN_MOTION_DIFFERENCE = 2.5
_MIN_CUT_DIFFERENCE = 16
# Thumbnails that correlate this well show the same shot. An exposure change keeps it high.
_MIN_SHOT_CORRELATION = 0.55
# A shift is attributed to the camera if it leaves less than this fraction of the difference.
_MAX_RESIDUAL_FRACTION = 0.7

_REGION_MARGIN = 4  # Thumbnail pixels added around a change, so that the region holds whole faces.
# Head and torso: left, top, right and bottom, in face sizes from the center of the face.
_BODY_EXTENTS = ((-0.8, -1.0, 0.8, 1.0), (-1.3, 1.0, 1.3, 5.0))


@dataclass(frozen=True, slots=True, eq=False)
class CameraMotion:
    """The change of the whole image since the previous frame.

    Attributes:
        thumbnail: uint8 grayscale thumbnail of the current frame.
        dx: Horizontal shift of the image content, in frame pixels.
        dy: Vertical shift of the image content, in frame pixels.
        thumbnail_before_cut: Thumbnail of the previous frame, if the current one starts a new shot.
    """

    thumbnail: np.ndarray
    dx: float = 0.0
    dy: float = 0.0
    thumbnail_before_cut: np.ndarray | None = None


def estimate_motion(previous_motion: CameraMotion | None, image: np.ndarray) -> CameraMotion:
    """Compare a BGR or grayscale frame with the frame that `previous_motion` describes."""
    thumbnail = to_grayscale(downscale_image(image, _THUMBNAIL_WH))
    if previous_motion is None:
        return CameraMotion(thumbnail)
    previous = previous_motion.thumbnail
    difference = _compute_difference(previous, thumbnail)
    if difference < _MIN_MOTION_DIFFERENCE:
        return CameraMotion(thumbnail)

    (dx, dy), _ = cv2.phaseCorrelate(previous.astype(np.float32), thumbnail.astype(np.float32))
    overlap = _crop_overlap(previous, thumbnail, dx, dy)
    residual = _compute_difference(*overlap)
    if residual < _MAX_RESIDUAL_FRACTION * difference and is_same_shot(*overlap):
        height, width = image.shape[:2]
        thumbnail_width, thumbnail_height = _THUMBNAIL_WH
        return CameraMotion(thumbnail, dx * width / thumbnail_width, dy * height / thumbnail_height)
    if is_same_shot(previous, thumbnail):
        return CameraMotion(thumbnail)
    return CameraMotion(thumbnail, thumbnail_before_cut=previous)


def is_same_shot(first: np.ndarray, second: np.ndarray) -> bool:
    """Return whether two thumbnails of equal shape show the same scene."""
    if _compute_difference(first, second) < _MIN_CUT_DIFFERENCE:
        return True
    # OpenCV reports a perfect match for a constant template, so both orders are checked.
    return all(
        cv2.matchTemplate(image, template, cv2.TM_CCOEFF_NORMED).item() > _MIN_SHOT_CORRELATION
        for image, template in ((first, second), (second, first))
    )


def find_changed_region(
    previous: np.ndarray,
    current: np.ndarray,
    ignored_boxes: Iterable[FaceBox],
    size_wh: tuple[int, int],
    threshold: int,
) -> tuple[int, int, int, int] | None:
    """Find the rectangle of the frame in which two thumbnails differ.

    Args:
        previous: The earlier thumbnail.
        current: The later thumbnail.
        ignored_boxes: Tracked faces, in frame pixels, whose heads and torsos do not count.
        size_wh: Size of the frame.
        threshold: Minimum change in gray levels.

    Returns:
        Left, top, right and bottom in frame pixels, or None if nothing has changed.
    """
    change = cv2.absdiff(previous, current)
    width, height = size_wh
    scale_x = _THUMBNAIL_WH[0] / width
    scale_y = _THUMBNAIL_WH[1] / height
    for box, extents in itertools.product(ignored_boxes, _BODY_EXTENTS):
        left, top, right, bottom = (extent * box.size for extent in extents)
        top_left = (round((box.x + left) * scale_x), round((box.y + top) * scale_y))
        bottom_right = (round((box.x + right) * scale_x) - 1, round((box.y + bottom) * scale_y) - 1)
        cv2.rectangle(change, top_left, bottom_right, (0,), cv2.FILLED)

    x, y, column_count, row_count = cv2.boundingRect((change > threshold).view(np.uint8))
    if row_count == 0:
        return None
    return (
        max(round((x - _REGION_MARGIN) / scale_x), 0),
        max(round((y - _REGION_MARGIN) / scale_y), 0),
        min(round((x + column_count + _REGION_MARGIN) / scale_x), width),
        min(round((y + row_count + _REGION_MARGIN) / scale_y), height),
    )


def _compute_difference(first: np.ndarray, second: np.ndarray) -> float:
    """Return the mean absolute difference in gray levels."""
    return cv2.norm(first, second, cv2.NORM_L1) / first.size


def _crop_overlap(
    previous: np.ndarray, current: np.ndarray, dx: float, dy: float
) -> tuple[np.ndarray, np.ndarray]:
    """Crop both thumbnails to the content that they share after a shift by `dx` and `dy`."""
    height, width = current.shape
    size_wh = (max(width - round(abs(dx)) - 2, 1), max(height - round(abs(dy)) - 2, 1))
    center_x = (width - 1) / 2
    center_y = (height - 1) / 2
    return (
        cv2.getRectSubPix(previous, size_wh, (center_x - dx / 2, center_y - dy / 2)),
        cv2.getRectSubPix(current, size_wh, (center_x + dx / 2, center_y + dy / 2)),
    )
