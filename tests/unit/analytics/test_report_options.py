"""Relative dates."""

from datetime import date

import pytest

from agecam.analytics.report_options import parse_period


@pytest.mark.parametrize(
    ("text", "expected_days"),
    [
        ("today", (13, 13)),
        ("yesterday", (12, 12)),
        ("this-week", (11, 17)),
        ("last-week", (4, 10)),
        ("2027-01-02", (2, 2)),
    ],
)
def test_parse_period(text, expected_days):
    expected = tuple(date(2027, 1, day) for day in expected_days)
    assert parse_period(text, today=date(2027, 1, 13)) == expected
