"""Recall, IDF1 and visit count on synthetic clips."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import lap
import numpy as np

from agecam.tracking.config import LOST_TRACK_TIMEOUT_SECONDS
from benchmarks.accuracy.baselines import Detections
from benchmarks.accuracy.clips import get_truth_path

# A face with a smaller visible fraction is neither required nor penalized.
_MIN_VISIBLE_FRACTION = 0.7
# A detection matches a face if its center is closer than this many face sizes.
_MAX_MATCH_DISTANCE = 0.5
# Shorter tracks and appearances are not counted as visits, as in the visit log.
_MIN_VISIT_SECONDS = 0.5

# A person's ID, and how often that person has returned after the lost-track timeout.
_Appearance = tuple[int, int]


@dataclass
class TrackingScore:
    """Counts over any number of clips.

    Attributes:
        truth_count: Required faces, summed over frames.
        detection_count: Reported faces, except those on optional ones.
        match_count: Required faces that have a detection.
        identity_match_count: Matches under the best one-to-one map of appearances to tracks.
        appearance_count: True visits.
        visit_count: Reported visits.
    """

    truth_count: int = 0
    detection_count: int = 0
    match_count: int = 0
    identity_match_count: int = 0
    appearance_count: int = 0
    visit_count: int = 0

    @property
    def recall(self) -> float:
        """Fraction of the required faces that were reported."""
        return self.match_count / self.truth_count

    @property
    def idf1(self) -> float:
        """Identity F1 score (Ristani et al., 2016), from 0 to 1."""
        return 2 * self.identity_match_count / (self.truth_count + self.detection_count)

    def format_cell(self) -> str:
        """Return recall, IDF1 and visits per true appearance."""
        visit_ratio = self.visit_count / self.appearance_count
        return f"{self.recall:.1%}, {100 * self.idf1:.1f}, {visit_ratio:.2f}"

    def add_clip(
        self, truths: Sequence[np.ndarray], detections: Sequence[np.ndarray], fps: int
    ) -> None:
        """Score one clip.

        Args:
            truths: For each frame, an array with one `GroundTruth` per row.
            detections: For each frame, an array with rows of track ID, x, y and size.
            fps: Frame rate of the clip.
        """
        pair_lengths = Counter[tuple[_Appearance, int]]()
        appearance_lengths = Counter[_Appearance]()
        track_lengths = Counter[int]()
        return_counts = Counter[int]()
        last_indices: dict[int, int] = {}
        for index, (faces, boxes) in enumerate(zip(truths, detections, strict=True)):
            person_ids, track_ids, is_match = self._add_frame(faces, boxes)
            track_lengths.update(boxes[:, 0].astype(int).tolist())
            for person_id, row in zip(person_ids.tolist(), is_match, strict=True):
                if index - last_indices.get(person_id, index) > LOST_TRACK_TIMEOUT_SECONDS * fps:
                    return_counts[person_id] += 1
                last_indices[person_id] = index
                appearance = (person_id, return_counts[person_id])
                appearance_lengths[appearance] += 1
                pair_lengths.update((appearance, track) for track in track_ids[row].tolist())

        if pair_lengths:
            overlaps = [
                [pair_lengths[appearance, track_id] for track_id in track_lengths]
                for appearance in appearance_lengths
            ]
            self.identity_match_count += _maximize_assignment(np.array(overlaps))
        min_length = _MIN_VISIT_SECONDS * fps
        self.appearance_count += sum(length > min_length for length in appearance_lengths.values())
        self.visit_count += sum(length > min_length for length in track_lengths.values())

    def _add_frame(
        self, faces: np.ndarray, boxes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Count one frame, and return its person IDs, track IDs and their boolean match matrix."""
        faces = faces[faces[:, 4] > 0]
        distances = np.linalg.norm(faces[:, None, 1:3] - boxes[:, 1:3], axis=2) / faces[:, 3:4]
        is_required = faces[:, 4] >= _MIN_VISIBLE_FRACTION
        nearest_required = distances[is_required].min(axis=0, initial=_MAX_MATCH_DISTANCE)
        is_scored = ~(distances[~is_required] < nearest_required).any(axis=0)
        is_match = distances[is_required][:, is_scored] <= _MAX_MATCH_DISTANCE
        self.truth_count += int(is_required.sum())
        self.detection_count += int(is_scored.sum())
        self.match_count += _maximize_assignment(is_match)
        return faces[is_required, 0].astype(int), boxes[is_scored, 0].astype(int), is_match


def score_clips(clip_paths: Sequence[Path], detections: Detections, fps: int) -> TrackingScore:
    """Score one program's detections on clips of the same frame rate."""
    score = TrackingScore()
    for path in clip_paths:
        truths = [np.array(faces) for faces in json.loads(get_truth_path(path).read_text())]
        boxes = [
            np.array(detections.get((str(path), index), [])).reshape(-1, 4)
            for index in range(len(truths))
        ]
        score.add_clip(truths, boxes, fps)
    return score


def _maximize_assignment(weights: np.ndarray) -> int:
    """Return the highest total weight of a one-to-one assignment of rows to columns."""
    if weights.size == 0:
        return 0
    cost, _, _ = lap.lapjv(-weights.astype(float), extend_cost=True)
    return round(-float(cost))
