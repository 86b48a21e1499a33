"""Calibrate a trained network, and give it the inputs and outputs of a model file."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from training.config import Recipe
from training.data.batches import DatasetSplits
from training.data.crops import HEAD_CROP, CropSpec
from training.data.packed_dataset import PackedDataset
from training.data.prepare import degrade_pack
from training.export.calibration import (
    Calibration,
    ValidationLogits,
    build_age_smoothing_matrix,
    fit_blend,
    fit_calibration,
)
from training.models.geometry import compute_used_landmark_mask
from training.models.large import BlendedNetwork, MgaLarge
from training.models.precision import get_default_device
from training.models.student import AgeGenderNetwork
from training.prediction import get_labels, predict_faces


class CalibratedModel(nn.Module):
    """The function that a model file computes."""

    def __init__(self, network: nn.Module, stage: str, calibration: Calibration) -> None:
        """Wrap `network`, on the CPU, with the heads of `stage`."""
        super().__init__()
        self.net = network  # This attribute's name prefixes the tensor names in model files.
        self.stage = stage
        self.calibration = calibration
        self.age_smoothing = build_age_smoothing_matrix(calibration.age_smoothing_std)
        self.cpu().eval()

    def forward(
        self, crops: Tensor, landmarks: Tensor, embedding: Tensor | None = None
    ) -> dict[str, Tensor]:
        """Return the model file's outputs by name. Only a large model takes `embedding`."""
        calibration = self.calibration
        # The cast comes first because CUDA has few kernels for uint8.
        output = self.net(crops.float(), landmarks, self.stage if embedding is None else embedding)
        age_logits = output.age_logits / calibration.age_temperature + calibration.age_logit_offsets
        ages = age_logits.softmax(1)
        outputs = {
            "p_female": (output.gender_logits / calibration.gender_temperature).sigmoid(),
            "ages": ages @ self.age_smoothing if calibration.age_smoothing_std else ages,
        }
        if output.gate_logits is not None:
            outputs["gate"] = output.gate_logits.softmax(1)
        if output.expert_logits is not None:
            outputs["experts"] = (output.expert_logits / calibration.gender_temperature).sigmoid()
        if output.activation_maps is not None:
            outputs["cam"] = output.activation_maps
        if self.stage not in ("separable", "can"):
            outputs["used_landmarks"] = compute_used_landmark_mask(landmarks)
        return outputs


def calibrate_network(
    network: AgeGenderNetwork, stage: str, recipe: Recipe, splits: DatasetSplits
) -> CalibratedModel:
    """Calibrate on the validation faces, as they are and degraded. Uses a GPU if there is one."""
    network.to(get_default_device())
    face_spec = CropSpec(recipe.crop_size, recipe.crop_scale)
    clean_packs = list(_iterate_validation_packs(recipe, splits))
    packs = [*clean_packs, *map(degrade_pack, clean_packs)]
    faces = [(pack, np.arange(len(pack))) for pack in packs]
    labels = [get_labels(*item) for item in faces]

    exported_network: nn.Module = network
    if isinstance(network, MgaLarge):
        # The app does not mirror a large model's input.
        mobile_outputs = [predict_faces(network.mobile, "mga", face_spec, *item) for item in faces]
        encoder_outputs = [predict_faces(network, stage, HEAD_CROP, *item) for item in faces]
        blend = fit_blend(list(zip(mobile_outputs, encoder_outputs, labels, strict=True)))
        with torch.no_grad():
            outputs = list(map(blend, mobile_outputs, encoder_outputs))
        exported_network = BlendedNetwork(network, blend)
    else:
        outputs = [predict_faces(network, stage, face_spec, *item, flip_tta=True) for item in faces]

    logits = [
        ValidationLogits(output.gender_logits, output.age_logits, pack_labels)
        for output, pack_labels in zip(outputs, labels, strict=True)
    ]
    clean_logits = logits[: len(clean_packs)]
    degraded_logits = logits[len(clean_packs) :]
    calibration = fit_calibration(clean_logits, degraded_logits, recipe.logit_adjustment)
    network.cpu()
    return CalibratedModel(exported_network, stage, calibration)


def _iterate_validation_packs(recipe: Recipe, splits: DatasetSplits) -> Iterator[PackedDataset]:
    for name in recipe.calibration_datasets or splits.packs:
        if splits.validation[name].any():
            yield splits.packs[name].select_faces(splits.validation[name])
