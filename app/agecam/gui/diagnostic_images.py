"""Render a model's diagnostics as images. Each is uint8 BGR with shape (size, size, 3)."""

import cv2
import numpy as np
from PIL import ImageColor

from agecam.annotators.colors import GENDER_COLORS
from agecam.classification.model import ModelDiagnostics

# Larger than the displayed size at a scale factor of 2, so that the points are sharp.
_IMAGE_SIZE = 336
# BGR color and radius of the landmarks that the model does and does not use.
_USED_POINT_STYLE = ((120, 255, 120), 5)
_UNUSED_POINT_STYLE = ((170, 170, 170), 3)
_MAX_TINT_OPACITY = 0.75
_EPSILON = 1e-6


def render_crop(diagnostics: ModelDiagnostics) -> np.ndarray:
    """Return the model's input."""
    return cv2.resize(diagnostics.crop, (_IMAGE_SIZE, _IMAGE_SIZE))


def render_landmarks(diagnostics: ModelDiagnostics) -> np.ndarray:
    """Return the dimmed input with its landmarks. Those that the model uses are green."""
    image: np.ndarray = render_crop(diagnostics) // 2
    points = diagnostics.landmarks * _IMAGE_SIZE / len(diagnostics.crop)
    used_flags = diagnostics.outputs.get("used_landmarks", np.zeros(len(points)))
    for point, is_used in zip(points.astype(int).tolist(), used_flags, strict=True):
        color, radius = _USED_POINT_STYLE if is_used else _UNUSED_POINT_STYLE
        cv2.circle(image, point, radius, color, cv2.FILLED, cv2.LINE_AA)
    return image


def render_activation_map(diagnostics: ModelDiagnostics) -> np.ndarray:
    """Return the gray input, tinted by the class activation maps weighted by the gate."""
    gray = cv2.cvtColor(render_crop(diagnostics), cv2.COLOR_BGR2GRAY)
    image = cv2.cvtColor(gray, cv2.COLOR_GRAY2BGR)
    expert_maps = diagnostics.outputs.get("cam")
    if expert_maps is None:
        return image

    weights = diagnostics.outputs["gate"] if len(expert_maps) > 1 else None
    activation = np.average(expert_maps, axis=0, weights=weights)
    activation /= np.abs(activation).max() + _EPSILON
    activation = cv2.resize(activation, gray.shape, interpolation=cv2.INTER_CUBIC)[..., None]
    female_bgr = ImageColor.getrgb(GENDER_COLORS["female"])[::-1]
    male_bgr = ImageColor.getrgb(GENDER_COLORS["male"])[::-1]
    tint = np.where(activation > 0, female_bgr, male_bgr)
    opacity = _MAX_TINT_OPACITY * np.abs(activation).clip(0, 1)
    return np.asarray(image * (1 - opacity) + tint * opacity, np.uint8)
