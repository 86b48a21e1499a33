"""Conversion and matching of normalized boxes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agecam.collection.normalized_box import NormalizedBox, match_by_iou


@given(orientation=st.integers(1, 8), x=st.integers(0, 500), y=st.integers(0, 200))
def test_pixel_box_round_trip(orientation, x, y):
    box = NormalizedBox.from_pixel_box((x, y, 90, 120), (640, 360), orientation)
    assert box.to_pixel_box((640, 360), orientation) == pytest.approx((x, y, 90, 120), abs=0.01)


def test_matching_is_one_to_one_and_skips_adjacent_boxes():
    reference, overlapping, adjacent = (NormalizedBox(x, 0.5, 0.1, 0.1) for x in (0.5, 0.53, 0.56))
    assert match_by_iou([overlapping, reference], [reference]) == {1: 0}
    assert match_by_iou([adjacent], [reference]) == {}
