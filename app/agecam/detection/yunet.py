"""YuNet (Wu, Peng and Yu): fast and accurate on small, masked and profile faces.

It does not estimate roll, and misses faces that are rotated by more than about 30 degrees.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np

from agecam.core.geometry import MAX_OVERLAP_DISTANCE, FaceBox, cluster_boxes, transform_box
from agecam.detection.preprocessing import DetectorInput
from agecam.inference.runtime import Network

_STRIDES = (8, 16, 32)
# Per anchor: class logit, objectness logit, center (2), log size (2) and five keypoints (10).
_CHANNEL_COUNT = 16
# Anchors are merged with weight probability ** this: confident anchors localize best.
_WEIGHT_EXPONENT = 8
_MIN_WEIGHT = 1e-20  # Avoids a division by zero in a crop without a face.
_MAX_PROBABILITY = 0.999

# A FaceBox is BlazeFace's square. These coefficients convert YuNet's box to it, and were fitted by
# least squares on faces that both networks detect.
_VERTICAL_OFFSET = 0.02  # In face sizes.
_KEYPOINT_WEIGHT = 0.84  # How far the center follows the eyes and mouth as the head turns.
_YAW_PER_NOSE_OFFSET = 5.9


class YuNet:
    """Runs the YuNet network and decodes its output. Any thread may call it."""

    def __init__(self, network: Network) -> None:
        self._network = network

    def detect(self, detector_input: DetectorInput, threshold: float) -> list[FaceBox]:
        """Detect the faces whose logit exceeds `threshold` in a batch of one image.

        Returns:
            The boxes in the original image's coordinates.
        """
        images, (matrix,) = detector_input
        (outputs,) = self._run_network(images)
        probabilities = _compute_probabilities(outputs)
        (indices,) = np.nonzero(probabilities > _to_probability(threshold))
        if len(indices) == 0:
            return []
        probabilities = probabilities[indices]
        anchors = _build_anchors(*images.shape[1:3])
        predictions = _decode_anchors(outputs[:, indices], anchors[:, indices])

        centers = predictions[0] + 1j * predictions[1]
        clusters = cluster_boxes(centers, predictions[2], probabilities**_WEIGHT_EXPONENT)
        best_indices, weights = map(np.array, zip(*clusters, strict=True))
        merged_rows = weights @ predictions.T / weights.sum(axis=1, keepdims=True)
        boxes = map(_convert_to_box, merged_rows.tolist(), probabilities[best_indices].tolist())
        return [transform_box(box, matrix) for box in boxes]

    def detect_at_center(
        self, crops: DetectorInput, threshold: float, max_distance: float
    ) -> list[FaceBox | None]:
        """Detect the best face within `max_distance` pixels of the center of each square crop.

        Returns:
            For each crop, a box in the original image's coordinates, or None if no face there has
            a logit above `threshold`.
        """
        images, matrices = crops
        crop_size = images.shape[1]
        outputs = self._run_network(images).transpose(1, 0, 2)
        predictions = _decode_anchors(outputs, _build_anchors(crop_size, crop_size)[:, None])
        centers = predictions[0] + 1j * predictions[1]
        is_central = np.abs(centers - crop_size / 2 * (1 + 1j)) < max_distance
        probabilities = _compute_probabilities(outputs) * is_central

        best_anchors = (np.arange(len(images)), probabilities.argmax(axis=1))
        distances = np.abs(centers - centers[best_anchors][:, None])
        is_merged = distances < MAX_OVERLAP_DISTANCE * predictions[2][best_anchors][:, None]
        weights = probabilities**_WEIGHT_EXPONENT * is_merged + _MIN_WEIGHT
        merged_rows = ((predictions * weights).sum(axis=2) / weights.sum(axis=1)).T
        min_probability = _to_probability(threshold)
        return [
            transform_box(_convert_to_box(row, probability), matrix)
            if probability > min_probability
            else None
            for row, probability, matrix in zip(
                merged_rows.tolist(), probabilities[best_anchors].tolist(), matrices, strict=True
            )
        ]

    def _run_network(self, images: np.ndarray) -> np.ndarray:
        """Return the outputs of all strides, with shape (N, 16, anchor count)."""
        levels = self._network.run(bgr=images)
        flat_levels = [level.reshape(len(images), _CHANNEL_COUNT, -1) for level in levels]
        return np.concatenate(flat_levels, axis=2)


@functools.lru_cache(16)
def _build_anchors(height: int, width: int) -> np.ndarray:
    """Return a float32 array of shape (3, anchor count), with rows x, y and stride."""
    grids = []
    for stride in _STRIDES:
        y, x = np.mgrid[:height:stride, :width:stride].reshape(2, -1)
        grids.append(np.stack([x, y, np.full_like(x, stride)]))
    return np.concatenate(grids, axis=1).astype(np.float32)


def _to_probability(logit: float) -> float:
    return 1 / (1 + math.exp(-logit))


def _compute_probabilities(outputs: np.ndarray) -> np.ndarray:
    """Return the geometric mean of the class and objectness probabilities of outputs (16, ...)."""
    class_inverse, objectness_inverse = 1 + np.exp(-outputs[:2].clip(-30, 15))
    return np.asarray(1 / np.sqrt(class_inverse * objectness_inverse))


def _decode_anchors(outputs: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Convert outputs (16, ...) to pixels: x, y, size, an unused row, and five keypoints."""
    anchor_x, anchor_y, strides = anchors
    predictions: np.ndarray = outputs[2:] * strides
    predictions[0::2] += anchor_x
    predictions[1::2] += anchor_y
    predictions[2] = np.exp((outputs[4] + outputs[5]) / 2) * strides
    return predictions


def _convert_to_box(prediction: Sequence[float], probability: float) -> FaceBox:
    """Convert one column of `_decode_anchors` to BlazeFace's square."""
    x, y, size, _, *keypoints = prediction
    right_eye_x, left_eye_x, nose_x, right_lip_x, left_lip_x = keypoints[0::2]
    features_x = (right_eye_x + left_eye_x + right_lip_x + left_lip_x) / 4
    probability = min(probability, _MAX_PROBABILITY)
    return FaceBox(
        x=x + _KEYPOINT_WEIGHT * (features_x - x),
        y=y + _VERTICAL_OFFSET * size,
        size=size,
        score=math.log(probability / (1 - probability)),
        yaw=min(_YAW_PER_NOSE_OFFSET * abs(nose_x - features_x) / size, 1.0),
    )
