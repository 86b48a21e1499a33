"""Evaluation of several models on one label list, and the tables that compare them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from agecam.evaluation.labels import LabeledImage
from agecam.evaluation.metrics import Interval, Metrics, SubgroupMetrics, compute_metrics
from agecam.evaluation.predictions import PredictionRun, predict_labels

# Field of `Metrics`, with its title and its format.
METRIC_ROWS = {
    "worst_group_accuracy": ("Worst group's gender accuracy, %", ".1f"),
    "coverage": ('Gender not "uncertain", %', ".1f"),
    "selective_accuracy": ("Gender accuracy on those, %", ".1f"),
    "calibration_error": ("Gender calibration error", ".3f"),
    "age_interval_coverage": ("Age within the 80% interval, %", ".1f"),
    "minors_predicted_adult": ("Minors predicted as adults, %", ".1f"),
}
_MISSING_CELL = "-"


@dataclass(frozen=True)
class ModelEvaluation:
    """One model's predictions and metrics on a label list."""

    run: PredictionRun
    metrics: Metrics

    @classmethod
    def from_model(
        cls,
        model: str | Path,
        labels: Sequence[LabeledImage],
        device: str = "auto",
        thread_count: int | None = None,
    ) -> Self:
        """Run and score a model. The arguments and errors are those of `predict_labels`."""
        run = predict_labels(model, labels, device, thread_count)
        return cls(run, compute_metrics(labels, run.records))

    def to_dict(self) -> dict[str, Any]:
        """Return the metrics and the speed as JSON values."""
        return self.metrics.model_dump(mode="json") | {
            "device": self.run.device,
            "images_per_second": round(self.run.images_per_second, 1),
            "model_ms_per_face": round(self.run.model_ms_per_face, 2),
        }


@dataclass(frozen=True)
class ComparisonTable:
    """A table whose rows have a heading followed by one cell for each model."""

    title: str
    rows: Sequence[Sequence[str]]


def build_comparison_tables(evaluations: Mapping[str, ModelEvaluation]) -> list[ComparisonTable]:
    """Return the overall and subgroup tables for models by id, without rows that have no data."""
    all_metrics = [evaluation.metrics for evaluation in evaluations.values()]
    runs = [evaluation.run for evaluation in evaluations.values()]
    overall_rows = [
        ["Faces scored", *(str(metrics.count) for metrics in all_metrics)],
        ["No face detected", *(str(metrics.undetected_count) for metrics in all_metrics)],
        ["Gender accuracy, %", *map(_format_gender_accuracy, all_metrics)],
        ["Age MAE, years", *map(_format_age_mae, all_metrics)],
    ]
    for name, (title, format_spec) in METRIC_ROWS.items():
        values = [getattr(metrics, name) for metrics in all_metrics]
        overall_rows.append([title, *(_format_value(value, format_spec) for value in values)])
    overall_rows += [
        ["Device", *(run.device for run in runs)],
        ["Images per second", *(f"{run.images_per_second:.1f}" for run in runs)],
        ["Model time per face, ms", *(f"{run.model_ms_per_face:.1f}" for run in runs)],
    ]

    gender_rows = []
    age_rows = []
    for name, subgroups in _collect_subgroups(all_metrics):
        heading = f"{name} (n={subgroups[0].count})"
        gender_rows.append([heading, *map(_format_gender_accuracy, subgroups)])
        age_rows.append([heading, *map(_format_age_mae, subgroups)])

    tables = []
    for title, rows in (
        ("Overall", overall_rows),
        ("Gender accuracy by subgroup, %", gender_rows),
        ("Age MAE by subgroup, years", age_rows),
    ):
        rows_with_data = [row for row in rows if set(row[1:]) != {_MISSING_CELL}]
        if rows_with_data:
            tables.append(ComparisonTable(title, rows_with_data))
    return tables


def format_comparison(evaluations: Mapping[str, ModelEvaluation]) -> str:
    """Return the comparison tables as aligned plain text."""
    sections = [
        [[table.title, *evaluations], *table.rows] for table in build_comparison_tables(evaluations)
    ]
    all_rows = [row for section in sections for row in section]
    widths = [max(map(len, column)) for column in zip(*all_rows, strict=True)]

    lines = []
    for header, *rows in sections:
        for row in (header, ["-" * width for width in widths], *rows):
            cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
            lines.append("  ".join(cells).rstrip())
        lines.append("")
    return "\n".join([*lines, "Parentheses give 95% confidence intervals."])


def _collect_subgroups(all_metrics: Sequence[Metrics]) -> list[tuple[str, list[SubgroupMetrics]]]:
    """Return each subgroup's title with its metrics for every model."""
    subgroups = []
    for field, prefix in (("by_age", "age "), ("by_gender", ""), ("by_group", "group ")):
        breakdowns = [getattr(metrics, field) for metrics in all_metrics]
        # Detection does not depend on the model, so all models have the same subgroups.
        for name in breakdowns[0]:
            metrics_by_model = [breakdown[name] for breakdown in breakdowns]
            subgroups.append((prefix + name, metrics_by_model))
    return subgroups


def _format_gender_accuracy(metrics: SubgroupMetrics) -> str:
    return _format_value(metrics.gender_accuracy, ".1f", metrics.gender_accuracy_ci)


def _format_age_mae(metrics: SubgroupMetrics) -> str:
    return _format_value(metrics.age_mae, ".2f", metrics.age_mae_ci)


def _format_value(value: float | None, format_spec: str, interval: Interval | None = None) -> str:
    if value is None:
        return _MISSING_CELL
    if interval is None:
        return format(value, format_spec)
    lower, upper = interval
    return f"{value:{format_spec}} ({lower:{format_spec}}-{upper:{format_spec}})"
