"""The blur ellipse, and its temporal dilation."""

import math

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agecam.annotators.blur import TemporalDilation, apply_blur, compute_covering_region
from agecam.core.geometry import FaceBox
from agecam.core.types import Result

NOISE = np.random.default_rng(0).integers(0, 256, (240, 320, 3), np.uint8)
# In a 100 px face crop: the outer corners of the brows and mouth, a nose in profile, and the chin.
FEATURE_POINTS = ((12, 10), (88, 10), (25, 85), (75, 85), (0, 50), (100, 50), (50, 100))


def measure_leak(region, row, column):
    """Return how much of a black-to-white change of one pixel survives the blur, in levels."""
    values = []
    for level in (0, 255):
        image = np.full_like(NOISE, 128)
        image[row, column] = level
        values.append(int(apply_blur(image, [region])[row, column, 0]))
    return values[1] - values[0]


@given(st.floats(-20, 340), st.floats(-20, 260), st.floats(6, 500), st.floats(-math.pi, math.pi))
def test_facial_features_are_covered(x, y, size, roll):
    region = FaceBox(x, y, size, roll)
    for point in FEATURE_POINTS:
        column, row = np.floor(region.get_crop_to_image_matrix(100, 1) @ (*point, 1)).astype(int)
        if 0 <= column < 320 and 0 <= row < 240:
            assert measure_leak(region, row, column) < 64


@given(st.integers(0, 200), st.integers(0, 120), st.integers(8, 120), st.integers(8, 120))
def test_covering_region_includes_rectangle_corners(x, y, width, height):
    region = compute_covering_region(x, y, width, height)
    for row in (y, y + height - 1):
        for column in (x, x + width - 1):
            assert measure_leak(region, row, column) < 16


def test_mask_is_feathered_ellipse():
    difference = cv2.absdiff(apply_blur(NOISE, [FaceBox(160, 120, 100)]), NOISE).mean(axis=2)
    rows, columns = np.nonzero(difference)
    bounding_box = difference[rows.min() : rows.max(), columns.min() : columns.max()]
    assert bounding_box.shape[0] > bounding_box.shape[1]
    assert (bounding_box > 0).mean() == pytest.approx(math.pi / 4, abs=0.03)

    inside, edge, outside = (difference[100:124, x : x + 3].mean() for x in (215, 226, 236))
    assert outside == 0
    assert 0.2 * inside < edge < 0.8 * inside


@pytest.mark.parametrize(
    ("lookahead", "expected_indices"), [(True, [8, 9, 10, 11, 12]), (False, [10, 11, 12])]
)
def test_dilation_covers_neighboring_frames(lookahead, expected_indices):
    dilation = TemporalDilation(lookahead)
    completed = []
    for index in range(20):
        regions = (FaceBox(50, 50, 30),) if index == 10 else ()
        result = Result("clip", index, index / 10, "tiny", blur_regions=regions)
        completed += dilation.add_frame(index, result)
    completed += dilation.flush()
    assert [index for index, _ in completed] == list(range(20))
    assert [index for index, result in completed if result.blur_regions] == expected_indices
