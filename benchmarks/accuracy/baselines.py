"""Run agecam and the programs that it is compared with."""

import csv
import io
import os
import subprocess
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from agecam.detection.detector import FaceDetector
from agecam.detection.scales import get_min_video_face_size
from agecam.inference.runtime import InferenceRuntime
from agecam.inference.session import create_session
from agecam.tracking.config import LOST_TRACK_TIMEOUT_SECONDS

# Rows of track ID, center x, center y and size, by file path and frame index.
Detections = dict[tuple[str, int], list[tuple[int, float, float, float]]]

# ByteTrack measures its lost-track buffer in frames at this rate.
_BYTETRACK_REFERENCE_FPS = 30


def run_agecam(python: str, paths: Sequence[Path]) -> Detections:
    """Run the command line of the agecam release that the interpreter `python` has installed."""
    # Boxes and tracks do not depend on the model, so the fastest one is used.
    command = [python, "-m", "agecam", "analyze", "--model", "tiny", *map(os.fspath, paths)]
    output = subprocess.run(command, capture_output=True, check=True, text=True).stdout
    detections: Detections = defaultdict(list)
    for row in csv.DictReader(io.StringIO(output)):
        if row["status"] == "ok":
            x, y, width, height = (float(row[name]) for name in ("x", "y", "width", "height"))
            face = (int(row["track"]), x + width / 2, y + height / 2, max(width, height))
            detections[row["source"], int(row["frame"] or 0)].append(face)
    return detections


def run_insightface(model_path: Path, paths: Sequence[Path]) -> Detections:
    """Run InsightFace's SCRFD detector on photos."""
    from insightface.model_zoo.scrfd import SCRFD

    detector = SCRFD(str(model_path), create_session(model_path))
    detections: Detections = {}
    for path in paths:
        boxes, _ = detector.detect(cv2.imread(str(path)), input_size=(640, 640))
        detections[str(path), 0] = [_to_row(0, box[:4]) for box in boxes]
    return detections


def run_bytetrack(paths: Sequence[Path]) -> Detections:
    """Run ByteTrack with agecam's timeout, on agecam's detections in every frame."""
    import supervision
    from trackers import ByteTrackTracker

    detector = FaceDetector(InferenceRuntime("cpu"))
    buffer_size = int(_BYTETRACK_REFERENCE_FPS * LOST_TRACK_TIMEOUT_SECONDS)
    detections: Detections = {}
    for path in paths:
        capture = cv2.VideoCapture(str(path))
        tracker = ByteTrackTracker(buffer_size, capture.get(cv2.CAP_PROP_FPS))
        frame_index = 0
        while (image := capture.read()[1]) is not None:
            scale = detector.config.input_face_size / get_min_video_face_size(image.shape[1::-1])
            proposals = detector.cascade.propose_faces(image, scale)
            # ByteTrack applies its own thresholds, and makes use of weak detections.
            boxes = detector.cascade.verify_proposals(image, proposals, threshold=0)
            rectangles = np.array([box.to_xyxy() for box in boxes]).reshape(-1, 4)
            confidences = 1 / (1 + np.exp([-box.score for box in boxes]))
            tracks = tracker.update(supervision.Detections(rectangles, confidence=confidences))
            detections[str(path), frame_index] = [
                _to_row(int(track_id), xyxy)
                for track_id, xyxy in zip(tracks.tracker_id, tracks.xyxy, strict=True)
                if track_id >= 0
            ]
            frame_index += 1
    return detections


def _to_row(track_id: int, xyxy: Sequence[float]) -> tuple[int, float, float, float]:
    left, top, right, bottom = xyxy
    return track_id, (left + right) / 2, (top + bottom) / 2, right - left
