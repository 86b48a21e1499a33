"""Augment a batch of crops on the training device, so that they resemble webcam footage."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from agecam.classification.landmarks import get_mean_landmarks
from agecam.core.geometry import FaceBox
from agecam.core.transforms import FACE_CROP_SCALE, PADDING_COLOR
from training.data import degradation, occlusion
from training.data.crops import CropBatch, CropSpec, flip_landmarks
from training.data.random_values import sample_indices, sample_uniform

CROP_MARGIN = 1.2  # Crops are made this much wider than the input, to leave room for the jitter.

_SHIFT_STD = 0.03  # Face sizes.
_LOG_ZOOM_STD = 0.06
_ROLL_STD = 0.06  # Radians.
_MAX_LANDMARK_NOISE = 0.004  # Crop sizes.
_MEAN_LANDMARKS_PROBABILITY = 0.02  # The app uses the mean landmarks when Face Mesh fails.
_TIGHT_CROP_PROBABILITY = 0.2
_MASK_PROBABILITY = 0.03


class AugmentedBatch(NamedTuple):
    """The network inputs for n faces.

    Attributes:
        crops: float32 BGR in 0..255, shape (n, size, size, 3).
        landmarks: float32 crop pixels, shape (n, 68, 2).
        has_mask: Boolean, shape (n,): whether a synthetic mask was drawn.
    """

    crops: Tensor
    landmarks: Tensor
    has_mask: Tensor


def augment_batch(
    batch: CropBatch, spec: CropSpec, output_size: int, strength: float
) -> AugmentedBatch:
    """Apply random jitter, flips, occlusions and camera defects.

    Args:
        batch: Crops with the geometry of `spec`, including its margin.
        spec: The geometry of `batch`. The result has its scale, without the margin.
        output_size: The side of the result in pixels.
        strength: Scales the probability of each occlusion and defect. With 0, only the geometry
            changes.
    """
    images, landmarks, is_padding = _jitter_geometry(batch, spec)
    images, has_mask = _add_occlusions(images, landmarks, strength)
    _add_camera_defects(images, spec.size / spec.scale, strength)
    if not spec.fits_image:
        is_padding |= _sample_tight_crop_padding(images, spec.scale)
    # The app pads a crop after the camera has degraded the image, so padding has no defects.
    images.masked_fill_(is_padding, PADDING_COLOR[0])
    if output_size != spec.size:
        images = degradation.resize_images(images, output_size)
    return AugmentedBatch(images.permute(0, 2, 3, 1), landmarks * output_size / spec.size, has_mask)


def _jitter_geometry(batch: CropBatch, spec: CropSpec) -> tuple[Tensor, Tensor, Tensor]:
    """Return the warped images, their landmarks, and a mask of the pixels outside the source."""
    count = len(batch.images)
    device = batch.images.device
    noise = torch.randn(count, 4, device=device)
    shift = noise[:, :2] * _SHIFT_STD * 2 / (spec.scale * spec.margin)
    zoom = (noise[:, 2] * _LOG_ZOOM_STD).exp() / spec.margin
    roll = noise[:, 3] * _ROLL_STD
    rotation = torch.stack([roll.cos(), -roll.sin(), roll.sin(), roll.cos()], dim=1).view(-1, 2, 2)

    points = 2 * batch.landmarks / spec.padded_size - 1 - shift[:, None]
    landmarks = (points @ rotation / zoom[:, None, None] + 1) * spec.size / 2
    uses_mean = torch.rand(count, 1, 1, device=device) < _MEAN_LANDMARKS_PROBABILITY
    landmarks = torch.where(uses_mean, _get_mean_crop_landmarks(spec, device), landmarks)
    noise_std = torch.rand(count, 1, 1, device=device) * _MAX_LANDMARK_NOISE * spec.size
    landmarks = landmarks + torch.randn_like(landmarks) * noise_std
    is_flipped = torch.rand(count, 1, 1, device=device) < 0.5
    landmarks = torch.where(is_flipped, flip_landmarks(landmarks, spec.size), landmarks)

    linear = rotation * zoom[:, None, None]
    linear[:, :, :1] *= 1 - 2 * is_flipped
    output_to_crop = torch.cat([linear, shift[:, :, None]], dim=2)
    grid = _build_grid(output_to_crop, spec.size)
    # Bicubic sampling keeps this second interpolation from blurring the skin's texture.
    images = functional.grid_sample(
        batch.images.permute(0, 3, 1, 2).float(), grid, "bicubic", "border", align_corners=False
    )

    output_to_image = batch.crop_to_image[:, :, :2] @ output_to_crop
    output_to_image[:, :, 2] += batch.crop_to_image[:, :, 2]
    is_outside = _build_grid(output_to_image, spec.size).abs() > 1
    is_padding = is_outside[..., 0] | is_outside[..., 1]
    return images.clamp_(0, 255), landmarks, is_padding[:, None]


def _build_grid(matrices: Tensor, size: int) -> Tensor:
    """Apply (n, 2, 3) affine matrices to pixel centers in -1..1, giving (n, size, size, 2)."""
    positions = (2 * torch.arange(size, device=matrices.device) + 1) / size - 1
    x_axis, y_axis, origin = matrices[:, None, None].unbind(-1)
    return (origin + x_axis * positions.view(1, 1, -1, 1)) + y_axis * positions.view(1, -1, 1, 1)


@functools.cache
def _get_mean_crop_landmarks(spec: CropSpec, device: torch.device) -> Tensor:
    box = FaceBox(spec.size / 2, spec.size / 2, spec.size / spec.scale)
    return torch.from_numpy(get_mean_landmarks(box)).to(device)


def _add_occlusions(images: Tensor, landmarks: Tensor, strength: float) -> tuple[Tensor, Tensor]:
    """Draw occlusions in place. Return the images, and a mask of those with a face mask."""

    def occlude_subset(draw: Callable[[Tensor, Tensor], Tensor], probability: float) -> Tensor:
        indices = sample_indices(images, probability * strength)
        if len(indices):
            images[indices] = draw(images[indices], landmarks[indices])
        return indices

    occlude_subset(occlusion.draw_glasses, 0.03)
    occlude_subset(occlusion.draw_hand, 0.08)
    masked_indices = occlude_subset(occlusion.draw_mask, _MASK_PROBABILITY)
    has_mask = torch.zeros(len(images), dtype=torch.bool, device=images.device)
    return images, has_mask.index_fill_(0, masked_indices, True)


def _add_camera_defects(images: Tensor, face_size: float, strength: float) -> None:
    """Apply each defect to a random subset of `images`, in place."""
    degrade = functools.partial(degradation.degrade_at_low_resolution, face_size=face_size)
    defects: tuple[tuple[float, Callable[[Tensor], Tensor]], ...] = (
        (0.7, degradation.change_lighting),
        (0.05, degradation.convert_to_grayscale),
        (0.06, degradation.apply_motion_blur),
        (0.2, functools.partial(degrade, is_night=False)),
        (0.1, degradation.add_noise),
        (0.12, degradation.apply_jpeg_artifacts),
        (0.08, functools.partial(degrade, is_night=True)),
    )
    for probability, apply_defect in defects:
        indices = sample_indices(images, probability * strength)
        if len(indices):
            images[indices] = apply_defect(images[indices])


def _sample_tight_crop_padding(images: Tensor, crop_scale: float) -> Tensor:
    """Return a mask that pads some crops as if their source image showed the face only.

    FairFace and UTKFace are cropped that tightly. Without this, a network would tell the datasets
    apart by their padding.
    """
    size = images.shape[-1]
    tight_border = (1 - FACE_CROP_SCALE / crop_scale) / 2
    borders = size * sample_uniform(images, tight_border - 0.05, tight_border + 0.1, 4)
    borders = borders * (sample_uniform(images, 0, 1) < _TIGHT_CROP_PROBABILITY)
    top, bottom, left, right = borders.chunk(4, dim=1)
    x = torch.arange(size, device=images.device) + 0.5
    y = x[:, None]
    return ((x < left) | (x > size - right)) | ((y < top) | (y > size - bottom))
