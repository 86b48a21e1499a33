"""The two stages that every search shares: propose faces, then verify them in crops."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agecam.core.geometry import FaceBox, count_similar_sizes, non_max_suppression
from agecam.detection.config import DetectorConfig
from agecam.detection.crop_network import CropFeatures
from agecam.detection.networks import DetectionNetworks

# Margin in scaled pixels that lets YuNet detect a face that fills the image or crosses its edge.
EDGE_BORDER = 16

_PYRAMID_RATIO = 3.5  # Each level of the image pyramid is this many times smaller.
_MAX_INPUT_FACE_SIZE = 200  # YuNet's scores fall for faces above this many pixels.
_MAX_YUNET_ROLL = 0.35  # Radians. YuNet's scores fall for faces that are rotated further.
_ROLLED_SEARCH_PIXELS = 160 * 96  # Lets BlazeFace detect faces from 1/12 of the image's width.
_ORIENTATION_SEARCH_PIXELS = 512 * 384
_ROTATED_SEARCH_SIZE = 160  # Long side at which YuNet detects faces from 1/12 of that side.


class VerificationRequest(NamedTuple):
    """Candidates to verify in one image.

    Attributes:
        image: uint8 BGR array.
        proposals: Candidate boxes. A face proposed at two rolls is verified at both.
        threshold: Minimum final score.
        known_boxes: Faces to exclude.
    """

    image: np.ndarray
    proposals: Sequence[FaceBox]
    threshold: float
    known_boxes: Sequence[FaceBox] = ()


class DetectionCascade:
    """Proposal and verification steps of `FaceDetector`. Any thread may call them.

    In every method, `scale` is the resize factor at which the smallest faces are searched for.
    """

    def __init__(self, networks: DetectionNetworks, config: DetectorConfig) -> None:
        self._networks = networks
        self._config = config

    def propose_faces(
        self, image: np.ndarray, scale: float, quarter_turns: int = 0
    ) -> list[FaceBox]:
        """Propose faces of ordinary size that are rotated by about `quarter_turns`."""
        threshold = self._config.proposal_threshold
        return self._networks.propose_faces(image, scale, threshold, quarter_turns)

    def propose_large_faces(self, image: np.ndarray, scale: float) -> list[FaceBox]:
        """Propose the faces that are too large for `propose_faces`."""
        threshold = self._config.proposal_threshold
        proposals = []
        while min(image.shape[:2]) * scale > _MAX_INPUT_FACE_SIZE:
            scale /= _PYRAMID_RATIO
            boxes = self._networks.propose_faces(image, scale, threshold, border=EDGE_BORDER)
            proposals += [box for box in boxes if box.size * scale > self._config.input_face_size]
        return proposals

    def propose_large_and_rolled_faces(self, image: np.ndarray, scale: float) -> list[FaceBox]:
        """Add BlazeFace's rolled faces, for a caller that discards YuNet's weak proposals."""
        height, width = image.shape[:2]
        rolled_scale = min(math.sqrt(_ROLLED_SEARCH_PIXELS / (height * width)), 1)
        threshold = self._config.proposal_threshold
        boxes = self._networks.propose_rolled_faces(image, rolled_scale, threshold)
        rolled_boxes = [box for box in boxes if abs(box.roll) > _MAX_YUNET_ROLL]
        return self.propose_large_faces(image, scale) + rolled_boxes

    def propose_rotated_faces(
        self, image: np.ndarray, scale: float, threshold: float
    ) -> list[FaceBox]:
        """Propose faces whose score exceeds `threshold` in the three non-upright orientations."""
        proposals = []
        for quarter_turns in (1, 2, 3):
            proposals += self._networks.propose_faces(image, scale, threshold, quarter_turns)
        return proposals

    def search_rotated_faces(
        self, image: np.ndarray, scale: float, known_boxes: Sequence[FaceBox]
    ) -> VerificationRequest:
        """Search an upright image, at low resolution, for sideways and inverted faces."""
        config = self._config
        scale = min(scale / 2, _ROTATED_SEARCH_SIZE / max(image.shape[:2]))
        proposals = self.propose_rotated_faces(image, scale, config.rotated_proposal_threshold)
        return VerificationRequest(image, proposals, config.rotated_threshold, known_boxes)

    def detect_rotated_faces(
        self, image: np.ndarray, scale: float, known_boxes: Sequence[FaceBox]
    ) -> list[FaceBox]:
        """Verify the result of `search_rotated_faces`."""
        return self.verify_batch([self.search_rotated_faces(image, scale, known_boxes)])[0]

    def has_upright_face(self, boxes: Sequence[FaceBox]) -> bool:
        """Return whether any box is confident enough to show that the image is upright."""
        min_score = self._config.high_confidence_score
        return any(box.score > min_score and abs(box.roll) < math.pi / 4 for box in boxes)

    def estimate_orientation(self, image: np.ndarray, scale: float) -> int:
        """Return the quarter turns (1 to 3) with the highest total face score, or 0 if no face."""
        height, width = image.shape[:2]
        scale = min(scale / 2, math.sqrt(_ORIENTATION_SEARCH_PIXELS / (height * width)))
        threshold = self._config.orientation_threshold
        total_scores = [0.0]
        for quarter_turns in (1, 2, 3):
            boxes = self._networks.propose_faces(image, scale, threshold, quarter_turns)
            total_scores.append(sum(box.score for box in boxes))
        return int(np.argmax(total_scores))

    def verify_proposals(
        self,
        image: np.ndarray,
        proposals: Sequence[FaceBox],
        threshold: float,
        known_boxes: Sequence[FaceBox] = (),
    ) -> list[FaceBox]:
        """Run `verify_batch` on one image. `VerificationRequest` describes the arguments."""
        return self.verify_batch([VerificationRequest(image, proposals, threshold, known_boxes)])[0]

    def verify_batch(self, requests: Sequence[VerificationRequest]) -> list[list[FaceBox]]:
        """Align and score the proposals of several images, whose crops share network calls.

        Returns:
            For each request, one aligned box per new face, by descending final score.
        """
        groups = [_select_candidates(item.proposals, item.known_boxes) for item in requests]
        images = [item.image for item, group in zip(requests, groups, strict=True) for _ in group]
        candidates = list(itertools.chain.from_iterable(groups))
        all_features = self._align_candidates(images, candidates)
        boxes = self._score_candidates(images, candidates, all_features)

        results = []
        pairs = zip(boxes, all_features, strict=True)
        for request, group in zip(requests, groups, strict=True):
            faces = self._penalize_animals(list(itertools.islice(pairs, len(group))))
            faces = [box for box in faces if box.score > request.threshold]
            results.append(non_max_suppression(faces, request.known_boxes))
        return results

    def _align_candidates(
        self, images: Sequence[np.ndarray], candidates: Sequence[FaceBox]
    ) -> list[CropFeatures]:
        """Run the crop network, and run it again on an upright crop of each rolled face."""
        all_features = self._networks.compute_features(images, candidates)
        rolled_indices = [
            index
            for index, box in enumerate(candidates)
            if _is_rolled(all_features[index].box, box)
        ]
        upright_features = self._networks.compute_features(
            [images[index] for index in rolled_indices],
            [all_features[index].box for index in rolled_indices],
        )
        for index, features in zip(rolled_indices, upright_features, strict=True):
            all_features[index] = features
        return all_features

    def _score_candidates(
        self,
        images: Sequence[np.ndarray],
        candidates: Sequence[FaceBox],
        all_features: Sequence[CropFeatures],
    ) -> list[FaceBox]:
        """Return the aligned boxes, with scores that combine YuNet's and the crop network's."""
        config = self._config
        uncertain_boxes = {
            index: features.box if _is_rolled(features.box, box) else box
            for index, (box, features) in enumerate(zip(candidates, all_features, strict=True))
            if box.score < config.high_confidence_score
        }
        uncertain_images = [images[index] for index in uncertain_boxes]
        scores = self._networks.score_boxes(uncertain_images, list(uncertain_boxes.values()))
        crop_scores = dict(zip(uncertain_boxes, scores, strict=True))

        boxes = []
        for index, (box, features) in enumerate(zip(candidates, all_features, strict=True)):
            proposal_score = box.score
            crop_score = crop_scores.get(index, proposal_score)
            if _is_rolled(features.box, box):
                proposal_score = max(proposal_score, crop_score - config.rolled_score_margin)
            score = config.proposal_weight * proposal_score + config.crop_weight * crop_score
            adjustment = np.interp(features.face_logit, config.face_logits, config.face_adjustments)
            boxes.append(features.box.with_score(score + float(adjustment)))
        return boxes

    def _penalize_animals(self, pairs: Sequence[tuple[FaceBox, CropFeatures]]) -> list[FaceBox]:
        """Lower the score of each box in one image that the crop network takes for an animal."""
        config = self._config
        people = [
            box
            for box, features in pairs
            if box.score > config.min_person_score and features.animal_logit < 0
        ]
        boxes = []
        for box, features in pairs:
            excess = features.animal_logit - config.max_animal_logit
            if excess > 0 and count_similar_sizes(box, people) >= config.min_group_size:
                excess -= config.animal_group_margin
            boxes.append(box.with_score(box.score - config.animal_penalty * max(excess, 0)))
        return boxes


def _is_rolled(box: FaceBox, proposal: FaceBox) -> bool:
    return abs(math.remainder(box.roll - proposal.roll, math.tau)) > _MAX_YUNET_ROLL


def _select_candidates(
    proposals: Sequence[FaceBox], known_boxes: Sequence[FaceBox]
) -> list[FaceBox]:
    """Drop known faces, and keep the best proposal of each face per half radian of roll."""
    proposals_by_roll = defaultdict(list)
    for proposal in proposals:
        if not any(map(proposal.overlaps, known_boxes)):
            proposals_by_roll[round(2 * proposal.roll)].append(proposal)
    return [box for group in proposals_by_roll.values() for box in non_max_suppression(group)]
