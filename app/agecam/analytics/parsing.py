"""Parse the cells of a log, including cells that a spreadsheet has reformatted."""

import functools
import math
import re
from datetime import date, datetime

from dateutil import parser as date_parser

from agecam.analytics.categories import GENDERS

# A date outside these years is a typing error or an unset system clock. One such row would
# otherwise extend a report over decades.
MIN_YEAR = 2020
_MAX_YEARS_AHEAD = 1

_MAX_NUMBER = 1e9
_ISO_TEMPLATE = "0000-00-00T00:00:00-00:00"
_MIN_ISO_LENGTH = len("0000-00-00T00:00")
_DATE_FORMAT_HINT = "format the column as 2027-01-31 14:05:00"

_GROUPING_PATTERN = re.compile(r"[\s']|[.,](?=\d{3}[.,])")
_NUMBER_PATTERN = re.compile(r"\d*\.?\d+([eE][-+]?\d+)?")
_TIME_PATTERN = re.compile(r"\d:\d")
_DATE_PATTERN = re.compile(r"\d[-./ ]\w+[-./, ]+\d|\w \d+, \d")
_NUMERIC_DATE_PATTERN = re.compile(r"(\d{1,2})([-./])(\d{1,2})[-./](\d{2,4})\b")


class DamagedRowError(ValueError):
    """A row is cut off or corrupt, and is skipped. An ambiguous cell is a plain `ValueError`."""


def parse_number(cell: str, column: str) -> float:
    """Parse a non-negative number, which may have a decimal comma or grouped digits.

    Raises:
        DamagedRowError: `cell` is empty.
        ValueError: `cell` is not a non-negative number. The message names `column`.
    """
    try:
        value = float(cell)
    except ValueError:
        _validate_not_empty(cell, column)
        # agecam writes no thousands separator, so a single comma is a decimal separator.
        text = _GROUPING_PATTERN.sub("", cell).replace(",", ".")
        value = float(text) if _NUMBER_PATTERN.fullmatch(text) else math.nan
    if not 0 <= value < _MAX_NUMBER:
        raise ValueError(f"{column} is {cell!r}; expected a number of zero or more")
    return value


@functools.lru_cache(maxsize=64)
def parse_gender_index(cell: str) -> int:
    """Return the index in `GENDERS` of a gender or its initial, in any letter case.

    Raises:
        DamagedRowError: `cell` is empty.
        ValueError: `cell` is not a gender.
    """
    for index, gender in enumerate(GENDERS):
        if cell.strip().lower() in (gender, gender[0]):
            return index
    _validate_not_empty(cell, "gender")
    raise ValueError(f"gender {cell!r} is not one of {', '.join(GENDERS)}")


def get_plausible_years() -> range:
    """Return the years in which a log can have been written."""
    return range(MIN_YEAR, date.today().year + _MAX_YEARS_AHEAD + 1)


def parse_timestamp(cell: str, plausible_years: range) -> datetime | None:
    """Parse a `started_at` cell, or return None if it is empty.

    Raises:
        DamagedRowError: `cell` is cut off, or its year is not in `plausible_years`.
        ValueError: `cell` is not a date and time, or the order of its parts is ambiguous.
    """
    cell = cell.strip()
    if not cell:
        return None
    try:
        timestamp = datetime.fromisoformat(cell if len(cell) >= _MIN_ISO_LENGTH else "")
    except ValueError:
        timestamp = _parse_spreadsheet_timestamp(cell, plausible_years)
    if timestamp.year not in plausible_years:
        raise DamagedRowError(
            f"started_at {cell!r} has the year {timestamp.year}; expected {plausible_years[0]} to "
            f"{plausible_years[-1]}, so the year is mistyped or the computer's clock was wrong"
        )
    return timestamp


def _parse_spreadsheet_timestamp(cell: str, plausible_years: range) -> datetime:
    if _ISO_TEMPLATE.startswith(re.sub(r"\d", "0", cell).replace("+", "-")):
        raise DamagedRowError(f"started_at {cell!r} is cut off")
    is_day_first = False
    if match := _NUMERIC_DATE_PATTERN.match(cell):
        _validate_date_order(cell, match, plausible_years)
        is_day_first = match[2] == "."

    error_message = f"started_at {cell!r} is not a date and time; {_DATE_FORMAT_HINT}"
    # dateutil would fill in a missing date or time from the current day.
    if not _TIME_PATTERN.search(cell) or not _DATE_PATTERN.search(cell):
        raise ValueError(error_message)
    try:
        return date_parser.parse(cell, dayfirst=is_day_first)
    except (ValueError, OverflowError) as error:
        raise ValueError(error_message) from error


def _validate_date_order(cell: str, match: re.Match[str], plausible_years: range) -> None:
    """Raise `ValueError` if a date such as `01/02/2027` or `27-01-04` has two readings."""
    first, second, third = (int(match[group]) for group in (1, 3, 4))
    separator = match[2]
    may_start_with_year = len(match[4]) == 2 and second <= 12 and 2000 + first in plausible_years
    # With a slash or a dot, the year conventionally comes last.
    ends_with_year = separator != "-" and 2000 + third in plausible_years
    if may_start_with_year and not ends_with_year and first != third:
        raise ValueError(
            f"started_at {cell!r} has a two-digit year, which could be its first or its last "
            f"number; {_DATE_FORMAT_HINT}"
        )
    if separator != "." and first != second and max(first, second) <= 12:
        raise ValueError(
            f"started_at {cell!r} could have its day or its month first; {_DATE_FORMAT_HINT}"
        )


def _validate_not_empty(cell: str, column: str) -> None:
    if not cell.strip():
        raise DamagedRowError(f"the row has no {column}")
