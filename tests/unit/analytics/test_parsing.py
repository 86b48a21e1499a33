"""Timestamps as spreadsheets save them."""

from datetime import datetime

import pytest

from agecam.analytics.parsing import parse_timestamp

PLAUSIBLE_YEARS = range(2020, 2029)


@pytest.mark.parametrize(
    "date_text",
    ["2027-01-25", "2027/01/25", "25.01.2027", "25.01.27", "25/01/27", "1/25/27", "25-Jan-2027"],
)
def test_unambiguous_dates(date_text):
    assert parse_timestamp(f"{date_text} 14:05", PLAUSIBLE_YEARS) == datetime(2027, 1, 25, 14, 5)


@pytest.mark.parametrize(
    ("date_text", "message"),
    [
        ("27-01-04", "two-digit year"),
        ("27/01/04", "two-digit year"),
        ("27-01-25", "two-digit year"),
        ("01/02/2027", "day or its month first"),
        ("2207-01-04", "year 2207"),
        ("04.01.1027", "year 1027"),
    ],
)
def test_ambiguous_dates(date_text, message):
    with pytest.raises(ValueError, match=message):
        parse_timestamp(f"{date_text} 14:05", PLAUSIBLE_YEARS)
