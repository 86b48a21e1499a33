"""Run a recipe's stages in order, on a GPU if there is one. An interrupted run resumes."""

import logging

import cv2
import numpy as np
import torch
from lightning.fabric import Fabric
from lightning.fabric.strategies.ddp import DDPStrategy

from training import teacher
from training.checkpoints import TrainingRun, save_tensors
from training.data.batches import BatchLoader, DatasetSplits
from training.data.crops import get_input_spec
from training.errors import CheckpointError
from training.export.onnx_import import import_weights, restore_batch_norms
from training.model_sources import ModelSource, list_training_data, resolve_model_source
from training.models.large import MgaLarge
from training.models.precision import get_default_device, replace_slow_cpu_convolutions
from training.models.student import StudentModel, build_student
from training.prediction import compute_scores, get_labels, predict_faces
from training.trainer import StageTrainer

_MAX_STATISTICS_FACE_COUNT = 256  # For the batch normalizations of an imported model.

logger = logging.getLogger(__name__)


def train_recipe(
    run: TrainingRun,
    device_count: int = 1,
    node_count: int = 1,
    worker_count: int | None = None,
    max_stage_minutes: float | None = None,
) -> None:
    """Train the stages that are not finished, and write a checkpoint after each.

    Args:
        run: The recipe and its work directory.
        device_count: GPUs, or CPU processes, per machine.
        node_count: Machines.
        worker_count: Threads that decode and crop faces. The default is one per core.
        max_stage_minutes: Shortens a stage's schedule so that it ends within this time.

    Raises:
        AgecamError: A pack, a checkpoint or a model that the recipe names cannot be used.
    """
    recipe = run.recipe
    cv2.setNumThreads(1)  # The loader runs one crop per thread.
    fabric = _launch_fabric(device_count, node_count)
    splits = DatasetSplits.load(recipe, run.work_directory)
    run.record_settings()
    if run.is_finished:
        logger.info("%s is already trained.", recipe.id)
        return

    torch.manual_seed(recipe.seed)
    loader = BatchLoader(recipe, splits, fabric.device, worker_count)
    loader.cache_crops_on_gpu()
    sources = _load_teacher_targets(run, splits, loader)
    student = build_student(recipe, run.work_directory, pretrained=not recipe.initial_checkpoint)
    student.to(fabric.device)
    if recipe.initial_checkpoint:
        source = resolve_model_source(recipe.initial_checkpoint, run.work_directory, recipe.id)
        _load_initial_weights(student, source, run, loader)
        sources.append(source)
    if fabric.device.type == "cpu":
        replace_slow_cpu_convolutions(student)

    for stage_index in range(len(recipe.stages)):
        if run.get_checkpoint_path(stage_index).exists():
            student.load_state_dict(run.read_checkpoint(stage_index)["model"])
            continue
        trainer = StageTrainer(fabric, run, stage_index, student, loader)
        checkpoint = trainer.train_stage(max_stage_minutes)
        if fabric.is_global_zero:
            checkpoint["training_data"] = list_training_data(recipe, sources)
            save_tensors(run.get_checkpoint_path(stage_index), checkpoint)
            trainer.resume_path.unlink(missing_ok=True)
            _log_validation_scores(student, run, stage_index, splits)
        fabric.barrier()


def restore_run(run: TrainingRun, source: ModelSource) -> None:
    """Write the run's last checkpoint from a model file that its recipe exported."""
    recipe = run.recipe
    splits = DatasetSplits.load(recipe, run.work_directory)
    student = build_student(recipe, run.work_directory)
    _load_initial_weights(student, source, run, BatchLoader(recipe, splits, torch.device("cpu")))
    checkpoint = {
        "model": student.state_dict(),
        "sample_count": 0,
        "seconds": 0.0,
        "hardware": "a restored file",
        "training_data": source.list_training_data(),
    }
    save_tensors(run.get_checkpoint_path(), checkpoint)


def _launch_fabric(device_count: int, node_count: int) -> Fabric:
    is_distributed = device_count * node_count > 1
    # Each stage leaves the heads of the other stages unused.
    strategy = DDPStrategy(find_unused_parameters=True) if is_distributed else "auto"
    accelerator = get_default_device().type
    fabric = Fabric(
        accelerator=accelerator, strategy=strategy, devices=device_count, num_nodes=node_count
    )
    fabric.launch()
    torch.backends.cudnn.benchmark = True
    return fabric


def _load_teacher_targets(
    run: TrainingRun, splits: DatasetSplits, loader: BatchLoader
) -> list[ModelSource]:
    """Give the teacher's targets to `loader`. Return the teacher in a list, if it has any."""
    recipe = run.recipe
    if not recipe.teacher:
        return []
    hint = f"python -m training teacher {' '.join(splits.packs)} --model {recipe.teacher}"
    try:
        source = resolve_model_source(recipe.teacher, run.work_directory, recipe.id)
    except CheckpointError as error:
        logger.warning("Training on labels only, since the teacher is not trained: %s", error)
        return []
    # A large teacher needs a download and hours on a CPU, so it runs on request only.
    if not source.run.recipe.is_large:
        teacher.cache_teacher_outputs(source, splits.packs)
    targets = teacher.load_teacher_targets(source, splits.packs)
    has_target = targets.age_probabilities.any(1)
    if not has_target.all():
        missing_count = int((~has_target).sum())
        logger.warning("%d faces train on labels only. To distill, run `%s`.", missing_count, hint)
    loader.set_teacher_targets(targets)
    return [source] if has_target.any() else []


def _load_initial_weights(
    student: StudentModel, source: ModelSource, run: TrainingRun, loader: BatchLoader
) -> None:
    network = student.net
    if source.is_onnx:
        folded_pairs = import_weights(network, source.path)
        if folded_pairs and not isinstance(network, MgaLarge):  # Its mobile part is not trained.
            face_count = min(4 * run.recipe.batch_size, _MAX_STATISTICS_FACE_COUNT)
            rng = np.random.default_rng(run.recipe.seed)
            stage = run.recipe.stages[0]
            batch = loader.load_batch(loader.sample_rows(stage, face_count, rng), stage)
            restore_batch_norms(network, folded_pairs, batch.crops, batch.landmarks)
        return
    initial_network = source.load_network()
    is_mobile_part = isinstance(network, MgaLarge) and not isinstance(initial_network, MgaLarge)
    try:
        destination = network.get_submodule("mobile" if is_mobile_part else "")
        destination.load_state_dict(initial_network.state_dict())
    except RuntimeError as error:
        raise CheckpointError(f"{source.path} does not match the recipe's network.") from error


def _log_validation_scores(
    student: StudentModel, run: TrainingRun, stage_index: int, splits: DatasetSplits
) -> None:
    stage = run.recipe.stages[stage_index].name
    for name, pack in splits.packs.items():
        indices = np.flatnonzero(splits.validation[name])
        if len(indices):
            output = predict_faces(student.net, stage, get_input_spec(run.recipe), pack, indices)
            scores = compute_scores(output, get_labels(pack, indices))
            logger.info("%s, stage %s, %s validation: %s", run.recipe.id, stage, name, scores)
