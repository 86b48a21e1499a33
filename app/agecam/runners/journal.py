"""The resume journal: a hidden JSON Lines file beside the face table.

Its entries, in the order in which they occur:

    {"options": {flag: value}}          a run, or a resumed run, has started
    {"begun": name, "path": path}       the outputs of an input are about to be written
    {"finished": name, "last_row": n}   a video is complete, with rows up to frame n
    {"failed": name}                    the error row of an input was removed, for a retry
"""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from agecam.core.errors import make_write_error
from agecam.core.types import Frame, Result
from agecam.sinks.files import open_output
from agecam.utils.tables import escape_surrogates, iterate_stored_rows

NO_FRAME = -1


def get_journal_path(table_path: Path) -> Path:
    """Return the path of the journal that belongs to a face table."""
    return table_path.with_name(f".{table_path.name}.journal.jsonl")


def canonicalize_path(name: str) -> str:
    """Return the same string for `photos`, `./photos`, its absolute path and a link to it."""
    return escape_surrogates(os.path.normcase(os.path.realpath(name)))


@dataclass
class JournalContents:
    """What a journal says about earlier runs. Inputs are identified by their source names.

    Attributes:
        options: The options of the first run, or None if there is no journal.
        started_paths: The canonical path of each started input, in the order of starting.
        finished_videos: For each complete video, its last frame that has rows, or `NO_FRAME`.
        retried_inputs: The inputs that have failed at least once.
    """

    options: Mapping[str, str] | None = None
    started_paths: dict[str, str] = field(default_factory=dict)
    finished_videos: dict[str, int] = field(default_factory=dict)
    retried_inputs: set[str] = field(default_factory=set)


def read_journal(table_path: Path) -> JournalContents:
    """Read the journal of a face table, skipping partial lines. A missing journal is empty."""
    contents = JournalContents()
    for entry in iterate_stored_rows(get_journal_path(table_path)):
        match entry:
            case {"options": dict(options)} if contents.options is None:
                contents.options = options
            case {"begun": str(name), "path": str(path)}:
                contents.started_paths[name] = path
            case {"finished": str(name), "last_row": int(last_frame)}:
                contents.finished_videos[name] = last_frame
            case {"failed": str(name)}:
                contents.retried_inputs.add(name)
                contents.finished_videos.pop(name, None)
    return contents


class JournalWriter:
    """Appends entries to a journal. As a sink, it notes the last frame that has rows.

    Args:
        table_path: The face table.
        is_resuming: Keep the existing entries.

    Raises:
        OutputError: The journal cannot be written. Every `record_` method may raise it too.
    """

    def __init__(self, table_path: Path, is_resuming: bool) -> None:
        self._path = get_journal_path(table_path)
        self._file = open_output(self._path, "append" if is_resuming else "replace")
        self._last_frame = NO_FRAME

    def record_options(self, options: Mapping[str, str]) -> None:
        """Record the options that a resumed run must repeat."""
        self._append_entry({"options": options})

    def record_start(self, name: str) -> None:
        """Call before writing an input's outputs, so that a resumed run may replace its copy."""
        self._last_frame = NO_FRAME
        self._append_entry({"begun": escape_surrogates(name), "path": canonicalize_path(name)})

    def record_finish(self, name: str) -> None:
        """Call once a video's visits and its copy are complete."""
        self._append_entry({"finished": escape_surrogates(name), "last_row": self._last_frame})

    def record_failure(self, name: str) -> None:
        """Call before removing an input's error row, so that a second interruption is safe."""
        self._append_entry({"failed": escape_surrogates(name)})

    def write(self, frame: Frame | None, result: Result) -> None:
        """Note the frame index of `result`, if it has rows."""
        if result.faces:
            self._last_frame = result.frame

    def close(self) -> None:
        """Close the file."""
        self._file.close()

    def _append_entry(self, entry: Mapping[str, object]) -> None:
        try:
            # The leading newline terminates a line that a power failure left incomplete.
            self._file.write(f"\n{json.dumps(entry)}\n".encode())
        except OSError as error:
            raise make_write_error(self._path, error) from error
