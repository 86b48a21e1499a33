"""The histogram by age band and gender."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from agecam.analytics.aggregation import AgeGenderHistogram
from agecam.analytics.categories import GENDERS


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 110))))
def test_from_arrays_matches_add(samples):
    expected = AgeGenderHistogram()
    for gender_index, age in samples:
        expected.add(GENDERS[gender_index], age)
    gender_indices, ages = np.array(samples, dtype=int).reshape(-1, 2).T
    assert AgeGenderHistogram.from_arrays(gender_indices, ages) == expected
    assert expected.total == len(samples)


def test_band_boundaries():
    histogram = AgeGenderHistogram()
    for age in (0, 12, 13, 69, 70, 100):
        histogram.add("male", age)
    assert histogram.get_age_counts()["male"] == [2, 1, 0, 0, 0, 0, 1, 2]


def test_negative_weight_removes_sample():
    histogram = AgeGenderHistogram()
    histogram.add("female", 30)
    snapshot = histogram.copy()
    histogram.add("female", 30, weight=-1)
    assert histogram == AgeGenderHistogram()
    assert snapshot.total == 1
