"""Continue an interrupted run.

The face table is only appended to, so the user's edits in it survive. The exceptions are a
partial last row, and the error rows of the inputs that are retried.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from agecam.analytics.uptime import get_uptime_path
from agecam.core.errors import PreflightError
from agecam.core.types import Result
from agecam.runners.batch_config import BatchConfig
from agecam.runners.journal import (
    NO_FRAME,
    JournalWriter,
    canonicalize_path,
    read_journal,
)
from agecam.runners.options import iterate_options
from agecam.sinks.face_table import FACE_COLUMNS, REQUIRED_FACE_COLUMNS
from agecam.sinks.table_files import (
    read_partial_line,
    remove_partial_row,
    remove_rows,
    validate_columns,
)
from agecam.sources.source import Source
from agecam.utils.tables import escape_surrogates, iterate_stored_rows

# The stored value of an option that is not in use. An option that a journal lacks has it too.
_OFF = "off"
# Without a journal, nothing shows whether the finished inputs got these outputs.
_FLAGS_THAT_NEED_JOURNAL = ("--blur", "--annotate", "--visits", "--xmp")
_RESTART_HINT = "write to a new --out, or start again with --overwrite."


def format_fixed_options(config: BatchConfig, model_id: str) -> dict[str, str]:
    """Return, by flag, the values that must not change when a run is resumed."""
    values: dict[str, object] = {"--model": model_id}
    for options in (config.options, config):
        for option, flag in iterate_options(type(options)):
            if flag.affects_output:
                value = getattr(options, option.name)
                is_switch = flag.metavar is None
                values[flag.name] = value != option.default if is_switch else value
    table_directory = config.table_path.parent if config.table_path else Path()
    return {name: _format_value(value, table_directory) for name, value in values.items()}


def _format_value(value: object, table_directory: Path) -> str:
    if not value:
        return _OFF
    if value is True:
        return "on"
    if isinstance(value, tuple):
        return ",".join(f"{number:g}" for number in value)
    if isinstance(value, Path):
        # Relative to the table, so that the directory that holds both can be moved.
        prefix = canonicalize_path(str(table_directory)) + os.sep
        return canonicalize_path(str(value)).removeprefix(prefix)
    return str(value)


@dataclass
class _LastFrame:
    """The last frame of an input that has rows in the table, and the tracks of those rows."""

    index: int = NO_FRAME
    track_ids: set[str] = field(default_factory=set)


@dataclass
class _TableContents:
    """What a face table shows of earlier runs. Inputs are identified by their source names."""

    last_frames: dict[str, _LastFrame] = field(default_factory=dict)
    failed_inputs: set[str] = field(default_factory=set)
    model_ids: set[str] = field(default_factory=set)
    last_input: str | None = None


class ResumeState:
    """The work that a face table and its journal show to be incomplete. Reading changes neither.

    Args:
        table_path: The existing face table.
        fixed_options: The current run's `format_fixed_options`.
        files: The current run's inputs.

    Attributes:
        pending_files: The inputs that are new, were interrupted, or have failed.

    Raises:
        PreflightError: The table has other columns, or was started with other options.
    """

    def __init__(
        self, table_path: Path, fixed_options: Mapping[str, str], files: Sequence[Source]
    ) -> None:
        validate_columns(table_path, REQUIRED_FACE_COLUMNS)
        self._table_path = table_path
        self._journal = read_journal(table_path)
        self._table = _read_table(table_path)
        _validate_options(table_path, fixed_options, self._journal.options, self._table.model_ids)
        self._started_keys = {*self._journal.started_paths, *self._journal.started_paths.values()}

        failed_keys = self._get_keys(self._table.failed_inputs)
        image_names, video_names = self._find_complete_inputs()
        complete_images = self._get_keys(image_names) - failed_keys
        complete_videos = self._get_keys(video_names) - failed_keys
        self._keys_with_visits = self._get_keys(self._journal.finished_videos) - failed_keys

        last_frames_by_key = {
            key: last_frame
            for name, last_frame in self._table.last_frames.items()
            for key in self._get_keys([name])
        }
        self.pending_files: list[Source] = []
        self._pending_keys: set[str] = set()
        self._last_frames: dict[str, _LastFrame] = {}
        for file in files:
            key = canonicalize_path(file.name)
            if key in (complete_images if file.source_type == "image" else complete_videos):
                continue
            self.pending_files.append(file)
            self._pending_keys.add(key)
            if key in last_frames_by_key:
                self._last_frames[file.name] = last_frames_by_key[key]

    def has_started(self, file: Source) -> bool:
        """Return whether an earlier run started `file`, and therefore created its copy."""
        keys = escape_surrogates(file.name), canonicalize_path(file.name)
        return not self._started_keys.isdisjoint(keys)

    def has_visits(self, name: str) -> bool:
        """Return whether the visit log already has all visits of the input `name`."""
        return canonicalize_path(name) in self._keys_with_visits

    def remove_stale_rows(self, visit_log_path: Path | None) -> None:
        """Remove a partial last row, and the error rows and truncated visits of pending inputs.

        Raises:
            OutputError: A file cannot be rewritten.
        """
        remove_partial_row(self._table_path, FACE_COLUMNS)
        retried_names = self._filter_names(self._table.failed_inputs, self._pending_keys)
        if retried_names:
            with closing(JournalWriter(self._table_path, is_resuming=True)) as journal:
                for name in sorted(retried_names):
                    journal.record_failure(name)
            remove_rows(
                self._table_path,
                lambda row: _is_error_row(row) and row.get("source") in retried_names,
            )

        if visit_log_path is None:
            return
        incomplete_keys = self._pending_keys - self._keys_with_visits
        for path in (visit_log_path, get_uptime_path(visit_log_path)):
            names = {str(row.get("source")) for row in iterate_stored_rows(path)}
            _remove_source_rows(path, self._filter_names(names, incomplete_keys))

    def select_missing_faces(self, result: Result) -> Result | None:
        """Narrow `result` to the faces that have no rows yet, or return None if there are none.

        An interrupted video is analyzed again from its start, so that its tracks are the same.
        """
        last_frame = self._last_frames.get(result.source)
        if last_frame is None or result.error or result.frame > last_frame.index:
            return result
        if result.frame < last_frame.index:
            return None
        faces = tuple(face for face in result.faces if str(face.track) not in last_frame.track_ids)
        return replace(result, faces=faces) if faces else None

    def _find_complete_inputs(self) -> tuple[set[str], set[str]]:
        """Return the names that are complete if they are images, and if they are videos."""
        journal = self._journal
        table = self._table
        started_names = list(journal.started_paths)
        names_with_rows = {*table.last_frames, *table.failed_inputs}
        reached_count = max(
            (count for count, name in enumerate(started_names, 1) if name in names_with_rows),
            default=0,
        )
        # An input without rows is complete if a later input has some: the user deleted its rows.
        # A retried input is the exception, because its error row was removed.
        image_names = names_with_rows | (
            set(started_names[:reached_count]) - journal.retried_inputs
        )
        video_names = {
            name
            for name, last_frame in journal.finished_videos.items()
            if name in image_names or last_frame == NO_FRAME
        }
        # Release 0.1.0 wrote no journal, so each of its videos but the last is complete.
        unjournaled_names = names_with_rows - set(started_names) - journal.retried_inputs
        video_names |= unjournaled_names - {table.last_input}

        # The table lags behind the journal if the run was killed or the power failed.
        last_input = table.last_input
        if last_input in table.last_frames:
            has_partial_row = bool(read_partial_line(self._table_path))
            if has_partial_row or reached_count < len(started_names):
                image_names.discard(last_input)
            expected_last_frame = journal.finished_videos.get(last_input, 0)
            if has_partial_row or table.last_frames[last_input].index < expected_last_frame:
                video_names.discard(last_input)
        return image_names, video_names

    def _get_keys(self, names: Iterable[str]) -> set[str]:
        """Return the canonical paths of `names`, from both this and the earlier run's directory."""
        keys = set()
        for name in names:
            keys.add(canonicalize_path(name))
            keys.add(self._journal.started_paths.get(name, name))
        return keys

    def _filter_names(self, names: Iterable[str], keys: set[str]) -> set[str]:
        return {name for name in names if not keys.isdisjoint(self._get_keys([name]))}


def _is_error_row(row: Mapping[str, object]) -> bool:
    return str(row.get("status")).startswith("error")


def _remove_source_rows(path: Path, source_names: set[str]) -> None:
    if source_names:
        remove_rows(path, lambda row: row.get("source") in source_names)


def _read_table(table_path: Path) -> _TableContents:
    contents = _TableContents()
    for row in iterate_stored_rows(table_path):
        name = str(row.get("source") or "")
        is_repeated_header = row.get("model") == "model"
        if not name or is_repeated_header:
            continue
        contents.last_input = name
        if row.get("model"):
            contents.model_ids.add(str(row["model"]))
        if _is_error_row(row):
            contents.failed_inputs.add(name)
            continue
        frame_cell = str(row.get("frame"))
        frame_index = int(frame_cell) if frame_cell.isdecimal() else 0
        if name not in contents.last_frames or frame_index > contents.last_frames[name].index:
            contents.last_frames[name] = _LastFrame(frame_index)
        if frame_index == contents.last_frames[name].index:
            contents.last_frames[name].track_ids.add(str(row.get("track")))
    return contents


def _validate_options(
    table_path: Path,
    current_options: Mapping[str, str],
    stored_options: Mapping[str, str] | None,
    stored_model_ids: set[str],
) -> None:
    if stored_options is None:
        for name in _FLAGS_THAT_NEED_JOURNAL:
            if current_options[name] != _OFF:
                raise PreflightError(
                    f"No journal shows whether {table_path} was started with {name}, "
                    f"so {_RESTART_HINT}"
                )
        # The table itself records only the model.
        current_model_id = current_options["--model"]
        stored_model_id = min(stored_model_ids - {current_model_id}, default=current_model_id)
        stored_options = {**current_options, "--model": stored_model_id}

    for name, value in current_options.items():
        stored_value = stored_options.get(name, _OFF)
        if stored_value != value:
            raise PreflightError(
                f"{name} was {stored_value} when {table_path} was started, and is {value} now. "
                f"Keep the same options, {_RESTART_HINT}"
            )
