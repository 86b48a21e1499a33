"""`mga-large`: MGA's heads on SigLIP 2's embedding, blended with a mobile MGA network."""

import torch
from torch import Tensor, nn

from agecam.inference.siglip import EMBEDDING_SIZE
from training.models.heads import AgeHead, ModelOutput
from training.models.mga import EXPERT_COUNT, Mga, mix_experts
from training.models.siglip import SiglipEncoder

_HIDDEN_SIZE = 384


class EmbeddingClassifier(nn.Module):
    """MGA's age head, gate and experts on an embedding of the head and shoulders."""

    def __init__(self) -> None:
        """Create the classifier with random weights."""
        super().__init__()
        self.hidden = nn.Sequential(
            nn.BatchNorm1d(EMBEDDING_SIZE),
            nn.Dropout(0.2),
            nn.Linear(EMBEDDING_SIZE, _HIDDEN_SIZE),
            nn.GELU(),
            nn.Dropout(0.1),
        )
        self.age = AgeHead(_HIDDEN_SIZE)
        self.gate = nn.Linear(_HIDDEN_SIZE, EXPERT_COUNT)
        self.experts = nn.Linear(_HIDDEN_SIZE, EXPERT_COUNT)

    def forward(self, embedding: Tensor) -> ModelOutput:
        """Classify embeddings of shape (n, 2304)."""
        hidden = self.hidden(embedding)
        gate_logits = self.gate(hidden)
        expert_logits = self.experts(hidden)
        gender_logits = mix_experts(gate_logits, expert_logits)
        return ModelOutput(gender_logits, self.age(hidden), embedding, gate_logits, expert_logits)


class LogitBlend(nn.Module):
    """A weighted sum of the logits of the mobile network and of the embedding classifier.

    Both have memorized their training faces, so the four weights are fitted on validation faces.
    """

    def __init__(self) -> None:
        """Start with equal weights."""
        super().__init__()
        self.gender_weights = nn.Parameter(torch.full((2,), 0.5))
        self.age_weights = nn.Parameter(torch.full((2,), 0.5))

    def forward(self, mobile_output: ModelOutput, encoder_output: ModelOutput) -> ModelOutput:
        """Blend the logits. Features and activation maps are those of `mobile_output`."""

        def blend_field(name: str, weights: Tensor) -> Tensor:
            mobile_logits: Tensor = getattr(mobile_output, name)
            encoder_logits: Tensor = getattr(encoder_output, name)
            return weights[0] * mobile_logits + weights[1] * encoder_logits

        gate_logits = blend_field("gate_logits", self.age_weights)
        expert_logits = blend_field("expert_logits", self.gender_weights)
        return mobile_output._replace(
            gender_logits=mix_experts(gate_logits, expert_logits),
            age_logits=blend_field("age_logits", self.age_weights),
            gate_logits=gate_logits,
            expert_logits=expert_logits,
        )


class MgaLarge(nn.Module):
    """The training form of `mga-large`. Only the adapters and the classifier are trained."""

    feature_size = EMBEDDING_SIZE

    def __init__(self, mobile: Mga, encoder: SiglipEncoder) -> None:
        """Add a new classifier to `encoder`. `mobile` is kept unchanged for the export."""
        super().__init__()
        self.mobile = mobile
        self.encoder = encoder
        self.classifier = EmbeddingClassifier()

    def forward(self, crops: Tensor, landmarks: Tensor, stage: str = "large") -> ModelOutput:
        """Run the encoder and the classifier on head crops of shape (n, 224, 224, 3).

        `landmarks` and `stage` are unused: all networks have the same signature.
        """
        embedding = self.encoder(crops)
        with torch.autocast(crops.device.type, enabled=False):
            output: ModelOutput = self.classifier(embedding)
            return output


class BlendedNetwork(nn.Module):
    """The exported form of `mga-large`. The app supplies the encoder."""

    def __init__(self, network: MgaLarge, blend: LogitBlend) -> None:
        """Share the mobile network and the classifier of `network`."""
        super().__init__()
        self.mobile = network.mobile
        self.classifier = network.classifier
        self.blend = blend

    def forward(self, crops: Tensor, landmarks: Tensor, embedding: Tensor) -> ModelOutput:
        """Blend the mobile network's output on the face with the classifier's on `embedding`."""
        output: ModelOutput = self.blend(self.mobile(crops, landmarks), self.classifier(embedding))
        return output
