"""Keep each face's track ID while it is visible, and across short gaps."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from agecam.core.geometry import FaceBox, compute_intersection_area, non_max_suppression
from agecam.core.types import Frame
from agecam.detection.detector import FaceDetector
from agecam.tracking.association import associate_detections, find_predecessors, select_predecessor
from agecam.tracking.camera_motion import CameraMotion, estimate_motion
from agecam.tracking.config import TrackerConfig
from agecam.tracking.scheduler import DetectionPlan, DetectionScheduler
from agecam.tracking.search import FaceSearch
from agecam.tracking.track import Detection, Track
from agecam.utils.timing import StageTimer

# A box with less of its area inside the frame is at the edge.
_MIN_INTERIOR_FRACTION = 0.99


@dataclass(frozen=True, slots=True, eq=False)
class TrackedFrame:
    """A snapshot of the tracks in one frame, which may cross threads.

    Attributes:
        frame: The frame.
        time: Its timestamp in seconds.
        boxes: The box of each visible track, by track ID.
        active_track_ids: Tracks that are visible or can still be resumed. State that is kept for
            any other ID must be discarded.
        unoccluded_track_ids: Tracks that were detected in this frame without occlusion.
        uncertain_track_ids: Visible tracks that were re-acquired or changed abruptly in this
            frame, or whose box intersects another visible track's.
        track_timeout: Seconds for which a lost track can be resumed.
        stage_ms: Milliseconds spent so far, by stage.
    """

    frame: Frame
    time: float
    boxes: dict[int, FaceBox]
    active_track_ids: list[int]
    unoccluded_track_ids: frozenset[int]
    uncertain_track_ids: frozenset[int]
    track_timeout: float
    stage_ms: Mapping[str, float]


class Tracker:
    """Tracks the faces of one video. Call it from one thread, with the frames in order.

    Args:
        detector: Finds the faces.
        config: Thresholds. The defaults are used if it is None.
    """

    _timestamp: float
    _tracks: list[Track]
    _motion: CameraMotion | None
    _scheduler: DetectionScheduler

    def __init__(self, detector: FaceDetector, config: TrackerConfig | None = None) -> None:
        self.config = config or TrackerConfig()
        self._search = FaceSearch(detector, self.config)
        self.reset()

    @property
    def detector(self) -> FaceDetector:
        """The detector in use, which may be replaced between frames."""
        return self._search.detector

    @detector.setter
    def detector(self, detector: FaceDetector) -> None:
        self._search.detector = detector

    def reset(self) -> None:
        """End every track, and restart the track IDs at 1."""
        self._track_ids = itertools.count(1)
        self._size_wh = (0, 0)
        self._start_sequence()

    def update(self, frame: Frame) -> TrackedFrame:
        """Advance all tracks to `frame`. A timestamp before the previous one ends them.

        Raises:
            ValueError: If the frame's array has the wrong dtype or shape.
        """
        frame.validate()
        timer = StageTimer()
        timestamp = frame.time or 0.0
        if timestamp < self._timestamp:
            self._start_sequence()
        self._timestamp = timestamp
        if frame.size_wh != self._size_wh:
            self._rescale_tracks(frame.size_wh)
        timeout = self._get_track_timeout(frame)
        self._tracks = [track for track in self._tracks if timestamp - track.located_at <= timeout]

        motion = estimate_motion(self._motion, frame.luma_or_pixels)
        self._motion = motion
        for track in self._tracks:
            track.predict(frame.luma_or_pixels, timestamp, motion)
        plan = self._scheduler.plan_frame(self._tracks, timestamp, motion, self._size_wh)
        timer.end_stage("follow")

        if any(plan):
            self._run_detection(frame, plan)
        self._lose_hidden_tracks()
        timer.end_stage("search")

        visible_tracks = self._get_visible_tracks()
        boxes = {track.track_id: track.box for track in visible_tracks}
        interrupted_ids = {track.track_id for track in visible_tracks if not track.is_continuous}
        return TrackedFrame(
            frame=frame,
            time=timestamp,
            boxes=boxes,
            active_track_ids=[track.track_id for track in self._tracks],
            unoccluded_track_ids=frozenset(
                track.track_id
                for track in self._tracks
                if track.detected_at == timestamp and track.is_unoccluded
            ),
            uncertain_track_ids=frozenset(interrupted_ids | _find_intersecting_tracks(boxes)),
            track_timeout=timeout,
            stage_ms=timer.stage_ms,
        )

    def _start_sequence(self) -> None:
        """Discard all state except the ID counter, so that no track ID is used twice."""
        self._timestamp = -math.inf
        self._tracks = []
        self._motion = None
        self._scheduler = DetectionScheduler(self.config)
        self._search = FaceSearch(self.detector, self.config)

    def _rescale_tracks(self, size_wh: tuple[int, int]) -> None:
        for track in self._tracks:
            track.rescale_box(size_wh[0] / self._size_wh[0], size_wh[1] / self._size_wh[1])
        self._size_wh = size_wh

    def _get_track_timeout(self, frame: Frame) -> float:
        timeout = self.config.lost_track_timeout
        is_file = frame.clock is None
        if is_file and frame.video_info and frame.video_info.fps > 0:
            return max(timeout, float(self.config.lost_track_frames / frame.video_info.fps))
        return timeout

    def _get_visible_tracks(self) -> list[Track]:
        return [track for track in self._tracks if track.is_visible]

    def _run_detection(self, frame: Frame, plan: DetectionPlan) -> None:
        """Detect faces as planned, and update, lose and start tracks accordingly."""
        image = self.detector.preprocess_image(frame.pixels)
        followed_boxes = [
            track.box for track in self._get_visible_tracks() if track not in plan.tracks_to_verify
        ]
        proposals = self._propose_faces(image, plan)
        known_boxes = self._detect_known_faces(image, plan.tracks_to_verify, proposals)
        known_boxes = non_max_suppression(known_boxes, followed_boxes)
        new_boxes = self._detect_new_faces(image, proposals, followed_boxes + known_boxes)
        detections = self._build_detections(frame.pixels, known_boxes + new_boxes, followed_boxes)

        min_score = self.config.new_track_score
        for detection in self._update_tracks(frame.luma_or_pixels, detections, plan):
            box = detection.box
            # A known face has passed only one network, which is too little to start a track.
            if box.score > min_score and (
                box in new_boxes or self._search.verify_proposals(image, [box], min_score)
            ):
                self._start_track(frame.luma_or_pixels, detection)

    def _propose_faces(self, image: np.ndarray, plan: DetectionPlan) -> list[FaceBox]:
        boxes = [track.box for track in self._get_visible_tracks()]
        proposals = self._search.propose_in_scans(image, plan.scans, boxes, self._timestamp)
        if plan.roi_xyxy:
            proposals += self._search.propose_in_region(image, plan.roi_xyxy)
        return proposals

    def _detect_known_faces(
        self, image: np.ndarray, tracks: list[Track], proposals: list[FaceBox]
    ) -> list[FaceBox]:
        confirmed_boxes = []
        visible_boxes = []
        lost_boxes = []
        for track in tracks:
            box = track.extrapolate_box(self._timestamp)
            if proposal := next(filter(track.is_confirmed_by, proposals), None):
                confirmed_boxes.append(proposal)
            elif track.is_visible:
                visible_boxes.append(box)
            elif self._is_in_frame(box):
                lost_boxes.append(box)
        return confirmed_boxes + self._search.detect_known_faces(image, visible_boxes, lost_boxes)

    def _detect_new_faces(
        self, image: np.ndarray, proposals: list[FaceBox], tracked_boxes: list[FaceBox]
    ) -> list[FaceBox]:
        config = self.config
        proposals = [box for box in proposals if not any(map(box.overlaps, tracked_boxes))]
        has_lost_tracks = len(tracked_boxes) < len(self._tracks)
        min_score = config.recovery_score if has_lost_tracks else config.new_track_score
        boxes = self._search.verify_proposals(image, proposals, min_score)
        return non_max_suppression(boxes, tracked_boxes)

    def _build_detections(
        self, image: np.ndarray, boxes: list[FaceBox], followed_boxes: list[FaceBox]
    ) -> list[Detection]:
        """Add an embedding and a pose to each box, from left to right."""
        features = {}
        for box, track in itertools.product(boxes, self._get_visible_tracks()):
            if cached_features := track.get_cached_features(box, self._timestamp):
                features[box] = cached_features
        changed_boxes = [box for box in boxes if box not in features]
        new_features = self.detector.networks.compute_features(image, changed_boxes)
        features.update(zip(changed_boxes, new_features, strict=True))

        detections = []
        for box in sorted(boxes, key=attrgetter("x")):
            is_isolated = not self._is_at_edge(box) and all(
                other is box or box.compute_distance(other) > self.config.min_isolation_distance
                for other in boxes + followed_boxes
            )
            detections.append(Detection(box, features[box], is_isolated))
        return detections

    def _update_tracks(
        self, image: np.ndarray, detections: list[Detection], plan: DetectionPlan
    ) -> list[Detection]:
        """Update the tracks that match a detection, and return the unmatched detections."""
        candidates = [
            track
            for track in self._tracks
            if track in plan.tracks_to_verify or not track.is_visible
        ]
        matches = associate_detections(candidates, detections, self._timestamp, self.config)
        for track in plan.tracks_to_verify:
            if track.is_visible and track not in matches.values():
                track.mark_lost(self._is_at_edge(track.box))
        for detection, track in matches.items():
            track.update(image, detection, self._timestamp)
        for detection, track in matches.items():
            if predecessor := select_predecessor(track, detection, self._timestamp, self._tracks):
                self._tracks.remove(predecessor)
                track.continue_track(predecessor)
        return [detection for detection in detections if detection not in matches]

    def _start_track(self, image: np.ndarray, detection: Detection) -> None:
        timestamp = self._timestamp
        predecessors = find_predecessors(self._tracks, detection.box, timestamp, self.config)
        for track in self._tracks:
            if track.has_jumped and not track.is_visible:
                track.mark_replaced()
        track_id = next(self._track_ids)
        self._tracks.append(Track(track_id, image, detection, timestamp, self.config, predecessors))

    def _lose_hidden_tracks(self) -> None:
        """Lose tracks that left the frame and, of two on one face, the less recently detected."""
        kept_boxes: list[FaceBox] = []
        tracks = sorted(self._get_visible_tracks(), key=attrgetter("detected_at"), reverse=True)
        for track in tracks:
            if self._is_in_frame(track.box) and not any(map(track.box.overlaps, kept_boxes)):
                kept_boxes.append(track.box)
            else:
                track.mark_lost(self._is_at_edge(track.box))

    def _is_in_frame(self, box: FaceBox) -> bool:
        return box.compute_visible_fraction(*self._size_wh) >= self.config.min_visible_fraction

    def _is_at_edge(self, box: FaceBox) -> bool:
        return box.compute_visible_fraction(*self._size_wh) < _MIN_INTERIOR_FRACTION


def _find_intersecting_tracks(boxes: Mapping[int, FaceBox]) -> set[int]:
    """Return the IDs of the tracks whose box intersects another track's."""
    rectangles = sorted((box.to_xyxy(), track_id) for track_id, box in boxes.items())
    track_ids: set[int] = set()
    for index, (xyxy, track_id) in enumerate(rectangles):
        for other_xyxy, other_id in rectangles[index + 1 :]:
            if other_xyxy[0] >= xyxy[2]:
                break  # This box and all later ones start further right.
            if compute_intersection_area(xyxy, other_xyxy) > 0:
                track_ids.update((track_id, other_id))
    return track_ids
