"""The evaluation as one HTML page, with plots and each model's worst errors.

The page has no script. It links to the user's image files and contains no copy of a face.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import jinja2

from agecam.evaluation.comparison import ModelEvaluation, build_comparison_tables
from agecam.evaluation.labels import LabeledImage
from agecam.evaluation.metrics import ScoredFace, pair_predictions

_GENERATOR_TAG = '<meta name="generator" content="agecam evaluate">'
_WORST_ERROR_COUNT = 12
_AGE_BIN_YEARS = 10
_CONFIDENCE_BIN_PERCENT = 10
_TICK_COUNT = 5

Point = tuple[float, float]


@dataclass(frozen=True)
class LinePlot:
    """A plot with one line for each model id. The ticks also set the ranges of the axes."""

    title: str
    x_label: str
    y_label: str
    x_ticks: range
    y_ticks: range
    lines: Mapping[str, Sequence[Point]]
    has_diagonal: bool = False


def is_evaluation_page(path: Path) -> bool:
    """Return whether `path` is a page from `render_evaluation_page`, and so may be replaced."""
    try:
        with path.open("rb") as file:
            return _GENERATOR_TAG.encode() in file.read(1000)
    except OSError:
        return False


def render_evaluation_page(
    title: str, labels: Sequence[LabeledImage], evaluations: Mapping[str, ModelEvaluation]
) -> bytes:
    """Return the UTF-8 page for models by id, which were all evaluated on `labels`."""
    gender_faces = {}
    age_faces = {}
    for model_id, evaluation in evaluations.items():
        faces = pair_predictions(labels, evaluation.run.records)
        gender_faces[model_id] = [face for face in faces if face.label.female is not None]
        age_faces[model_id] = [face for face in faces if face.label.age_range]

    plots = [*_build_age_plots(age_faces), _build_reliability_plot(gender_faces)]
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("evaluation.html").render(
        title=title,
        generator_tag=_GENERATOR_TAG,
        evaluations=evaluations,
        tables=build_comparison_tables(evaluations),
        plots=[plot for plot in plots if any(plot.lines.values())],
        gender_errors={name: _find_gender_errors(faces) for name, faces in gender_faces.items()},
        age_errors={name: _find_age_errors(faces) for name, faces in age_faces.items()},
    )
    return page.encode(errors="backslashreplace")


def _build_age_plots(faces_by_model: Mapping[str, Sequence[ScoredFace]]) -> list[LinePlot]:
    predicted_ages = _compute_binned_means(
        faces_by_model, lambda face: (face.labeled_age, face.prediction.age), _AGE_BIN_YEARS
    )
    errors = _compute_binned_means(
        faces_by_model, lambda face: (face.labeled_age, face.age_error), _AGE_BIN_YEARS
    )
    max_error = max((error for line in errors.values() for _, error in line), default=0)
    error_step = max(math.ceil(max_error / _TICK_COUNT), 1)
    age_ticks = range(0, 101, 20)
    return [
        LinePlot(
            title="Predicted age",
            x_label="Labeled age, years",
            y_label="Mean predicted age, years",
            x_ticks=age_ticks,
            y_ticks=age_ticks,
            lines=predicted_ages,
            has_diagonal=True,
        ),
        LinePlot(
            title="Age error",
            x_label="Labeled age, years",
            y_label="Mean absolute error, years",
            x_ticks=age_ticks,
            y_ticks=range(0, _TICK_COUNT * error_step + 1, error_step),
            lines=errors,
        ),
    ]


def _build_reliability_plot(faces_by_model: Mapping[str, Sequence[ScoredFace]]) -> LinePlot:
    return LinePlot(
        title="Gender calibration",
        x_label="Confidence, %",
        y_label="Accuracy, %",
        x_ticks=range(50, 101, 10),
        y_ticks=range(0, 101, 20),
        lines=_compute_binned_means(
            faces_by_model,
            lambda face: (100 * face.gender_confidence, 100 * face.is_gender_correct),
            _CONFIDENCE_BIN_PERCENT,
        ),
        has_diagonal=True,
    )


def _compute_binned_means(
    faces_by_model: Mapping[str, Sequence[ScoredFace]],
    get_point: Callable[[ScoredFace], Point],
    bin_width: float,
) -> dict[str, list[Point]]:
    """Return, for each model, the mean of its faces' points in each bin of the x axis."""
    lines = {}
    for model_id, faces in faces_by_model.items():
        bins = defaultdict(list)
        for x, y in map(get_point, faces):
            bins[x // bin_width].append((x, y))
        lines[model_id] = sorted(
            (fmean(x for x, _ in points), fmean(y for _, y in points)) for points in bins.values()
        )
    return lines


def _find_gender_errors(faces: Sequence[ScoredFace]) -> list[ScoredFace]:
    errors = [face for face in faces if not face.is_gender_correct]
    errors.sort(key=lambda face: face.gender_confidence, reverse=True)
    return errors[:_WORST_ERROR_COUNT]


def _find_age_errors(faces: Sequence[ScoredFace]) -> list[ScoredFace]:
    errors = [face for face in faces if face.age_error > 0]
    errors.sort(key=lambda face: face.age_error, reverse=True)
    return errors[:_WORST_ERROR_COUNT]
