"""Tests of template matching."""

import pytest

from agecam.core.geometry import FaceBox
from agecam.tracking.config import TrackerConfig
from agecam.tracking.template import FaceTemplate
from tests.helpers.scenes import COLLINS, HOPPER, make_frame

BOX = FaceBox(320, 150, 90)
CONFIG = TrackerConfig()


@pytest.fixture
def template():
    return FaceTemplate(make_frame((COLLINS, 320, 150, 90)), BOX)


def test_moved_face_is_located(template):
    box = template.locate_face(make_frame((COLLINS, 343, 139, 90)), BOX)
    assert (box.x, box.y) == pytest.approx((343, 139), abs=2)
    assert template.correlation > CONFIG.stable_correlation


def test_partly_occluded_face_keeps_one_half(template):
    image = make_frame((COLLINS, 320, 150, 90))
    image[:, 335:] = 0
    template.locate_face(image, BOX)
    assert template.correlation < CONFIG.stable_correlation
    assert template.compute_half_correlation() > CONFIG.min_half_correlation


def test_replaced_face_keeps_no_half(template):
    template.locate_face(make_frame((HOPPER, 320, 150, 90)), BOX)
    assert template.compute_half_correlation() < CONFIG.min_half_correlation
