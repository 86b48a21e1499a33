"""Compute a teacher's predictions once, and cache them as the targets of distillation.

The teacher sees each face without augmentation. A large teacher uses its SigLIP 2 branch only.
The cache is keyed by the teacher's weights and the pack's contents, so it is never stale.
"""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from training.checkpoints import load_tensors, save_tensors
from training.data.batches import TeacherTargets
from training.data.crops import get_input_spec
from training.data.packed_dataset import PackedDataset
from training.model_sources import ModelSource
from training.models.precision import get_default_device
from training.models.student import TEACHER_EMBEDDING_SIZE
from training.prediction import predict_faces

_SHARD_SIZE = 1024  # Faces per cache file, which is the most that an interruption loses.


def cache_teacher_outputs(
    teacher: ModelSource, packs: Mapping[str, PackedDataset], max_face_count: int | None = None
) -> None:
    """Compute the shards that the cache lacks. Several processes can share this work.

    Args:
        teacher: The model to run, on the GPU if there is one.
        packs: The faces, by pack name.
        max_face_count: Limits each pack to about this many faces.
    """
    max_shard_count = max_face_count and math.ceil(max_face_count / _SHARD_SIZE)
    missing_shards = [
        (pack, path, indices)
        for name, pack in packs.items()
        for path, indices in list(_list_shards(teacher, name, pack).items())[:max_shard_count]
        if not path.exists()
    ]
    if not missing_shards:
        return
    recipe = teacher.run.recipe
    device = get_default_device()
    network = teacher.load_network().to(device)
    stage = recipe.stages[-1].name
    # A random order keeps concurrent processes from computing the same shard.
    order = np.random.default_rng().permutation(len(missing_shards))
    for shard_index in tqdm(order, "teacher", unit="shard", disable=None):
        pack, path, indices = missing_shards[shard_index]
        if path.exists():
            continue
        output = predict_faces(network, stage, get_input_spec(recipe), pack, indices, flip_tta=True)
        shard = {
            "p_female": output.gender_logits.sigmoid(),
            "age_probabilities": output.age_logits.softmax(1),
            "features": output.features.half(),
        }
        save_tensors(path, shard)


def load_teacher_targets(
    teacher: ModelSource, packs: Mapping[str, PackedDataset]
) -> TeacherTargets:
    """Return the cached targets, with one row per face of the concatenated packs."""
    targets = TeacherTargets.create_empty(sum(map(len, packs.values())))
    rows = []
    shards = []
    first_row = 0
    for name, pack in packs.items():
        for path, indices in _list_shards(teacher, name, pack).items():
            if path.exists():
                rows.append(torch.from_numpy(first_row + indices))
                shards.append(load_tensors(path))
        first_row += len(pack)
    if shards:
        cached_rows = torch.cat(rows)
        values = {name: torch.cat([shard[name] for shard in shards]) for name in shards[0]}
        targets.p_female[cached_rows] = values["p_female"]
        targets.age_probabilities[cached_rows] = values["age_probabilities"]
        if len(cached_rows) >= TEACHER_EMBEDDING_SIZE:
            targets.embeddings[cached_rows] = _compute_principal_components(values["features"])
    return targets


def _list_shards(teacher: ModelSource, name: str, pack: PackedDataset) -> dict[Path, np.ndarray]:
    """Return each shard's file and face indices.

    A shard is strided over the whole pack, so an incomplete cache is still an unbiased sample.
    """
    cache_directory = teacher.run.work_directory / "teacher" / teacher.compute_digest()
    directory = cache_directory / f"{name}-{pack.compute_checksum():08x}"
    shard_count = math.ceil(len(pack) / _SHARD_SIZE)
    return {
        directory / f"{index}.pt": np.arange(index, len(pack), shard_count)
        for index in range(shard_count)
    }


def _compute_principal_components(features: Tensor) -> Tensor:
    """Project onto the principal axes, and whiten halfway.

    The minor components then count, without the noisiest ones dominating.
    """
    features = features.to(get_default_device()).float()
    standardized = (features - features.mean(0)) / (features.std(0) + 1e-3)
    _, singular_values, axes = torch.svd_lowrank(standardized, TEACHER_EMBEDDING_SIZE)
    components: Tensor = standardized @ (axes / singular_values.clamp(min=1e-2).sqrt())
    return components.cpu()
