"""Read CSV and JSON Lines files, including CSV files that a spreadsheet has saved."""

import csv
import itertools
import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, TextIO

from agecam.core.errors import SourceError

Cell = str | int | float | None
RequiredColumns = Collection[Collection[str]]
"""Groups of alternative column names. A header must contain one name from each group."""

DELIMITERS = ",;\t|"
TIMESTAMP_COLUMNS = ("started_at", "clock")
ENCODING_HINT = 'save the file as "CSV UTF-8"'

_MAX_TITLE_LINES = 20
_MAX_LINES_PER_CELL = 100
_FORMULA_PATTERN = re.compile(r"'*[=+\-@\t\r]")
_SURROGATE_PATTERN = re.compile("[\udc80-\udcff]")
_JSON_TIMESTAMP_PATTERN = re.compile(r'"(?:started_at|clock)": ?"\d')


def escape_formula(cell: str) -> str:
    """Prefix `cell` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{cell}" if _FORMULA_PATTERN.match(cell) else cell


def unescape_formula(cell: str) -> str:
    """Remove the apostrophe that `escape_formula` added."""
    return cell[1:] if cell.startswith("'") and _FORMULA_PATTERN.match(cell) else cell


def escape_surrogates(text: str) -> str:
    """Replace the bytes of a file name that are not valid UTF-8 with backslash escapes."""
    return text.encode(errors="backslashreplace").decode()


def validate_encoding(text: str) -> None:
    """Raise `ValueError` if `text`, read by `open_text`, contains bytes that are not UTF-8."""
    if _SURROGATE_PATTERN.search(text):
        printable_text = _SURROGATE_PATTERN.sub("?", text.strip())
        raise ValueError(f"{printable_text!r} is not encoded as UTF-8; {ENCODING_HINT}")


def is_json_lines(path: Path) -> bool:
    """Return whether the suffix of `path` selects JSON Lines instead of CSV."""
    return path.suffix.lower() == ".jsonl"


def open_text(path: Path, newline: str | None = None) -> TextIO:
    """Open a UTF-8 file for reading. Invalid bytes, as in a partial row, become surrogates."""
    return path.open(encoding="utf-8-sig", errors="surrogateescape", newline=newline)


def read_text(path: Path) -> str:
    """Return the content of `path`, decoded as by `open_text`.

    Raises:
        SourceError: The file cannot be read.
    """
    try:
        with open_text(path) as file:
            return file.read()
    except OSError as error:
        raise SourceError(f"{path} cannot be read: {error.strerror}.") from error


def detect_delimiter(header_line: str) -> str:
    """Return the first delimiter in `header_line`, or a comma if it has none."""
    return next((character for character in header_line if character in DELIMITERS), ",")


def split_csv_line(line: str, delimiter: str = ",") -> list[str]:
    """Split one physical line into cells."""
    line = line.rstrip("\r\n")
    if '"' not in line:
        return line.split(delimiter)
    try:
        return next(csv.reader([line], delimiter=delimiter))
    except csv.Error:
        return [line]


def parse_json_row(line: str) -> dict[str, Any] | None:
    """Return the JSON object in `line`, or None if `line` is not a complete object."""
    try:
        row = json.loads(line)
    except ValueError:
        return None
    return row if isinstance(row, dict) else None


class CsvReader:
    """Iterates over the rows below the header of a CSV file.

    Title rows above the header are skipped. The delimiter is the one that produces a header with
    the required columns.

    Attributes:
        header: Column names, normalized to lower case with underscores.
        delimiter: The detected delimiter.
        line_number: The 1-based number of the last line that was read.
    """

    def __init__(self, path: Path, text: str, required_columns: RequiredColumns) -> None:
        """Find the header.

        Args:
            path: The file's path, for error messages.
            text: The file's content, with LF line endings.
            required_columns: The columns that identify the header.

        Raises:
            SourceError: No row near the start of the file has the required columns.
        """
        self._path = path
        self._lines = text.split("\n")
        for delimiter in DELIMITERS:
            self.delimiter = delimiter
            self.line_number = 0
            for cells in itertools.islice(self, _MAX_TITLE_LINES + 1):
                self.header = _normalize_names(cells)
                if all(set(self.header) & set(names) for names in required_columns):
                    return

        expected_names = "; ".join(" or ".join(names) for names in required_columns)
        is_utf8 = "\0" not in text and not _SURROGATE_PATTERN.search(text)
        hint = "" if is_utf8 else f" It is not UTF-8 text: {ENCODING_HINT}."
        raise SourceError(f"{path} has no header row with: {expected_names}.{hint}")

    def __iter__(self) -> Iterator[list[str]]:
        """Yield the cells of each remaining row, including blank rows and repeated headers."""
        lines = self._lines
        while self.line_number < len(lines):
            line = lines[self.line_number]
            self.line_number += 1
            yield self._read_quoted_row(line) if '"' in line else line.split(self.delimiter)

    @property
    def current_line(self) -> str:
        """The last line that was read."""
        return self._lines[self.line_number - 1]

    def is_blank_or_header(self, cells: list[str]) -> bool:
        """Return whether `cells` is an empty row or a repetition of the header."""
        return not "".join(cells).strip() or _normalize_names(cells) == self.header

    def make_error(self, cause: object) -> SourceError:
        """Return an error that names the file, the current line and `cause`."""
        return SourceError(f"{self._path}, line {self.line_number}: {cause}.")

    def _read_quoted_row(self, line: str) -> list[str]:
        """Parse a row whose quoted cells may span lines. An unclosed quote consumes one line."""
        has_open_quote = line.count('"') % 2 == 1
        lines = [line]
        if has_open_quote:
            lines += self._lines[self.line_number : self.line_number + _MAX_LINES_PER_CELL]
        reader = csv.reader(
            (f"{text}\n" for text in lines),
            delimiter=self.delimiter,
            skipinitialspace=True,
            strict=has_open_quote,
        )
        try:
            cells = next(reader)
        except csv.Error:
            return [line]
        self.line_number += reader.line_num - 1
        return cells


def read_csv[T](
    path: Path, required_columns: RequiredColumns, parse_row: Callable[[Mapping[str, str]], T]
) -> list[T]:
    """Read a CSV file that a user provides.

    Args:
        path: The CSV file.
        required_columns: The columns that identify the header.
        parse_row: Converts a mapping from normalized column names to stripped cells. It raises
            `ValueError` for an invalid row.

    Returns:
        The result of `parse_row` for each row that is not blank.

    Raises:
        SourceError: The file cannot be read, has no header, or has an invalid row.
    """
    reader = CsvReader(path, read_text(path), required_columns)
    rows = []
    try:
        for cells in reader:
            if not reader.is_blank_or_header(cells):
                validate_encoding(reader.delimiter.join(cells))
                rows.append(parse_row(_map_cells(reader.header, cells)))
    except ValueError as error:
        raise reader.make_error(error) from error
    return rows


def iterate_stored_rows(path: Path) -> Iterator[Mapping[str, Any]]:
    """Yield the complete rows of a table that agecam wrote. A missing file has no rows.

    Raises:
        SourceError: The file is not valid CSV.
    """
    if not path.is_file():
        return
    with open_text(path, newline="") as file:
        if is_json_lines(path):
            yield from filter(None, map(parse_json_row, file))
            return

        header_line = file.readline()
        delimiter = detect_delimiter(header_line)
        header = split_csv_line(header_line, delimiter)
        # A short row that ends with a line break is complete: spreadsheets omit empty cells.
        complete_lines = (
            line
            for line in file
            if line.endswith(("\r", "\n")) or len(split_csv_line(line, delimiter)) >= len(header)
        )
        try:
            for row in csv.DictReader(complete_lines, header, restval="", delimiter=delimiter):
                yield {name: unescape_formula(cell) for name, cell in row.items() if name}
        except csv.Error as error:
            raise SourceError(f"{path} cannot be read: {error}.") from error


def has_dated_rows(path: Path) -> bool:
    """Return whether a table has a row with a wall-clock time, which only live sources write.

    Raises:
        SourceError: The file exists but cannot be read.
    """
    if not path.is_file():
        return False
    try:
        with open_text(path) as file:
            # Without its NUL bytes, a log that was saved as UTF-16 is recognized too.
            return _contains_timestamp(path, (line.replace("\0", "") for line in file))
    except OSError as error:
        raise SourceError(f"{path} cannot be read: {error.strerror}.") from error


def _contains_timestamp(path: Path, lines: Iterator[str]) -> bool:
    first_lines = list(itertools.islice(lines, _MAX_TITLE_LINES + 1))
    all_lines = itertools.chain(first_lines, lines)
    try:
        reader = CsvReader(path, "".join(first_lines), [TIMESTAMP_COLUMNS])
    except SourceError:
        return any(map(_JSON_TIMESTAMP_PATTERN.search, all_lines))

    index = next(reader.header.index(name) for name in TIMESTAMP_COLUMNS if name in reader.header)
    for line in itertools.islice(all_lines, reader.line_number, None):
        cells = split_csv_line(line, reader.delimiter if reader.delimiter in line else ",")
        if index < len(cells) and any(map(str.isdigit, cells[index])):
            return True
    return False


def _normalize_names(cells: list[str]) -> list[str]:
    return [re.sub(r"[\s-]+", "_", cell.strip(" \t\ufeff\xa0").lower()) for cell in cells]


def _map_cells(header: list[str], cells: list[str]) -> dict[str, str]:
    if "".join(cells[len(header) :]).strip():
        raise ValueError(f"the row has {len(cells)} cells and the header has {len(header)}")
    named_cells = itertools.zip_longest(header, cells[: len(header)], fillvalue="")
    return {name: unescape_formula(cell.strip()) for name, cell in named_cells}
