"""Write CSV or JSON Lines so that a crash or a full disk leaves only complete rows."""

import csv
import io
import json
import os
import re
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

from agecam.core.errors import PreflightError, make_write_error
from agecam.sinks.files import IfExists, open_output
from agecam.sinks.table_files import (
    SAMPLE_BYTES,
    migrate_columns,
    validate_columns,
    validate_replaceable,
)
from agecam.utils.tables import Cell, detect_delimiter, escape_formula, is_json_lines

Row = Sequence[Cell]

_BOM = "\ufeff"  # Without it, Excel decodes UTF-8 as the local code page.
_FLUSH_INTERVAL_SECONDS = 0.2
_DECIMAL_COMMA_PATTERN = re.compile(r"[;\t]\d+,\d+[;\t]")


class TableWriter:
    """Writes rows to a CSV or JSON Lines file, or as CSV to standard output. Not thread-safe.

    When appending, the writer adopts the file's delimiter and decimal separator, which a
    spreadsheet may change at any time. The user's own columns may follow `columns`.
    """

    def __init__(
        self,
        path: Path | None,
        columns: Sequence[str],
        if_exists: IfExists = "refuse",
        durable: bool = False,
        required_columns: Sequence[str] | None = None,
    ) -> None:
        """Open the file, and write the header if the file is empty.

        Args:
            path: The output file, whose suffix selects the format, or None for standard output.
            columns: The column names, in the order of each row's cells.
            if_exists: The policy for an existing file. A file with dated rows is never replaced.
            durable: Whether to sync the file to disk on every write.
            required_columns: The columns with which an appended file must start; by default, all of
                `columns`. A file that lacks the other columns is migrated.

        Raises:
            OutputError: The file cannot be opened, replaced or appended to.
        """
        self._path = path
        self._columns = columns
        self._durable = durable
        self._is_appending = if_exists == "append"
        self._is_json = path is not None and is_json_lines(path)
        self._pending_rows: list[Row] = []
        self._flushed_at = 0.0
        self._file: io.FileIO | None = None
        if path is None:
            self._pending_rows.append(columns)
        else:
            if if_exists == "replace":
                validate_replaceable(path)
            elif if_exists == "append":
                validate_columns(path, required_columns or columns)
                migrate_columns(path, columns)
            self._file = open_output(path, if_exists)
        try:
            self.flush()
        except BaseException:
            self._close_file()
            raise

    def __enter__(self) -> Self:
        """Return the writer."""
        return self

    def __exit__(self, *_exception_info: object) -> None:
        """Flush and close the writer."""
        self.close()

    def needs_reopening(self) -> bool:
        """Return whether the file was moved or replaced, or no longer has the writer's columns."""
        if self._path is None or self._file is None:
            return False
        try:
            validate_columns(self._path, self._columns)
            return not os.path.samestat(self._path.stat(), os.fstat(self._file.fileno()))
        except OSError, PreflightError:
            return True

    def write_rows(self, rows: Iterable[Row]) -> None:
        """Queue `rows`, and flush if the writer is durable or the flush interval has elapsed."""
        self.queue_rows(rows)
        if self._durable or time.monotonic() - self._flushed_at > _FLUSH_INTERVAL_SECONDS:
            self.flush()

    def queue_rows(self, rows: Iterable[Row]) -> None:
        """Add `rows` to the next flush."""
        self._pending_rows.extend(rows)

    def transfer_rows(self, other: Self) -> None:
        """Move the rows that have not been written to the queue of `other`, and close the file."""
        other.queue_rows(self._pending_rows)
        self._pending_rows.clear()
        self._close_file()

    def flush(self) -> None:
        """Write the queued rows.

        Raises:
            OutputError: The write failed. The file is unchanged, and the rows stay queued.
        """
        self._flushed_at = time.monotonic()
        if self._file is None:
            self._print_pending_rows()
            return
        try:
            self._append_pending_rows(self._file)
        except OSError as error:
            raise make_write_error(self._path, error) from error
        self._pending_rows.clear()

    def close(self) -> None:
        """Flush the queued rows and close the file."""
        try:
            self.flush()
        finally:
            self._close_file()

    def _close_file(self) -> None:
        if self._file:
            self._file.close()

    def _print_pending_rows(self) -> None:
        data = self._encode_csv(self._pending_rows, line_ending="\n")
        self._pending_rows.clear()  # A closed pipe must raise only once.
        if data:
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()

    def _append_pending_rows(self, file: io.FileIO) -> None:
        size = file.seek(0, os.SEEK_END)  # Another process may have appended to a shared log.
        if size and not self._pending_rows:
            return
        data = self._encode_pending_rows(file, size)
        size = file.seek(0, os.SEEK_END)
        try:
            while data:
                data = data[file.write(data) :]
            if self._durable:
                os.fsync(file.fileno())
        except OSError:
            if self._path and self._path.is_file():
                file.truncate(file.seek(size))
            raise

    def _encode_pending_rows(self, file: io.FileIO, size: int) -> bytes:
        """Encode the queued rows to match the current content of `file`, which has `size` bytes."""
        sample = ""
        prefix = b""
        if size and self._is_appending:
            file.seek(0)
            sample = file.read(SAMPLE_BYTES).decode(errors="replace")
            # An editor or a power failure may have left the last row without a line break.
            file.seek(size - 1)
            line_ending = b"\n" if self._is_json else b"\r\n"
            prefix = {b"\n": b"", b"\r": b"\n"}.get(file.read(1), line_ending)

        if self._is_json:
            objects = (dict(zip(self._columns, row, strict=True)) for row in self._pending_rows)
            return prefix + "".join(f"{json.dumps(row)}\n" for row in objects).encode()
        if not size:
            return _BOM.encode() + self._encode_csv([self._columns, *self._pending_rows])

        delimiter = detect_delimiter(sample)
        rows = self._pending_rows
        if delimiter != "," and _DECIMAL_COMMA_PATTERN.search(sample):
            rows = [list(map(_format_decimal_comma, row)) for row in rows]
        return prefix + self._encode_csv(rows, delimiter)

    @staticmethod
    def _encode_csv(rows: Iterable[Row], delimiter: str = ",", line_ending: str = "\r\n") -> bytes:
        buffer = io.StringIO()
        writer = csv.writer(buffer, delimiter=delimiter, lineterminator=line_ending)
        for row in rows:
            writer.writerow([escape_formula(cell) if type(cell) is str else cell for cell in row])
        return buffer.getvalue().encode(errors="backslashreplace")


def _format_decimal_comma(cell: Cell) -> Cell:
    return str(cell).replace(".", ",") if isinstance(cell, float) else cell
