"""The crop network: a face score, a precise box and an appearance embedding from one small crop.

The embedding describes hair, face and collar well enough to tell apart the few people in one scene.
It is not trained on identities, is kept only while a track is active, and is never exposed.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from agecam.core.geometry import FaceBox
from agecam.core.transforms import Images, broadcast_images, warp_crop
from agecam.inference.runtime import Network

# Side length of the network's input, in pixels and in face sizes.
CROP_SIZE = 64
CROP_SCALE = 2.0
_BATCH_SIZE = 16


class CropFeatures(NamedTuple):
    """The network's outputs for one box.

    Attributes:
        embedding: float32 unit vector of shape (64,).
        face_logit: Log odds that the crop is centered on a human face.
        animal_logit: Log odds that it shows an animal. Unlike `face_logit`, it tells a dog from a
            hidden or blurred face.
        box: Center, size, roll, yaw and pitch of that face, with the input box's score. The input
            may be off by about 0.2 face sizes, 25% of its size and 50 degrees.
    """

    embedding: np.ndarray
    face_logit: float
    animal_logit: float
    box: FaceBox


class CropNetwork:
    """Runs the crop network. Any thread may call it."""

    def __init__(self, network: Network) -> None:
        self._network = network

    def compute_features(self, images: Images, boxes: Sequence[FaceBox]) -> list[CropFeatures]:
        """Return the features of each box, in one uint8 BGR image or in one image per box."""
        features: list[CropFeatures] = []
        pairs = zip(broadcast_images(images, len(boxes)), boxes, strict=True)
        for batch in itertools.batched(pairs, _BATCH_SIZE):
            crops = [
                warp_crop(image, box, CROP_SIZE, CROP_SCALE, cv2.BORDER_CONSTANT)
                for image, box in batch
            ]
            embeddings, *logits, poses = self._network.run(bgr=np.array(crops))
            aligned_boxes = map(_decode_pose, (box for _, box in batch), poses.tolist())
            features += map(
                CropFeatures, embeddings, *(item.tolist() for item in logits), aligned_boxes
            )
        return features


def _decode_pose(box: FaceBox, pose: Sequence[float]) -> FaceBox:
    """Convert one row of the pose head, which is relative to `box`, to image coordinates."""
    x, y, log_size, roll, yaw, pitch = pose
    cos, sin = math.cos(box.roll), math.sin(box.roll)
    return FaceBox(
        x=box.x + box.size * (cos * x - sin * y),
        y=box.y + box.size * (sin * x + cos * y),
        size=box.size * math.exp(log_size),
        roll=math.remainder(box.roll + roll, math.tau),
        score=box.score,
        yaw=min(max(yaw, 0.0), 1.0),
        pitch=pitch,
    )
