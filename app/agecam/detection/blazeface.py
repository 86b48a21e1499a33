"""MediaPipe's BlazeFace: localizes precisely, estimates roll, and detects rotated faces."""

import math

import numpy as np

from agecam.core.geometry import FaceBox, cluster_boxes, transform_box
from agecam.detection.preprocessing import DetectorInput
from agecam.inference.runtime import Network

_STRIDE = 4
# In a crop of one face, a detection this far below the best logit is part of that face or its hair.
_MAX_LOGIT_GAP = 1.5


class BlazeFace:
    """Runs the BlazeFace network and decodes its output. Any thread may call it."""

    def __init__(self, network: Network) -> None:
        self._network = network

    def detect(
        self, detector_input: DetectorInput, threshold: float, is_face_crop: bool = False
    ) -> list[list[FaceBox]]:
        """Detect faces whose logit exceeds `threshold`.

        Args:
            detector_input: The batch.
            threshold: Minimum logit.
            is_face_crop: Whether each image is a crop around one face. If so, negative logits far
                below that image's best are dropped.

        Returns:
            For each image of the batch, its boxes in the original image's coordinates.
        """
        images, matrices = detector_input
        batch_offsets, batch_logits = self._network.run(bgr=images)
        detections = []
        for offsets, (logits,), matrix in zip(batch_offsets, batch_logits, matrices, strict=True):
            min_logit = threshold
            if is_face_crop:
                min_logit = max(threshold, min(float(logits.max()) - _MAX_LOGIT_GAP, 0))
            boxes = _decode_boxes(offsets, logits, min_logit)
            detections.append([transform_box(box, matrix) for box in boxes])
        return detections


def _decode_boxes(offsets: np.ndarray, logits: np.ndarray, threshold: float) -> list[FaceBox]:
    """Merge per-anchor offsets (16, rows, columns) into one box per face, in input coordinates."""
    rows, columns = np.nonzero(logits > threshold)
    if len(rows) == 0:
        return []
    scores = logits[rows, columns]
    predictions = offsets[:, rows, columns].astype(np.float64)
    sizes = np.maximum(predictions[2], 1)
    predictions[0::2] += (columns + 0.5) * _STRIDE
    predictions[1::2] += (rows + 0.5) * _STRIDE
    # Points are complex numbers, so that a rotation is one multiplication.
    points = predictions[0::2] + 1j * predictions[1::2]

    boxes = []
    for best_index, cluster_weights in cluster_boxes(points[0], sizes, 1 / (1 + np.exp(-scores))):
        weights = cluster_weights / cluster_weights.sum()
        merged_points = (points @ weights).tolist()
        center, _, right_eye, left_eye, nose, mouth, right_ear, left_ear = merged_points
        size = float(sizes @ weights)
        # The eye line gives a frontal face's roll, and the eye-to-mouth line a profile's.
        x_axis = left_eye - right_eye - 1j * (mouth - (left_eye + right_eye) / 2)
        nose_vector = nose - (left_ear + right_ear) / 2
        nose_offset = (nose_vector * x_axis.conjugate()).real / (abs(x_axis) or 1)
        box = FaceBox(
            x=center.real,
            y=center.imag,
            size=size,
            roll=math.atan2(x_axis.imag, x_axis.real),
            score=float(scores[best_index]),
            yaw=min(2 * abs(nose_offset) / size, 1.0),
        )
        boxes.append(box)
    return boxes
