"""Random camera defects, applied to whole batches on any device.

Each function maps float32 BGR images in 0..255, of shape (n, 3, height, width), to the same.
"""

import functools
import math

import torch
from torch import Tensor
from torch.nn import functional

from training.data.random_values import sample_normal, sample_scalar, sample_uniform

_JPEG_BLOCK_SIZE = 8
_RESOLUTION_GROUP_COUNT = 3  # A resize has one size, so a batch is resized in several groups.


def change_lighting(images: Tensor) -> Tensor:
    """Change exposure, white balance and gamma. Some images also get dim or backlit."""
    gain = (sample_normal(images, 0.12) + sample_normal(images, 0.04, channel_count=3)).exp()
    is_dim = sample_uniform(images, 0, 1) < 0.15
    gain = torch.where(is_dim, gain * sample_uniform(images, 0.25, 0.7), gain)
    haze = is_dim * sample_uniform(images, -0.1, 0.25).clamp(min=0)
    gamma = sample_normal(images, 0.15).exp()
    return torch.addcmul(255 * haze, 255 * gain, (images / 255) ** gamma).clamp_(0, 255)


def convert_to_grayscale(images: Tensor) -> Tensor:
    """Replace each channel with the luma."""
    return _compute_luma(images).expand_as(images)


def add_noise(images: Tensor) -> Tensor:
    """Add Gaussian sensor noise."""
    return (images + torch.randn_like(images) * sample_uniform(images, 1.5, 9)).clamp(0, 255)


def apply_motion_blur(images: Tensor) -> Tensor:
    """Blur by up to 6% of the image's width, independently along each axis."""
    max_std = 0.06 * images.shape[-1] / math.sqrt(12)  # That of a box filter of this length.
    stds = max_std * sample_uniform(images, 0, 1, channel_count=2).square()
    return _apply_gaussian_blur(images, stds[:, :1], stds[:, 1:])


def apply_jpeg_artifacts(images: Tensor) -> Tensor:
    """Quantize the luma's block DCT as a JPEG quality of about 35 to 90 does."""
    height, width = images.shape[-2:]
    luma = _compute_luma(images)
    padding = (0, -width % _JPEG_BLOCK_SIZE, 0, -height % _JPEG_BLOCK_SIZE)
    padded = functional.pad(luma, padding, mode="replicate")
    blocks = functional.pixel_unshuffle(padded, _JPEG_BLOCK_SIZE)
    dct, base_steps = _get_jpeg_constants(images.device)
    steps = base_steps * sample_uniform(images, 0.2, 1.4)
    coefficients = (torch.einsum("fp,npyx->nfyx", dct, blocks) / steps).round() * steps
    blocks = torch.einsum("fp,nfyx->npyx", dct, coefficients)
    quantized = functional.pixel_shuffle(blocks, _JPEG_BLOCK_SIZE)[..., :height, :width]
    return (images + quantized - luma).clamp(0, 255)


def simulate_infrared(images: Tensor) -> Tensor:
    """Simulate a night camera: gray, soft and noisy.

    Infrared is nearest to the red channel, in which skin is lighter.
    """
    blue, green, red = images.chunk(3, dim=1)
    gray = torch.lerp(0.15 * blue + 0.85 * green, red, sample_uniform(images, 0.3, 1))
    blur_std = sample_uniform(images, 0.4, 1.3)
    gray = _apply_gaussian_blur(gray, blur_std, blur_std)
    gray = gray * sample_uniform(images, 0.6, 1.1) + sample_uniform(images, 0, 25)
    gray = gray + torch.randn_like(gray) * sample_uniform(images, 2, 11)
    return apply_jpeg_artifacts(gray.expand_as(images))


def simulate_distant_camera(images: Tensor) -> Tensor:
    """Compress most images, and make some dim and noisy."""
    is_dim = sample_uniform(images, 0, 1) < 0.25
    images = torch.where(is_dim, add_noise(images * sample_uniform(images, 0.2, 0.7)), images)
    return torch.where(sample_uniform(images, 0, 1) < 0.7, apply_jpeg_artifacts(images), images)


def degrade_at_low_resolution(images: Tensor, face_size: float, is_night: bool) -> Tensor:
    """Downscale until the face has 22 to 90 pixels, add camera defects, and upscale again.

    Args:
        images: A batch of square crops.
        face_size: The size of the faces in `images`, in pixels.
        is_night: Whether to simulate a night camera, or a distant one.
    """
    crop_size = images.shape[-1]
    degrade = simulate_infrared if is_night else simulate_distant_camera
    min_face_size = 32 if is_night else 22
    results = []
    for group in images.chunk(_RESOLUTION_GROUP_COUNT):
        low_face_size = math.exp(sample_scalar(math.log(min_face_size), math.log(90)))
        low_size = round(crop_size * low_face_size / face_size)
        results.append(resize_images(degrade(resize_images(group, low_size)), crop_size))
    return torch.cat(results)


def resize_images(images: Tensor, size: int) -> Tensor:
    """Resize square images to `size` pixels, with antialiasing when they shrink."""
    is_smaller = size < images.shape[-1]
    return functional.interpolate(images, (size, size), mode="bilinear", antialias=is_smaller)


def _compute_luma(images: Tensor) -> Tensor:
    blue, green, red = images.chunk(3, dim=1)
    return 0.114 * blue + 0.587 * green + 0.299 * red


def _apply_gaussian_blur(images: Tensor, std_x: Tensor, std_y: Tensor) -> Tensor:
    """Blur each image with its own standard deviations in pixels, of shape (n, 1, 1, 1)."""

    def build_blur_matrix(size: int, std: Tensor) -> Tensor:
        positions = torch.arange(size, device=images.device)
        distances = positions[:, None] - positions
        return (-0.5 * (distances / (std + 1e-3)).square()).softmax(-1)

    height, width = images.shape[-2:]
    return build_blur_matrix(height, std_y) @ images @ build_blur_matrix(width, std_x).mT


@functools.cache
def _get_jpeg_constants(device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the 64 x 64 DCT matrix, and a linear fit to JPEG's luma steps at quality 50."""
    frequencies = torch.arange(_JPEG_BLOCK_SIZE)
    angles = frequencies[:, None] * (frequencies + 0.5) * math.pi / _JPEG_BLOCK_SIZE
    basis = functional.normalize(angles.cos(), dim=1)
    steps = (9.0 * (frequencies[:, None] + frequencies) - 4).clamp(12, 110)
    return torch.kron(basis, basis).to(device), steps.view(1, -1, 1, 1).to(device)
