"""Select, order and augment the faces of a training run."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from training.config import OversampledGroup, Recipe, Stage
from training.data.augmentation import CROP_MARGIN, augment_batch
from training.data.crops import CropBatch, crop_faces, get_input_spec
from training.data.packed_dataset import PackedDataset
from training.errors import DatasetError
from training.losses import Labels
from training.models.heads import AGE_CLASS_COUNT
from training.models.student import TEACHER_EMBEDDING_SIZE

_MAX_GPU_CACHE_FRACTION = 0.4  # Of the GPU's memory, for the crops of all faces.
# A synthetic mask hides the evidence for a label, so its labels are smoothed.
_MASKED_LABEL_CONFIDENCE = 0.65
_MASKED_AGE_MARGIN_YEARS = 12


@dataclass(frozen=True)
class DatasetSplits:
    """A recipe's packs, and boolean masks of their training and validation faces, by pack name."""

    packs: dict[str, PackedDataset]
    training: dict[str, np.ndarray]
    validation: dict[str, np.ndarray]

    @classmethod
    def load(cls, recipe: Recipe, work_directory: Path) -> Self:
        """Load the packs. Neither split includes the recipe's held-out fold."""
        splits = cls({}, {}, {})
        for name in recipe.dataset_weights:
            pack = PackedDataset.load(work_directory, name)
            is_usable = pack.folds != recipe.held_out_fold
            splits.packs[name] = pack
            splits.training[name] = is_usable & ~pack.is_validation
            splits.validation[name] = is_usable & pack.is_validation & pack.is_labeled
        return splits


class TeacherTargets(NamedTuple):
    """A teacher's predictions for n faces. The rows of a face without one are zero.

    Attributes:
        p_female: Shape (n,).
        age_probabilities: Shape (n, 101).
        embeddings: Shape (n, 128), the principal components of the teacher's features.
    """

    p_female: Tensor
    age_probabilities: Tensor
    embeddings: Tensor

    @classmethod
    def create_empty(cls, face_count: int) -> "TeacherTargets":
        """Return targets without any prediction."""
        return cls(
            torch.zeros(face_count),
            torch.zeros(face_count, AGE_CLASS_COUNT),
            torch.zeros(face_count, TEACHER_EMBEDDING_SIZE),
        )


class TrainingBatch(NamedTuple):
    """The inputs and the targets of one optimizer step, on the training device."""

    crops: Tensor
    landmarks: Tensor
    labels: Labels
    teacher_targets: TeacherTargets


class BatchLoader:
    """Builds augmented batches. A row is an index into the concatenated packs."""

    def __init__(
        self,
        recipe: Recipe,
        splits: DatasetSplits,
        device: torch.device,
        worker_count: int | None = None,
    ) -> None:
        """Create a loader that crops on `worker_count` threads and augments on `device`."""
        self._recipe = recipe
        self._splits = splits
        self._device = device
        self._worker_count = worker_count
        self._spec = get_input_spec(recipe).add_margin(CROP_MARGIN)
        packs = splits.packs.values()
        self._faces = [(pack, index) for pack in packs for index in range(len(pack))]
        self._female = torch.from_numpy(np.concatenate([pack.female for pack in packs])).to(device)
        age_ranges = np.concatenate([pack.age_ranges for pack in packs])
        self._age_ranges = torch.from_numpy(age_ranges).to(device)
        self._cached_crops: CropBatch | None = None
        self.set_teacher_targets(TeacherTargets.create_empty(len(self._faces)))

    def set_teacher_targets(self, targets: TeacherTargets) -> None:
        """Use these targets, which have one row per face of the concatenated packs."""
        self._teacher_targets = TeacherTargets(*(tensor.to(self._device) for tensor in targets))

    def cache_crops_on_gpu(self) -> None:
        """Crop every face once and keep the crops on the GPU, if there is one and they fit."""
        if self._device.type != "cuda":
            return
        byte_count = len(self._faces) * self._spec.padded_size**2 * 3
        total_memory = torch.cuda.get_device_properties(self._device).total_memory
        if byte_count < _MAX_GPU_CACHE_FRACTION * total_memory:
            crops = crop_faces(self._faces, self._spec, self._worker_count)
            self._cached_crops = crops.move_to(self._device)

    def sample_rows(self, stage: Stage, row_count: int, rng: np.random.Generator) -> Tensor:
        """Return `row_count` training rows: shuffled epochs that follow the dataset weights.

        Raises:
            DatasetError: No training face has a label or a teacher's prediction.
        """
        candidates = self._find_candidate_rows(stage)
        epochs: list[np.ndarray] = []
        while sum(map(len, epochs)) < row_count:
            rows = []
            for name, weight in self._recipe.dataset_weights.items():
                count = math.ceil(weight * len(candidates[name]))
                rows.append(np.resize(rng.permutation(candidates[name]), count))
            epochs.append(rng.permutation(np.concatenate(rows)))
            if not len(epochs[-1]):
                raise DatasetError(
                    f"No training face in {', '.join(candidates)} has a label. "
                    "`python -m training teacher` computes labels for unlabeled packs."
                )
        return torch.from_numpy(np.concatenate(epochs)[:row_count]).to(self._device)

    def load_batch(self, rows: Tensor, stage: Stage, crop_size: int | None = None) -> TrainingBatch:
        """Return the augmented faces at `rows`, at `crop_size` pixels or the network's own size."""
        if self._cached_crops is None:
            faces = [self._faces[row] for row in rows.tolist()]
            crops = crop_faces(faces, self._spec, self._worker_count).move_to(self._device)
        else:
            crops = CropBatch(*(tensor[rows] for tensor in self._cached_crops))
        strength = self._recipe.augmentation_strength
        augmented = augment_batch(crops, self._spec, crop_size or self._spec.size, strength)
        labels = Labels(self._female[rows].float(), self._age_ranges[rows].long())
        targets = TeacherTargets(*(tensor[rows] for tensor in self._teacher_targets))
        labels = _merge_gender_targets(labels, targets, stage.teacher_gender_fraction)
        if not self._recipe.is_large:  # SigLIP 2 also sees hair and shoulders, which stay visible.
            labels, targets = _smooth_masked_targets(labels, targets, augmented.has_mask)
        return TrainingBatch(augmented.crops, augmented.landmarks, labels, targets)

    def _find_candidate_rows(self, stage: Stage) -> Mapping[str, np.ndarray]:
        """Return each pack's usable training rows. Oversampled rows are repeated."""
        has_teacher_target = self._teacher_targets.age_probabilities.any(1).cpu().numpy()
        candidates = {}
        first_row = 0
        for name, pack in self._splits.packs.items():
            rows = np.arange(first_row, first_row + len(pack))
            is_usable = self._splits.training[name] & (pack.is_labeled | has_teacher_target[rows])
            repeat_counts = is_usable.astype(int)
            for group in stage.oversample:
                repeat_counts[_match_group(pack, group)] *= 2
            candidates[name] = rows.repeat(repeat_counts)
            first_row += len(pack)
        return candidates


def _match_group(pack: PackedDataset, group: OversampledGroup) -> np.ndarray:
    matches = np.ones(len(pack), bool)
    if group.group is not None:
        matches &= pack.groups == group.group
    if group.gender is not None:
        matches &= pack.female == (group.gender == "female")
    if group.min_age is not None:
        matches &= pack.age_ranges[:, 0] >= group.min_age
    return matches


def _merge_gender_targets(
    labels: Labels, targets: TeacherTargets, teacher_fraction: float
) -> Labels:
    """Mix each gender label with the teacher's probability, or take whichever exists."""
    mixture = torch.lerp(labels.p_female, targets.p_female, teacher_fraction)
    merged = torch.where(labels.p_female >= 0, mixture, targets.p_female)
    has_teacher_target = targets.age_probabilities.any(1)
    return labels._replace(p_female=torch.where(has_teacher_target, merged, labels.p_female))


def _smooth_masked_targets(
    labels: Labels, targets: TeacherTargets, has_mask: Tensor
) -> tuple[Labels, TeacherTargets]:
    """Smooth the labels of faces with a synthetic mask, and drop their teacher targets."""
    smoothed_p_female = 0.5 + (2 * _MASKED_LABEL_CONFIDENCE - 1) * (labels.p_female - 0.5)
    p_female = torch.where(has_mask & (labels.p_female >= 0), smoothed_p_female, labels.p_female)
    lowest, highest = labels.age_ranges.unbind(1)
    margin = _MASKED_AGE_MARGIN_YEARS
    widened = torch.stack([lowest - margin, highest + margin], 1).clamp(0, AGE_CLASS_COUNT - 1)
    age_ranges = torch.where((has_mask & (lowest >= 0))[:, None], widened, labels.age_ranges)
    is_visible = ~has_mask[:, None]
    targets = targets._replace(
        age_probabilities=targets.age_probabilities * is_visible,
        embeddings=targets.embeddings * is_visible,
    )
    return Labels(p_female, age_ranges), targets
