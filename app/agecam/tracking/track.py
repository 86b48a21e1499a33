"""The state of one face over time."""

from __future__ import annotations

import enum
import math
from dataclasses import dataclass, replace

import numpy as np

from agecam.core.geometry import FaceBox
from agecam.detection.crop_network import CropFeatures
from agecam.tracking.appearance import TrackAppearance
from agecam.tracking.camera_motion import CameraMotion, is_same_shot
from agecam.tracking.config import TrackerConfig
from agecam.tracking.kalman import MotionFilter
from agecam.tracking.template import FaceTemplate

# The detector sizes an occluded face poorly, so only this fraction of a size change is applied.
_OCCLUDED_SIZE_GAIN = 1 / 8
# Boxes closer than this many face sizes differ only by the detector's jitter.
_MAX_JITTER_DISTANCE = 0.15
_MAX_JITTER_ROLL = 0.3  # Radians.
# Below this face logit, the crop network estimates the pose poorly.
_MIN_POSE_LOGIT = -2.0


class TrackState(enum.Enum):
    """Whether a track is visible, and whether a detection can resume it."""

    TRACKED = enum.auto()
    """Visible: detected recently, and followed by its template since."""
    LOST = enum.auto()
    """Occluded or out of frame. A matching detection resumes it."""
    SUSPENDED = enum.auto()
    """Its shot ended, as when a hand covers the lens. It becomes LOST if the shot returns."""


@dataclass(frozen=True, slots=True, eq=False)
class Detection:
    """A detected face.

    Attributes:
        box: Its position, size and score.
        features: Its embedding and pose, which may be those of an earlier, similar view.
        is_isolated: Whether it is inside the frame and apart from other faces.
    """

    box: FaceBox
    features: CropFeatures
    is_isolated: bool = True

    def get_posed_box(self) -> FaceBox:
        """Return `box` with the crop network's roll, yaw and pitch, if that network saw a face."""
        if self.features.face_logit < _MIN_POSE_LOGIT:
            return self.box
        pose = self.features.box
        return replace(self.box, roll=pose.roll, yaw=pose.yaw, pitch=pose.pitch)


class Track:
    """One face over time. Only its own methods modify its attributes.

    Images are uint8 frames, BGR or grayscale, and timestamps are seconds of video.

    Attributes:
        track_id: Unique among the active tracks. `continue_track` changes it.
        state: See `TrackState`.
        box: The current position, or the last known one.
        located_at: When the template or the detector last located the face.
        detected_at: When the detector last located the face.
        correlation: Correlation with the template in the current frame, or 0 if it was lost.
        is_continuous: Whether the template followed the face to this frame without an abrupt
            change.
        has_jumped: Whether all of a steady face changed in this frame, as it does at a cut.
        is_unoccluded: Whether the last detection showed the face without occlusion.
        appearance: Recent embeddings.
        predecessors: Lost tracks that this new one may still prove to be, each with the motion
            cost of the gap between them.
    """

    def __init__(
        self,
        track_id: int,
        image: np.ndarray,
        detection: Detection,
        timestamp: float,
        config: TrackerConfig,
        predecessors: dict[Track, float] | None = None,
    ) -> None:
        self.track_id = track_id
        self.state = TrackState.TRACKED
        self.box = detection.get_posed_box()
        self.located_at = timestamp
        self.detected_at = timestamp
        self.correlation = 1.0
        self.is_continuous = True
        self.has_jumped = False
        self.is_unoccluded = True
        self.appearance = TrackAppearance(detection.features, timestamp, config)
        self.predecessors = predecessors or {}
        self._config = config
        self._started_at = timestamp
        self._template = FaceTemplate(image, self.box)
        self._correlation_drop = math.inf
        self._best_score = self.box.score
        self._motion_filter = MotionFilter(complex(self.box.x, self.box.y))
        self._max_resume_distance = math.inf
        self._max_jump_distance = config.max_jump_distance
        self._is_lost_at_edge = False
        self._suspended_shot: np.ndarray | None = None

    @property
    def is_visible(self) -> bool:
        """Whether the face is in the current frame."""
        return self.state is TrackState.TRACKED

    def extrapolate_box(self, timestamp: float) -> FaceBox:
        """Return the box at `timestamp`, assuming constant velocity."""
        offset = self._motion_filter.velocity * (timestamp - self.located_at)
        return self.box.translate_by(offset.real, offset.imag)

    def is_confirmed_by(self, proposal: FaceBox) -> bool:
        """Return whether a search has found this face as the template predicts it.

        Such a proposal serves as the detection, which saves a crop.
        """
        return (
            self.correlation > self._config.stable_correlation
            and self.box.compute_distance(proposal) < _MAX_JITTER_DISTANCE
            and abs(math.log(proposal.size / self.box.size)) < _MAX_JITTER_DISTANCE
            and abs(proposal.roll - self.box.roll) < _MAX_JITTER_ROLL
            and proposal.score > self._best_score - self._config.occlusion_score_drop / 2
        )

    def get_cached_features(self, box: FaceBox, timestamp: float) -> CropFeatures | None:
        """Return the last features if `box` is this face and its identity is not in doubt."""
        if self.predecessors or self.box.compute_distance(box) > _MAX_JITTER_DISTANCE:
            return None
        return self.appearance.get_cached_features(self.correlation, timestamp)

    def compute_appearance_cost(self, detection: Detection, timestamp: float) -> float:
        """Return the embedding's distance, as a fraction of the largest that can match now."""
        config = self._config
        if not self.is_visible:
            max_distance = self._get_max_resume_distance(timestamp - self.located_at)
        elif self.has_jumped:
            max_distance = self._max_jump_distance
        elif not self._is_view_clear(detection):
            is_followed = self.located_at == timestamp
            max_distance = (
                config.max_occluded_distance if is_followed else config.max_visible_distance
            )
        elif self.is_continuous:
            max_distance = config.max_visible_distance
        else:
            max_distance = config.max_changed_distance
        return self.appearance.compute_distance(detection.features.embedding) / max_distance

    def rescale_box(self, scale_x: float, scale_y: float) -> None:
        """Convert the track to frames whose width and height have changed by these factors."""
        box = self.box
        scale = math.sqrt(scale_x * scale_y)
        self.box = replace(box, x=box.x * scale_x, y=box.y * scale_y, size=box.size * scale)
        self._motion_filter.rescale_state(complex(self.box.x, self.box.y), scale)

    def predict(self, image: np.ndarray, timestamp: float, motion: CameraMotion) -> None:
        """Advance to a new frame by camera motion and template matching."""
        was_visible = self.is_visible
        if self._suspended_shot is not None:
            if is_same_shot(self._suspended_shot, motion.thumbnail):
                self.state = TrackState.LOST
                self._suspended_shot = None
        elif motion.thumbnail_before_cut is not None:
            self.state = TrackState.SUSPENDED
            self._suspended_shot = motion.thumbnail_before_cut
            self._limit_resume_distance(self._config.max_reentry_distance)
        elif motion.dx or motion.dy:
            self.box = self.box.translate_by(motion.dx, motion.dy)
            self._motion_filter.translate_by(complex(motion.dx, motion.dy))

        if self.is_visible:
            self._follow_template(image, timestamp)
        else:
            self.correlation = 0.0
            self.is_continuous = False
            self.has_jumped = was_visible
        if self.predecessors:
            self._discard_predecessors(timestamp)

    def update(self, image: np.ndarray, detection: Detection, timestamp: float) -> None:
        """Correct the track with a detection of its face in the current frame."""
        config = self._config
        box = detection.get_posed_box()
        decay = config.score_decay_per_second * (timestamp - self.detected_at)
        self._best_score = max(self._best_score - decay, box.score)
        self.is_unoccluded = box.score > self._best_score - config.occlusion_score_drop
        self.appearance.record_detection(detection.features, self.correlation, timestamp)
        if self.is_unoccluded:
            self.appearance.add_view(detection.features.embedding, detection.is_isolated, timestamp)
        else:
            size = self.box.size + (box.size - self.box.size) * _OCCLUDED_SIZE_GAIN
            box = replace(box, size=size)

        if self.located_at == timestamp:
            box = _fuse_boxes(self.box, box)
            # Correcting the template's drift is not motion.
            self._motion_filter.translate_by(complex(box.x - self.box.x, box.y - self.box.y))
            self.box = box
        else:
            self._move_to(box, timestamp)
        self.state = TrackState.TRACKED
        self.detected_at = timestamp
        self._max_resume_distance = math.inf
        self._template = FaceTemplate(image, self.box)

    def continue_track(self, predecessor: Track) -> None:
        """Take over the ID and the appearance of a lost track, which the caller then discards."""
        self.track_id = predecessor.track_id
        self.appearance = predecessor.appearance
        self.predecessors = {}
        self.is_continuous = False

    def mark_lost(self, is_at_edge: bool) -> None:
        """Record that a visible face is no longer visible."""
        self.state = TrackState.LOST
        self._is_lost_at_edge = is_at_edge
        self._correlation_drop = math.inf

    def mark_replaced(self) -> None:
        """Record that another face has appeared in the frame in which this one jumped."""
        self._limit_resume_distance(self._max_jump_distance)

    def _discard_predecessors(self, timestamp: float) -> None:
        """Discard those that were resumed or expired, and all once this track is established."""
        is_new = timestamp - self._started_at < self._config.predecessor_timeout
        min_timestamp = timestamp - self._config.lost_track_timeout
        self.predecessors = {
            track: cost
            for track, cost in self.predecessors.items()
            if is_new and track.state is TrackState.LOST and track.located_at >= min_timestamp
        }

    def _is_view_clear(self, detection: Detection) -> bool:
        """Return whether both `detection` and the gallery show this face clearly."""
        is_unoccluded = detection.box.score > self._best_score - self._config.occlusion_score_drop
        return is_unoccluded and detection.is_isolated and self.appearance.has_clear_view

    def _get_max_resume_distance(self, gap: float) -> float:
        """Return the largest embedding distance that resumes a track lost `gap` seconds ago."""
        config = self._config
        max_distance = float(np.interp(gap, config.resume_gaps, config.max_resume_distances))
        if self._is_lost_at_edge and gap > config.min_reentry_gap:
            max_distance = config.max_reentry_distance
        return min(max_distance, self._max_resume_distance)

    def _limit_resume_distance(self, max_distance: float) -> None:
        self._max_resume_distance = min(max_distance, self._max_resume_distance)

    def _follow_template(self, image: np.ndarray, timestamp: float) -> None:
        config = self._config
        was_steady = self.is_unoccluded and self._correlation_drop < config.max_correlation_drop / 2
        previous_correlation = self._template.correlation
        box = self._template.locate_face(image, self.extrapolate_box(timestamp))
        self.correlation = self._template.correlation
        self._correlation_drop = previous_correlation - self.correlation
        is_abrupt = self._correlation_drop > config.max_correlation_drop
        self.is_continuous = self.correlation > config.min_correlation and not is_abrupt
        self.has_jumped = (
            was_steady
            and is_abrupt
            and self._template.compute_half_correlation() < config.min_half_correlation
        )
        if self.has_jumped:
            allowance = config.jump_distance_per_second * (timestamp - self.located_at)
            max_distance = config.max_jump_distance + allowance
            self._max_jump_distance = min(max_distance, max(config.max_resume_distances))
        if self.correlation > config.min_correlation:
            self._move_to(box, timestamp)

    def _move_to(self, box: FaceBox, timestamp: float) -> None:
        self._motion_filter.update(complex(box.x, box.y), timestamp - self.located_at)
        self.box = box
        self.located_at = timestamp


def _fuse_boxes(template_box: FaceBox, detected_box: FaceBox) -> FaceBox:
    """Average two estimates: the template has less jitter, and the detector has no drift."""
    if template_box.compute_distance(detected_box) > _MAX_JITTER_DISTANCE:
        return detected_box
    return replace(
        detected_box,
        x=(template_box.x + detected_box.x) / 2,
        y=(template_box.y + detected_box.y) / 2,
        size=(template_box.size + detected_box.size) / 2,
    )
