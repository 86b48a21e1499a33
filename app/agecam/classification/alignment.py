"""Aligned boxes and landmarks for tracked faces, reused between frames where that is accurate."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from agecam.classification.landmarks import LandmarkModel, Landmarks
from agecam.core.geometry import FaceBox
from agecam.detection.detector import FaceDetector
from agecam.tracking.tracker import TrackedFrame

# Seconds of video for which an alignment is reused, moved along with its track.
_MAX_ALIGNMENT_AGE = 0.2
# Landmarks are predicted again after this change of yaw, or this growth of the face.
_MAX_YAW_CHANGE = 0.35
_MAX_SIZE_GROWTH = 1.7


class _Alignment(NamedTuple):
    tracked_box: FaceBox
    aligned_box: FaceBox
    timestamp: float


class _CachedLandmarks(NamedTuple):
    landmarks: Landmarks
    aligned_box: FaceBox
    yaw: float

    def is_valid_for(self, tracked_box: FaceBox) -> bool:
        """Return whether the face has neither turned nor grown enough to need new landmarks."""
        has_turned = abs(tracked_box.yaw - self.yaw) > _MAX_YAW_CHANGE
        return not has_turned and tracked_box.size <= _MAX_SIZE_GROWTH * self.aligned_box.size


class TrackAligner:
    """Refines tracked boxes into the boxes that the age and gender models are trained on.

    Call it from one thread, with one video's frames in order.
    """

    def __init__(self, detector: FaceDetector) -> None:
        self._detector = detector
        self._alignments: dict[int, _Alignment] = {}

    def align_tracks(self, tracked: TrackedFrame, track_ids: Sequence[int]) -> dict[int, FaceBox]:
        """Return the aligned box of each of `track_ids`, which must be visible in `tracked`."""
        self._alignments = {
            track_id: alignment
            for track_id, alignment in self._alignments.items()
            if 0 <= tracked.time - alignment.timestamp <= _MAX_ALIGNMENT_AGE
        }
        stale_ids = [track_id for track_id in track_ids if track_id not in self._alignments]
        if stale_ids:
            boxes = [tracked.boxes[track_id] for track_id in stale_ids]
            new_boxes = self._detector.align_boxes(tracked.frame.pixels, boxes)
            for track_id, box, aligned_box in zip(stale_ids, boxes, new_boxes, strict=True):
                self._alignments[track_id] = _Alignment(box, aligned_box, tracked.time)

        aligned_boxes = {}
        for track_id in track_ids:
            alignment = self._alignments[track_id]
            dx = tracked.boxes[track_id].x - alignment.tracked_box.x
            dy = tracked.boxes[track_id].y - alignment.tracked_box.y
            aligned_boxes[track_id] = alignment.aligned_box.translate_by(dx, dy)
        return aligned_boxes


class LandmarkCache:
    """Predicts each track's landmarks once, and moves them with the face until it turns or grows.

    Call it from one thread.
    """

    def __init__(self, model: LandmarkModel) -> None:
        self._model = model
        self._entries: dict[int, _CachedLandmarks] = {}

    def get_landmarks(
        self,
        image: np.ndarray,
        tracked_boxes: Mapping[int, FaceBox],
        aligned_boxes: Mapping[int, FaceBox],
    ) -> list[Landmarks]:
        """Return the landmarks of each of `aligned_boxes`. Both mappings are keyed by track ID."""
        landmarks = {}
        for track_id, box in aligned_boxes.items():
            entry = self._entries.get(track_id)
            if entry and entry.is_valid_for(tracked_boxes[track_id]):
                landmarks[track_id] = entry.landmarks.warp_to(entry.aligned_box, box)

        missing_ids = [track_id for track_id in aligned_boxes if track_id not in landmarks]
        predicted = self._model.predict(image, [aligned_boxes[key] for key in missing_ids])
        for track_id, new_landmarks in zip(missing_ids, predicted, strict=True):
            landmarks[track_id] = new_landmarks
            yaw = tracked_boxes[track_id].yaw
            self._entries[track_id] = _CachedLandmarks(new_landmarks, aligned_boxes[track_id], yaw)
        return [landmarks[track_id] for track_id in aligned_boxes]

    def retain_tracks(self, track_ids: Collection[int]) -> None:
        """Discard the landmarks of all other tracks."""
        for track_id in self._entries.keys() - track_ids:
            del self._entries[track_id]
