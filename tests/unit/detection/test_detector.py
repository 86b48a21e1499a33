"""Tests of face detection, mostly through the pipeline."""

from dataclasses import astuple
from operator import attrgetter

import numpy as np
import pytest

import agecam
from agecam.core.geometry import FaceBox
from agecam.detection.config import DetectorConfig
from agecam.detection.detector import FaceDetector
from agecam.inference.runtime import InferenceRuntime
from tests.helpers.faces import assert_similar_labels, is_point_blurred
from tests.helpers.scenes import (
    COLLINS,
    HOPPER,
    get_face_center,
    make_frame,
    make_two_face_frame,
    process_frames,
)


@pytest.fixture(scope="module")
def detector():
    return FaceDetector(InferenceRuntime("cpu"))


@pytest.mark.parametrize("gray_level", [0, 128, 255])
@pytest.mark.parametrize("shape", [(1, 1), (2, 3000), (720, 1280)])
def test_blank_image_has_no_face(pipeline, gray_level, shape):
    image = np.full((*shape, 3), gray_level, np.uint8)
    assert pipeline.process(image).status == "no_face"
    assert not any(result.faces for result in process_frames(pipeline, [image] * 2))


@pytest.mark.parametrize("size", [40, 80, 160, 320, 500, 684])
def test_face_of_any_size_is_detected_once(pipeline, size):
    image = make_frame((HOPPER, 640, 360, size), size_wh=(1280, 720))
    for result in (pipeline.process(image), *process_frames(pipeline, [image])):
        (face,) = result.faces
        assert get_face_center(face) == pytest.approx((640, 360), abs=0.2 * size)


@pytest.mark.parametrize("size", [60, 200, 400])
@pytest.mark.parametrize("x", [1750, 1920, 2060])
def test_face_on_tile_boundary_is_detected_once(detector, size, x):
    (box,) = detector.detect(make_frame((COLLINS, x, 1080, size), size_wh=(3840, 2160)))
    assert (box.x, box.y) == pytest.approx((x, 1080), abs=size / 5)


def test_tight_crop_has_one_face(detector):
    assert len(detector.detect(make_frame((HOPPER, 100, 100, 190), size_wh=(200, 200)))) == 1


def test_4k_image_with_500_small_faces(pipeline):
    people = [(HOPPER, 80 + 128 * column, 50, 40) for column in range(29)]
    full_row = make_frame(*people, size_wh=(3840, 120))
    last_row = make_frame(*people[:7], size_wh=(3840, 120))
    assert len(pipeline.process(np.vstack([full_row] * 17 + [last_row])).faces) == 500


def test_roi_limits_search_and_keeps_image_coordinates(detector):
    (box,) = detector.detect(make_two_face_frame(), roi=(320, 20, 640, 300))
    assert (box.x, box.y) == pytest.approx((460, 140), abs=20)


def test_batch_of_stills_matches_single_images(detector):
    images = [make_two_face_frame(), make_frame(), np.rot90(make_two_face_frame()).copy()]
    results = detector.detect_in_stills([agecam.Frame(image) for image in images])
    assert [len(boxes) for _, boxes in results] == [2, 0, 2]
    for image, (_, boxes) in zip(images, results, strict=True):
        for actual, expected in zip(boxes, detector.detect(image), strict=True):
            assert astuple(actual) == pytest.approx(astuple(expected), abs=0.01)


@pytest.mark.parametrize("roll_degrees", [-60, -45, 30, 45, 135])
def test_rolled_face_is_detected_with_its_roll(detector, roll_degrees):
    (box,) = detector.detect(make_frame((COLLINS, 320, 180, 100, -roll_degrees)))
    assert np.degrees(box.roll) == pytest.approx(roll_degrees, abs=12)


def test_config_sets_threshold():
    detector = FaceDetector(InferenceRuntime("cpu"), DetectorConfig(still_threshold=10))
    assert detector.detect(make_two_face_frame()) == []


def test_refine_estimates_roll_or_returns_none(detector):
    image = make_frame((COLLINS, 320, 180, 100, -25))
    face_box, empty_box = detector.refine(image, [FaceBox(310, 185, 90), FaceBox(60, 60, 90)])
    (upright_box,) = detector.detect(make_frame((COLLINS, 320, 180, 100)))
    assert np.degrees(face_box.roll - upright_box.roll) == pytest.approx(25, abs=7)
    assert empty_box is None


def test_cropped_mode_reports_central_face_or_whole_image():
    pipeline = agecam.Pipeline(device="cpu", cropped=True)
    (face,) = pipeline.process(make_frame((HOPPER, 90, 150, 80), (COLLINS, 330, 170, 80))).faces
    assert get_face_center(face) == pytest.approx((330, 170), abs=20)
    (face,) = pipeline.process(make_frame(size_wh=(100, 100))).faces
    assert get_face_center(face) == pytest.approx((50, 50), abs=1)
    assert face.gender == "uncertain"


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
@pytest.mark.parametrize("time", [None, 0.0])
def test_rotated_frame_gives_same_labels(pipeline, quarter_turns, time):
    image = make_two_face_frame()
    expected = pipeline.process(image).faces
    actual = pipeline.process(agecam.Frame(np.rot90(image, quarter_turns).copy(), time=time)).faces
    get_age = attrgetter("age")
    assert_similar_labels(sorted(actual, key=get_age), sorted(expected, key=get_age))


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
@pytest.mark.parametrize("time", [None, 0.0])
def test_rotated_face_beside_upright_face_is_detected(pipeline, quarter_turns, time):
    image = make_frame((COLLINS, 150, 140, 110), (HOPPER, 450, 180, 130, -90 * quarter_turns))
    _, face = pipeline.process(agecam.Frame(image, time=time)).faces
    assert get_face_center(face) == pytest.approx((450, 180), abs=25)
    assert np.cos(face.box.roll - quarter_turns * np.pi / 2) > 0.9


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
@pytest.mark.parametrize("frame_index", [0, 1, 2])
def test_blur_covers_rotated_face_in_every_frame(pipeline, quarter_turns, frame_index):
    image = make_frame((COLLINS, 150, 140, 100), (HOPPER, 450, 180, 90, -90 * quarter_turns))
    frame = agecam.Frame(image, frame_index, frame_index / 4)
    assert is_point_blurred(pipeline.process(frame, for_blurring=True), 450, 180)
