"""Format durations, percentages and axis ticks for display."""

import itertools
import math

from agecam.analytics.local_time import DAY_SECONDS, HOUR_SECONDS

MISSING_VALUE = "\u2013"

_MAX_TICK_INTERVALS = 5
# Each unit's name, its length in seconds, and the shortest duration for which it is used.
_DURATION_UNITS = (
    ("days", DAY_SECONDS, 3 * DAY_SECONDS),
    ("h", HOUR_SECONDS, HOUR_SECONDS),
    ("min", 60, 60),
)


def format_timecode(seconds: float) -> str:
    """Format a position in a video, such as `1:05` or `1:02:05`."""
    total_minutes, whole_seconds = divmod(int(seconds), 60)
    hours, minutes = divmod(total_minutes, 60)
    if hours:
        return f"{hours}:{minutes:02}:{whole_seconds:02}"
    return f"{minutes}:{whole_seconds:02}"


def format_duration(seconds: float) -> str:
    """Format a duration in one unit with at most one decimal, such as `2.5 min`."""
    for unit, unit_seconds, min_seconds in _DURATION_UNITS:
        if seconds >= min_seconds:
            return f"{round(seconds / unit_seconds, 1):g} {unit}"
    return f"{round(seconds, 1):g} s"


def format_hours(seconds: float) -> str:
    """Format a duration without using days, which a reader could mistake for business days."""
    if seconds < HOUR_SECONDS:
        return format_duration(seconds)
    hours = f"{seconds / HOUR_SECONDS:,.1f}".removesuffix(".0")
    return f"{hours} h"


def format_running_time(seconds: float) -> str:
    """Format a length of video to the second, such as `1 h 2 min 5 s`."""
    if seconds < 60:
        return format_duration(seconds)
    total_minutes, whole_seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(total_minutes, 60)
    return f"{hours} h {minutes} min {whole_seconds} s".removeprefix("0 h ")


def format_percent(fraction: float | None) -> str:
    """Format a fraction as a percentage, or None as a dash."""
    return MISSING_VALUE if fraction is None else f"{fraction:.1%}"


def compute_axis_ticks(max_value: float) -> range:
    """Return ticks from 0 to at least `max_value`, spaced by 1, 2 or 5 times a power of ten."""
    steps = (digit * 10**exponent for exponent in itertools.count() for digit in (1, 2, 5))
    step = next(step for step in steps if _MAX_TICK_INTERVALS * step >= max_value)
    interval_count = max(math.ceil(max_value / step), 1)
    return range(0, interval_count * step + 1, step)
