"""Typed age input."""

import pytest

from agecam.collection.edits import AgeInput

KEY_INTERVAL_MS = 1500


@pytest.mark.parametrize(
    ("keys", "expected_ages"),
    [("34", [3, 34]), ("100", [1, 10, 100]), ("3435", [3, 34, 3, 35]), ("3 4", [3, 4])],
)
def test_consecutive_digits_form_one_age(keys, expected_ages):
    age_input = AgeInput()
    ages = [
        age_input.add_digit(int(key), index * KEY_INTERVAL_MS)
        for index, key in enumerate(keys)
        if key != " "
    ]
    assert ages == expected_ages
