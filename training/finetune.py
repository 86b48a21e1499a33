"""Adapt an exported model to a user's labels, and measure the effect on held-out images."""

import hashlib
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from agecam.collection.content_hash import compute_image_hashes
from agecam.evaluation.comparison import ModelEvaluation
from agecam.inference import registry
from training.checkpoints import TrainingRun
from training.config import Recipe, Stage
from training.data.packed_dataset import VALIDATION_PERCENT, PackedDataset
from training.data.prepare import build_pack
from training.data.sample import Sample
from training.errors import DatasetError
from training.export.onnx_export import export_model
from training.export.onnx_import import find_model_file
from training.model_sources import USER_PACK_PREFIX, infer_recipe
from training.train import train_recipe

MIN_IMAGE_COUNT = 20

_TEST_FRACTION = 0.2  # Of all images, for the comparison.
_VALIDATION_FRACTION = 0.125  # Of the remaining images, for the calibration.
_BATCH_SIZE = 32
_LEARNING_RATE_FACTOR = 0.2  # Relative to the bundled recipe of the same architecture.
_AGE_DISTILLATION_WEIGHT = 0.3  # If no face has an age label.
_FROZEN_MOBILE_MODULES = ("conv_stem", "bn1", "blocks.0")  # The slowest to train, and generic.

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class FinetuneResult:
    """The new model's file, and both models' results on the held-out images."""

    model_path: Path
    before: ModelEvaluation
    after: ModelEvaluation


def finetune_model(
    samples: Sequence[Sample],
    initial_model: str,
    output_path: Path,
    work_directory: Path,
    epoch_count: int,
) -> FinetuneResult:
    """Fine-tune, calibrate and export a model. A call with the same inputs resumes.

    Args:
        samples: The user's faces. Those without a label are ignored.
        initial_model: The id or the path of the model to start from.
        output_path: The ONNX file to write.
        work_directory: Holds the pack and the checkpoints.
        epoch_count: The number of passes over the training faces.

    Raises:
        AgecamError: There are too few labeled images, or an image or the model cannot be used.
    """
    model_path = find_model_file(initial_model)
    training_samples, test_samples = split_samples(samples)
    before = ModelEvaluation.from_model(initial_model, test_samples)

    # Other labels, images or settings get another name, and so never resume this run.
    inputs = [
        (item.subject, item.female, item.age_range, item.box_xywh) for item in training_samples
    ]
    digest = hashlib.sha256(repr((inputs, epoch_count)).encode() + model_path.read_bytes())
    name = USER_PACK_PREFIX + digest.hexdigest()[:12]
    pack = _load_or_build_pack(training_samples, work_directory, name)
    training_count = int((~pack.is_validation).sum())
    logger.info(
        "Training on %d faces, calibrating on %d, and holding out %d.",
        training_count,
        len(pack) - training_count,
        len(test_samples),
    )

    recipe = _create_recipe(model_path, name, pack, epoch_count * training_count)
    run = TrainingRun(recipe, work_directory)
    train_recipe(run)
    export_model(run, output_path)
    after = ModelEvaluation.from_model(output_path, test_samples)
    return FinetuneResult(output_path, before, after)


def split_samples(samples: Sequence[Sample]) -> tuple[list[Sample], list[Sample]]:
    """Split the labeled samples into training and test samples, by the content of their images.

    Copies of an image, and the faces in one image, are therefore on the same side.

    Raises:
        DatasetError: There are fewer than `MIN_IMAGE_COUNT` distinct labeled images.
    """
    labeled = [sample for sample in samples if sample.is_labeled]
    hashes = {path: _hash_image(path) for path in {sample.path for sample in labeled}}
    subjects = sorted(set(hashes.values()))
    if len(subjects) < MIN_IMAGE_COUNT:
        raise DatasetError(
            f"Fine-tuning needs at least {MIN_IMAGE_COUNT} distinct images with a gender or an "
            f"age label; got {len(subjects)}."
        )
    test_subjects = set(subjects[: round(_TEST_FRACTION * len(subjects))])
    labeled = [replace(sample, subject=hashes[sample.path]) for sample in labeled]
    training_samples = [sample for sample in labeled if sample.subject not in test_subjects]
    test_samples = [sample for sample in labeled if sample.subject in test_subjects]
    return training_samples, test_samples


def _hash_image(path: Path) -> str:
    hashes = compute_image_hashes(path)
    if hashes is None:
        raise DatasetError(f"Cannot read the image {path}.")
    return hashes.content


def _load_or_build_pack(
    samples: Sequence[Sample], work_directory: Path, name: str
) -> PackedDataset:
    try:
        return PackedDataset.load(work_directory, name)
    except DatasetError:
        pack = build_pack(samples)
    # The usual 5% of a small dataset is too little to calibrate on, and may be empty.
    keys = np.unique(pack.split_keys)
    is_validation = np.isin(pack.split_keys, keys[: math.ceil(_VALIDATION_FRACTION * len(keys))])
    pack = replace(pack, split_keys=np.where(is_validation, 0, VALIDATION_PERCENT))
    pack.save(work_directory, name)
    return pack


def _create_recipe(model_path: Path, name: str, pack: PackedDataset, sample_count: int) -> Recipe:
    metadata = registry.read_model_info(model_path).metadata
    base_recipe = infer_recipe(model_path)
    base_stage = base_recipe.stages[-1]
    # Where labels are missing, the initial model teaches, so that those outputs do not drift.
    missing_age_fraction = float(np.mean(pack.age_ranges[:, 0] < 0))
    needs_teacher = missing_age_fraction > 0 or bool((pack.female < 0).any())
    stage = Stage(
        name=base_stage.name,
        sample_count=sample_count,
        learning_rate=_LEARNING_RATE_FACTOR * base_stage.learning_rate,
        loss_weights=base_stage.loss_weights,
        teacher_gender_fraction=0,
        age_distillation_weight=_AGE_DISTILLATION_WEIGHT * missing_age_fraction,
        embedding_distillation_weight=0,
    )
    is_mobile = base_recipe.id == "mga-mobile"
    return Recipe(
        id=name,
        title=f"{metadata.title.removesuffix(', fine-tuned')}, fine-tuned",
        license=metadata.license,
        commercial_use=metadata.commercial_use,
        backbone=base_recipe.backbone,
        crop_size=base_recipe.crop_size,
        crop_scale=base_recipe.crop_scale,
        dataset_weights={name: 1.0},
        stages=(stage,),
        initial_checkpoint=str(model_path.resolve()),
        teacher=str(model_path.resolve()) if needs_teacher and not base_recipe.is_large else None,
        batch_size=_BATCH_SIZE,
        augmentation_strength=base_recipe.augmentation_strength / 2,
        frozen_modules=_FROZEN_MOBILE_MODULES if is_mobile else (),
    )
