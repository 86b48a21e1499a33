"""Tests of the shipped crop network."""

import cv2
import numpy as np
import pytest

from agecam.core.geometry import FaceBox
from agecam.detection.crop_network import CropNetwork
from agecam.detection.detector import FaceDetector
from agecam.inference.registry import CROP_NETWORK_PATH
from agecam.inference.runtime import InferenceRuntime
from tests.helpers.scenes import COLLINS, make_frame, make_two_face_frame

FACE_BOXES = [FaceBox(170, 130, 90), FaceBox(460, 140, 100)]


@pytest.fixture(scope="module")
def network():
    return CropNetwork(InferenceRuntime("cpu").load_network(CROP_NETWORK_PATH))


def compute_embeddings(network, image):
    return np.array([item.embedding for item in network.compute_features(image, FACE_BOXES)])


def test_embedding_depends_on_person_and_not_on_lighting(network):
    image = make_two_face_frame()
    dim_gray_image = cv2.transform(image, np.full((3, 3), 0.15))
    similarities = (
        compute_embeddings(network, image) @ compute_embeddings(network, dim_gray_image).T
    )
    assert np.diag(similarities).min() > 0.7
    assert np.diag(similarities[::-1]).max() < 0.5


def test_face_logit_separates_faces_from_torsos(network):
    torso_boxes = [box.translate_by(0, 1.2 * box.size) for box in FACE_BOXES]
    features = network.compute_features(make_two_face_frame(), FACE_BOXES + torso_boxes)
    assert [item.face_logit > 0 for item in features] == [True, True, False, False]
    assert all(item.animal_logit < 0 for item in features[:2])


@pytest.mark.parametrize("roll_degrees", [-35, 0, 90])
@pytest.mark.parametrize(("offset", "size_ratio"), [(0, 1), (0.12, 0.85), (-0.12, 1.15)])
def test_box_matches_blazeface(network, roll_degrees, offset, size_ratio):
    image = make_frame((COLLINS, 320, 180, 100, -roll_degrees))
    roll = np.radians(roll_degrees)
    detector = FaceDetector(InferenceRuntime("cpu"))
    (expected,) = detector.refine(image, [FaceBox(320, 180, 100, roll)])
    x, y = np.array([expected.x, expected.y]) + offset * expected.size
    inexact_box = FaceBox(x, y, size_ratio * expected.size, roll + 0.3, score=1.5)

    (features,) = network.compute_features(image, [inexact_box])
    assert features.box.compute_distance(expected) < 0.08
    assert features.box.size == pytest.approx(expected.size, rel=0.12)
    assert features.box.roll == pytest.approx(expected.roll, abs=0.15)
    assert features.box.score == 1.5
