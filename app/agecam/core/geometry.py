"""Face boxes, and the algorithms that compare, merge and match boxes."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter, itemgetter

import numpy as np

# Two boxes whose centers are closer than this many face sizes cover the same face.
MAX_OVERLAP_DISTANCE = 0.45
_MAX_SIMILAR_SIZE_RATIO = 1.6


@dataclass(frozen=True, slots=True)
class FaceBox:
    """A rotated square that covers a face from brow to chin.

    Attributes:
        x: Horizontal position of the center, in pixels from the image's left edge.
        y: Vertical position of the center, in pixels from the image's top edge.
        size: Side length in pixels. It is the unit called "face size" throughout the pipeline.
        roll: Clockwise in-plane rotation, in radians.
        score: Detection logit.
        yaw: Head rotation, from 0 (frontal) to 1 (full profile, either side).
        pitch: Downward tilt of the head as the camera sees it, in radians.
    """

    x: float
    y: float
    size: float
    roll: float = 0.0
    score: float = 0.0
    yaw: float = 0.0
    pitch: float = 0.0

    # The next three methods run many times per frame, and `dataclasses.replace` is much slower.

    def scale_by(self, factor: float) -> FaceBox:
        """Return this box in an image that is `factor` times as large."""
        x, y, size = self.x * factor, self.y * factor, self.size * factor
        return FaceBox(x, y, size, self.roll, self.score, self.yaw, self.pitch)

    def translate_by(self, dx: float, dy: float) -> FaceBox:
        """Return this box moved by `dx` and `dy` pixels."""
        x, y = self.x + dx, self.y + dy
        return FaceBox(x, y, self.size, self.roll, self.score, self.yaw, self.pitch)

    def with_score(self, score: float) -> FaceBox:
        """Return this box with another detection logit."""
        return FaceBox(self.x, self.y, self.size, self.roll, score, self.yaw, self.pitch)

    def compute_distance(self, other: FaceBox) -> float:
        """Return the distance between the centers, divided by the larger box's size."""
        return math.hypot(self.x - other.x, self.y - other.y) / max(self.size, other.size)

    def overlaps(self, other: FaceBox) -> bool:
        """Return whether both boxes are close enough to cover the same face."""
        return self.compute_distance(other) < MAX_OVERLAP_DISTANCE

    def to_xyxy(self) -> tuple[float, float, float, float]:
        """Return left, top, right and bottom, ignoring roll."""
        radius = self.size / 2
        return self.x - radius, self.y - radius, self.x + radius, self.y + radius

    def to_xywh(self, image_width: int, image_height: int) -> tuple[int, int, int, int]:
        """Return left, top, width and height in whole pixels, clipped to the image."""
        left, top, right, bottom = map(round, self.to_xyxy())
        left = min(max(left, 0), image_width - 1)
        top = min(max(top, 0), image_height - 1)
        width = max(min(right, image_width) - left, 1)
        height = max(min(bottom, image_height) - top, 1)
        return left, top, width, height

    def compute_visible_fraction(self, image_width: int, image_height: int) -> float:
        """Return the fraction of this box's area that lies inside the image."""
        image_xyxy = (0, 0, image_width, image_height)
        return compute_intersection_area(self.to_xyxy(), image_xyxy) / self.size**2

    def get_crop_to_image_matrix(self, crop_size: int, crop_scale: float) -> np.ndarray:
        """Return the 2x3 affine matrix from an upright crop of this box to the image.

        Args:
            crop_size: Side length of the crop, in pixels.
            crop_scale: Side length of the area that the crop covers, in face sizes.
        """
        pixel_size = self.size * crop_scale / crop_size
        cos = pixel_size * math.cos(self.roll)
        sin = pixel_size * math.sin(self.roll)
        radius = crop_size / 2
        return np.array(
            [[cos, -sin, self.x - radius * (cos - sin)], [sin, cos, self.y - radius * (sin + cos)]]
        )


def transform_box(box: FaceBox, matrix: np.ndarray) -> FaceBox:
    """Apply a 2x3 similarity transform to a box's center, size and roll."""
    (a, b, offset_x), (c, d, offset_y) = matrix.tolist()
    return FaceBox(
        x=a * box.x + b * box.y + offset_x,
        y=c * box.x + d * box.y + offset_y,
        size=box.size * math.hypot(a, c),
        roll=math.remainder(box.roll + math.atan2(c, a), math.tau),
        score=box.score,
        yaw=box.yaw,
        pitch=box.pitch,
    )


def compute_intersection_area(first_xyxy: Sequence[float], second_xyxy: Sequence[float]) -> float:
    """Return the area shared by two rectangles, each given as (left, top, right, bottom)."""
    width = min(first_xyxy[2], second_xyxy[2]) - max(first_xyxy[0], second_xyxy[0])
    height = min(first_xyxy[3], second_xyxy[3]) - max(first_xyxy[1], second_xyxy[1])
    return max(width, 0) * max(height, 0)


def compute_iou(first_xyxy: Sequence[float], second_xyxy: Sequence[float]) -> float:
    """Return the intersection over union of two rectangles, or 0 if either is empty."""
    intersection = compute_intersection_area(first_xyxy, second_xyxy)
    if intersection == 0:
        return 0.0
    total_area = sum(
        (right - left) * (bottom - top) for left, top, right, bottom in (first_xyxy, second_xyxy)
    )
    return intersection / (total_area - intersection)


def non_max_suppression(
    boxes: Iterable[FaceBox], known_boxes: Sequence[FaceBox] = ()
) -> list[FaceBox]:
    """Keep the highest-scoring box of each face.

    Args:
        boxes: Candidates, in any order.
        known_boxes: Faces to exclude. They suppress every candidate that they overlap.

    Returns:
        The remaining candidates, by descending score.
    """
    kept_boxes = list(known_boxes)
    for box in sorted(boxes, key=attrgetter("score"), reverse=True):
        if not any(map(box.overlaps, kept_boxes)):
            kept_boxes.append(box)
    return kept_boxes[len(known_boxes) :]


def count_similar_sizes(box: FaceBox, boxes: Iterable[FaceBox]) -> int:
    """Return how many other faces in `boxes` are about as large, and so as distant, as `box`."""
    return sum(
        1 / _MAX_SIMILAR_SIZE_RATIO < other.size / box.size < _MAX_SIMILAR_SIZE_RATIO
        and not box.overlaps(other)
        for other in boxes
    )


def cluster_boxes(
    centers: np.ndarray, sizes: np.ndarray, weights: np.ndarray
) -> Iterator[tuple[int, np.ndarray]]:
    """Group a detector's per-anchor boxes by face, for weighted box merging.

    Args:
        centers: Complex array of shape (N,), holding x + iy.
        sizes: Positive array of shape (N,).
        weights: Positive array of shape (N,).

    Yields:
        For each face, the index of its heaviest box, and a copy of `weights` that is zero outside
        the cluster. Every box belongs to exactly one cluster.
    """
    remaining_weights = weights
    while remaining_weights.any():
        best_index = int(remaining_weights.argmax())
        distances = np.abs(centers - centers[best_index])
        cluster_weights = remaining_weights * (distances < MAX_OVERLAP_DISTANCE * sizes[best_index])
        remaining_weights = remaining_weights - cluster_weights
        yield best_index, cluster_weights


def match_greedily[Left: Hashable, Right: Hashable](
    candidates: Iterable[tuple[float, Left, Right]],
) -> dict[Left, Right]:
    """Match two sets one to one, taking the pairs with the lowest cost first.

    Args:
        candidates: (cost, left key, right key) for each allowed pair. Ties keep this order.

    Returns:
        The right key of each matched left key.
    """
    matches: dict[Left, Right] = {}
    matched_right_keys: set[Right] = set()
    for _, left_key, right_key in sorted(candidates, key=itemgetter(0)):
        if left_key not in matches and right_key not in matched_right_keys:
            matches[left_key] = right_key
            matched_right_keys.add(right_key)
    return matches
