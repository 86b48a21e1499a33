"""Build the network that a recipe describes."""

from pathlib import Path

import torch
from torch import Tensor, nn

from agecam.inference.download import download_encoder_weights
from training.config import Recipe
from training.models.heads import ModelOutput
from training.models.large import MgaLarge
from training.models.mga import Mga
from training.models.separable import SeparableNetwork
from training.models.siglip import EncoderWeights, SiglipEncoder

TEACHER_EMBEDDING_SIZE = 128  # The number of principal components that a student predicts.

type AgeGenderNetwork = SeparableNetwork | Mga | MgaLarge


class StudentModel(nn.Module):
    """A network, and the head that predicts the teacher's embedding during training."""

    def __init__(self, network: AgeGenderNetwork) -> None:
        """Wrap `network`, and convert it to the channels-last memory format."""
        super().__init__()
        self.net = network  # This attribute's name prefixes the tensor names in model files.
        self.embedding_head = nn.Linear(network.feature_size, TEACHER_EMBEDDING_SIZE)
        self.to(memory_format=torch.channels_last)

    def forward(self, crops: Tensor, landmarks: Tensor, stage: str) -> tuple[ModelOutput, Tensor]:
        """Return the network's output, and the predicted embedding of shape (n, 128)."""
        output = self.net(crops, landmarks, stage)
        if stage == "dgn":  # It has no appearance features.
            return output, output.features.new_zeros(len(crops), TEACHER_EMBEDDING_SIZE)
        return output, self.embedding_head(output.features).float()


def build_student(recipe: Recipe, work_directory: Path, pretrained: bool = False) -> StudentModel:
    """Build the recipe's network.

    Args:
        recipe: Selects the architecture.
        work_directory: Caches SigLIP 2's weights, which a large recipe downloads.
        pretrained: Whether a timm backbone starts from its public weights.
    """
    if recipe.backbone == "separable":
        return StudentModel(SeparableNetwork())
    network = Mga(recipe.backbone, pretrained)
    if not recipe.is_large:
        return StudentModel(network)
    return StudentModel(MgaLarge(network, SiglipEncoder(load_encoder_weights(work_directory))))


def load_encoder_weights(work_directory: Path) -> EncoderWeights:
    """Return SigLIP 2's public weights, which are downloaded on the first call."""
    return download_encoder_weights(work_directory / "teacher" / "siglip2.weights")
