"""Parsing and intersecting weekly opening hours."""

import pytest

from agecam.analytics.local_time import HOUR_SECONDS, WEEK_SECONDS, TimeRange
from agecam.analytics.opening_hours import OpeningHours


@pytest.mark.parametrize(
    ("text", "expected_hours"),
    [
        ("9-18", 63),
        ("0:00-24:00", 168),
        ("Mon-Fri 9:00-18:00, Sat 10-16", 51),
        ("monday \u2013 friday: 9.00 \u2013 12.30, 14-18", 37.5),
        ("Mo,We 9-17; Sat-Mon 16-18", 21),
        ("Sun 20:00-02:00", 6),
        ("Fri 10-0", 14),
    ],
)
def test_weekly_open_time(text, expected_hours):
    open_ranges = OpeningHours.parse(text).intersect(TimeRange(WEEK_SECONDS, 2 * WEEK_SECONDS))
    assert sum(end - start for start, end in open_ranges) == expected_hours * HOUR_SECONDS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "does not end with"),
        ("Mon-Fri", "does not end with"),
        ("Lun 9-18", "'lun' is not a day"),
        ("9-25", "'25' is not a time"),
        ("9-5", "closes before it opens"),
        ("9am-5pm", "'9am-5pm' is not"),
    ],
)
def test_invalid_schedule(text, message):
    with pytest.raises(ValueError, match=message):
        OpeningHours.parse(text)
