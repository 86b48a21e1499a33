"""The commands of `python -m training`. Each takes the parsed arguments of `training.cli`.

The imports are local because PyTorch takes seconds to load, and some commands do not need it.
"""

import json
from argparse import Namespace
from typing import TYPE_CHECKING

import numpy as np

from agecam.inference import registry
from training.config import load_recipe
from training.data.packed_dataset import PackedDataset
from training.data.readers import read_dataset
from training.data.user_labels import read_user_dataset
from training.errors import DatasetError

if TYPE_CHECKING:
    from training.checkpoints import TrainingRun


def run_finetune(arguments: Namespace) -> None:
    """Fine-tune a model on the user's labels, and print its scores before and after."""
    samples = read_user_dataset(arguments.labels, arguments.images)

    from agecam.evaluation.comparison import format_comparison
    from training.finetune import finetune_model

    initial_id = registry.resolve_model_path(arguments.initial_model).stem
    output_path = arguments.out or registry.find_unused_model_path(f"{initial_id}-finetuned")
    result = finetune_model(
        samples, arguments.initial_model, output_path, arguments.work_directory, arguments.epochs
    )
    print(format_comparison({"before": result.before, "after": result.after}))
    print(f"\nSaved {result.model_path}")
    if not arguments.out:
        print(f"Select {output_path.stem} in the window, or pass --model {output_path.stem}.")


def run_prepare(arguments: Namespace) -> None:
    """Build and save the pack of one dataset."""
    from training.data.duplicates import find_duplicates
    from training.data.prepare import build_pack, degrade_pack, exclude_listed_samples

    work_directory = arguments.work_directory
    test_packs = [PackedDataset.load(work_directory, name) for name in arguments.exclude_similar]
    if arguments.dataset_type == "own" and arguments.images:
        samples = read_user_dataset(arguments.root, arguments.images)
    else:
        samples = read_dataset(arguments.dataset_type, arguments.root)
    pack = build_pack(exclude_listed_samples(samples, arguments.dataset_type, arguments.exclude))
    if test_packs:
        pack = pack.select_faces(~find_duplicates(pack, test_packs))
    if not len(pack):
        raise DatasetError(f"Every face in {arguments.root} is similar to a test face.")
    name = arguments.name or arguments.dataset_type + ("-poor" if arguments.poor else "")
    (degrade_pack(pack) if arguments.poor else pack).save(work_directory, name)
    print(f"{name}: {len(pack)} faces packed, and {len(samples) - len(pack)} left out.")


def run_teacher(arguments: Namespace) -> None:
    """Cache a teacher's predictions for some packs."""
    from training.model_sources import resolve_model_source
    from training.teacher import cache_teacher_outputs

    packs = {name: PackedDataset.load(arguments.work_directory, name) for name in arguments.packs}
    teacher = resolve_model_source(arguments.model, arguments.work_directory)
    cache_teacher_outputs(teacher, packs, arguments.faces)


def run_train(arguments: Namespace) -> None:
    """Train a recipe, or resume it."""
    from training.train import train_recipe

    train_recipe(
        _load_run(arguments),
        device_count=arguments.devices,
        node_count=arguments.nodes,
        worker_count=arguments.workers,
        max_stage_minutes=arguments.max_minutes,
    )


def run_restore(arguments: Namespace) -> None:
    """Write a run's last checkpoint from a model file."""
    from training.model_sources import resolve_model_source
    from training.train import restore_run

    source = resolve_model_source(str(arguments.file), arguments.work_directory)
    restore_run(_load_run(arguments), source)


def run_export(arguments: Namespace) -> None:
    """Calibrate a finished run, and write its model file."""
    from training.export.onnx_export import export_model

    run = _load_run(arguments)
    stage_index = run.recipe.find_stage_index(arguments.stage) if arguments.stage else -1
    output_path = arguments.out or registry.find_unused_model_path(run.recipe.id)
    metadata = export_model(run, output_path, stage_index, omit_encoder=arguments.part)
    print(f"Saved {output_path}: {metadata.parameter_count:,} parameters. It agrees with PyTorch.")


def run_evaluate(arguments: Namespace) -> None:
    """Print a model's scores as JSON, and record them if that is requested."""
    from training.evaluation.scoring import evaluate_model, record_scores

    model_path = registry.resolve_model_path(arguments.model)
    samples = read_user_dataset(arguments.labels, arguments.images)
    scores = evaluate_model(model_path, samples, arguments.hard)
    print(json.dumps(scores, indent=1))
    if arguments.record:
        record_scores(model_path, arguments.record, scores, arguments.results)


def run_compare(arguments: Namespace) -> None:
    """Print the paper's table for each pack, and for all of them together."""
    from training.evaluation.paper_tables import evaluate_stages, format_table

    run = _load_run(arguments)
    pack_metrics = []
    for name in arguments.on:
        pack = PackedDataset.load(arguments.work_directory, name)
        pack_metrics.append(evaluate_stages(run, pack, np.arange(len(pack)), arguments.stage))
        print(f"{name}\n\n{format_table(pack_metrics[-1:])}\n")
    if len(pack_metrics) > 1:
        print(f"All together\n\n{format_table(pack_metrics)}")


def run_reproduce(arguments: Namespace) -> None:
    """Print the paper's table from a cross-validation."""
    from training.evaluation.paper_tables import cross_validate, format_table

    run = _load_run(arguments)
    print(format_table(cross_validate(run, arguments.on, arguments.folds, arguments.workers)))


def run_draw(arguments: Namespace) -> None:
    """Save a model's visualizations, and print their paths."""
    from training.evaluation.visualize import save_visualizations

    model_path = registry.resolve_model_path(arguments.model)
    output_directory = arguments.work_directory / "pictures"
    for path in save_visualizations(model_path, arguments.source, output_directory):
        print(path)


def run_card(_arguments: Namespace) -> None:
    """Regenerate the model card's tables."""
    from training.evaluation.model_card import write_model_card

    print(f"Updated {write_model_card()}")


def _load_run(arguments: Namespace) -> "TrainingRun":
    recipe = load_recipe(arguments.recipe)
    if arguments.sets:
        recipe = recipe.replace_datasets(arguments.sets)
    if arguments.faces:
        recipe = recipe.limit_sample_count(arguments.faces)

    from training.checkpoints import TrainingRun

    return TrainingRun(recipe, arguments.work_directory)
