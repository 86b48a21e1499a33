"""Skip repaints of a static scene without faces, since painting costs more than analysis."""

import math

import cv2
import numpy as np

from agecam.core.transforms import downscale_image
from agecam.runners.messages import Preview

_MAX_SKIP_SECONDS = 0.25
_THUMBNAIL_SIZE_WH = (64, 36)
# A smaller difference in intensity (0 to 255) is sensor noise.
_MIN_PIXEL_DIFFERENCE = 16
# The fraction of changed pixels that counts as motion.
_MIN_MOTION_FRACTION = 0.02


class RepaintThrottle:
    """Compares each frame with the last one that was painted."""

    def __init__(self) -> None:
        """Start with no painted frame."""
        self._painted_thumbnail: np.ndarray | None = None  # None if that frame had a face.
        self._painted_at = -math.inf

    def can_skip(self, preview: Preview) -> bool:
        """Return whether `preview` need not be painted. If False, the caller must paint it."""
        thumbnail = None
        if not preview.result.blur_regions:
            thumbnail = downscale_image(preview.image, _THUMBNAIL_SIZE_WH)
            is_recent = preview.captured_at - self._painted_at < _MAX_SKIP_SECONDS
            if is_recent and self._matches_painted_frame(thumbnail):
                return True
        self._painted_thumbnail = thumbnail
        self._painted_at = preview.captured_at
        return False

    def _matches_painted_frame(self, thumbnail: np.ndarray) -> bool:
        if self._painted_thumbnail is None:
            return False
        is_changed = cv2.absdiff(thumbnail, self._painted_thumbnail) > _MIN_PIXEL_DIFFERENCE
        return bool(is_changed.mean() < _MIN_MOTION_FRACTION)
