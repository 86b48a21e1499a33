"""Tests of face boxes, suppression, clustering and matching."""

import math

import numpy as np
import pytest

from agecam.core.geometry import (
    FaceBox,
    cluster_boxes,
    compute_iou,
    match_greedily,
    non_max_suppression,
    transform_box,
)


@pytest.mark.parametrize(
    ("box", "expected_xywh", "expected_fraction"),
    [
        (FaceBox(50, 40, 20), (40, 30, 20, 20), 1),
        (FaceBox(0, 40, 20), (0, 30, 10, 20), 0.5),
        (FaceBox(100, 80, 20), (90, 70, 10, 10), 0.25),
        (FaceBox(500, 500, 20), (99, 79, 1, 1), 0),
    ],
)
def test_box_is_clipped_to_image(box, expected_xywh, expected_fraction):
    assert box.to_xywh(100, 80) == expected_xywh
    assert box.compute_visible_fraction(100, 80) == expected_fraction


def test_transform_box_applies_scale_and_rotation():
    matrix = np.array([[0, -2, 100], [2, 0, 0]])
    expected = FaceBox(60, 20, 16, roll=math.pi / 2, score=1, yaw=0.5)
    assert transform_box(FaceBox(10, 20, 8, score=1, yaw=0.5), matrix) == expected


@pytest.mark.parametrize(
    ("xyxy", "expected"),
    [((0, 0, 2, 2), 1), ((1, 0, 3, 2), 1 / 3), ((3, 3, 4, 4), 0), ((1, 1, 1, 1), 0)],
)
def test_compute_iou(xyxy, expected):
    assert compute_iou((0, 0, 2, 2), xyxy) == pytest.approx(expected)


def test_suppression_keeps_best_box_per_face():
    weak_box = FaceBox(50, 50, 40, score=1)
    strong_box = FaceBox(55, 50, 40, score=3)
    neighbor = FaceBox(90, 50, 40, score=2)
    boxes = [weak_box, neighbor, strong_box]
    assert non_max_suppression(boxes) == [strong_box, neighbor]
    assert non_max_suppression(boxes, known_boxes=[weak_box]) == [neighbor]


def test_clustering_partitions_weights():
    centers = np.array([0, 1 + 1j, 30, 31])
    clusters = cluster_boxes(centers, np.full(4, 10), np.array([1.0, 2, 4, 3]))
    actual = [(index, weights.tolist()) for index, weights in clusters]
    assert actual == [(2, [0, 0, 4, 3]), (1, [1, 2, 0, 0])]


def test_greedy_matching_is_one_to_one_by_cost():
    candidates = [(0.3, "a", 1), (0.1, "b", 1), (0.5, "a", 2), (0.2, "b", 2), (0.9, "c", 2)]
    assert match_greedily(candidates) == {"b": 1, "a": 2}
