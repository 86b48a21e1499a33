"""Determine what a batch run reads and writes, and reject a harmful run before it starts."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from agecam.analytics.uptime import UPTIME_COLUMNS, get_uptime_path
from agecam.analytics.visits import REQUIRED_VISIT_COLUMNS
from agecam.core.errors import PreflightError
from agecam.runners.batch_config import BatchConfig
from agecam.sinks.face_table import REQUIRED_FACE_COLUMNS
from agecam.sinks.files import (
    IfExists,
    find_unused_path,
    iterate_numbered_paths,
    validate_distinct_paths,
    validate_paths_absent,
    validate_writable,
)
from agecam.sinks.media import IMAGE_OUTPUT_SUFFIXES, VIDEO_OUTPUT_SUFFIXES
from agecam.sinks.table_files import validate_columns, validate_replaceable, validate_table_suffix
from agecam.sources.source import Source
from agecam.utils.tables import has_dated_rows

# A path with one of these suffixes means a file. The last three cannot be written, and are listed
# so that they cause an error instead of creating a directory of that name.
_MEDIA_FILE_SUFFIXES = (*VIDEO_OUTPUT_SUFFIXES, *IMAGE_OUTPUT_SUFFIXES, ".mov", ".mkv", ".gif")


@dataclass(frozen=True)
class BatchPlan:
    """The inputs and media outputs of a run.

    Attributes:
        files: The inputs, with directories expanded and duplicates removed.
        media_paths: The path of each input's annotated copy, by source name.
    """

    files: list[Source]
    media_paths: dict[str, Path]


@dataclass(frozen=True)
class OverwritePolicy:
    """What to do if a table or a media file already exists."""

    tables: IfExists
    media: IfExists


def create_plan(config: BatchConfig) -> BatchPlan:
    """Expand the inputs of `config` and validate its outputs. Nothing is written.

    Raises:
        PreflightError: An output is unwritable, has the wrong suffix, or is also an input.
    """
    files_by_source = {
        source: list(source.iterate_files(config.include_videos)) for source in config.sources
    }
    files = list(dict.fromkeys(file for group in files_by_source.values() for file in group))
    media_paths = {}
    if config.media_path:
        media_paths = _assign_media_paths(config.media_path, files_by_source)

    table_paths = [path for path, _ in _list_tables(config)]
    input_paths = [file.path for file in files if file.path]
    validate_distinct_paths([*table_paths, *media_paths.values()], input_paths)
    for path in table_paths:
        validate_table_suffix(path)
        validate_writable(path, shared=any(file.may_be_live for file in files))
        if path.exists() and all(_is_missing(file) for file in files):
            raise PreflightError(f"No input was found, so {path} is left unchanged.")
    if media_paths:
        # All copies go under one directory, so testing the first is enough.
        path = next(iter(media_paths.values()))
        probe_path = path if config.overwrite else find_unused_path(path)
        validate_writable(probe_path, allow_missing_parents=True)
    return BatchPlan(files, media_paths)


def select_overwrite_policy(
    config: BatchConfig, new_media_paths: Sequence[Path], *, is_live: bool, is_resuming: bool
) -> OverwritePolicy:
    """Decide how existing outputs are treated.

    Args:
        config: The run's configuration.
        new_media_paths: The media outputs that no interrupted run has started.
        is_live: Whether the source is a camera or a live stream.
        is_resuming: Whether an interrupted run is being continued.

    Raises:
        PreflightError: The run would replace a file without permission, replace rows from a live
            source, or append to a table that has other columns.
    """
    for path, required_columns in _list_tables(config):
        if is_live or is_resuming:
            validate_columns(path, required_columns)
        else:
            validate_replaceable(path)

    if is_live:
        # Rows from a live source cannot be recreated, so even --overwrite appends.
        return OverwritePolicy("append", "replace" if config.overwrite else "rename")
    if config.overwrite:
        return OverwritePolicy("replace", "replace")
    if is_resuming:
        validate_paths_absent(new_media_paths)
        return OverwritePolicy("append", "replace")
    # The watch file is not checked: if its log is missing, it is moved to an unused name.
    table_paths = [path for path in (config.table_path, config.visit_log_path) if path]
    validate_paths_absent([*table_paths, *new_media_paths])
    return OverwritePolicy("refuse", "refuse")


def has_live_history(config: BatchConfig) -> bool:
    """Return whether an output table already has dated rows, which only a live source writes."""
    return any(has_dated_rows(path) for path, _ in _list_tables(config))


def _is_missing(file: Source) -> bool:
    is_empty_directory = file.source_type == "directory"
    return is_empty_directory or (file.path is not None and not file.path.exists())


def _list_tables(config: BatchConfig) -> list[tuple[Path, Sequence[str]]]:
    """Return the path and the required columns of each table that the run writes."""
    tables: list[tuple[Path, Sequence[str]]] = []
    if config.table_path:
        tables.append((config.table_path, REQUIRED_FACE_COLUMNS))
    if config.visit_log_path:
        tables.append((config.visit_log_path, REQUIRED_VISIT_COLUMNS))
        tables.append((get_uptime_path(config.visit_log_path), UPTIME_COLUMNS))
    return tables


def _get_output_suffixes(file: Source) -> Sequence[str]:
    return IMAGE_OUTPUT_SUFFIXES if file.source_type == "image" else VIDEO_OUTPUT_SUFFIXES


def _assign_media_paths(
    target: Path, files_by_source: dict[Source, list[Source]]
) -> dict[str, Path]:
    suffix = target.suffix.lower()
    if target.is_dir() or suffix not in _MEDIA_FILE_SUFFIXES:
        return _assign_paths_in_directory(target, files_by_source)

    files = [file for group in files_by_source.values() for file in group]
    if len(files) != 1:
        raise PreflightError(f"There are {len(files)} inputs, so {target} must be a directory.")
    allowed_suffixes = _get_output_suffixes(files[0])
    if suffix not in allowed_suffixes:
        raise PreflightError(
            f"{target} must end in one of {', '.join(allowed_suffixes)}, or be a directory."
        )
    return {files[0].name: target}


def _assign_paths_in_directory(
    output_directory: Path, files_by_source: dict[Source, list[Source]]
) -> dict[str, Path]:
    media_paths: dict[str, Path] = {}
    used_paths: set[str] = set()  # Case-folded, because many file systems ignore case.
    for source, files in files_by_source.items():
        for file in files:
            if file.source_type == "directory":  # An empty directory has nothing to copy.
                continue
            candidates = iterate_numbered_paths(output_directory / _get_relative_path(file, source))
            path = next(path for path in candidates if str(path).casefold() not in used_paths)
            used_paths.add(str(path).casefold())
            media_paths.setdefault(file.name, path)
    return media_paths


def _get_relative_path(file: Source, source: Source) -> str:
    """Return the path of the copy of `file`, which came from `source`, in the output directory."""
    if source.source_type == "directory":
        relative_path = os.path.relpath(file.address, source.address)
    else:
        relative_path = file.path.name if file.path else file.source_type
    if Path(relative_path).suffix.lower() in _get_output_suffixes(file):
        return relative_path
    return relative_path + (".jpg" if file.source_type == "image" else ".mp4")
