"""Tests of the labels that the shipped models give to single faces."""

import cv2
import pytest

import agecam
from agecam.inference.registry import list_model_paths
from tests.helpers.faces import make_one_face_frame
from tests.helpers.known_failures import mark_known_failure
from tests.helpers.scenes import COLLINS, make_frame, make_two_face_frame


def get_interval_width(face):
    return face.age_high - face.age_low


@pytest.mark.parametrize("model", list_model_paths())
def test_every_model_orders_portraits_by_age(model):
    collins, hopper = agecam.Pipeline(model, "cpu").process(make_two_face_frame()).faces
    assert collins.p_female > 0.5
    assert 18 < collins.age < hopper.age
    assert collins.age_low <= collins.age <= collins.age_high


@mark_known_failure("hopper_gender")
def test_hopper_is_not_labeled_male(pipeline):
    _, hopper = pipeline.process(make_two_face_frame()).faces
    assert hopper.gender != "male"


@pytest.mark.parametrize("roll", [-40, 40])
def test_roll_does_not_change_label(pipeline, roll):
    (expected,) = pipeline.process(make_one_face_frame(y=180, size=110)).faces
    (actual,) = pipeline.process(make_one_face_frame(y=180, size=110, roll=roll)).faces
    assert actual.gender == expected.gender
    assert actual.age == pytest.approx(expected.age, abs=6)


def test_tiny_face_is_uncertain_with_wide_interval():
    pipeline = agecam.Pipeline(device="cpu", cropped=True)
    (large,) = pipeline.process(make_frame((COLLINS, 100, 100, 100), size_wh=(200, 200))).faces
    (tiny,) = pipeline.process(make_frame((COLLINS, 12, 12, 12), size_wh=(24, 24))).faces
    assert (large.gender, tiny.gender) == ("female", "uncertain")
    assert get_interval_width(tiny) > 1.5 * get_interval_width(large)


@pytest.mark.parametrize("mask_color", [(235, 205, 160), (30, 30, 30)])
def test_masked_face_is_uncertain_with_wide_interval(pipeline, mask_color):
    image = make_one_face_frame(y=160, size=120)
    (unmasked,) = pipeline.process(image).faces
    mouth_center = unmasked.landmarks[62].astype(int).tolist()
    cv2.ellipse(image, mouth_center, (54, 36), 0, 0, 360, mask_color, cv2.FILLED)
    (masked,) = pipeline.process(image).faces
    assert (unmasked.gender, masked.gender) == ("female", "uncertain")
    assert get_interval_width(masked) > 1.3 * get_interval_width(unmasked)
