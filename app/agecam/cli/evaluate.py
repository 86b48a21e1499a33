"""The `agecam evaluate` command: compare models on labeled images."""

import argparse
import json
import logging
from pathlib import Path

from agecam.cli.arguments import parse_positive_int
from agecam.core.errors import SourceError
from agecam.evaluation.labels import LabeledImage, read_labels
from agecam.inference import registry
from agecam.inference.runtime import DEVICES
from agecam.sinks.files import validate_paths_absent, validate_writable, write_file
from agecam.utils.images import read_image

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    parser.add_argument(
        "labels",
        type=Path,
        metavar="LABELS.csv",
        help="a table with the column file, and any of gender, age, age_min, age_max and group",
    )
    parser.add_argument(
        "--images",
        type=Path,
        metavar="DIRECTORY",
        help="the directory that file names are relative to (default: that of the table)",
    )
    parser.add_argument(
        "--model",
        action="append",
        metavar="ID",
        help="an id or an exported file; may be repeated (default: every installed model)",
    )
    parser.add_argument("--device", choices=DEVICES, default="auto", help="default: auto")
    parser.add_argument(
        "--threads",
        type=parse_positive_int,
        metavar="N",
        help="cores to use (default: all, up to 8)",
    )
    parser.add_argument(
        "--json", action="store_true", help="print JSON, and write a page only with --out"
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help="the HTML page (default: LABELS-evaluation.html in the working directory)",
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="replace a page that this command did not write"
    )


def run_command(arguments: argparse.Namespace) -> int:
    """Evaluate the requested models, print the results, and write the page.

    Returns:
        1 if an image was skipped because it is unreadable, and otherwise 0.
    """
    # Deferred, so that other commands start faster.
    from agecam.evaluation.comparison import ModelEvaluation, format_comparison
    from agecam.evaluation.page import is_evaluation_page, render_evaluation_page

    page_path = _get_page_path(arguments)
    if page_path:
        if not (arguments.overwrite or is_evaluation_page(page_path)):
            validate_paths_absent([page_path])
        validate_writable(page_path)
    model_paths = _resolve_models(arguments.model)
    all_labels = _read_labeled_rows(arguments.labels, arguments.images or arguments.labels.parent)
    labels = _filter_readable_images(all_labels)

    evaluations = {
        name: ModelEvaluation.from_model(path, labels, arguments.device, arguments.threads)
        for name, path in model_paths.items()
    }
    if arguments.json:
        results = {name: evaluation.to_dict() for name, evaluation in evaluations.items()}
        print(json.dumps(results, indent=2))
    else:
        print(format_comparison(evaluations))
    if page_path:
        page = render_evaluation_page(arguments.labels.name, labels, evaluations)
        write_file(page_path, page, "replace")
        logger.info("Saved %s", page_path)
    return 1 if len(labels) < len(all_labels) else 0


def _get_page_path(arguments: argparse.Namespace) -> Path | None:
    path: Path | None = arguments.out
    if path is None:
        return None if arguments.json else Path(f"{arguments.labels.stem}-evaluation.html")
    if path.suffix.lower() not in (".html", ".htm"):
        arguments.fail(f"--out must end in .html; got {path}")
    return path


def _resolve_models(models: list[str] | None) -> dict[str, Path]:
    """Return validated model files by id. A file whose id is taken is keyed by its path."""
    if not models:
        models = [model.id for model in registry.list_models()]
    paths: dict[str, Path] = {}
    for path in dict.fromkeys(map(registry.resolve_model_path, models)):
        model_id = registry.read_model_info(path).id
        paths[str(path) if model_id in paths else model_id] = path
    return paths


def _read_labeled_rows(csv_path: Path, image_directory: Path) -> list[LabeledImage]:
    """Return the rows that have a gender or an age."""
    rows = read_labels(csv_path, image_directory)
    labels = [row for row in rows if row.female is not None or row.age_range]
    if not labels:
        raise SourceError(f"{csv_path} has no row with a gender or an age.")
    if len(labels) < len(rows):
        logger.warning("Skipped %d row(s) with no gender and no age.", len(rows) - len(labels))
    return labels


def _filter_readable_images(labels: list[LabeledImage]) -> list[LabeledImage]:
    """Return the labels whose image can be decoded, and log a warning for each other image."""
    unreadable_paths = set()
    for path in dict.fromkeys(label.path for label in labels):
        try:
            read_image(path, min_pixel_count=1)  # A JPEG decodes much faster at reduced size.
        except SourceError as error:
            logger.warning("Skipped %s: %s", path, error)
            unreadable_paths.add(path)
    readable_labels = [label for label in labels if label.path not in unreadable_paths]
    if not readable_labels:
        raise SourceError("None of the listed images can be read.")
    return readable_labels
