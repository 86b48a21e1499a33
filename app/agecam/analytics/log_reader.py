"""Read visit logs as agecam wrote them, as a spreadsheet saved them, or as a crash left them."""

import functools
import math
import operator
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import get_args

import numpy as np

from agecam.analytics.local_time import to_local_seconds
from agecam.analytics.parsing import (
    DamagedRowError,
    get_plausible_years,
    parse_gender_index,
    parse_number,
    parse_timestamp,
)
from agecam.analytics.records import VISIT_DTYPE, VisitRecords, compute_visit_key
from agecam.analytics.uptime import UptimeInterval, UptimeState, get_uptime_path
from agecam.core.errors import SourceError
from agecam.utils.redaction import redact_text, redact_url
from agecam.utils.tables import (
    CsvReader,
    is_json_lines,
    parse_json_row,
    read_text,
    split_csv_line,
    unescape_formula,
    validate_encoding,
)

# The columns that are read. The first `_REQUIRED_COLUMN_COUNT` of each must be in the file.
_VISIT_COLUMNS = (
    *("start", "seconds", "gender", "age"),
    *("source", "track", "model", "started_at", "seen_seconds", "looked_seconds"),
)
_UPTIME_COLUMNS = ("source", "state", "seconds", "started_at", "cause")
_REQUIRED_COLUMN_COUNT = 4
# A spreadsheet may omit empty cells at the end of a row, but these cells are never empty.
_NON_EMPTY_COLUMNS = ("seconds", "age", "model")

_HEADER_SEARCH_LENGTH = 2000  # Characters.
_MODEL_SEARCH_BYTES = 256 * 1024  # About the last 2,000 visits.
_FACE_HEADER_PATTERN = re.compile(r"\bframe\b.{1,12}\btime\b.{1,20}\btrack\b", re.IGNORECASE)
_UPTIME_HEADER_PATTERN = re.compile(r"\bstate\b.{1,20}\bseconds\b.*\bended.at\b", re.IGNORECASE)
_JSON_LINE_PATTERN = re.compile(r'^{"', re.MULTILINE)
_CONTROL_CHARACTER_PATTERN = re.compile(r"[\x00-\x08\x0e-\x1f]")
_UPTIME_STATES: dict[str, UptimeState] = {state: state for state in get_args(UptimeState)}


def read_logs(paths: Iterable[Path]) -> VisitRecords:
    """Read visit logs, each with its uptime file.

    Args:
        paths: Logs or saved `--events`. Duplicates are ignored, as are the uptime files of these
            logs, which a wildcard also matches.

    Raises:
        SourceError: A file cannot be read, is not a visit log, or has an ambiguous cell.
    """
    records = VisitRecords()
    paths_by_target = {path.resolve(): path for path in paths}
    uptime_paths = {get_uptime_path(path).resolve() for path in paths_by_target.values()}
    for target, path in paths_by_target.items():
        if target not in uptime_paths:
            records.add_log(_read_visits(path, records), _read_intervals(path, records))
            records.log_names.append(path.name)
    records.merge_untagged_sources()
    return records


def read_log_model(path: Path, source_name: str = "") -> str | None:
    """Return the id of the model with which a log should continue.

    That is the model of the last visit of `source_name`, or else of the log's last visit. The
    result is None if the log is missing, unreadable or has no visits.
    """
    records = VisitRecords()
    try:
        with path.open("rb") as file:
            first_line = file.readline()
            tail_offset = max(os.fstat(file.fileno()).st_size - _MODEL_SEARCH_BYTES, file.tell())
            file.seek(tail_offset)
            text = decode_log_bytes(first_line + file.read())
        visits = LogParser(path, records, is_strict=False).parse_visits(text)
    except OSError, SourceError:
        return None
    source_visits = records.group_by_source(visits)[source_name]
    candidates = source_visits if len(source_visits) else visits
    if not len(candidates):
        return None
    model_id: str = list(records.model_indices)[candidates["model_index"][-1]]
    return model_id or None


def decode_log_bytes(data: bytes) -> str:
    """Decode a part of a log as `read_text` decodes a whole file."""
    return data.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n").replace("\r", "\n")


def _read_visits(path: Path, records: VisitRecords) -> np.ndarray:
    text = read_text(path)
    if _FACE_HEADER_PATTERN.search(text, 0, _HEADER_SEARCH_LENGTH):
        raise SourceError(
            f"{path} is a table of faces; expected a visit log. "
            "Create one with `agecam analyze SOURCE --visits FILE`."
        )
    if _UPTIME_HEADER_PATTERN.search(text, 0, _HEADER_SEARCH_LENGTH):
        raise SourceError(f"{path} is a watch file; expected the visit log that is beside it.")
    return LogParser(path, records).parse_visits(text)


def _read_intervals(log_path: Path, records: VisitRecords) -> list[UptimeInterval]:
    path = get_uptime_path(log_path)
    text = read_text(path) if path.is_file() else ""
    return LogParser(path, records).parse_intervals(text) if text else []


class LogParser:
    """Parses the text of one log or uptime file.

    Attributes:
        first_error: The cause of the first ambiguous cell that was skipped, if any.
    """

    def __init__(self, path: Path, records: VisitRecords, is_strict: bool = True) -> None:
        """Create a parser.

        Args:
            path: The file's path, for its format and for messages.
            records: Provides the indices of sources and models, and collects damaged rows.
            is_strict: Whether an ambiguous cell raises `SourceError`. Otherwise its row is skipped.
        """
        self.first_error: str | None = None
        self._path = path
        self._records = records
        self._is_strict = is_strict
        self._is_json = False
        self._plausible_years = get_plausible_years()
        self._dated_sources: set[str] = set()
        self._parse_name = functools.cache(self._parse_name_uncached)

    def parse_visits(self, text: str) -> np.ndarray:
        """Return the visits in `text` as an array of `VISIT_DTYPE`."""
        return np.fromiter(self._iterate_rows(text, _VISIT_COLUMNS, self._parse_visit), VISIT_DTYPE)

    def parse_intervals(self, text: str) -> list[UptimeInterval]:
        """Return the uptime intervals in `text`."""
        return list(self._iterate_rows(text, _UPTIME_COLUMNS, self._parse_interval))

    def _parse_visit(self, cells: Sequence[str]) -> tuple[float, ...]:
        start_cell, seconds_cell, gender_cell, age_cell, source_cell = cells[:5]
        track_cell, model_cell, timestamp_cell, seen_cell, looked_cell = cells[5:]
        age = parse_number(age_cell, "age")
        start = parse_number(start_cell, "start")
        seconds = parse_number(seconds_cell, "seconds")
        source = self._parse_name(source_cell)
        timestamp = self._parse_started_at(timestamp_cell, source)
        started_at = to_local_seconds(timestamp) if timestamp else math.nan
        source_index = self._records.source_indices[source]
        model_index = self._records.model_indices[self._parse_name(model_cell)]
        attributes = (seconds, age, model_index)
        return (
            source_index,
            model_index,
            parse_gender_index(gender_cell),
            age,
            start,
            seconds,
            parse_number(seen_cell, "seen_seconds") if seen_cell.strip() else math.nan,
            parse_number(looked_cell, "looked_seconds") if looked_cell.strip() else math.nan,
            started_at,
            compute_visit_key(source_index, track_cell, start, started_at, attributes),
        )

    def _parse_interval(self, cells: Sequence[str]) -> UptimeInterval:
        source_cell, state_cell, seconds_cell, timestamp_cell, cause = cells
        state = _UPTIME_STATES.get(state_cell.strip().lower())
        if state is None:
            raise DamagedRowError(f"state is {state_cell!r}; expected watched or unwatched")
        source = self._parse_name(source_cell)
        started_at = self._parse_started_at(timestamp_cell, source)
        seconds = parse_number(seconds_cell, "seconds")
        return UptimeInterval(source, state, seconds, started_at, cause)

    def _parse_name_uncached(self, cell: str) -> str:
        name = cell if self._is_json else unescape_formula(cell.strip())
        if "://" in name:  # Release 0.1.0 wrote some passwords, such as `?psw=`, into its logs.
            name = redact_url(name)
        if not self._is_json:
            validate_encoding(name)
        return name

    def _parse_started_at(self, cell: str, source: str) -> datetime | None:
        timestamp = parse_timestamp(cell, self._plausible_years)
        if timestamp:
            self._dated_sources.add(source)
        elif source in self._dated_sources:
            raise DamagedRowError("the row has no started_at")
        return timestamp

    def _iterate_rows[Row](
        self, text: str, columns: Sequence[str], parse_row: Callable[[Sequence[str]], Row]
    ) -> Iterator[Row]:
        """Yield `parse_row` of each row's cells in `columns`, with "" for a missing column."""
        # Saved `--events` are JSON Lines, whatever the file's suffix is.
        has_json_line = _JSON_LINE_PATTERN.search(text, 0, _HEADER_SEARCH_LENGTH) is not None
        self._is_json = has_json_line or is_json_lines(self._path)
        iterate_rows = self._iterate_json_rows if self._is_json else self._iterate_csv_rows
        damaged_count = len(self._records.damaged_rows)
        rows = iterate_rows(text, columns, parse_row)
        first_row = next(rows, None)
        if first_row is not None:
            yield first_row
            yield from rows
            return
        messages = self._records.damaged_rows[damaged_count:]
        if self._is_strict and len(messages) > 1:  # A crash damages one row, not all of them.
            raise SourceError(f"{messages[0]}, and no other row can be read.")

    def _iterate_csv_rows[Row](
        self, text: str, columns: Sequence[str], parse_row: Callable[[Sequence[str]], Row]
    ) -> Iterator[Row]:
        required_columns = [[name] for name in columns[:_REQUIRED_COLUMN_COUNT]]
        reader = CsvReader(self._path, text, required_columns)
        header = reader.header
        width = len(header)
        min_width = 1 + max(header.index(name) for name in _NON_EMPTY_COLUMNS if name in header)
        # Each row is padded with at least one empty cell, which index -1 selects.
        indices = [header.index(name) if name in header else -1 for name in columns]
        select_cells = operator.itemgetter(*indices)
        for cells in reader:
            if reader.delimiter != "," and not any(cells[1:]):
                # Release 0.2.0 appended commas to a log that was saved with semicolons.
                is_plain_line = reader.delimiter not in reader.current_line
                cells = split_csv_line(reader.current_line if is_plain_line else cells[0])
            try:
                if len(cells) < min_width or "".join(cells[width:]).strip():
                    raise DamagedRowError(
                        f"the row has {len(cells)} cells and the header has {width}"
                    )
                yield parse_row(select_cells(cells + [""] * max(width + 1 - len(cells), 1)))
            except ValueError as error:
                if not reader.is_blank_or_header(cells):
                    self._handle_row_error(error, reader.line_number, "".join(cells))

    def _iterate_json_rows[Row](
        self, text: str, columns: Sequence[str], parse_row: Callable[[Sequence[str]], Row]
    ) -> Iterator[Row]:
        for line_number, line in enumerate(text.split("\n"), start=1):
            if not line.strip():
                continue
            try:
                row = parse_json_row(line)
                if row is None:
                    raise DamagedRowError("the line is not a complete JSON object")
                if row.get("event", "left") == "left":  # Other events repeat the same visits.
                    values = map(row.get, columns)
                    yield parse_row(["" if value is None else str(value) for value in values])
            except ValueError as error:
                self._handle_row_error(error, line_number, line)

    def _handle_row_error(self, error: ValueError, line_number: int, row_text: str) -> None:
        """Record a damaged row, or reject an intact row with an ambiguous cell."""
        cause = redact_text(str(error))
        if isinstance(error, DamagedRowError) or _CONTROL_CHARACTER_PATTERN.search(row_text):
            self._records.damaged_rows.append(f"{self._path.name}, line {line_number}: {cause}")
        elif self._is_strict:
            raise SourceError(f"{self._path}, line {line_number}: {cause}.") from error
        else:
            self.first_error = self.first_error or cause
