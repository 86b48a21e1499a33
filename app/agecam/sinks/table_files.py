"""Validate, migrate and repair table files that already exist."""

import csv
import io
import json
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from agecam.core.errors import PreflightError, make_write_error
from agecam.sinks.files import replace_file
from agecam.utils.atomic import replace_atomically
from agecam.utils.tables import (
    TIMESTAMP_COLUMNS,
    CsvReader,
    detect_delimiter,
    has_dated_rows,
    is_json_lines,
    open_text,
    parse_json_row,
    split_csv_line,
    unescape_formula,
    validate_encoding,
)

TABLE_SUFFIXES = (".csv", ".jsonl")
SAMPLE_BYTES = 16_384  # Longer than any row, and enough rows to detect a file's format.

logger = logging.getLogger(__name__)


class _ConcurrentWriteError(Exception):
    """Another process changed a table during its migration."""


def validate_table_suffix(path: Path) -> None:
    """Raise `PreflightError` unless the suffix of `path` names a table format."""
    if path.suffix.lower() not in TABLE_SUFFIXES:
        raise PreflightError(f"{path} must end in {' or '.join(TABLE_SUFFIXES)}.")


def validate_replaceable(path: Path) -> None:
    """Raise `PreflightError` if `path` has rows from a live source, which cannot be recreated."""
    if has_dated_rows(path):
        raise PreflightError(
            f"{path} contains dated rows from a camera or live stream, and is never overwritten. "
            "The current source is not live. Choose another file name."
        )


def validate_columns(path: Path, columns: Sequence[str]) -> None:
    """Check that rows with `columns` can be appended to `path`, if it exists.

    Raises:
        PreflightError: The first line does not start with `columns`, or a source name is not
            UTF-8, so that the file would end up with two encodings.
    """
    lines = _read_first_lines(path)
    if not lines:
        return
    if _parse_header(path, lines[0])[: len(columns)] != list(columns):
        raise PreflightError(
            f"{path} has other columns, or a title above them, so it cannot be appended to: "
            f"expected a first line that starts with {', '.join(columns)}. Choose a new file."
        )
    delimiter = detect_delimiter(lines[0])
    try:
        for line in lines[1:]:
            if delimiter in line and "\0" not in line:  # Skip a row that a crash has damaged.
                validate_encoding(line.partition(delimiter)[0])
    except ValueError as error:
        raise PreflightError(f"{path} cannot be appended to: {error}.") from error


def migrate_columns(path: Path, columns: Sequence[str]) -> None:
    """Atomically rewrite a table so that it starts with `columns`, unless it already does.

    Missing columns are added with empty cells. The user's own columns follow `columns`.

    Raises:
        OutputError: The table cannot be rewritten. It is then unchanged.
    """
    while lines := _read_first_lines(path):
        if _parse_header(path, lines[0])[: len(columns)] == list(columns):
            return
        try:
            _rewrite_table(path, columns)
        except _ConcurrentWriteError:
            continue
        except OSError as error:
            raise make_write_error(path, error) from error
        logger.info("Added the columns of this version to %s.", path)
        return


def read_partial_line(path: Path) -> bytes:
    """Return the bytes after the last line break, which are empty unless a write was cut off."""
    with path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - SAMPLE_BYTES, 0))
        return file.read().rpartition(b"\n")[2].rpartition(b"\r")[2]


def remove_partial_row(path: Path, columns: Sequence[str]) -> None:
    """Remove the last row of a table with `columns` if a crash has left it incomplete."""
    partial_line = read_partial_line(path)
    if not partial_line:
        return
    header_line = "".join(_read_first_lines(path)[:1])
    expected_count = min(len(columns), len(_parse_header(path, header_line)))
    text = partial_line.decode(errors="replace")
    if is_json_lines(path):
        is_complete = parse_json_row(text) is not None
    else:
        is_complete = len(split_csv_line(text, detect_delimiter(header_line))) >= expected_count
    if not is_complete:
        os.truncate(path, path.stat().st_size - len(partial_line))


def remove_rows(path: Path, should_remove: Callable[[Mapping[str, Any]], bool]) -> None:
    """Atomically remove rows from a table. The other rows stay byte for byte.

    Args:
        path: The table.
        should_remove: Receives each row by column name. A dated row is never removed.

    Raises:
        OutputError: The table cannot be read or rewritten.
    """
    try:
        lines = path.read_bytes().splitlines(keepends=True)
    except OSError as error:
        raise make_write_error(path, error) from error
    header_line = b"".join(lines[:1]).decode("utf-8-sig", "replace")
    header = _parse_header(path, header_line)
    delimiter = detect_delimiter(header_line)

    def is_kept(line: bytes) -> bool:
        text = line.decode("utf-8-sig", "replace")
        row: dict[str, Any]
        if is_json_lines(path):
            row = parse_json_row(text) or {}
        else:
            cells = map(unescape_formula, split_csv_line(text, delimiter))
            row = dict(zip(header, cells, strict=False))
        is_dated = any(map(row.get, TIMESTAMP_COLUMNS))
        return is_dated or not should_remove(row)

    header_count = 0 if is_json_lines(path) else 1
    kept_lines = [*lines[:header_count], *filter(is_kept, lines[header_count:])]
    if len(kept_lines) < len(lines):
        replace_file(path, b"".join(kept_lines))


def _read_first_lines(path: Path) -> list[str]:
    """Return at least one line, unless the file is missing or empty."""
    if not path.is_file() or not path.stat().st_size:
        return []
    with open_text(path) as file:
        return file.read(SAMPLE_BYTES).split("\n")


def _parse_header(path: Path, line: str) -> list[str]:
    """Return the cells of a CSV line, or the keys of a JSON line."""
    if is_json_lines(path):
        return list(parse_json_row(line) or ())
    return split_csv_line(line.strip(), detect_delimiter(line))


def _rewrite_table(path: Path, columns: Sequence[str]) -> None:
    original_data = path.read_bytes()
    text = original_data.decode("utf-8-sig", "surrogateescape")
    if is_json_lines(path):
        migrated_text = _migrate_json_lines(text, columns)
    else:
        migrated_text = _migrate_csv(path, text, columns)
    bom = original_data[:3] if original_data.startswith("\ufeff".encode()) else b""
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(bom + migrated_text.encode(errors="surrogateescape"))
        if path.stat().st_size != len(original_data):
            raise _ConcurrentWriteError


def _migrate_json_lines(text: str, columns: Sequence[str]) -> str:
    lines = []
    for line in text.split("\n"):
        row = parse_json_row(line)
        lines.append(line if row is None else json.dumps(dict.fromkeys(columns) | row))
    return "\n".join(lines)


def _migrate_csv(path: Path, text: str, columns: Sequence[str]) -> str:
    text = io.StringIO(text, newline=None).read().rstrip("\n")
    reader = CsvReader(path, text, [columns[:1]])
    header = split_csv_line(reader.current_line, reader.delimiter)
    # For each new column, the index of its cell in an old row, or None if it is new.
    indices = [header.index(name) if name in header else None for name in columns]
    user_indices = [index for index in range(len(header)) if index not in indices]
    indices += user_indices
    unmoved_count = next(new for new, old in enumerate([*indices, None]) if new != old)

    output = io.StringIO()
    writer = csv.writer(output, delimiter=reader.delimiter)
    writer.writerow([*columns, *(header[index] for index in user_indices)])
    for cells in reader:
        if cells == [reader.current_line]:  # The line is blank or cannot be parsed.
            output.write(f"{reader.current_line}\r\n")
        elif len(cells) < unmoved_count:  # Padding would make a partial row look complete.
            writer.writerow(cells)
        else:
            cells += [""] * (len(header) - len(cells))
            reordered_cells = ["" if index is None else cells[index] for index in indices]
            writer.writerow(reordered_cells + cells[len(header) :])
    return output.getvalue()
