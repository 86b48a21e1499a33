"""The depthwise-separable network of Azimi Abriz and Meghdadi (their Fig. 4), plus an age head."""

from typing import Any, cast

import torch
from torch import Tensor, nn

from training.models.heads import AgeHead, ImageNormalization, ModelOutput, compute_activation_maps

BRANCH_KERNEL_SIZES = (1, 3, 5)


class SeparableConv(nn.Sequential):
    """A depthwise convolution followed by a pointwise one."""

    def __init__(self, in_channels: int, out_channels: int, kernel_size: int) -> None:
        """Create the two layers. The output has the input's height and width."""
        padding = kernel_size // 2
        depthwise = nn.Conv2d(
            in_channels, in_channels, kernel_size, padding=padding, groups=in_channels, bias=False
        )
        super().__init__(depthwise, nn.Conv2d(in_channels, out_channels, kernel_size=1))


class InceptionBlock(nn.Module):
    """Three parallel branches with 1x1, 3x3 and 5x5 kernels."""

    def __init__(self, in_channels: int, branch_channels: int) -> None:
        """Create a block that outputs `3 * branch_channels` channels at half the resolution."""
        super().__init__()
        self.branches = nn.ModuleList(
            nn.Sequential(
                SeparableConv(in_channels, branch_channels, kernel_size),
                nn.ReLU(),
                nn.BatchNorm2d(branch_channels),
                nn.MaxPool2d(2),
            )
            for kernel_size in BRANCH_KERNEL_SIZES
        )

    def forward(self, feature_maps: Tensor) -> Tensor:
        """Concatenate the branches' outputs along the channels."""
        return torch.cat([branch(feature_maps) for branch in self.branches], dim=1)


class SeparableNetwork(nn.Module):
    """The network of the `tiny` model. It reads a grayscale crop."""

    feature_size = 192

    def __init__(self) -> None:
        """Create the network with random weights."""
        super().__init__()
        self.normalization = ImageNormalization()
        self.stem = SeparableConv(1, 32, 1)
        self.blocks = nn.Sequential(
            InceptionBlock(32, 16), InceptionBlock(48, 32), InceptionBlock(96, 64)
        )
        self.gender = nn.Linear(self.feature_size, 2)
        self.age = AgeHead(self.feature_size)

    def forward(self, crops: Tensor, landmarks: Tensor, stage: str = "separable") -> ModelOutput:
        """Run the network on BGR crops in 0..255, of shape (n, size, size, 3).

        `landmarks` and `stage` are unused: all networks have the same signature.
        """
        red, green, blue = self.normalization(crops).chunk(3, dim=1)
        gray = 0.299 * red + 0.587 * green + 0.114 * blue
        run_first_block = self.run_fused_first_block if self.training else self.run_first_block
        feature_maps = self.blocks[1:](run_first_block(gray))
        with torch.autocast(crops.device.type, enabled=False):
            feature_maps = feature_maps.float()
            features = feature_maps.mean((2, 3))
            female_logits, male_logits = self.gender(features).unbind(1)
            class_maps = compute_activation_maps(feature_maps, self.gender)
            return ModelOutput(
                gender_logits=female_logits - male_logits,
                age_logits=self.age(features),
                features=features,
                activation_maps=class_maps[:, :1] - class_maps[:, 1:],
            )

    def run_first_block(self, gray: Tensor) -> Tensor:
        """Apply the stem and the first block to images of shape (n, 1, size, size)."""
        stem_output = self.stem(gray).contiguous(memory_format=torch.channels_last)
        return cast(Tensor, self.blocks[0](stem_output))

    def run_fused_first_block(self, gray: Tensor) -> Tensor:
        """Compute the same function as `run_first_block`, which halves the training time on a CPU.

        There is no nonlinearity before the block's ReLU, so the stem and each branch's separable
        convolution fuse into one kernel.
        """
        depthwise_gain = self.get_parameter("stem.0.weight").flatten()
        stem_gain = depthwise_gain * self.get_parameter("stem.1.weight").flatten()
        stem_weights = torch.stack([stem_gain, self.get_parameter("stem.1.bias")], dim=1)
        # A channel of ones carries the stem's bias, so that the zero padding excludes that bias.
        inputs = torch.cat([gray, torch.ones_like(gray)], dim=1)
        inputs = inputs.contiguous(memory_format=torch.channels_last)
        outputs = []
        for (depthwise, pointwise), *later_layers in cast(Any, self.blocks[0]).branches:
            with torch.autocast(gray.device.type, enabled=False):
                factors = (pointwise.weight[:, :, 0, 0], depthwise.weight[:, 0], stem_weights)
                kernel = torch.einsum("oc,cyx,ci->oiyx", *factors)
            output = nn.functional.conv2d(inputs, kernel, pointwise.bias, padding=depthwise.padding)
            outputs.append(nn.Sequential(*later_layers)(output))
        return torch.cat(outputs, dim=1)
