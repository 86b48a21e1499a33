"""Formatting of durations and axes."""

import re

from hypothesis import given
from hypothesis import strategies as st

from agecam.analytics import formatting


@given(st.integers(0, 10**9))
def test_axis_ticks_are_round(max_value):
    ticks = formatting.compute_axis_ticks(max_value)
    assert ticks[0] == 0
    assert ticks[-1] >= max_value
    assert 2 <= len(ticks) <= 6
    assert re.fullmatch("[125]0*", str(ticks.step))


def test_duration_formats():
    assert formatting.format_timecode(3725) == "1:02:05"
    assert formatting.format_duration(150) == "2.5 min"
    assert formatting.format_hours(105 * 3600) == "105 h"
    assert formatting.format_running_time(125) == "2 min 5 s"
