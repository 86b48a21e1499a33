"""Tests of the tracking benchmark's metrics."""

import numpy as np
import pytest

from benchmarks.accuracy.tracking import TrackingScore


@pytest.mark.parametrize(
    ("track_ids", "expected_cell"),
    [
        ([1] * 20, "100.0%, 100.0, 1.00"),
        ([1] * 10 + [2] * 10, "100.0%, 50.0, 2.00"),
        ([1] * 10 + [None] * 10, "50.0%, 66.7, 1.00"),
    ],
)
def test_score_of_one_stationary_person(track_ids, expected_cell):
    truths = [np.array([[0, 100, 100, 50, 1]])] * 20
    detections = [
        np.array([[track_id, 105, 100, 50]]) if track_id else np.zeros((0, 4))
        for track_id in track_ids
    ]
    score = TrackingScore()
    score.add_clip(truths, detections, fps=10)
    assert score.format_cell() == expected_cell
