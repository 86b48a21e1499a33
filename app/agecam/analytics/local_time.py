"""Local seconds: wall-clock time as a number, with the time zone ignored.

A report groups visits by the hour and day on each camera's own clock. In local seconds every day
has the same length, so that grouping is an integer division, also across a daylight saving change.
"""

import math
from datetime import date, datetime, timedelta
from typing import NamedTuple

HOUR_SECONDS = 3600
DAY_SECONDS = 86_400
WEEK_SECONDS = 7 * DAY_SECONDS

_EPOCH = datetime(2001, 1, 1)  # A Monday, so that weeks start on Monday.
_EPOCH_ORDINAL = _EPOCH.toordinal()


class TimeRange(NamedTuple):
    """A half-open range in local seconds."""

    start: float
    end: float

    def compute_overlap(self, start: float, end: float) -> float:
        """Return the number of seconds that this range shares with `start` to `end`."""
        return max(min(self.end, end) - max(self.start, start), 0.0)

    def get_day_indices(self) -> range:
        """Return the days since the epoch that this range touches. Both ends must be finite."""
        return range(int(self.start // DAY_SECONDS), math.ceil(self.end / DAY_SECONDS))


def get_day_start(day: date) -> int:
    """Return the midnight at which `day` starts, in local seconds."""
    return (day.toordinal() - _EPOCH_ORDINAL) * DAY_SECONDS


def to_local_seconds(timestamp: datetime) -> int:
    """Convert `timestamp` to whole local seconds."""
    time_of_day = timestamp.hour * HOUR_SECONDS + timestamp.minute * 60 + timestamp.second
    return get_day_start(timestamp) + time_of_day


def from_local_seconds(seconds: float) -> datetime:
    """Convert local seconds to a naive datetime."""
    return _EPOCH + timedelta(seconds=seconds)
