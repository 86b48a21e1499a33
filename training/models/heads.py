"""The output type and the layers that all networks share."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

AGE_CLASS_COUNT = 101  # One class per year, from 0 to 100.

# The ages at which `AgeHead` predicts a logit. They are denser where appearance changes faster.
_KNOT_AGES = (0, 1, 2, 4, 6, 8, 11, 14, 17, 20, 23, 26, 30, 34, 38, 42, 46, 50, 55, 60, 65, 70, 76,
              83, 91, 100)  # fmt: skip
_PIXEL_MEAN = 114.0
_PIXEL_STD = 58.0


class ModelOutput(NamedTuple):
    """A network's output for a batch of n faces.

    Attributes:
        gender_logits: Shape (n,). Positive means female. The sigmoid of one logit equals the
            papers' two-way softmax.
        age_logits: Shape (n, 101), one per year.
        features: Shape (n, feature_size), the pooled appearance features.
        gate_logits: Shape (n, 3), for the young, adult and elder age groups.
        expert_logits: Shape (n, 3), the gender logit of each age group's expert.
        activation_maps: Shape (n, heads, rows, columns), one map per gender head.
    """

    gender_logits: Tensor
    age_logits: Tensor
    features: Tensor
    gate_logits: Tensor | None = None
    expert_logits: Tensor | None = None
    activation_maps: Tensor | None = None


class AgeHead(nn.Module):
    """Predicts 101 age logits by linear interpolation between 26 knots.

    This keeps the distribution smooth, with a quarter of the parameters of a full linear layer.
    """

    interpolation: Tensor

    def __init__(self, in_features: int) -> None:
        """Create the head for feature vectors of length `in_features`."""
        super().__init__()
        self.knots = nn.Linear(in_features, len(_KNOT_AGES))
        one_hot_knots = np.eye(len(_KNOT_AGES))
        rows = [np.interp(range(AGE_CLASS_COUNT), _KNOT_AGES, knot) for knot in one_hot_knots]
        interpolation = torch.tensor(np.stack(rows), dtype=torch.float32)
        self.register_buffer("interpolation", interpolation, persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        """Map features of shape (n, in_features) to logits of shape (n, 101)."""
        return torch.matmul(self.knots(features), self.interpolation)


class IndexSelect(nn.Module):
    """Computes `values[:, indices]` for fixed indices.

    Plain indexing exports as GatherND, which is not safe in a CUDA graph.
    """

    indices: Tensor

    def __init__(self, indices: Sequence[int]) -> None:
        """Store the indices into dimension 1."""
        super().__init__()
        self.register_buffer("indices", torch.tensor(indices), persistent=False)

    def forward(self, values: Tensor) -> Tensor:
        """Select the indices along dimension 1."""
        return values.index_select(1, self.indices)


class ImageNormalization(nn.Module):
    """Converts the app's BGR crops to RGB with about zero mean and unit variance."""

    def __init__(self) -> None:
        """Create the layer, which has no parameters."""
        super().__init__()
        self.bgr_to_rgb = IndexSelect([2, 1, 0])

    def forward(self, crops: Tensor) -> Tensor:
        """Map crops of shape (n, size, size, 3) in 0..255 to float32 (n, 3, size, size)."""
        rgb: Tensor = self.bgr_to_rgb(crops.permute(0, 3, 1, 2))
        rgb = rgb.contiguous(memory_format=torch.channels_last)
        return (rgb.float() - _PIXEL_MEAN) / _PIXEL_STD


def compute_activation_maps(feature_maps: Tensor, head: nn.Linear) -> Tensor:
    """Compute class activation maps: apply `head` at each position, before the pooling.

    Args:
        feature_maps: Shape (n, channels, rows, columns).
        head: A layer whose first `channels` inputs are the pooled feature maps.

    Returns:
        Shape (n, head.out_features, rows, columns).
    """
    channel_count = feature_maps.shape[1]
    return nn.functional.conv2d(feature_maps, head.weight[:, :channel_count, None, None])
