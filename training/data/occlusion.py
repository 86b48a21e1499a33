"""Random synthetic glasses, masks and hands, drawn on whole batches on any device.

Each function takes float32 BGR images in 0..255, of shape (n, 3, size, size), and their landmarks
in pixels, of shape (n, 68, 2). It returns the occluded images.
"""

import math

import torch
from torch import Tensor

from training.data.random_values import sample_normal, sample_uniform

_CHIN_INDEX = 8
_NOSE_BRIDGE_INDEX = 27
_FINGER_COUNT = 4


def draw_glasses(images: Tensor, landmarks: Tensor) -> Tensor:
    """Draw dark elliptical frames with a bridge. Four in ten are sunglasses."""
    x, y = _get_pixel_grid(images)
    face_height = _compute_face_height(landmarks)
    radius_x = face_height * sample_uniform(images, 0.16, 0.22)
    radius_y = face_height * sample_uniform(images, 0.09, 0.16)
    right_x, right_y = _split_coordinates(landmarks[:, 36:42].mean(1))
    left_x, left_y = _split_coordinates(landmarks[:, 42:48].mean(1))
    # The distance to the nearer eye is 1 on the frame.
    distance = torch.minimum(
        torch.hypot((x - right_x) / radius_x, (y - right_y) / radius_y),
        torch.hypot((x - left_x) / radius_x, (y - left_y) / radius_y),
    )
    is_filled = sample_uniform(images, 0, 1) < 0.4
    is_lens = (distance < 1.06) & (is_filled | (distance > 0.92))
    is_bridge = (x > right_x) & (x < left_x) & (distance > 1)
    is_bridge = is_bridge & ((y - (right_y + left_y) / 2).abs() < 0.012 * face_height)
    return torch.where(is_lens | is_bridge, sample_uniform(images, 0, 70, channel_count=3), images)


def draw_mask(images: Tensor, landmarks: Tensor) -> Tensor:
    """Draw a plain or pleated mask from the nose to the chin.

    Its outline is a superellipse, which ranges from an oval to almost a rectangle.
    """
    x, y = _get_pixel_grid(images)
    face_height = _compute_face_height(landmarks)
    jaw_x = landmarks[:, 2:15, 0]
    left = jaw_x.amin(1).view(-1, 1, 1, 1) + face_height * sample_normal(images, 0.03)
    right = jaw_x.amax(1).view(-1, 1, 1, 1) + face_height * sample_normal(images, 0.03)
    _, bridge_y = _split_coordinates(landmarks[:, _NOSE_BRIDGE_INDEX])
    top = bridge_y + face_height * sample_uniform(images, 0.08, 0.3)
    bottom = bridge_y + face_height * sample_uniform(images, 0.97, 1.1)
    normalized_x = (2 * x - left - right) / (right - left).clamp(min=1)
    normalized_y = (2 * y - top - bottom) / (bottom - top).clamp(min=1)
    exponent = sample_uniform(images, 0.5, 1.8).exp()
    is_covered = normalized_x.abs() ** exponent + normalized_y.abs() ** exponent < 1

    tint = sample_normal(images, 30, channel_count=3) * sample_uniform(images, 0, 1)
    color = sample_uniform(images, 10, 245) + tint
    pleat_phase = y / images.shape[-1] * sample_uniform(images, 3, 70)
    shading = 1 + pleat_phase.sin() * sample_uniform(images, -0.04, 0.12).clamp(min=0)
    return torch.where(is_covered, (color * shading).clamp(0, 255), images)


def draw_hand(images: Tensor, landmarks: Tensor) -> Tensor:
    """Draw four parallel fingers in the color of the face."""
    x, y = _get_pixel_grid(images)
    size = images.shape[-1]
    offset_x = x - size * sample_uniform(images, 0, 1)
    offset_y = y - size * sample_uniform(images, 0.3, 1)
    angle = sample_uniform(images, 0, math.tau)
    finger_width = 0.17 * _compute_face_height(landmarks)
    # Both coordinates are in finger widths.
    longitudinal = (offset_x * angle.cos() + offset_y * angle.sin()) / finger_width
    lateral = (offset_y * angle.cos() - offset_x * angle.sin()) / finger_width
    roundness = (math.pi * lateral).sin().abs().sqrt()
    length = sample_uniform(images, 3, 5) + 0.5 * roundness
    is_covered = (lateral > 0) & (lateral < _FINGER_COUNT)
    is_covered = is_covered & (longitudinal > 0) & (longitudinal < length)
    skin_color = images[:, :, size // 2, size * 2 // 5, None, None]
    color = skin_color * sample_uniform(images, 0.8, 1.2) * (0.75 + 0.25 * roundness)
    return torch.where(is_covered, color.clamp(0, 255), images)


def _get_pixel_grid(images: Tensor) -> tuple[Tensor, Tensor]:
    """Return the pixel centers' x and y, which broadcast against `images`."""
    positions = torch.arange(images.shape[-1], device=images.device) + 0.5
    return positions.view(1, 1, 1, -1), positions.view(1, 1, -1, 1)


def _split_coordinates(points: Tensor) -> tuple[Tensor, Tensor]:
    return points[:, 0, None, None, None], points[:, 1, None, None, None]


def _compute_face_height(landmarks: Tensor) -> Tensor:
    """Return the distance from the nose bridge to the chin, which does not change with yaw."""
    offsets = landmarks[:, _CHIN_INDEX] - landmarks[:, _NOSE_BRIDGE_INDEX]
    return torch.hypot(*_split_coordinates(offsets)).clamp(min=1)
