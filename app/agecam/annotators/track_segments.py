"""Split tracks wherever they might have passed from one person to another.

An exemption from blurring applies to one segment, so a tracking error cannot expose a bystander.
"""

from dataclasses import dataclass
from typing import Literal

from agecam.annotators.blur_selection import SegmentId
from agecam.core.geometry import FaceBox
from agecam.core.types import Face, Result

# "tracker" means that the tracker itself reported the track as uncertain.
type SplitReason = Literal["overlap", "gap", "jump", "tracker"]

# Distances between centers, in face sizes.
_MAX_OVERLAP_DISTANCE = 0.9  # Closer faces cover each other, and their tracks may swap.
_MAX_STEP_DISTANCE = 0.75  # A longer step between two observations may be another face.
_MAX_TRACKING_LAG = 0.6  # In fast motion, a face's own detection is up to this far from its track.
# The search for blurring also returns weak detections, on ears and in the background. One that
# scores below this logit could not take over a track.
_MIN_DETECTION_SCORE = 0.95
# A detection that differs more in size from a tracked face is not a duplicate of it.
_MAX_DUPLICATE_SIZE_RATIO = 2.0
# A track that returns after a longer absence was matched by appearance, which can be wrong.
_MAX_GAP_SECONDS = 0.25
# Tracks are forgotten after this time, which is longer than the tracker ever keeps a lost one.
_RETENTION_SECONDS = 60.0


@dataclass(frozen=True, slots=True)
class TrackObservation:
    """A face in one frame, and how far its identity can be trusted.

    Attributes:
        face: The tracked face.
        segment_id: Its segment, or None while its identity is ambiguous.
        split_reason: Why the previous segment ended, in the one frame where it did.
    """

    face: Face
    segment_id: SegmentId | None
    split_reason: SplitReason | None


@dataclass(slots=True)
class _TrackState:
    box: FaceBox
    time: float
    segment_number: int
    is_segment_open: bool


def is_same_face(region: FaceBox, box: FaceBox) -> bool:
    """Return whether a blur region is a detection of the face that is tracked at `box`."""
    return region.overlaps(box) and _have_similar_sizes(region, box)


class TrackSegmenter:
    """Assigns the faces of consecutive results of one source to segments."""

    def __init__(self) -> None:
        """Start with no tracks."""
        self._tracks: dict[int, _TrackState] = {}
        self._previous_time = 0.0
        self._max_expired_id = 0

    def update(self, result: Result) -> list[TrackObservation]:
        """Return an observation for each face of the next result, before temporal dilation."""
        time = result.time or 0.0
        observations = [self._observe_face(face, result, time) for face in result.faces]
        self._previous_time = time
        for track_id, state in list(self._tracks.items()):
            if abs(time - state.time) > _RETENTION_SECONDS:
                del self._tracks[track_id]
                self._max_expired_id = max(self._max_expired_id, track_id)
        return observations

    def _observe_face(self, face: Face, result: Result, time: float) -> TrackObservation:
        is_overlapping = _overlaps_other_face(face, result)
        is_ambiguous = is_overlapping or face.track in result.uncertain_track_ids
        state = self._tracks.get(face.track)
        split_reason: SplitReason | None = None
        if state is None:
            # Segment 0 must start with its track, on the person who was first seen with this ID.
            is_first_segment = not is_ambiguous and face.track > self._max_expired_id
            state = _TrackState(face.box, time, 0, is_segment_open=is_first_segment)
            self._tracks[face.track] = state
        elif state.is_segment_open:
            if is_overlapping:
                split_reason = "overlap"
            else:
                split_reason = self._find_discontinuity(state, face.box, time)
                split_reason = split_reason or ("tracker" if is_ambiguous else None)
            state.is_segment_open = split_reason is None

        if not (state.is_segment_open or is_ambiguous):
            state.is_segment_open = True
            state.segment_number += 1
        state.box = face.box
        state.time = time
        segment_id = SegmentId(face.track, state.segment_number) if state.is_segment_open else None
        return TrackObservation(face, segment_id, split_reason)

    def _find_discontinuity(
        self, state: _TrackState, box: FaceBox, time: float
    ) -> SplitReason | None:
        was_absent = state.time != self._previous_time
        if time < state.time or (was_absent and time - state.time > _MAX_GAP_SECONDS):
            return "gap"
        if box.compute_distance(state.box) > _MAX_STEP_DISTANCE:
            return "jump"
        return None


def _overlaps_other_face(face: Face, result: Result) -> bool:
    """Return whether another face, tracked or only detected, overlaps `face`.

    A detection that does not count here is still blurred itself, unless `is_same_face` holds.
    """
    tracked_boxes = [other.box for other in result.faces if other.track != face.track]
    tracked_boxes += result.unlabelled
    detections = [
        region
        for region in result.blur_regions
        if region != face.box and region.score >= _MIN_DETECTION_SCORE
    ]
    detections.sort(key=face.box.compute_distance)
    other_detections = [region for region in detections if not is_same_face(region, face.box)]
    if other_detections and other_detections[0] is detections[0]:
        closest = detections[0]
        is_own = face.box.compute_distance(closest) < _MAX_TRACKING_LAG
        if is_own and _have_similar_sizes(closest, face.box):
            del other_detections[0]
    return any(
        face.box.compute_distance(box) < _MAX_OVERLAP_DISTANCE
        for box in (*tracked_boxes, *other_detections)
    )


def _have_similar_sizes(first: FaceBox, second: FaceBox) -> bool:
    return max(first.size / second.size, second.size / first.size) < _MAX_DUPLICATE_SIZE_RATIO
