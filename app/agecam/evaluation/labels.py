"""Label lists: CSV files with an image, a gender and an age in each row."""

import calendar
import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from agecam.utils.tables import read_csv

MAX_AGE = 100
"""The highest age that a model predicts. Older labels are clipped to it."""

_MAX_PLAUSIBLE_AGE = 120
_FILE_COLUMNS = ("file", "source", "filename", "file_name", "path", "image")
_GENDER_COLUMNS = ("gender", "sex")
_AGE_COLUMNS = ("age", "age_min", "age_max")
_BOX_COLUMNS = ("x", "y", "width", "height")

_FEMALE_VALUES = {"f", "female", "woman", "girl", "w"}
_MALE_VALUES = {"m", "male", "man", "boy"}
_MISSING_VALUES = {"", "u", "uncertain", "unknown", "none", "na", "n/a", "nan", "null", "-", "?"}
_MONTH_NUMBERS = {name.lower(): number for number, name in enumerate(calendar.month_abbr) if name}

_YEARS_SUFFIX = re.compile(r"\s*(years?|yrs?|y)$")
# Exactly three decimals are rejected, since "1.234" may have a thousands separator.
_EXACT_AGE = re.compile(r"\d+([.,]\d{1,2}|[.,]\d{4,})?(e\+?0?\d)?")
_OPEN_AGE_RANGE = re.compile(r"(?:more than|over|>=?)\s*(\d+)|(\d+)\s*[+-]")
_AGE_RANGE = re.compile(r"\(?(\w+)\s*(?:[-\u2013\u2014]|, |\sto\s)\s*(\w+)\)?")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class LabeledImage:
    """The labels of one face.

    Attributes:
        name: The image's file name as the list spells it.
        path: The image file.
        female: The gender label, or None if there is none.
        age_range: Inclusive (minimum, maximum) age in years, or None. They are equal for an exact
            age.
        group: Any subgroup by which results are broken down.
        box_xywh: The face's box in pixels of the upright image. If None, the image is a portrait,
            and its central face is the labeled one.
    """

    name: str
    path: Path
    female: bool | None
    age_range: tuple[int, int] | None
    group: str = ""
    box_xywh: tuple[float, float, float, float] | None = None


def read_labels(csv_path: Path, image_directory: Path) -> list[LabeledImage]:
    """Read a label list, or a face table that agecam wrote and a user corrected.

    Args:
        csv_path: CSV file with a `file` column, and any of `gender`, `age`, `age_min`, `age_max`,
            `group`, and `x`, `y`, `width`, `height`.
        image_directory: Directory that the file names are relative to.

    Raises:
        SourceError: The list is unreadable, or a row has an invalid label or names no file.
    """
    unknown_status_counts = Counter[str]()

    def parse_row(row: Mapping[str, str]) -> LabeledImage | None:
        status = row.get("status", "").lower()
        if status in ("ok", ""):
            return _parse_labeled_image(row, image_directory)
        if not status.startswith(("no_face", "error")):
            unknown_status_counts[status] += 1
        return None

    labels = read_csv(csv_path, [_FILE_COLUMNS, _GENDER_COLUMNS + _AGE_COLUMNS], parse_row)
    for status, count in unknown_status_counts.items():
        logger.warning("Skipped %d row(s) whose status is %r, not 'ok'.", count, status)
    return [label for label in labels if label]


def parse_female(cell: str) -> bool | None:
    """Return whether a gender cell says female, or None if it is blank or unknown.

    Raises:
        ValueError: The value is not recognized. That includes 0 and 1, since data sets disagree
            on which is female.
    """
    value = cell.strip().lower()
    if value in _MISSING_VALUES:
        return None
    if value not in _FEMALE_VALUES | _MALE_VALUES:
        raise ValueError(f"gender must be female, male, F or M; got {cell!r}")
    return value in _FEMALE_VALUES


def parse_age_range(cell: str) -> tuple[int, int] | None:
    """Return the inclusive range of years in an age cell, or None if it is blank or unknown.

    The accepted forms are `34`, `3-9`, `(25, 32)`, `70+` and `more than 70`, and also `03-Sep`,
    which is what a spreadsheet makes of `3-9`.

    Raises:
        ValueError: The value has none of these forms, or is implausible.
    """
    text = _YEARS_SUFFIX.sub("", cell.strip().lower().lstrip("'"))
    if text in _MISSING_VALUES:
        return None
    bounds = _parse_age_bounds(text)
    if bounds is None:
        raise ValueError(f"age must be years or an ascending range such as 20-29; got {cell!r}")
    if max(bounds) > _MAX_PLAUSIBLE_AGE:
        raise ValueError(
            f"age must be at most {_MAX_PLAUSIBLE_AGE}; got {cell!r}. "
            "A spreadsheet may have converted a range to a date"
        )
    return min(*bounds, MAX_AGE), min(max(bounds), MAX_AGE)


def _parse_age_bounds(text: str) -> tuple[int, int] | None:
    """Return the two ends of an age or range in either order, or None if `text` is invalid."""
    if _EXACT_AGE.fullmatch(text):
        age = round(float(text.replace(",", ".")))
        return age, age
    if match := _OPEN_AGE_RANGE.fullmatch(text):
        return int(match[1] or match[2]), MAX_AGE
    match = _AGE_RANGE.fullmatch(text)
    if match is None:
        return None

    first, second = match.groups()
    if first.isdecimal() and second.isdecimal():
        return (int(first), int(second)) if int(first) <= int(second) else None
    # A range that became a date has a month name, and has lost the order of its ends.
    try:
        return _parse_date_part(first), _parse_date_part(second)
    except KeyError:
        return None


def _parse_date_part(text: str) -> int:
    return int(text) if text.isdecimal() else _MONTH_NUMBERS[text[:3]]


def _parse_labeled_image(row: Mapping[str, str], image_directory: Path) -> LabeledImage:
    name = _get_cell(row, _FILE_COLUMNS).replace("\\", "/")
    return LabeledImage(
        name=name,
        path=_find_image(name, image_directory, is_face_table="source" in row),
        female=parse_female(_get_cell(row, _GENDER_COLUMNS)),
        age_range=_parse_age_columns(row),
        group=" ".join(row.get("group", "").split()),
        box_xywh=_parse_box(row),
    )


def _find_image(name: str, image_directory: Path, is_face_table: bool) -> Path:
    candidate_paths = [image_directory / name]
    if is_face_table:  # Its paths are as they were given, often relative to the working directory.
        candidate_paths.append(Path(name))
    for path in candidate_paths:
        if path.is_file():
            return path
    hint = '; save the list as "CSV UTF-8"' if "\ufffd" in name else ""
    raise ValueError(f"there is no image {name!r} in {image_directory}{hint}")


def _parse_age_columns(row: Mapping[str, str]) -> tuple[int, int] | None:
    """Return the range in `age_min` and `age_max`, where a blank end is open, or else `age`."""
    lower = parse_age_range(row.get("age_min", ""))
    upper = parse_age_range(row.get("age_max", ""))
    if lower is None and upper is None:
        return parse_age_range(row.get("age", ""))
    age_min = lower[0] if lower else 0
    age_max = upper[1] if upper else MAX_AGE
    if age_min > age_max:
        raise ValueError(f"age_min must not exceed age_max; got {age_min} and {age_max}")
    return age_min, age_max


def _parse_box(row: Mapping[str, str]) -> tuple[float, float, float, float] | None:
    cells = [row.get(column, "") for column in _BOX_COLUMNS]
    if not (cells[0] or cells[1]):  # Without a position, width and height may be the image's.
        return None
    message = f"x, y, width and height must be numbers, with a positive size; got {cells}"
    try:
        x, y, width, height = (float(cell.replace(",", ".")) for cell in cells)
    except ValueError as error:
        raise ValueError(message) from error
    if not (width > 0 and height > 0):
        raise ValueError(message)
    return x, y, width, height


def _get_cell(row: Mapping[str, str], columns: Sequence[str]) -> str:
    """Return the cell in the first of `columns` that the row has."""
    return next((row[column] for column in columns if column in row), "")
