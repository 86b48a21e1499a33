"""Simulated camera conditions for testing robustness. Training never uses them.

Each corruption takes a uint8 BGR image, the face detected in it and a random generator, and returns
a new uint8 BGR image.
"""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from agecam.core.types import Face

Corruption = Callable[[np.ndarray, Face, Generator], np.ndarray]

_SMALL_FACE_PIXELS = 28
_WEBCAM_FACE_PIXELS = 64
_JPEG_QUALITY = 70
_MASK_LANDMARK_INDICES = [*range(2, 15), 28]  # The jaw line and the bridge of the nose.


def simulate_small_face(image: np.ndarray, face: Face, _rng: Generator) -> np.ndarray:
    """Downscale to a distant face."""
    return _apply_jpeg_compression(_resize_to_face_size(image, face, _SMALL_FACE_PIXELS))


def simulate_low_light(image: np.ndarray, face: Face, rng: Generator) -> np.ndarray:
    """Reduce the brightness to a quarter, and add sensor noise."""
    dark_image = 0.25 * _resize_to_face_size(image, face, _WEBCAM_FACE_PIXELS)
    return _apply_jpeg_compression(dark_image + rng.normal(0, 3, dark_image.shape))


def simulate_night_vision(image: np.ndarray, face: Face, rng: Generator) -> np.ndarray:
    """Convert to grayscale, blur, and add strong noise, as an infrared camera does."""
    resized_image = _resize_to_face_size(image, face, _WEBCAM_FACE_PIXELS)
    gray_image = cv2.cvtColor(resized_image, cv2.COLOR_BGR2GRAY)
    blurred_image = cv2.GaussianBlur(gray_image, (0, 0), sigmaX=1)
    return _apply_jpeg_compression(blurred_image + rng.normal(0, 8, gray_image.shape))


def draw_face_mask(image: np.ndarray, face: Face, rng: Generator) -> np.ndarray:
    """Cover the nose, mouth and chin with a polygon of one random color."""
    assert face.landmarks is not None  # The faces of a still image always have them.
    outline = face.landmarks[_MASK_LANDMARK_INDICES].astype(np.int32)
    color = rng.integers(20, 240, 3).tolist()
    return cv2.fillPoly(image.copy(), [outline], color)


def _resize_to_face_size(image: np.ndarray, face: Face, face_pixels: int) -> np.ndarray:
    scale = face_pixels / face.box.size
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def _apply_jpeg_compression(image: np.ndarray) -> np.ndarray:
    uint8_image = image.clip(0, 255).astype(np.uint8)
    _, jpeg = cv2.imencode(".jpg", uint8_image, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))


CORRUPTIONS: dict[str, Corruption] = {
    f"small ({_SMALL_FACE_PIXELS} px)": simulate_small_face,
    "dark": simulate_low_light,
    "night": simulate_night_vision,
    "drawn mask": draw_face_mask,
}
