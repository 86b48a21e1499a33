"""The 68 facial landmarks in dlib's order, selected from Face Mesh's 468 points."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from agecam.core.geometry import FaceBox
from agecam.core.transforms import (
    Images,
    broadcast_images,
    project_points_to_crop,
    transform_points,
    warp_crop,
)
from agecam.inference.runtime import Network

# The crop that Face Mesh was trained on: side length in pixels, and in face sizes.
_CROP_SIZE = 192
_CROP_SCALE = 1.5
_MESH_POINT_COUNT = 468
_BATCH_SIZE = 8
# On a face of fewer pixels, Face Mesh is no more accurate than the mean landmarks.
_MIN_FACE_SIZE = 28

# fmt: off
# The index in the mesh of each landmark.
_MESH_INDICES = [
    127, 234, 177, 215, 172, 136, 149, 148, 152, 377, 378, 365, 397, 435, 401, 454, 356,  # jaw
    70, 63, 105, 66, 107, 336, 296, 334, 293, 300,  # brows
    168, 197, 5, 4, 75, 97, 2, 326, 305,  # nose
    33, 160, 158, 133, 153, 144, 362, 385, 387, 263, 373, 380,  # eyes
    61, 39, 37, 0, 267, 269, 291, 405, 314, 17, 84, 181, 78, 82, 13, 312, 308, 317, 14, 87,  # lips
]
# The index of each landmark's counterpart on the other side of the face.
FLIP_INDICES = np.array([
    *range(16, -1, -1), *range(26, 16, -1), 27, 28, 29, 30, 35, 34, 33, 32, 31,
    45, 44, 43, 42, 47, 46, 39, 38, 37, 36, 41, 40,
    54, 53, 52, 51, 50, 49, 48, 59, 58, 57, 56, 55, 64, 63, 62, 61, 60, 67, 66, 65,
])
# The mean over All-Age-Faces and its mirror image, in percent of the face's box.
_MEAN_LANDMARKS = np.array([
    (6, 34), (6, 43), (8, 61), (10, 69), (15, 81), (20, 87), (31, 96), (42, 101), (50, 102),
    (58, 101), (69, 96), (80, 87), (85, 81), (90, 69), (92, 61), (94, 43), (94, 34), (14, 23),
    (18, 19), (24, 17), (32, 17), (41, 19), (59, 19), (68, 17), (76, 17), (82, 19), (86, 23),
    (50, 30), (50, 40), (50, 49), (50, 55), (42, 60), (45, 62), (50, 63), (55, 62), (58, 60),
    (22, 32), (26, 30), (33, 30), (39, 34), (33, 35), (27, 35), (61, 34), (67, 30), (74, 30),
    (78, 32), (73, 35), (67, 35), (34, 75), (40, 71), (45, 70), (50, 71), (55, 70), (60, 71),
    (66, 75), (59, 81), (55, 83), (50, 83), (45, 83), (41, 81), (36, 75), (46, 75), (50, 75),
    (54, 75), (64, 75), (54, 77), (50, 77), (46, 77),
])
# fmt: on


@dataclass(frozen=True, slots=True)
class Landmarks:
    """The landmarks of one face.

    Attributes:
        points: float32 array of shape (68, 2), in image pixels.
    """

    points: np.ndarray

    def warp_to(self, old_box: FaceBox, new_box: FaceBox) -> Landmarks:
        """Return these landmarks after their face has moved from `old_box` to `new_box`."""
        normalized = project_points_to_crop(self.points, old_box, crop_size=1, crop_scale=1)
        points = transform_points(normalized, new_box.get_crop_to_image_matrix(1, 1))
        return Landmarks(points)


class LandmarkModel:
    """Runs MediaPipe's Face Mesh network. Any thread may call it."""

    def __init__(self, network: Network) -> None:
        self._network = network

    def predict(self, images: Images, boxes: Sequence[FaceBox]) -> list[Landmarks]:
        """Predict the landmarks of each box, in one uint8 BGR image or in one image per box.

        The mean landmarks are used for a face that is too small, or that the network rejects.
        """
        box_images = broadcast_images(images, len(boxes))
        eligible_indices = [index for index, box in enumerate(boxes) if box.size >= _MIN_FACE_SIZE]
        predicted_points = {}
        for batch in itertools.batched(eligible_indices, _BATCH_SIZE):
            # MediaPipe does not supersample its crops.
            crops = [
                warp_crop(box_images[index], boxes[index], _CROP_SIZE, _CROP_SCALE, max_samples=1)
                for index in batch
            ]
            meshes, presence_logits = self._network.run(bgr=np.array(crops))
            crop_points = meshes.reshape(-1, _MESH_POINT_COUNT, 3)[:, _MESH_INDICES, :2]
            for index, points, logit in zip(batch, crop_points, presence_logits.flat, strict=True):
                if logit > 0:
                    matrix = boxes[index].get_crop_to_image_matrix(_CROP_SIZE, _CROP_SCALE)
                    predicted_points[index] = transform_points(points, matrix)
        return [
            Landmarks(
                predicted_points[index] if index in predicted_points else get_mean_landmarks(box)
            )
            for index, box in enumerate(boxes)
        ]


def flip_crop_and_landmarks(crop: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mirror a square crop horizontally, with its landmarks of shape (68, 2) in crop pixels."""
    flipped_points = points * (-1, 1) + (len(crop), 0)
    return cv2.flip(crop, 1), flipped_points[FLIP_INDICES].astype(np.float32)


def get_mean_landmarks(box: FaceBox) -> np.ndarray:
    """Return the mean face's landmarks inside `box`, as float32 of shape (68, 2)."""
    return transform_points(_MEAN_LANDMARKS / 100, box.get_crop_to_image_matrix(1, 1))
