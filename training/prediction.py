"""Run a PyTorch network on packed faces, without augmentation."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from training import losses
from training.data.crops import CropSpec, flip_landmarks, iterate_crop_batches
from training.data.packed_dataset import PackedDataset
from training.models.heads import ModelOutput
from training.models.precision import create_autocast
from training.models.student import AgeGenderNetwork


@torch.no_grad()
def predict_faces(
    network: AgeGenderNetwork,
    stage: str,
    spec: CropSpec,
    pack: PackedDataset,
    indices: np.ndarray,
    flip_tta: bool = False,
) -> ModelOutput:
    """Run `network` on its own device, in evaluation mode.

    Args:
        network: The network to run.
        stage: The training stage whose heads are used.
        spec: The geometry of the network's input.
        pack: Holds the faces.
        indices: At least one index into `pack`.
        flip_tta: Whether to average over each face and its mirror image, as the app does.

    Returns:
        The outputs on the CPU, without activation maps.
    """
    device = next(network.parameters()).device
    network.eval()
    outputs = []
    for batch in iterate_crop_batches(pack, indices, spec, device):
        with create_autocast(device):
            output = network(batch.images, batch.landmarks, stage)
            if flip_tta:
                flipped_landmarks = flip_landmarks(batch.landmarks, spec.size)
                flipped_output = network(batch.images.flip(2), flipped_landmarks, stage)
                output = _average_outputs(output, flipped_output)
        outputs.append(output._replace(activation_maps=None))
    return concatenate_outputs(outputs)


def concatenate_outputs(outputs: Sequence[ModelOutput]) -> ModelOutput:
    """Concatenate the outputs of several batches, on the CPU."""
    fields = zip(*outputs, strict=True)
    return ModelOutput._make(
        None if parts[0] is None else torch.cat(parts).cpu() for parts in fields
    )


def get_labels(pack: PackedDataset, indices: np.ndarray) -> losses.Labels:
    """Return the labels of the faces at `indices`."""
    p_female = torch.from_numpy(pack.female[indices]).float()
    return losses.Labels(p_female, torch.from_numpy(pack.age_ranges[indices]).long())


def compute_age_errors(age_logits: Tensor, age_ranges: Tensor) -> Tensor:
    """Return each face's distance in years from the median age to the labeled range."""
    medians = (age_logits.softmax(1).cumsum(1) < 0.5).sum(1, keepdim=True)
    return losses.compute_distance_to_range(medians, age_ranges)[:, 0].float()


def compute_scores(output: ModelOutput, labels: losses.Labels) -> dict[str, float]:
    """Return `gender_accuracy` in percent and `age_mae` in years, if there are such labels."""
    is_correct = (output.gender_logits > 0) == (labels.p_female > 0.5)
    age_errors = compute_age_errors(output.age_logits, labels.age_ranges)
    values = {
        "gender_accuracy": 100.0 * is_correct[labels.p_female >= 0],
        "age_mae": age_errors[labels.age_ranges[:, 0] >= 0],
    }
    return {name: round(float(value.mean()), 2) for name, value in values.items() if len(value)}


def _average_outputs(first: ModelOutput, second: ModelOutput) -> ModelOutput:
    """Average the gender logits, the age probabilities and the features."""
    return first._replace(
        gender_logits=(first.gender_logits + second.gender_logits) / 2,
        age_logits=torch.logaddexp(
            first.age_logits.log_softmax(1), second.age_logits.log_softmax(1)
        ),
        features=(first.features + second.features) / 2,
    )
