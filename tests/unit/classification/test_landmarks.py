"""Tests of facial landmarks."""

import numpy as np

from agecam.classification.landmarks import FLIP_INDICES, Landmarks, get_mean_landmarks
from agecam.core.geometry import FaceBox
from tests.helpers.faces import make_one_face_frame


def test_predicted_landmarks_are_near_mean_face(pipeline):
    (face,) = pipeline.process(make_one_face_frame(y=180, size=120)).faces
    assert face.landmarks.shape == (68, 2)
    assert 0 < np.abs(face.landmarks - get_mean_landmarks(face.box)).max() < 0.15 * face.width


def test_flip_indices_mirror_mean_face():
    assert FLIP_INDICES[FLIP_INDICES].tolist() == list(range(68))
    points = get_mean_landmarks(FaceBox(0, 0, 100))
    assert np.allclose(points[FLIP_INDICES] * (-1, 1), points, atol=1)


def test_warped_landmarks_follow_box():
    old_box = FaceBox(100, 100, 50)
    new_box = FaceBox(140, 90, 80, roll=0.4)
    warped = Landmarks(get_mean_landmarks(old_box)).warp_to(old_box, new_box)
    assert np.allclose(warped.points, get_mean_landmarks(new_box), atol=0.01)
