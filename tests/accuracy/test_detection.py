"""Detection accuracy on real photos."""

import json
import math

import cv2
import numpy as np
import pytest

from tests.helpers.environment import SHARED_DIRECTORY, requires_shared
from tests.helpers.faces import GROUP_PHOTO_DIRECTORY, assert_similar_labels, is_point_blurred
from tests.helpers.known_failures import mark_known_failure
from tests.helpers.scenes import get_face_center

pytestmark = requires_shared

WIDER_DIRECTORY = SHARED_DIRECTORY / "photos" / "wider"


def read_group_photo(name):
    return cv2.imread(str(GROUP_PHOTO_DIRECTORY / name))


def is_centered_in(face, xyxy):
    x, y = get_face_center(face)
    left, top, right, bottom = xyxy
    return left <= x <= right and top <= y <= bottom


def test_group_faces_match_dlib_landmarks(pipeline):
    annotations = json.loads((GROUP_PHOTO_DIRECTORY / "faces.json").read_text())
    relative_errors = []
    for name, people in annotations.items():
        faces = pipeline.process(GROUP_PHOTO_DIRECTORY / name).faces
        for person in people:
            x, y, width, height = person["xywh"]
            (face,) = (
                face for face in faces if is_centered_in(face, (x, y, x + width, y + height))
            )
            distances = np.linalg.norm(face.landmarks - person["landmarks68"], axis=1)
            relative_errors.append(distances.mean() / width)
    assert len(relative_errors) == 43
    assert np.median(relative_errors) < 0.05


def test_wider_recall_and_false_positives(pipeline):
    annotations = json.loads((WIDER_DIRECTORY / "boxes.json").read_text())
    detected_count = 0
    false_positive_count = 0
    for name, boxes in annotations.items():
        faces = pipeline.process(WIDER_DIRECTORY / name).faces
        for xyxy in boxes:
            if xyxy[2] - xyxy[0] >= 32:
                detected_count += any(is_centered_in(face, xyxy) for face in faces)
        for face in faces:
            false_positive_count += not any(is_centered_in(face, xyxy) for xyxy in boxes)
    assert detected_count >= 105
    assert false_positive_count <= 6


def test_dogs_are_not_faces(pipeline):
    assert pipeline.process(GROUP_PHOTO_DIRECTORY / "dogs.jpg").status == "no_face"


def test_enlarged_dog_is_not_face(pipeline):
    image = cv2.resize(read_group_photo("dogs.jpg")[600:800, 125:375], None, fx=2, fy=2)
    assert pipeline.process(image).status == "no_face"


def test_sideways_head_among_upright_heads(pipeline):
    image = read_group_photo("2008_001322.jpg")
    image[5:135, 20:180] = np.rot90(read_group_photo("2009_004587.jpg")[:160, 125:255], -1)
    assert len(pipeline.process(image).faces) == 4


@pytest.mark.parametrize("tint_bgr", [(1, 1, 1), (0.7, 0.9, 1.1)])
def test_faded_print_keeps_all_faces(pipeline, tint_bgr):
    gray = cv2.cvtColor(read_group_photo("2007_007763.jpg"), cv2.COLOR_BGR2GRAY)
    faded = cv2.GaussianBlur(51 + 0.65 * gray, (0, 0), 0.7)
    noisy = faded + np.random.default_rng(0).normal(0, 8, faded.shape)
    image = (noisy[..., None] * tint_bgr).clip(0, 255).astype(np.uint8)
    assert len(pipeline.process(image).faces) == 7


@pytest.mark.parametrize(
    ("name", "center"),
    [
        pytest.param("0_Parade_Parade_0_468.jpg", (722, 186), id="costume"),
        pytest.param("13_Interview_Interview_On_Location_13_33.jpg", (607, 147), id="back_of_head"),
    ],
)
def test_head_shaped_object_is_not_face(pipeline, name, center):
    faces = pipeline.process(WIDER_DIRECTORY / name).faces
    assert faces
    assert all(math.dist(get_face_center(face), center) >= face.width / 4 for face in faces)


def test_upside_down_group_is_labeled_and_blurred(pipeline):
    image = read_group_photo("2008_002470.jpg")
    height, width = image.shape[:2]
    upright_faces = pipeline.process(image).faces
    result = pipeline.process(image[::-1, ::-1].copy(), for_blurring=True)
    assert_similar_labels(result.faces[::-1], upright_faces)
    for x, y in map(get_face_center, upright_faces):
        assert is_point_blurred(result, width - x, height - y)


def analyze_with_masks(pipeline, outline_indices, color):
    """Draw a mask over each face of a dark photo, and return the faces and the masked result."""
    image = read_group_photo("2008_007676.jpg")
    faces = pipeline.process(image).faces
    assert len(faces) == 7
    for face in faces:
        cv2.fillPoly(image, [face.landmarks[outline_indices].astype(np.int32)], color)
    return faces, pipeline.process(image, for_blurring=True)


@pytest.mark.parametrize(
    ("outline_indices", "color"),
    [([*range(2, 15), 29], (0, 0, 0)), ([*range(1, 16), 28], (15, 15, 15))],
)
def test_masked_faces_are_blurred(pipeline, outline_indices, color):
    faces, result = analyze_with_masks(pipeline, outline_indices, color)
    assert all(is_point_blurred(result, *get_face_center(face)) for face in faces)


@mark_known_failure("black_masks")
def test_faces_masked_up_to_eyes_are_detected(pipeline):
    faces, result = analyze_with_masks(pipeline, [*range(1, 16), 28], (15, 15, 15))
    for expected, actual in zip(faces, result.faces, strict=True):
        assert actual.box.overlaps(expected.box)


def test_face_cut_by_edge_is_blurred(pipeline):
    image = read_group_photo("2008_001322.jpg")
    cropped_width = 393
    result = pipeline.process(image[:, :cropped_width].copy(), for_blurring=True)
    faces = pipeline.process(image).faces
    assert len(faces) == 3
    for face in faces:
        visible_center_x = (face.x + min(face.x + face.width, cropped_width)) / 2
        assert is_point_blurred(result, visible_center_x, face.y + face.height / 2)
