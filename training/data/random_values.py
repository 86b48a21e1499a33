"""Random values for augmentation, drawn from PyTorch's global generators.

None of these functions waits for the GPU.
"""

import torch
from torch import Tensor


def sample_uniform(images: Tensor, low: float, high: float, channel_count: int = 1) -> Tensor:
    """Return uniform values of shape (n, channel_count, 1, 1) for a batch of n images."""
    return images.new_empty(len(images), channel_count, 1, 1).uniform_(low, high)


def sample_normal(images: Tensor, std: float, channel_count: int = 1) -> Tensor:
    """Return zero-mean values of shape (n, channel_count, 1, 1) for a batch of n images."""
    return images.new_empty(len(images), channel_count, 1, 1).normal_(0, std)


def sample_scalar(low: float, high: float) -> float:
    """Return one uniform value."""
    return low + (high - low) * float(torch.rand(()))


def sample_indices(images: Tensor, probability: float) -> Tensor:
    """Return the indices of a subset that includes each image with this probability."""
    count = int((torch.rand(len(images)) < probability).sum())
    return torch.rand(len(images), device=images.device).argsort()[:count]
