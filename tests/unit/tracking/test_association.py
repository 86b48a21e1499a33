"""Tests of the assignment of detections to tracks."""

import numpy as np

from agecam.core.geometry import FaceBox
from agecam.detection.crop_network import CropFeatures
from agecam.tracking.association import associate_detections, find_predecessors, select_predecessor
from agecam.tracking.config import TrackerConfig
from agecam.tracking.track import Detection, Track

CONFIG = TrackerConfig()
IMAGE = np.zeros((200, 400), np.uint8)
EMBEDDINGS = np.eye(2, dtype=np.float32)


def make_detection(x, person=0, score=2.5):
    box = FaceBox(x, 100, 100, score=score)
    return Detection(box, CropFeatures(EMBEDDINGS[person], face_logit=5, animal_logit=-5, box=box))


def make_track(x, person=0):
    return Track(1, IMAGE, make_detection(x, person), 0.0, CONFIG)


def test_assignment_minimizes_total_cost():
    # Greedy matching would pair 150 with 170, which leaves 300 out of reach of 100.
    tracks = [make_track(100), make_track(170)]
    detections = [make_detection(150), make_detection(300)]
    matches = associate_detections(tracks, detections, 0.04, CONFIG)
    assert matches == dict(zip(detections, tracks, strict=True))


def test_different_appearance_matches_no_track():
    detection = make_detection(100, person=1)
    assert associate_detections([make_track(100)], [detection], 0.04, CONFIG) == {}


def test_distant_face_matches_no_track_despite_equal_appearance():
    assert associate_detections([make_track(100)], [make_detection(350)], 0.04, CONFIG) == {}


def test_new_track_continues_lost_one_once_appearance_matches():
    lost_track = make_track(100)
    lost_track.mark_lost(is_at_edge=False)
    occluded_view = make_detection(150, person=1)
    predecessors = find_predecessors([lost_track], occluded_view.box, 0.5, CONFIG)
    new_track = Track(2, IMAGE, occluded_view, 0.5, CONFIG, predecessors)

    assert select_predecessor(new_track, occluded_view, 0.6, [lost_track]) is None
    assert select_predecessor(new_track, make_detection(160), 0.6, [lost_track]) is lost_track
    assert select_predecessor(new_track, make_detection(160), 0.6, active_tracks=[]) is None


def test_visible_track_is_no_predecessor():
    assert find_predecessors([make_track(100)], make_detection(150).box, 0.5, CONFIG) == {}
