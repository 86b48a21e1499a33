"""Build and check the inputs and results of detection and tracking tests."""

import math

import pytest

from tests.helpers.environment import SHARED_DIRECTORY
from tests.helpers.scenes import COLLINS, make_frame

CLIP_DIRECTORY = SHARED_DIRECTORY / "clips"
GROUP_PHOTO_DIRECTORY = SHARED_DIRECTORY / "photos" / "groups"


def make_one_face_frame(portrait=COLLINS, x=320, y=150, size=90, roll=0):
    return make_frame((portrait, x, y, size, roll))


def is_point_blurred(result, x, y):
    """Return whether a point is well inside one of the result's blur regions."""
    return any(math.dist((box.x, box.y), (x, y)) < 0.4 * box.size for box in result.blur_regions)


def assert_similar_labels(actual_faces, expected_faces):
    assert len(actual_faces) == len(expected_faces) > 0
    for actual, expected in zip(actual_faces, expected_faces, strict=True):
        assert actual.p_female == pytest.approx(expected.p_female, abs=0.25)
        assert expected.age_low <= actual.age <= expected.age_high
