"""The Deep Geometry Network (DGN) of Kho's MGA paper, section 3.3.

Landmark indices are dlib's 68 points, counted from 0. Landmarks have shape (n, 68, 2).
"""

import torch
from torch import Tensor, nn

from agecam.classification.landmarks import FLIP_INDICES
from training.models.heads import IndexSelect

# The right half of the face, including its midline.
# fmt: off
RIGHT_HALF_INDICES = [
    *range(9), *range(17, 22), *range(27, 34), *range(36, 42),
    48, 49, 50, 51, 57, 58, 59, 60, 61, 62, 66, 67,
]
# fmt: on
LEFT_HALF_INDICES = FLIP_INDICES[RIGHT_HALF_INDICES].tolist()
NOSE_TIP_INDEX = 30  # The paper's point 31.

_HALF_POINT_COUNT = len(RIGHT_HALF_INDICES)
_HIDDEN_SIZE = 512


def is_right_half_visible(landmarks: Tensor) -> Tensor:
    """Return, per face, whether the right half is the wider one, and so the less foreshortened."""
    x = landmarks[..., 0]
    right_width = x[:, NOSE_TIP_INDEX] - x[:, :4].mean(1)
    left_width = x[:, 13:17].mean(1) - x[:, NOSE_TIP_INDEX]
    return right_width >= left_width


def compute_used_landmark_mask(landmarks: Tensor) -> Tensor:
    """Return a float mask of shape (n, 68) that is 1 for the points that DGN reads."""
    indices = range(landmarks.shape[1])
    right_mask = landmarks.new_tensor([float(index in RIGHT_HALF_INDICES) for index in indices])
    left_mask = landmarks.new_tensor([float(index in LEFT_HALF_INDICES) for index in indices])
    return torch.where(is_right_half_visible(landmarks)[:, None], right_mask, left_mask)


class HalfFaceFeatures(nn.Module):
    """Computes DGN's input: the normalized points of one half and their pairwise distances."""

    out_features = 2 * _HALF_POINT_COUNT + _HALF_POINT_COUNT * (_HALF_POINT_COUNT - 1) // 2
    pair_differences: Tensor
    flip: Tensor

    def __init__(self) -> None:
        """Create the layer, which has no parameters."""
        super().__init__()
        self.select_right_half = IndexSelect(RIGHT_HALF_INDICES)
        self.select_left_half = IndexSelect(LEFT_HALF_INDICES)
        first, second = torch.triu_indices(_HALF_POINT_COUNT, _HALF_POINT_COUNT, offset=1)
        identity = torch.eye(_HALF_POINT_COUNT)
        pair_differences = identity[:, first] - identity[:, second]
        self.register_buffer("pair_differences", pair_differences, persistent=False)
        self.register_buffer("flip", torch.tensor([-1.0, 1.0]), persistent=False)

    def forward(self, landmarks: Tensor) -> Tensor:
        """Map landmarks to features of shape (n, out_features)."""
        centered = landmarks - landmarks[:, NOSE_TIP_INDEX : NOSE_TIP_INDEX + 1]
        right_half = self.select_right_half(centered)
        left_half = self.select_left_half(centered) * self.flip
        half = torch.where(is_right_half_visible(landmarks)[:, None, None], right_half, left_half)
        # The paper first divides by the nose-to-eye distance. Eq. 4 cancels any such scale.
        std = (half - half.mean(1, keepdim=True)).square().mean(1, keepdim=True).sqrt()
        points = half / (std + 1e-6)  # Eq. 4.
        differences = points.transpose(1, 2) @ self.pair_differences
        distances = differences.square().sum(1).sqrt()  # Eq. 5.
        return torch.cat([points.flatten(1), distances], dim=1)


class Dgn(nn.Sequential):
    """Two hidden layers on the half-face features (eq. 8)."""

    feature_size = 128

    def __init__(self) -> None:
        """Create the network with random weights."""
        super().__init__(
            HalfFaceFeatures(),
            nn.Linear(HalfFaceFeatures.out_features, _HIDDEN_SIZE),
            nn.BatchNorm1d(_HIDDEN_SIZE),
            nn.ReLU(),
            nn.Linear(_HIDDEN_SIZE, self.feature_size),
            nn.BatchNorm1d(self.feature_size),
            nn.ReLU(),
        )
