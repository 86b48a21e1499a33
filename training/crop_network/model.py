"""The crop network and its losses."""

import math
from typing import Self

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from agecam.detection.crop_network import CROP_SIZE

EMBEDDING_SIZE = 64

_BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
_STAGE_COUNT = 3
_FEATURE_COUNT = 96 * (CROP_SIZE // 16) ** 2
# ImageNet's channel statistics, in RGB order and gray levels.
_MEAN = (123.7, 116.3, 103.5)
_STD = (58.4, 57.1, 57.4)

_HIDDEN_SIZE = 128
# Typical spread of x, y, log size, roll, yaw and pitch. It scales the outputs and their losses.
_POSE_SCALES = (0.08, 0.08, 0.1, 0.2, 0.4, 0.3)

_TEMPERATURE = 0.1
# Fraction of the negatives that are assumed to be faces: some pet photos show their owner.
_NEGATIVE_LABEL_NOISE = 0.02


class CropNetwork(nn.Module):
    """The first three stages of MobileNetV4 small, with one head per output."""

    mean: Tensor
    std: Tensor
    pose_scales: Tensor

    def __init__(self, pretrained: bool = True) -> None:
        super().__init__()
        backbone = timm.create_model(_BACKBONE, pretrained=pretrained)
        stages = list(backbone.get_submodule("blocks").children())[:_STAGE_COUNT]
        stem = [backbone.get_submodule("conv_stem"), backbone.get_submodule("bn1")]
        # The stem and the first stage are generic, and costly to backpropagate through.
        self.frozen_stages = nn.Sequential(*stem, stages[0]).requires_grad_(False)
        self.stages = nn.Sequential(*stages[1:], nn.Flatten())
        self.embedding_head = nn.Sequential(
            nn.Linear(_FEATURE_COUNT, EMBEDDING_SIZE, bias=False),
            nn.BatchNorm1d(EMBEDDING_SIZE, affine=False),
        )
        self.hidden_layer = nn.Sequential(
            nn.Linear(_FEATURE_COUNT, _HIDDEN_SIZE, bias=False),
            nn.BatchNorm1d(_HIDDEN_SIZE),
            nn.ReLU(),
        )
        self.face_head = nn.Linear(_HIDDEN_SIZE, 1)
        self.pose_head = nn.Linear(_HIDDEN_SIZE, len(_POSE_SCALES))
        self.animal_head = nn.Linear(_HIDDEN_SIZE, 1)
        self.register_buffer("pose_scales", torch.tensor(_POSE_SCALES))
        self.register_buffer("mean", torch.tensor(_MEAN).view(1, 3, 1, 1))
        self.register_buffer("std", torch.tensor(_STD).view(1, 3, 1, 1))

    def train(self, mode: bool = True) -> Self:
        """Set the mode, except that the frozen stages keep their batch statistics."""
        super().train(mode)
        self.frozen_stages.eval()
        return self

    def extract_features(self, bgr: Tensor) -> Tensor:
        """Return the flattened output of the backbone, which all heads share."""
        rgb = bgr.permute(0, 3, 1, 2).float()[:, [2, 1, 0]]
        images = ((rgb - self.mean) / self.std).contiguous(memory_format=torch.channels_last)
        features: Tensor = self.stages(self.frozen_stages(images))
        return features

    def forward(self, bgr: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Map uint8 crops (N, 64, 64, 3) to the outputs that `CropFeatures` describes.

        Returns:
            Unit embeddings (N, 64), face logits (N,), animal logits (N,) and poses (N, 6).
        """
        features = self.extract_features(bgr)
        hidden = self.hidden_layer(features)
        return (
            functional.normalize(self.embedding_head(features)),
            self.face_head(hidden)[:, 0],
            self.animal_head(hidden)[:, 0],
            self.pose_head(hidden) * self.pose_scales,
        )


def compute_contrastive_loss(first_views: Tensor, second_views: Tensor) -> Tensor:
    """Return the InfoNCE loss, where row i of both arguments embeds the same person."""
    embeddings = torch.cat([first_views, second_views])
    logits = (embeddings @ embeddings.T / _TEMPERATURE).fill_diagonal_(-math.inf)
    targets = torch.arange(len(embeddings)).roll(len(first_views))
    return functional.cross_entropy(logits, targets)


def compute_face_loss(face_logits: Tensor, negative_logits: Tensor) -> Tensor:
    """Return the class-balanced cross-entropy, bounded for negatives that are really faces."""
    noise = _NEGATIVE_LABEL_NOISE
    negative_likelihood = noise + (1 - noise) * torch.sigmoid(-negative_logits)
    return -functional.logsigmoid(face_logits).mean() - negative_likelihood.log().mean()


def compute_animal_loss(pet_logits: Tensor, other_logits: Tensor) -> Tensor:
    """Return the same loss for the animal head, for which the pets are the positives."""
    return compute_face_loss(-other_logits, -pet_logits)


def compute_pose_loss(poses: Tensor, targets: Tensor) -> Tensor:
    """Return the sum over the six outputs of the scaled L1 loss, ignoring NaN targets."""
    errors = poses - torch.where(targets.isnan(), poses.detach(), targets)
    return (errors.abs().mean(0) / torch.tensor(_POSE_SCALES)).sum()
