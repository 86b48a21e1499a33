"""Generation of the model card's tables and plot from the recorded scores."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from agecam.inference import registry
from agecam.inference.registry import ModelInfo
from agecam.utils.atomic import write_atomically
from training.evaluation.scoring import Scores

RESULTS_DIRECTORY = Path(__file__).parents[1] / "results"
CARD_PATH = registry.BUNDLED_MODEL_DIRECTORY / "README.md"

_START_MARKER = "<!-- tables -->\n"
_END_MARKER = "\n<!-- end -->"
_LIST_TITLES = {
    "fairface-wide": "Wide FairFace",
    "fairface": "FairFace",
    "utkface": "UTKFace",
    "aaf": "AAF",
    "appa-real": "APPA-REAL",
}
_METRIC_TITLES = {
    "gender_accuracy": "gender accuracy",
    "worst_group_accuracy": "worst group",
    "age_in_range": "age in the labeled range",
    "age_mae": "age MAE, years",
    "calibration_error": "gender calibration error",
    "coverage": "coverage",
    "selective_accuracy": "selective accuracy",
    "age_interval_coverage": "age in the 80% interval",
    "minors_predicted_adult": "minors predicted as adults",
    "infants_predicted_adult": "ages 0 to 2 predicted as adults",
}
_CONFIDENCE_METRICS = ("coverage", "selective_accuracy", "calibration_error")
_MAIN_METRICS = ("gender_accuracy", "age_mae")
_MISSING_CELL = "-"

Row = list[str]


class _ResultsTable:
    """The recorded scores of several models, each a dictionary by test list name."""

    def __init__(self, models: Sequence[ModelInfo]) -> None:
        self._results = [
            json.loads((RESULTS_DIRECTORY / f"{model.id}.json").read_text("utf-8"))
            for model in models
        ]

    def get_sections(self, *keys: str) -> list[Scores]:
        """Return each model's dictionary at the path `keys`, which is empty if it is missing."""
        sections = self._results
        for key in keys:
            sections = [section.get(key, {}) for section in sections]
        return sections

    def format_row(self, heading: str, keys: Sequence[str], metrics: Sequence[str]) -> Row:
        """Return `heading`, and for each model the `metrics` at the path `keys`."""
        cells = [
            " / ".join(str(section.get(metric, _MISSING_CELL)) for metric in metrics)
            for section in self.get_sections(*keys)
        ]
        return [heading, *cells]


def write_model_card() -> Path:
    """Regenerate the card's tables and `groups.png`, and return the card's path."""
    models = _list_bundled_models()
    results = _ResultsTable(models)
    _save_group_plot(models, results)

    text_before, _, remaining_text = CARD_PATH.read_text("utf-8").partition(_START_MARKER)
    _, _, text_after = remaining_text.partition(_END_MARKER)
    card = text_before + _START_MARKER + format_card_tables() + _END_MARKER + text_after
    write_atomically(CARD_PATH, card.encode())
    return CARD_PATH


def format_card_tables() -> str:
    """Return the generated part of the card, as Markdown."""
    models = _list_bundled_models()
    results = _ResultsTable(models)
    crowd_face_count = results.get_sections("crowds")[0]["count"]
    rows_by_title = {
        "Scores": _build_list_rows(results),
        "Hard faces (coverage / selective accuracy / calibration error)": _build_hard_rows(results),
        f"Crowded photos, model-labeled, {crowd_face_count} faces": _build_crowd_rows(results),
        "By age and gender (gender accuracy / age MAE)": _build_subgroup_rows(results),
        "By FairFace group (gender accuracy / age MAE)": _build_group_rows(results),
    }
    file_header = ["Model", "Size", "Crop", "Data", "Terms", "Training run"]
    score_header = ["", *(f"`{model.id}`" for model in models)]
    return _format_section("Files", file_header, map(_build_file_row, models)) + "".join(
        _format_section(title, score_header, rows) for title, rows in rows_by_title.items()
    )


def _list_bundled_models() -> list[ModelInfo]:
    paths = [*registry.list_partial_model_paths().values(), *registry.list_model_paths().values()]
    return [
        registry.read_model_info(path)
        for path in paths
        if path.is_relative_to(registry.BUNDLED_MODEL_DIRECTORY)
    ]


def _build_file_row(model: ModelInfo) -> Row:
    metadata = model.metadata
    return [
        f"`{model.id}`",
        model.format_size(),
        f"{metadata.crop_size} px",
        metadata.training_data,
        metadata.license,
        metadata.provenance,
    ]


def _build_list_rows(results: _ResultsTable) -> list[Row]:
    rows = []
    for list_name, list_title in _LIST_TITLES.items():
        has_age_ranges = list_name.startswith("fairface")
        for metric, metric_title in _METRIC_TITLES.items():
            is_recorded = any(metric in section for section in results.get_sections(list_name))
            if is_recorded and (has_age_ranges or metric != "age_in_range"):
                heading = f"{list_title}: {metric_title}"
                rows.append(results.format_row(heading, [list_name], [metric]))
    return rows


def _build_hard_rows(results: _ResultsTable) -> list[Row]:
    keys_by_title = {
        name.capitalize(): ["fairface-wide", "hard", name]
        for name in results.get_sections("fairface-wide", "hard")[0]
    }
    keys_by_title["Real masks, model-labeled"] = ["masks"]
    rows = []
    for title, keys in keys_by_title.items():
        face_count = results.get_sections(*keys)[0]["count"]
        rows.append(results.format_row(f"{title}, {face_count} faces", keys, _CONFIDENCE_METRICS))
    return rows


def _build_crowd_rows(results: _ResultsTable) -> list[Row]:
    rows = [
        results.format_row(_METRIC_TITLES[metric].capitalize(), ["crowds"], [metric])
        for metric in ("gender_accuracy", *_CONFIDENCE_METRICS, "minors_predicted_adult")
    ]
    child_keys = ["crowds", "by_age", "0-19"]
    return [*rows, results.format_row("Gender accuracy, children", child_keys, ["gender_accuracy"])]


def _build_subgroup_rows(results: _ResultsTable) -> list[Row]:
    rows = []
    for list_name, list_title in _LIST_TITLES.items():
        for breakdown in ("by_age", "by_gender"):
            for name in results.get_sections(list_name, breakdown)[0]:
                keys = [list_name, breakdown, name]
                rows.append(results.format_row(f"{list_title}: {name}", keys, _MAIN_METRICS))
    return rows


def _build_group_rows(results: _ResultsTable) -> list[Row]:
    return [
        results.format_row(group, ["fairface", "by_group", group], _MAIN_METRICS)
        for group in results.get_sections("fairface", "by_group")[0]
    ]


def _format_section(title: str, header: Row, rows: Iterable[Row]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
    return f"\n### {title}\n\n" + "\n".join(lines) + "\n"


def _save_group_plot(models: Sequence[ModelInfo], results: _ResultsTable) -> None:
    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    for model, groups in zip(models, results.get_sections("fairface", "by_group"), strict=True):
        accuracies = [metrics["gender_accuracy"] for metrics in groups.values()]
        axes.plot(accuracies, list(groups), "o", label=model.id)
    axes.set(xlabel="Gender accuracy on FairFace, %")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=len(models))
    figure.savefig(CARD_PATH.with_name("groups.png"), dpi=90)
