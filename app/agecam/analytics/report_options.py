"""The options of a report, and the relative dates that select its period."""

import math
from dataclasses import dataclass
from datetime import date, timedelta

from agecam.analytics.local_time import DAY_SECONDS, TimeRange, get_day_start
from agecam.analytics.opening_hours import OpeningHours

RELATIVE_PERIODS = ("today", "yesterday", "this-week", "last-week")


@dataclass(frozen=True)
class ReportOptions:
    """What a report covers.

    Attributes:
        title: The page's heading, or an empty string for the default.
        first_day: The first day, or None to start at the first record.
        last_day: The last day, which is included, or None to end at the last record.
        opening_hours: If given, only downtime within these hours is reported as a gap.
    """

    title: str = ""
    first_day: date | None = None
    last_day: date | None = None
    opening_hours: OpeningHours | None = None

    @property
    def time_range(self) -> TimeRange:
        """The selected days in local seconds. An open end is infinite."""
        start = get_day_start(self.first_day) if self.first_day else -math.inf
        end = get_day_start(self.last_day) + DAY_SECONDS if self.last_day else math.inf
        return TimeRange(start, end)


def parse_period(text: str, today: date) -> tuple[date, date]:
    """Return the first and last day of an ISO date or of one of `RELATIVE_PERIODS`.

    Weeks run from Monday to Sunday.

    Raises:
        ValueError: `text` is neither.
    """
    monday = today - timedelta(days=today.weekday())
    match text.lower():
        case "today":
            return today, today
        case "yesterday":
            return today - timedelta(days=1), today - timedelta(days=1)
        case "this-week":
            return monday, monday + timedelta(days=6)
        case "last-week":
            return monday - timedelta(days=7), monday - timedelta(days=1)
    try:
        day = date.fromisoformat(text)
    except ValueError as error:
        raise ValueError(
            f"expected a date such as 2027-01-31, or one of {', '.join(RELATIVE_PERIODS)}; "
            f"got {text!r}"
        ) from error
    return day, day
