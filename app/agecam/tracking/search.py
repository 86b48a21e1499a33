"""Detect faces in the frames of one video, with as few network calls as each step needs."""

import enum
import math
from collections.abc import Collection, Sequence

import numpy as np

from agecam.core.geometry import FaceBox
from agecam.detection.detector import FaceDetector
from agecam.detection.networks import CONTEXT_CROP
from agecam.detection.scales import get_min_video_face_size
from agecam.tracking.config import TrackerConfig

# The frame's edge cuts through a head whose center is closer to it than this many face sizes.
_MAX_EDGE_DISTANCE = 0.6


class Scan(enum.Enum):
    """A periodic search of the whole frame, for the faces that the regular search misses."""

    SMALL = enum.auto()
    """Upright faces, at the detector's full scale."""
    LARGE_AND_ROLLED = enum.auto()
    """Faces that fill the frame or are rolled by 20 to 90 degrees."""
    ROTATED = enum.auto()
    """Sideways and inverted faces."""


class FaceSearch:
    """Runs the detector's steps on one video, and remembers which way up that video is.

    Images are uint8 BGR frames from `FaceDetector.preprocess_image`.

    Args:
        detector: Provides the steps. The attribute may be replaced between frames.
        config: Thresholds.
    """

    def __init__(self, detector: FaceDetector, config: TrackerConfig) -> None:
        self.detector = detector
        self._config = config
        self._quarter_turns = 0
        self._orientation_estimated_at = -math.inf

    def detect_known_faces(
        self, image: np.ndarray, visible_boxes: Sequence[FaceBox], lost_boxes: Sequence[FaceBox]
    ) -> list[FaceBox]:
        """Detect the faces of visible and lost tracks at their predicted positions.

        One crop is enough for most faces. For a visible track, a miss is retried with more context.

        Returns:
            The detections in no particular order. A face may have none.
        """
        config = self._config
        networks = self.detector.networks
        verified_boxes = networks.verify_boxes(image, [*visible_boxes, *lost_boxes])
        detections = []
        missed_boxes = []
        for predicted, verified in zip(visible_boxes, verified_boxes, strict=False):
            if verified and verified.score > config.known_face_score:
                detections.append(verified)
            else:
                missed_boxes.append(predicted)

        recovered_boxes = verified_boxes[len(visible_boxes) :]
        recovered_boxes += networks.verify_boxes(image, missed_boxes, CONTEXT_CROP)
        return detections + [
            box for box in recovered_boxes if box and box.score > config.recovery_score
        ]

    def propose_in_region(
        self, image: np.ndarray, roi_xyxy: tuple[int, int, int, int]
    ) -> list[FaceBox]:
        """Propose the faces in a region, at a reduced scale."""
        left, top, right, bottom = roi_xyxy
        scale = self._config.search_face_size / _get_min_face_size(image)
        region = image[top:bottom, left:right]
        boxes = self.detector.cascade.propose_faces(region, scale, self._quarter_turns)
        return [box.translate_by(left, top) for box in boxes]

    def propose_in_scans(
        self,
        image: np.ndarray,
        scans: Collection[Scan],
        known_boxes: Sequence[FaceBox],
        timestamp: float,
    ) -> list[FaceBox]:
        """Run `scans`, and update the orientation if one of them is `Scan.ROTATED`."""
        cascade = self.detector.cascade
        scale = self.detector.config.input_face_size / _get_min_face_size(image)
        proposals = []
        if Scan.SMALL in scans:
            proposals += cascade.propose_faces(image, scale, self._quarter_turns)
        if Scan.LARGE_AND_ROLLED in scans:
            proposals += cascade.propose_large_and_rolled_faces(image, scale)
        if Scan.ROTATED not in scans:
            return proposals

        if cascade.has_upright_face([*known_boxes, *proposals]):
            self._quarter_turns = 0
        elif timestamp - self._orientation_estimated_at >= self._config.orientation_interval:
            self._orientation_estimated_at = timestamp
            if quarter_turns := cascade.estimate_orientation(image, scale):
                proposals += cascade.propose_faces(image, scale, quarter_turns)
                self._quarter_turns = quarter_turns
        return proposals + cascade.detect_rotated_faces(image, scale, known_boxes)

    def verify_proposals(
        self, image: np.ndarray, proposals: Sequence[FaceBox], min_score: float
    ) -> list[FaceBox]:
        """Return the proposals that are faces with a final score above `min_score`."""
        config = self._config
        height, width = image.shape[:2]
        min_size = config.min_size_fraction * _get_min_face_size(image)
        candidates = []
        for box in proposals:
            edge_distance = min(box.x, width - box.x, box.y, height - box.y) / box.size
            score = box.score + config.edge_score_bonus * (edge_distance < _MAX_EDGE_DISTANCE)
            if box.size >= min_size and score > min_score - config.max_verification_gain:
                candidates.append(box.with_score(score))
        return self.detector.cascade.verify_proposals(image, candidates, min_score)


def _get_min_face_size(image: np.ndarray) -> float:
    return get_min_video_face_size((image.shape[1], image.shape[0]))
