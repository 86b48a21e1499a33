"""Render a report as one self-contained HTML page without scripts."""

from dataclasses import dataclass, field
from datetime import date, datetime
from pathlib import Path

import jinja2

from agecam.analytics import formatting
from agecam.analytics.categories import GENDERS
from agecam.analytics.visit_statistics import ReportStatistics
from agecam.analytics.visits import MIN_ATTENTION_SECONDS
from agecam.annotators.colors import GENDER_COLORS

_MAX_DAILY_ROWS = 62  # A longer period is shown by month.
# A page of agecam's has the footer and one of the markers. Release 0.1.0 wrote only the second.
_HEAD_MARKERS = ('<meta name="generator" content="agecam">', "<title>Audience report: ")
_HEAD_LENGTH = 1000
_FOOTER_MARKER = "<p>Made by agecam. "


@dataclass
class _CalendarRow:
    """One day or month in the page's tables. `watched_seconds` is None if it is unknown."""

    counts: dict[str, int] = field(default_factory=lambda: dict.fromkeys(GENDERS, 0))
    watched_seconds: float | None = 0
    is_open: bool = False

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    @property
    def is_blank(self) -> bool:
        return self.watched_seconds == 0 and not self.total


def is_generated_report(path: Path) -> bool:
    """Return whether agecam wrote the page at `path`, and so may replace it."""
    try:
        page = path.read_text("utf-8", errors="replace")
    except OSError:
        return False
    has_head_marker = any(marker in page[:_HEAD_LENGTH] for marker in _HEAD_MARKERS)
    return has_head_marker and _FOOTER_MARKER in page


def render_report_page(statistics: ReportStatistics) -> bytes:
    """Return the UTF-8 page for the result of `compute_report_statistics`."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "format_count": "{:,}".format,
        "format_duration": formatting.format_duration,
        "format_hours": formatting.format_hours,
        "format_percent": formatting.format_percent,
        "format_running_time": formatting.format_running_time,
        "format_timestamp": _format_timestamp,
    }
    environment.globals |= {
        "GENDERS": GENDERS,
        "GENDER_COLORS": GENDER_COLORS,
        "MIN_ATTENTION_SECONDS": MIN_ATTENTION_SECONDS,
        "build_calendar": _build_calendar,
        "compute_axis_ticks": formatting.compute_axis_ticks,
        "format_days": _format_days,
    }
    page = environment.get_template("report.html").render(report=statistics)
    return page.encode(errors="backslashreplace")


def _format_timestamp(iso_timestamp: str) -> str:
    return f"{datetime.fromisoformat(iso_timestamp):%a %d %b %Y, %H:%M}"


def _format_days(first_day: str, last_day: str) -> str:
    days = dict.fromkeys(map(date.fromisoformat, (first_day, last_day)))
    return " to ".join(f"{day:%A} {day.day} {day:%B %Y}" for day in days)


def _build_calendar(
    statistics: ReportStatistics, opening_hours: ReportStatistics | None
) -> dict[str, _CalendarRow]:
    """Group a camera's or a report's daily statistics by the label of a day or a month."""
    counts_by_day = statistics["by_day"]
    watched_by_day = statistics["watched_by_day"] or {}
    label_format = "%a %d %b" if len(counts_by_day) <= _MAX_DAILY_ROWS else "%b %Y"
    rows: dict[str, _CalendarRow] = {}
    for iso_day, counts in counts_by_day.items():
        day = date.fromisoformat(iso_day)
        row = rows.setdefault(day.strftime(label_format), _CalendarRow())
        for gender, count in counts.items():
            row.counts[gender] += count
        seconds = watched_by_day.get(iso_day)
        if seconds is None or row.watched_seconds is None:
            row.watched_seconds = None
        else:
            row.watched_seconds += seconds
        if not opening_hours or any(opening_hours["open_by_weekday_and_hour"][day.weekday()]):
            row.is_open = True
    return rows
