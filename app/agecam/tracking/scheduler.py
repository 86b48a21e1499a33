"""Decide when the detector runs. Only frame timestamps are used, so results are reproducible."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agecam.tracking.camera_motion import CameraMotion, find_changed_region
from agecam.tracking.config import TrackerConfig
from agecam.tracking.search import Scan
from agecam.tracking.track import Track, TrackState


class DetectionPlan(NamedTuple):
    """The detector's work for one frame.

    Attributes:
        roi_xyxy: Region to search for new faces, or None to skip the search.
        scans: Searches of the whole frame.
        tracks_to_verify: Tracks to detect again at their predicted positions.
    """

    roi_xyxy: tuple[int, int, int, int] | None
    scans: list[Scan]
    tracks_to_verify: list[Track]


class DetectionScheduler:
    """Schedules detection for one video.

    Work that can wait is grouped on keyframes, so the frames in between need no color conversion
    and no network.
    """

    def __init__(self, config: TrackerConfig) -> None:
        self._config = config
        self._keyframe_at = -math.inf
        self._frames_since_keyframe = 0
        self._scanned_at = dict.fromkeys(Scan, -math.inf)
        self._searched_at = -math.inf
        self._searched_thumbnail: np.ndarray = np.zeros(0)

    def plan_frame(
        self,
        tracks: Sequence[Track],
        timestamp: float,
        motion: CameraMotion,
        size_wh: tuple[int, int],
    ) -> DetectionPlan:
        """Plan the next frame. Call it once per frame, after the tracks have been predicted."""
        is_cut = motion.thumbnail_before_cut is not None
        if is_cut:
            self._scanned_at = dict.fromkeys(Scan, -math.inf)
        self._frames_since_keyframe += 1
        is_urgent = self._config.every_frame or is_cut or any(track.has_jumped for track in tracks)
        is_keyframe = is_urgent or timestamp - self._keyframe_at >= self._get_interval(tracks)
        tracks_to_verify = [
            track for track in tracks if self._needs_verification(track, timestamp, is_keyframe)
        ]
        if not is_keyframe:
            return DetectionPlan(None, [], tracks_to_verify)

        scans = self._select_scans(timestamp)
        self._keyframe_at = timestamp
        self._frames_since_keyframe = 0
        if Scan.SMALL in scans:
            self._record_search(timestamp, motion.thumbnail)
            roi_xyxy = None
        elif is_urgent:
            roi_xyxy = (0, 0, *size_wh)
        else:
            roi_xyxy = self._select_region(tracks, timestamp, motion.thumbnail, size_wh)
        return DetectionPlan(roi_xyxy, scans, tracks_to_verify)

    def _get_interval(self, tracks: Sequence[Track]) -> float:
        """Return the time between keyframes."""
        config = self._config
        if any(track.state is TrackState.LOST for track in tracks):
            return config.recovery_search_interval
        is_low_frame_rate = self._frames_since_keyframe < config.min_search_frames
        return config.slow_search_interval if is_low_frame_rate else config.search_interval

    def _select_region(
        self,
        tracks: Sequence[Track],
        timestamp: float,
        thumbnail: np.ndarray,
        size_wh: tuple[int, int],
    ) -> tuple[int, int, int, int] | None:
        """Return the region that has changed, or only its part at the height of the tracks."""
        config = self._config
        visible_boxes = [track.box for track in tracks if track.is_visible]
        roi_xyxy = find_changed_region(
            self._searched_thumbnail, thumbnail, visible_boxes, size_wh, config.motion_threshold
        )
        if roi_xyxy is None:
            return None
        if not tracks or timestamp - self._searched_at >= config.search_interval:
            self._record_search(timestamp, thumbnail)
            return roi_xyxy

        left, top, right, bottom = roi_xyxy
        top = max(top, round(min(track.box.y - track.box.size for track in tracks)))
        bottom = min(bottom, round(max(track.box.y + track.box.size for track in tracks)))
        return (left, top, right, bottom) if top < bottom else None

    def _record_search(self, timestamp: float, thumbnail: np.ndarray) -> None:
        self._searched_at = timestamp
        self._searched_thumbnail = thumbnail

    def _select_scans(self, timestamp: float) -> list[Scan]:
        """Return one of the scans that are due, which bounds the latency of a frame.

        The first frame and the frames of a time-lapse get all of them.
        """
        interval = self._config.scan_interval
        scans = [scan for scan in Scan if timestamp - self._scanned_at[scan] >= interval]
        if timestamp - self._keyframe_at < interval / len(Scan):
            del scans[1:]
        self._scanned_at.update(dict.fromkeys(scans, timestamp))
        return scans

    def _needs_verification(self, track: Track, timestamp: float, is_keyframe: bool) -> bool:
        config = self._config
        if not track.is_visible:
            return is_keyframe and track.state is TrackState.LOST
        # The template of an occluded face includes the occluder, and may follow that instead.
        min_correlation = (
            config.urgent_correlation if track.is_unoccluded else config.stable_correlation
        )
        if config.every_frame or track.has_jumped or track.correlation < min_correlation:
            return True
        is_stale = timestamp - track.detected_at >= config.verification_interval
        is_changing = track.correlation < config.stable_correlation or not track.is_unoccluded
        return is_keyframe and (is_stale or is_changing or bool(track.predecessors))
