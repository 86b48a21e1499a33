"""Kho's Multi-expert Gender classification on Age group (MGA).

The paper trains it in stages, and each stage has its own heads:

- `can`: the Convolutional Appearance Network, on the crop (section 3.2).
- `dgn`: the Deep Geometry Network, on the landmarks (section 3.3).
- `in`: the Integrated Network, on the features of both (section 3.4).
- `experts`: one gender head per age group, with all other layers frozen (section 4.2).
- `mga`: the experts, mixed by an age-group gate, end to end (section 4.2).
"""

from typing import cast

import timm
import torch
from timm.models import FeatureInfo
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from training.models.geometry import Dgn
from training.models.heads import (
    AGE_CLASS_COUNT,
    AgeHead,
    ImageNormalization,
    ModelOutput,
    compute_activation_maps,
)

EXPERT_COUNT = 3  # Young, adult and elder.
DECADE_COUNT = 8  # DGN's age classes (eq. 6). The last one is 70 and over.

# in_channels, out_channels, kernel_size and stride, as in Levi and Hassner's network.
_CAN_LAYERS = ((3, 96, 7, 4), (96, 256, 5, 1), (256, 384, 3, 1))


class Can(nn.Sequential):
    """The Convolutional Appearance Network, up to its global average pooling."""

    feature_size = _CAN_LAYERS[-1][1]

    def __init__(self) -> None:
        """Create the network with random weights."""
        super().__init__()
        for in_channels, out_channels, kernel_size, stride in _CAN_LAYERS:
            self.append(nn.Conv2d(in_channels, out_channels, kernel_size, stride, kernel_size // 2))
            self.append(nn.BatchNorm2d(out_channels))
            self.append(nn.ReLU())
            self.append(nn.MaxPool2d(3, stride=2, padding=1))


class TimmBackbone(nn.Module):
    """A timm network that replaces CAN (section 5.3.4)."""

    def __init__(self, name: str, pretrained: bool) -> None:
        """Create the timm model `name`, and download its weights if `pretrained` is set."""
        super().__init__()
        self.net = timm.create_model(name, pretrained=pretrained, features_only=True)
        self.feature_size: int = cast(FeatureInfo, self.net.feature_info).channels()[-1]

    def forward(self, images: Tensor) -> Tensor:
        """Return the last feature maps, of shape (n, feature_size, rows, columns)."""
        feature_maps: Tensor = self.net(images)[-1]
        return feature_maps


def mix_experts(gate_logits: Tensor, expert_logits: Tensor) -> Tensor:
    """Return the gender logit of the gate's mixture of the experts' probabilities (eq. 10)."""
    log_weights = gate_logits.log_softmax(1)
    log_p_female = (log_weights + logsigmoid(expert_logits)).logsumexp(1)
    log_p_male = (log_weights + logsigmoid(-expert_logits)).logsumexp(1)
    return log_p_female - log_p_male


class Mga(nn.Module):
    """MGA, with the heads of all training stages."""

    decade_of_age: Tensor

    def __init__(self, backbone: str = "can", pretrained: bool = False) -> None:
        """Create the network.

        Args:
            backbone: "can", or the name of a timm model.
            pretrained: Whether a timm backbone starts from its public weights.
        """
        super().__init__()
        self.normalization = ImageNormalization()
        self.appearance = Can() if backbone == "can" else TimmBackbone(backbone, pretrained)
        self.geometry = Dgn()
        self.feature_size = self.appearance.feature_size
        integrated_size = self.feature_size + Dgn.feature_size

        self.can_gender = nn.Linear(self.feature_size, 1)
        self.can_age = AgeHead(self.feature_size)
        self.dgn_gender = nn.Linear(Dgn.feature_size, 1)
        self.dgn_age = nn.Linear(Dgn.feature_size, DECADE_COUNT)
        self.gender = nn.Linear(integrated_size, 1)
        self.age = AgeHead(integrated_size)
        self.gate = nn.Linear(integrated_size, EXPERT_COUNT)
        self.experts = nn.Linear(integrated_size, EXPERT_COUNT)

        decade_of_age = (torch.arange(AGE_CLASS_COUNT) // 10).clamp(max=DECADE_COUNT - 1)
        self.register_buffer("decade_of_age", decade_of_age, persistent=False)

    def forward(self, crops: Tensor, landmarks: Tensor, stage: str = "mga") -> ModelOutput:
        """Run the network of one training stage.

        Args:
            crops: BGR in 0..255, shape (n, size, size, 3).
            landmarks: Crop pixels, float32, shape (n, 68, 2).
            stage: A stage name from the module's docstring.
        """
        feature_maps = None if stage == "dgn" else self.appearance(self.normalization(crops))
        # Landmark distances and logits need more precision than bfloat16 has.
        with torch.autocast(crops.device.type, enabled=False):
            if feature_maps is None:
                return self._run_dgn(landmarks)
            if stage == "can":
                return self._run_can(feature_maps.float())
            return self._run_integrated(feature_maps.float(), landmarks, use_experts=stage != "in")

    @torch.no_grad()
    def initialize_heads(self, stage: str) -> None:
        """Initialize the heads that `stage` adds from those of the earlier stages (section 4.2)."""
        if stage == "in":
            dgn_weight = 0.1 * self.dgn_gender.weight  # DGN is much less accurate than CAN.
            self.gender.weight.copy_(torch.cat([self.can_gender.weight, dgn_weight], dim=1))
            self.gender.bias.copy_(self.can_gender.bias)
            self.age.knots.weight[:, : self.feature_size] = self.can_age.knots.weight
            self.age.knots.bias.copy_(self.can_age.knots.bias)
        if stage == "experts":
            self.experts.weight.copy_(self.gender.weight.expand(EXPERT_COUNT, -1))
            self.experts.bias.copy_(self.gender.bias.expand(EXPERT_COUNT))

    def _run_can(self, feature_maps: Tensor) -> ModelOutput:
        features = feature_maps.mean((2, 3))
        return ModelOutput(
            gender_logits=self.can_gender(features)[:, 0],
            age_logits=self.can_age(features),
            features=features,
            activation_maps=compute_activation_maps(feature_maps, self.can_gender),
        )

    def _run_dgn(self, landmarks: Tensor) -> ModelOutput:
        features = self.geometry(landmarks)
        # Divide each class's probability evenly among its years: 31 in the last class, else 10.
        is_last_class = self.decade_of_age == DECADE_COUNT - 1
        year_counts = 10 + (AGE_CLASS_COUNT - 10 * DECADE_COUNT) * is_last_class
        age_logits = self.dgn_age(features)[:, self.decade_of_age] - year_counts.float().log()
        return ModelOutput(self.dgn_gender(features)[:, 0], age_logits, features)

    def _run_integrated(
        self, feature_maps: Tensor, landmarks: Tensor, use_experts: bool
    ) -> ModelOutput:
        features = feature_maps.mean((2, 3))
        integrated = torch.cat([features, self.geometry(landmarks)], dim=1)  # Section 3.4.
        gate_logits = self.gate(integrated)
        gender_head = self.experts if use_experts else self.gender
        head_logits = gender_head(integrated)
        gender_logits = mix_experts(gate_logits, head_logits) if use_experts else head_logits[:, 0]
        return ModelOutput(
            gender_logits=gender_logits,
            age_logits=self.age(integrated),
            features=features,
            gate_logits=gate_logits,
            expert_logits=head_logits if use_experts else None,
            activation_maps=compute_activation_maps(feature_maps, gender_head),
        )
