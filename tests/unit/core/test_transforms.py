"""Tests of crops and point transforms."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agecam.classification.landmarks import get_mean_landmarks
from agecam.core.geometry import FaceBox
from agecam.core.transforms import (
    PADDING_COLOR,
    crop_face,
    project_points_to_crop,
    transform_points,
    warp_crop,
)
from tests.helpers.scenes import make_two_face_frame

BOXES = st.builds(
    FaceBox,
    x=st.floats(-50, 700),
    y=st.floats(-50, 400),
    size=st.floats(1, 2000),
    roll=st.floats(-math.pi, math.pi),
)


@given(BOXES, st.integers(16, 227))
def test_points_round_trip_through_crop(box, crop_size):
    points = get_mean_landmarks(box)
    crop_points = project_points_to_crop(points, box, crop_size, 1.4)
    restored = transform_points(crop_points, box.get_crop_to_image_matrix(crop_size, 1.4))
    assert np.allclose(restored, points, atol=0.01)
    assert crop_face(make_two_face_frame(), box, crop_size, 1.4).shape == (crop_size, crop_size, 3)


@pytest.mark.parametrize("quarter_turns", range(4))
def test_crop_undoes_roll(quarter_turns):
    image = make_two_face_frame()
    box = FaceBox(170, 130, 40, roll=quarter_turns * math.pi / 2)
    expected = np.rot90(image[110:150, 150:190], quarter_turns)
    assert np.array_equal(warp_crop(image, box, 40, 1), expected)


def test_model_crop_is_padded_outside_image():
    crop = crop_face(np.zeros((100, 100, 3), np.uint8), FaceBox(0, 50, 40), 40, 1)
    assert (crop[:, :20] == PADDING_COLOR).all()
    assert not crop[:, 20:].any()
