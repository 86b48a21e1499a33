"""File dialogs for output paths and model files."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

import platformdirs
from PySide6.QtWidgets import QFileDialog, QWidget

from agecam.core.errors import OutputError
from agecam.gui.state import WindowState
from agecam.runners.messages import Notification
from agecam.sinks.files import find_unused_path, validate_distinct_paths, validate_writable

# Each maps a description to a suffix. The first entry is the default.
TABLE_FILE_TYPES = {"CSV": ".csv", "JSON Lines": ".jsonl"}
VIDEO_FILE_TYPES = {"MP4 video": ".mp4", "WebM video": ".webm"}
IMAGE_FILE_TYPES = {"JPEG image": ".jpg", "PNG image": ".png"}
HTML_FILE_TYPES = {"HTML page": ".html"}


def prompt_save_path(
    parent: QWidget,
    title: str,
    suggested_path: Path | str,
    file_types: Mapping[str, str],
    append: bool = False,
) -> Path | None:
    """Show a save dialog.

    Args:
        parent: The dialog's parent.
        title: The dialog's title.
        suggested_path: The initial directory and file name.
        file_types: The allowed suffixes, by description.
        append: Whether the caller appends to the file, so that no overwrite needs confirming.

    Returns:
        A path with one of the allowed suffixes, or None if the user canceled.
    """
    suffix_by_filter = {f"{name} (*{suffix})": suffix for name, suffix in file_types.items()}
    options = QFileDialog.Option.DontConfirmOverwrite if append else QFileDialog.Option(0)
    file_name, selected_filter = QFileDialog.getSaveFileName(
        parent, title, str(suggested_path), ";;".join(suffix_by_filter), options=options
    )
    if not file_name:
        return None
    if Path(file_name).suffix.lower() in file_types.values():
        return Path(file_name)
    path = Path(file_name + suffix_by_filter.get(selected_filter, _get_default_suffix(file_types)))
    # The dialog confirmed an overwrite only for the name without the suffix.
    return path if append else find_unused_path(path)


def prompt_output_path(
    parent: QWidget,
    state: WindowState,
    title: str,
    file_types: Mapping[str, str],
    stem: str = "",
    append: bool = False,
) -> Path | None:
    """Ask for a writable path that is neither the window's source nor an open output.

    Args:
        parent: The dialog's parent.
        state: Supplies the paths in use and the last directory, and displays any error.
        title: The dialog's title.
        file_types: The allowed suffixes, by description.
        stem: The suggested file name without its suffix. The default contains the current time.
        append: Whether the caller appends to the file.

    Returns:
        The path, or None if the user canceled or the path was rejected.
    """
    directory = Path(state.settings.last_directory or platformdirs.user_documents_dir())
    stem = stem or f"agecam {datetime.now():%Y-%m-%d %H.%M.%S}"
    suggested_path = directory / (stem + _get_default_suffix(file_types))
    path = prompt_save_path(parent, title, suggested_path, file_types, append)
    if path is None:
        return None

    source_path = state.source.path if state.source else None
    paths_in_use = (source_path, state.outputs.recording_path, state.outputs.visit_log_path)
    try:
        validate_distinct_paths([path], filter(None, paths_in_use))
        validate_writable(path, shared=append)
    except OutputError as error:
        state.show_notification(Notification(str(error)))
        return None
    state.settings.last_directory = str(path.parent)
    return path


def prompt_model_file(parent: QWidget, state: WindowState) -> None:
    """Ask for an ONNX file, add it to the user's models, and switch to it."""
    file_name, _ = QFileDialog.getOpenFileName(parent, "Add model", "", "agecam models (*.onnx)")
    if file_name:
        state.session.add_model(Path(file_name))


def _get_default_suffix(file_types: Mapping[str, str]) -> str:
    return next(iter(file_types.values()))
