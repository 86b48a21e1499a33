"""Grouping by time, uptime, opening hours and the previous period."""

import bisect
from collections import Counter
from datetime import UTC, date, datetime, timedelta

import pytest
from dateutil import tz
from hypothesis import example, given
from hypothesis import strategies as st

from agecam.analytics.local_time import DAY_SECONDS, HOUR_SECONDS, from_local_seconds
from agecam.analytics.opening_hours import OpeningHours
from agecam.analytics.records import VisitRecords
from agecam.analytics.report_options import ReportOptions
from agecam.analytics.report_statistics import compute_report_statistics
from agecam.analytics.summary import VisitSummary
from agecam.analytics.uptime import UptimeInterval, UptimeTracker
from agecam.core.errors import PreflightError
from tests.helpers.visit_logs import NOON, make_visit

BERLIN = tz.gettz("Europe/Berlin")
DST_START = datetime(2027, 3, 28, 1, tzinfo=UTC)
DST_END = datetime(2027, 10, 31, 1, tzinfo=UTC)
NEW_YEAR = datetime(2026, 12, 31, 23, tzinfo=UTC)


def to_berlin_time(timestamp):
    """Convert to a fixed UTC offset, as in a camera's frames."""
    return datetime.fromisoformat(timestamp.astimezone(BERLIN).isoformat())


def compute_statistics(visits, intervals=(), **options):
    records = VisitRecords()
    records.add_log(records.pack_visits(visits), intervals)
    return compute_report_statistics(records, ReportOptions(**options))


@st.composite
def generate_timestamps(draw):
    center = draw(st.sampled_from([DST_START, DST_END, NEW_YEAR]))
    max_offset = 2 ** draw(st.integers(0, 26))
    offsets = draw(st.lists(st.integers(-max_offset, max_offset), min_size=1, max_size=30))
    return [to_berlin_time(center + timedelta(seconds=offset)) for offset in offsets]


@given(generate_timestamps())
@example([NOON.replace(hour=9, minute=20), NOON.replace(minute=40)])
@example([NOON + timedelta(days=day) for day in range(7)])
def test_timeline_bins_contain_their_visits(timestamps):
    visits = list(map(make_visit, timestamps))
    summary = VisitSummary()
    for visit in visits:
        summary = summary.add_visits([visit])
    timeline = summary.timeline
    assert timeline == VisitSummary().add_visits(visits).timeline

    bin_starts = list(map(from_local_seconds, timeline.get_bin_starts()))
    local_times = [timestamp.replace(tzinfo=None) for timestamp in timestamps]
    assert bin_starts[0] <= min(local_times)
    assert max(local_times) < bin_starts[-1] + timedelta(seconds=timeline.bin_seconds)
    expected = Counter(bisect.bisect(bin_starts, time) - 1 for time in local_times)
    assert timeline.get_counts()["female"] == [expected[index] for index in range(len(bin_starts))]


@given(generate_timestamps())
@example([NOON + timedelta(days=day) for day in range(7)])
def test_calendar_counts(timestamps):
    report = compute_statistics(map(make_visit, timestamps))
    day_counts = Counter({day: counts["female"] for day, counts in report["by_day"].items()})
    assert day_counts == Counter(timestamp.date().isoformat() for timestamp in timestamps)
    hour_counts = Counter(timestamp.hour for timestamp in timestamps)
    assert report["by_hour"] == [hour_counts[hour] for hour in range(24)]
    week_counts = Counter((timestamp.weekday(), timestamp.hour) for timestamp in timestamps)
    for weekday, counts in enumerate(report["by_weekday_and_hour"]):
        assert counts == [week_counts[weekday, hour] for hour in range(24)]
    if report["timeline"]:
        bins = report["timeline"]["visits"].values()
        assert sum(counts["female"] for counts in bins) == len(timestamps)


def test_timeline_labels():
    timestamps = [NOON.replace(hour=9, minute=20), NOON.replace(minute=40)]
    bins = compute_statistics(map(make_visit, timestamps))["timeline"]["visits"]
    assert [label for label, counts in bins.items() if counts["female"]] == ["09:15", "12:30"]


@pytest.mark.parametrize(("change_time", "expected_hours"), [(DST_START, 23), (DST_END, 25)])
def test_day_length_at_dst_change(change_time, expected_hours):
    first_timestamp, *timestamps = (
        to_berlin_time(change_time + timedelta(seconds=offset))
        for offset in range(-11_000, 87_000, 3)
    )
    tracker = UptimeTracker("Door", "watched", first_timestamp)
    intervals = []
    for timestamp in timestamps:
        intervals += tracker.update("watched", timestamp)
    day = change_time.date()
    (camera,) = compute_statistics([], intervals, first_day=day, last_day=day)["cameras"]
    assert camera["watched_seconds"] == pytest.approx(expected_hours * HOUR_SECONDS, abs=3)
    assert camera["gaps"] == []


def test_opening_hours_limit_gaps():
    intervals = [
        UptimeInterval("Door", "watched", 9 * HOUR_SECONDS, NOON.replace(day=13, hour=9)),
        UptimeInterval("Door", "watched", 8 * HOUR_SECONDS, NOON.replace(day=14, hour=10)),
    ]
    visits = [make_visit(NOON), make_visit(NOON.replace(hour=17, minute=45))]
    report = compute_statistics(visits, intervals, opening_hours=OpeningHours.parse("9-17:30"))
    (gap,) = report["cameras"][0]["gaps"]
    assert (gap["from"], gap["seconds"]) == ("2027-01-14T09:00:00", HOUR_SECONDS)
    assert (report["visits"], report["opening_hours"]["visits_outside"]) == (2, 1)


def test_previous_period_has_equal_length():
    visits = [make_visit(NOON.replace(day=day)) for day in (8, 9, 10, 11, 11, 12)]
    intervals = [UptimeInterval("Door", "watched", 5 * DAY_SECONDS, NOON.replace(day=8))]
    report = compute_statistics(
        visits, intervals, first_day=date(2027, 1, 11), last_day=date(2027, 1, 12)
    )
    previous = report["previous_period"]
    assert (previous["from"], previous["visits"]) == ("2027-01-09T00:00:00", 2)
    assert previous["visits_change"] == 0.5


def test_partial_day_compares_with_same_hours():
    visits = [make_visit(NOON.replace(day=12, hour=hour)) for hour in (9, 15)] + [make_visit(NOON)]
    previous = compute_statistics(visits, first_day=NOON.date())["previous_period"]
    assert (previous["visits"], previous["visits_change"]) == (1, 0)


def test_previous_period_without_records():
    assert compute_statistics([make_visit(NOON)], first_day=NOON.date())["previous_period"] is None


def test_mistyped_first_day_is_rejected():
    with pytest.raises(PreflightError, match=r"1027-01-01.*Check the years"):
        compute_statistics([make_visit(NOON)], first_day=date(1027, 1, 1))
