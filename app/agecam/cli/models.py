"""The `agecam models` command: list, add and download models."""

import argparse
import logging
from pathlib import Path

from tqdm import tqdm

import agecam
from agecam.inference import download, registry
from agecam.inference.registry import ModelInfo

_DOWNLOAD_DESCRIPTION = f"{download.DOWNLOAD_BYTES / 1e6:.0f} MB of Google's SigLIP 2 weights"

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    parser.add_argument("--add", type=Path, metavar="FILE", help="add an exported ONNX model")
    parser.add_argument("--get", metavar="ID", help="download and build a model, or update it")
    parser.add_argument(
        "--from",
        dest="weights_directory",
        type=Path,
        metavar="DIRECTORY",
        help=f"with --get: read {download.WEIGHTS_FILE_NAME} from here instead of downloading it",
    )


def run_command(arguments: argparse.Namespace) -> int:
    """Add or download the requested model, list all models, and return the exit code."""
    if arguments.weights_directory and not arguments.get:
        arguments.fail("--from requires --get")
    if arguments.get:
        _download_model(arguments.get, arguments.weights_directory)
    if arguments.add:
        agecam.Pipeline(arguments.add, "cpu")  # Rejects a model that cannot run.
        logger.info("Added as %s", registry.add_model(arguments.add).id)

    for model in registry.list_models():
        _print_model(model)
    for model in registry.list_downloadable_models():
        _print_downloadable_model(model)
    return 0


def _print_model(model: ModelInfo) -> None:
    suffix = " (default)" if model.id == registry.DEFAULT_MODEL else ""
    print(f"{model.id}{suffix}: {model.metadata.title}")
    print(f"  {model.format_size()}")
    print(f"  Accuracy: {model.metadata.format_accuracy()}")
    print(f"  Data: {model.metadata.training_data}")
    print(f"  Terms: {model.metadata.license}")


def _print_downloadable_model(model: ModelInfo) -> None:
    is_installed = model.id in registry.list_model_paths()
    status = "update; the installed build is outdated" if is_installed else "not downloaded"
    print(f"{model.id} ({status}): {model.metadata.title}")
    print(
        f"  `agecam models --get {model.id}` downloads {_DOWNLOAD_DESCRIPTION} "
        f"from {download.HUB_HOST}"
    )
    print(f"  Accuracy: {model.metadata.format_accuracy()}")
    print(f"  Terms: {model.metadata.license}")


def _download_model(model_id: str, weights_directory: Path | None) -> None:
    from agecam.inference import assembly  # Deferred, because onnx is slow to import.

    downloadable_ids = {model.id for model in registry.list_downloadable_models()}
    if model_id in downloadable_ids and not weights_directory:
        logger.info(
            "Downloading %s. Ctrl-C stops the download, and the same command resumes it.",
            _DOWNLOAD_DESCRIPTION,
        )
    with tqdm(
        total=download.DOWNLOAD_BYTES, unit="B", unit_scale=True, leave=False, disable=None
    ) as progress_bar:
        path = assembly.build_model(
            model_id,
            weights_directory,
            on_progress=lambda byte_count: progress_bar.update(byte_count - progress_bar.n),
        )
    logger.info("Built %s", path)
