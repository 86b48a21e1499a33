"""Weekly opening hours, outside which a camera is not expected to run."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from agecam.analytics.local_time import DAY_SECONDS, HOUR_SECONDS, WEEK_SECONDS, TimeRange

OPENING_HOURS_EXAMPLE = "Mon-Fri 9:00-18:00, Sat 10:00-16:00"

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_TIME = r"\d{1,2}(?:[:.]\d\d)?"
_TOKEN_PATTERN = re.compile(
    rf"(?P<opens>{_TIME})\s*-\s*(?P<closes>{_TIME})(?!\d)"
    r"|(?P<first_day>[a-z]+)(?:\s*-\s*(?P<last_day>[a-z]+))?:?"
    r"|(?P<invalid>[^\s,;]+)"
)


@dataclass(frozen=True)
class OpeningHours:
    """A weekly schedule.

    Attributes:
        text: The schedule as the user typed it.
        weekly_ranges: The open ranges in seconds since Monday midnight. A range may end in the
            following week.
    """

    text: str
    weekly_ranges: tuple[TimeRange, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse a schedule such as `9-18` or `Mon-Fri 9:00-12:30 14:00-18:00, Sat 10-16`.

        Times use the 24-hour clock and apply to the preceding days, or to every day if none are
        named. A closing time before the opening time is on the next day.

        Raises:
            ValueError: `text` is not a schedule. The message names the invalid part.
        """
        weekly_ranges = []
        weekdays = list(range(len(_WEEKDAYS)))
        pending_weekdays: list[int] = []
        for token in _TOKEN_PATTERN.finditer(text.lower().replace("\u2013", "-")):
            if token["invalid"]:
                raise _make_error(f"{token[0]!r} is not a day or a range of times")
            if token["first_day"]:
                pending_weekdays += _parse_weekdays(token["first_day"], token["last_day"])
                continue
            weekdays = pending_weekdays or weekdays
            pending_weekdays = []
            opens, closes = _parse_times(token["opens"], token["closes"])
            for weekday in weekdays:
                midnight = weekday * DAY_SECONDS
                weekly_ranges.append(TimeRange(midnight + opens, midnight + closes))
        if pending_weekdays or not weekly_ranges:
            raise _make_error(f"{text!r} does not end with a range of times")
        return cls(text.strip(), tuple(sorted(weekly_ranges)))

    def intersect(self, time_range: TimeRange) -> list[TimeRange]:
        """Return the open parts of a finite `time_range`, in order and without overlaps."""
        open_ranges: list[TimeRange] = []
        first_week = int(time_range.start // WEEK_SECONDS) - 1  # For Sunday night.
        for week in range(first_week, int(time_range.end // WEEK_SECONDS) + 1):
            for opens, closes in self.weekly_ranges:
                start = max(week * WEEK_SECONDS + opens, time_range.start)
                end = min(week * WEEK_SECONDS + closes, time_range.end)
                if start >= end:
                    continue
                if open_ranges and start <= open_ranges[-1].end:
                    previous_range = open_ranges.pop()
                    start = previous_range.start
                    end = max(end, previous_range.end)
                open_ranges.append(TimeRange(start, end))
        return open_ranges

    def count_outside(self, times: np.ndarray) -> int:
        """Return how many of `times`, in local seconds, are outside the opening hours."""
        week_times = times % WEEK_SECONDS
        is_open = np.zeros(len(times), dtype=bool)
        for start, end in self.intersect(TimeRange(0, WEEK_SECONDS)):
            is_open |= (start <= week_times) & (week_times < end)
        return int((~is_open).sum())


def _parse_weekdays(first_name: str, last_name: str | None) -> list[int]:
    first_index = _parse_weekday(first_name)
    day_count = (_parse_weekday(last_name or first_name) - first_index) % len(_WEEKDAYS) + 1
    return [(first_index + offset) % len(_WEEKDAYS) for offset in range(day_count)]


def _parse_weekday(name: str) -> int:
    for index, weekday in enumerate(_WEEKDAYS):
        if len(name) >= 2 and weekday.startswith(name):
            return index
    raise _make_error(f"{name!r} is not a day of the week")


def _parse_times(opens_text: str, closes_text: str) -> tuple[int, int]:
    """Return the opening and closing time in seconds since midnight of the opening day."""
    opens = _parse_time(opens_text)
    closes = _parse_time(closes_text)
    if closes > opens:
        return opens, closes
    if opens <= 12 * HOUR_SECONDS and closes:  # "9-5" almost certainly means 9:00 to 17:00.
        raise _make_error(f"'{opens_text}-{closes_text}' closes before it opens")
    return opens, closes + DAY_SECONDS


def _parse_time(text: str) -> int:
    hours, _, minutes = text.replace(".", ":").partition(":")
    seconds = int(hours) * HOUR_SECONDS + int(minutes or 0) * 60
    if int(minutes or 0) >= 60 or seconds > DAY_SECONDS:
        raise _make_error(f"{text!r} is not a time of day")
    return seconds


def _make_error(cause: str) -> ValueError:
    return ValueError(f'{cause}; expected 24-hour times such as "{OPENING_HOURS_EXAMPLE}"')
