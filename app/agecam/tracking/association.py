"""Assign detections to tracks, and new tracks to lost ones. These functions modify nothing.

This is not face recognition: a track accepts a detection only near its own path, at a similar size
and with a similar appearance. In an ambiguous case a new track starts.
"""

import math
from collections.abc import Sequence

import lap
import numpy as np

from agecam.core.geometry import FaceBox
from agecam.tracking.config import TrackerConfig
from agecam.tracking.track import Detection, Track, TrackState

# A pair can be matched only below this cost.
_MAX_COST = 1.0
# The cost of a pair that is ruled out. The solver needs finite values.
_IMPOSSIBLE_COST = 1000.0


def associate_detections(
    tracks: Sequence[Track],
    detections: Sequence[Detection],
    timestamp: float,
    config: TrackerConfig,
) -> dict[Detection, Track]:
    """Match detections and tracks one to one at minimum total cost."""
    if not tracks or not detections:
        return {}
    costs = [
        [compute_cost(track, detection, timestamp, config) for track in tracks]
        for detection in detections
    ]
    _, columns, _ = lap.lapjv(np.array(costs), extend_cost=True, cost_limit=_MAX_COST)
    pairs = zip(detections, columns.tolist(), strict=True)
    return {detection: tracks[column] for detection, column in pairs if column >= 0}


def find_predecessors(
    tracks: Sequence[Track], box: FaceBox, timestamp: float, config: TrackerConfig
) -> dict[Track, float]:
    """Return the lost tracks that could have moved to `box`, each with its motion cost."""
    lost_tracks = (track for track in tracks if track.state is TrackState.LOST)
    costs = {track: _compute_motion_cost(track, box, timestamp, config) for track in lost_tracks}
    return {track: cost for track, cost in costs.items() if cost < _MAX_COST}


def select_predecessor(
    track: Track, detection: Detection, timestamp: float, active_tracks: Sequence[Track]
) -> Track | None:
    """Return the predecessor that matches a `detection` of `track` best, if any matches."""
    costs = {
        predecessor: math.hypot(
            predecessor.compute_appearance_cost(detection, timestamp), motion_cost
        )
        for predecessor, motion_cost in track.predecessors.items()
        if predecessor in active_tracks and not predecessor.is_visible
    }
    best_track = min(costs, key=costs.__getitem__, default=None)
    return best_track if best_track and costs[best_track] < _MAX_COST else None


def compute_cost(
    track: Track, detection: Detection, timestamp: float, config: TrackerConfig
) -> float:
    """Return the cost of assigning `detection` to `track`. A cost below 1 allows the match."""
    if track.state is TrackState.SUSPENDED:
        return _IMPOSSIBLE_COST
    motion_cost = _compute_motion_cost(track, detection.box, timestamp, config)
    return math.hypot(track.compute_appearance_cost(detection, timestamp), motion_cost)


def _compute_motion_cost(
    track: Track, box: FaceBox, timestamp: float, config: TrackerConfig
) -> float:
    elapsed = timestamp - track.located_at
    # While it was hidden, the person may have kept moving or may have stopped.
    predicted_box = track.extrapolate_box(timestamp)
    distance = min(box.compute_distance(track.box), box.compute_distance(predicted_box))
    max_distance = config.max_center_distance + config.center_distance_per_second * elapsed
    log_ratio = math.log(box.size / track.box.size)
    max_log_ratio = config.max_log_size_ratio + config.log_size_ratio_per_second * elapsed
    return math.hypot(distance / max_distance, log_ratio / max_log_ratio)
