"""Tests of when and where the detector runs."""

import numpy as np

from agecam.core.geometry import FaceBox
from agecam.tracking.camera_motion import estimate_motion, find_changed_region
from agecam.tracking.config import TrackerConfig
from agecam.tracking.scheduler import DetectionScheduler
from agecam.tracking.search import Scan

SIZE_WH = (960, 540)
BLANK_IMAGE = np.full(SIZE_WH[::-1], 100, np.uint8)


def plan_static_video(fps, frame_count):
    scheduler = DetectionScheduler(TrackerConfig())
    motion = estimate_motion(None, BLANK_IMAGE)
    return [scheduler.plan_frame([], index / fps, motion, SIZE_WH) for index in range(frame_count)]


def find_region_after_change(left, top, ignored_boxes=()):
    image = BLANK_IMAGE.copy()
    image[top : top + 60, left : left + 60] = 200
    thumbnails = (estimate_motion(None, item).thumbnail for item in (BLANK_IMAGE, image))
    return find_changed_region(*thumbnails, ignored_boxes, SIZE_WH, threshold=14)


def test_static_video_gets_only_scans_and_one_at_a_time_after_first_frame():
    plans = plan_static_video(fps=25, frame_count=90)
    assert not any(plan.roi_xyxy for plan in plans)
    assert plans[0].scans == list(Scan)
    assert [plan.scans for plan in plans[1:] if plan.scans] == [[scan] for scan in Scan]


def test_time_lapse_gets_every_scan_in_each_frame():
    assert plan_static_video(fps=1 / 4, frame_count=3)[-1].scans == list(Scan)


def test_changed_region_surrounds_change():
    assert find_region_after_change(600, 200) == (560, 160, 700, 300)


def test_change_on_tracked_torso_is_ignored():
    tracked_boxes = [FaceBox(630, 100, 80)]
    assert find_region_after_change(600, 300, tracked_boxes) is None
    assert find_region_after_change(750, 300, tracked_boxes) is not None
