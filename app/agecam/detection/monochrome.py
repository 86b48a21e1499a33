"""Restore monochrome images for detection: old prints, and cameras in night mode.

The detection networks are trained on color photos. They miss fewer faces in a gray or sepia image
after it has been denoised, stretched to full contrast and tinted toward skin color.
"""

import cv2
import numpy as np

from agecam.core.transforms import to_grayscale

# Color is judged on a thumbnail whose pixels each average 3 x 3 samples, which suppresses noise.
_SAMPLE_WH = (96, 96)
_THUMBNAIL_WH = (32, 32)
# In a monochrome image all colors lie on one line. This is the largest distance from that line,
# as a fraction of the image's range of brightness.
_MAX_COLOR_DEVIATION = 0.035

# The difference of two Laplacians, which responds to noise and little else (Immerkaer, 1996).
_NOISE_KERNEL = np.outer((1, -2, 1), (1, -2, 1)).astype(np.float32)
# The median absolute response of that kernel to Gaussian noise of one gray level.
_NOISE_RESPONSE = 4.05
_NOISE_PATCH_SIZE = 128
_MIN_NOISE_STD = 3  # In gray levels. A cleaner image is not blurred.
_BLUR_SIGMA = 0.9

_MAX_CONTRAST_GAIN = 2.0
_TINT_BGR = (0.75, 0.87, 1.1)


def restore_monochrome(image: np.ndarray) -> np.ndarray:
    """Return a restored copy of a monochrome uint8 BGR image, or a color image as it is."""
    samples = cv2.resize(image, _SAMPLE_WH, interpolation=cv2.INTER_NEAREST)
    thumbnail = cv2.resize(samples, _THUMBNAIL_WH, interpolation=cv2.INTER_AREA)
    if not _is_monochrome(thumbnail):
        return image
    gray = to_grayscale(image)
    if _estimate_noise_std(gray) > _MIN_NOISE_STD:
        gray = cv2.GaussianBlur(gray, (0, 0), _BLUR_SIGMA)

    black_level, white_level, _, _ = cv2.minMaxLoc(to_grayscale(thumbnail))
    gain = min(255 / max(white_level - black_level, 1), _MAX_CONTRAST_GAIN)
    levels = gain * (np.arange(256) - black_level)
    tables = np.outer(_TINT_BGR, levels).clip(0, 255).astype(np.uint8)
    return cv2.merge([cv2.LUT(gray, table) for table in tables])


def _is_monochrome(thumbnail: np.ndarray) -> bool:
    colors = thumbnail.reshape(-1, 3).astype(np.float32)
    colors -= colors.mean(axis=0)
    # Eigenvalues are in ascending order, so the last component is brightness.
    _, axes = np.linalg.eigh(colors.T @ colors)
    components = colors @ axes
    deviation = np.abs(components[:, :2]).max()
    return bool(deviation < _MAX_COLOR_DEVIATION * np.ptp(components[:, 2]))


def _estimate_noise_std(gray: np.ndarray) -> float:
    """Estimate the noise in gray levels, from a patch at the center of the image."""
    top, left = (max((length - _NOISE_PATCH_SIZE) // 2, 0) for length in gray.shape)
    patch = gray[top : top + _NOISE_PATCH_SIZE, left : left + _NOISE_PATCH_SIZE]
    response = cv2.filter2D(patch, cv2.CV_32F, _NOISE_KERNEL)
    return float(np.median(np.abs(response))) / _NOISE_RESPONSE
