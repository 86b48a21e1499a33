"""The MGA paper's tables: each training stage's network, on young, adult and elder faces."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from agecam.evaluation.metrics import compute_wilson_interval
from training.checkpoints import TrainingRun
from training.data.crops import CropSpec
from training.data.packed_dataset import PackedDataset
from training.errors import RecipeError
from training.losses import AGE_GROUP_STARTS, Labels, assign_age_groups
from training.models.heads import ModelOutput
from training.models.mga import EXPERT_COUNT
from training.models.precision import get_default_device
from training.prediction import compute_age_errors, get_labels, predict_faces
from training.train import train_recipe

_NETWORK_TITLES = {
    "separable": "Separable",
    "can": "CAN",
    "dgn": "DGN",
    "in": "IN",
    "experts": "IN (expert)",
    "mga": "MGA",
}
_COLUMN_TITLES = ("Network", "Young", "Adult", "Elder", "All", "Age error", "Exact class", "1-off")
# The starts of Adience's age classes after the first. The gaps between classes are split evenly.
_ADIENCE_CLASS_STARTS = (4, 8, 14, 23, 35, 46, 57)
_MISSING_CELL = "\u2013"


class SampleMetrics(NamedTuple):
    """Float arrays with one value per face, which is NaN if the face lacks that label.

    Attributes:
        age_groups: 0 for young, 1 for adult and 2 for elder.
        is_gender_correct: 1 or 0.
        age_errors: Years from the median age to the labeled range.
        class_errors: The distance from the most probable Adience class to the labeled one.
    """

    age_groups: np.ndarray
    is_gender_correct: np.ndarray
    age_errors: np.ndarray
    class_errors: np.ndarray


type StageMetrics = dict[str, SampleMetrics]


def evaluate_stages(
    run: TrainingRun, pack: PackedDataset, indices: np.ndarray, stage_name: str | None = None
) -> StageMetrics:
    """Score the last stage of each name, or only that of `stage_name`, on the faces at `indices`.

    Raises:
        RecipeError: The recipe is large, and so has none of the paper's stages.
    """
    recipe = run.recipe
    if recipe.is_large:
        raise RecipeError(f"{recipe.id} has none of the paper's stages. Score it with `evaluate`.")
    names = [stage_name] if stage_name else dict.fromkeys(stage.name for stage in recipe.stages)
    metrics = {}
    for name in names:
        stage_index = recipe.find_stage_index(name)
        crop_sizes = recipe.stages[stage_index].crop_sizes or (recipe.crop_size,)
        spec = CropSpec(crop_sizes[-1], recipe.crop_scale)
        network = run.load_student(stage_index).net.to(get_default_device())
        output = predict_faces(network, name, spec, pack, indices)
        metrics[name] = _compute_sample_metrics(name, output, get_labels(pack, indices))
    return metrics


def cross_validate(
    run: TrainingRun, pack_name: str, fold_count: int, worker_count: int | None = None
) -> list[StageMetrics]:
    """Train on one pack once per held-out fold, and return the metrics on each of those folds."""
    pack = PackedDataset.load(run.work_directory, pack_name)
    fold_metrics = []
    for fold in range(fold_count):
        # A bundled initial model or teacher may have seen the held-out fold.
        changes = {
            "id": f"{run.recipe.id}-{pack_name}-{fold}",
            "held_out_fold": fold,
            "initial_checkpoint": None,
            "teacher": None,
        }
        recipe = run.recipe.replace_datasets([pack_name]).model_copy(update=changes)
        fold_run = replace(run, recipe=recipe)
        train_recipe(fold_run, worker_count=worker_count)
        fold_metrics.append(evaluate_stages(fold_run, pack, np.flatnonzero(pack.folds == fold)))
    return fold_metrics


def format_table(parts: Sequence[StageMetrics]) -> str:
    """Return a Markdown table of the pooled `parts`. Accuracies are in percent."""
    rows = [_COLUMN_TITLES, ("---",) * len(_COLUMN_TITLES)]
    for stage_name in parts[0]:
        fields = zip(*(part[stage_name] for part in parts), strict=True)
        metrics = SampleMetrics(*map(np.concatenate, fields))
        subsets = [metrics.age_groups == group for group in range(EXPERT_COUNT)]
        outcomes = [metrics.is_gender_correct[subset] for subset in subsets]
        gender_cells = map(_format_accuracy, [*outcomes, metrics.is_gender_correct])
        rows.append((_NETWORK_TITLES[stage_name], *gender_cells, *_format_age_cells(metrics)))
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _compute_sample_metrics(stage_name: str, output: ModelOutput, labels: Labels) -> SampleMetrics:
    has_age = labels.age_ranges[:, 0] >= 0
    age_groups = assign_age_groups(labels.age_ranges, AGE_GROUP_STARTS)
    gender_logits = output.gender_logits
    if stage_name == "experts" and output.expert_logits is not None:
        # As in the paper, the true age selects the expert. Without an age, it is the adult one.
        expert_indices = torch.where(has_age, age_groups, 1)
        gender_logits = output.expert_logits.gather(1, expert_indices[:, None])[:, 0]
    classes = output.age_logits.tensor_split(_ADIENCE_CLASS_STARTS, dim=1)
    predicted_classes = torch.stack([logits.logsumexp(1) for logits in classes]).argmax(0)
    class_errors = predicted_classes - assign_age_groups(labels.age_ranges, _ADIENCE_CLASS_STARTS)
    is_correct = (gender_logits > 0) == (labels.p_female > 0.5)
    age_errors = compute_age_errors(output.age_logits, labels.age_ranges)
    return SampleMetrics(
        age_groups=np.where(has_age, age_groups, np.nan),
        is_gender_correct=np.where(labels.p_female >= 0, is_correct, np.nan),
        age_errors=np.where(has_age, age_errors, np.nan),
        class_errors=np.where(has_age, class_errors.abs(), np.nan),
    )


def _format_accuracy(outcomes: np.ndarray) -> str:
    """Return the accuracy with half the width of its 95% confidence interval."""
    is_correct = outcomes[~np.isnan(outcomes)].astype(bool)
    interval = compute_wilson_interval(is_correct.tolist())
    if interval is None:
        return _MISSING_CELL
    return f"{100 * is_correct.mean():.1f} \u00b1 {(interval[1] - interval[0]) / 2:.1f}"


def _format_age_cells(metrics: SampleMetrics) -> list[str]:
    has_age = ~np.isnan(metrics.age_errors)
    if not has_age.any():
        return [_MISSING_CELL] * 3
    class_errors = metrics.class_errors[has_age]
    return [
        f"{metrics.age_errors[has_age].mean():.2f}",
        f"{100 * np.mean(class_errors == 0):.1f}",
        f"{100 * np.mean(class_errors <= 1):.1f}",
    ]
