"""Tests of the motion filter."""

import numpy as np

from agecam.tracking.kalman import MotionFilter


def test_velocity_converges_under_noise():
    rng = np.random.default_rng(0)
    expected_velocity = 200 - 50j
    motion_filter = MotionFilter(0j)
    for index in range(1, 31):
        noise = complex(*rng.normal(0, 1, 2))
        motion_filter.update(expected_velocity * index / 30 + noise, elapsed=1 / 30)
    assert abs(motion_filter.velocity - expected_velocity) < 10


def test_camera_motion_is_not_velocity():
    motion_filter = MotionFilter(100 + 100j)
    motion_filter.translate_by(40)
    motion_filter.update(140 + 100j, elapsed=0.04)
    assert motion_filter.velocity == 0
