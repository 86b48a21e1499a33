"""Run the detection networks on whole images and on crops. `FaceDetector` decides when."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from agecam.core.geometry import MAX_OVERLAP_DISTANCE, FaceBox
from agecam.core.transforms import Images, broadcast_images, warp_crop
from agecam.detection.blazeface import BlazeFace
from agecam.detection.crop_network import CropFeatures, CropNetwork
from agecam.detection.preprocessing import DetectorInput, letterbox_image, split_into_tiles
from agecam.detection.yunet import YuNet
from agecam.inference import registry
from agecam.inference.runtime import InferenceRuntime

# Lowest logit that is decoded in a crop, and the score of a crop without a face.
_NO_FACE_SCORE = -2.0
# Crops per network call, which bounds the memory that a crowd needs.
_CROP_BATCH_SIZE = 16


class CropSpec(NamedTuple):
    """How to search a crop around a box.

    Attributes:
        size: Side length of the crop, in pixels.
        scale: Side length of the area that it covers, in face sizes.
        threshold: Minimum logit of a detection.
        max_distance: Maximum distance of a detection from the box, in face sizes.
    """

    size: int
    scale: float
    threshold: float = _NO_FACE_SCORE
    max_distance: float = MAX_OVERLAP_DISTANCE


# Shows every face upright and at one size, so that the final box does not depend on which search
# proposed it. The age and gender models are trained on boxes from this crop.
FACE_CROP = CropSpec(size=64, scale=1.6)
# Includes hair and shoulders, which identify a masked or blurred face as a face.
CONTEXT_CROP = CropSpec(size=96, scale=3.2)
_SCORING_CROP = CropSpec(size=96, scale=2.0)


class DetectionNetworks:
    """YuNet, BlazeFace and the crop network on one device. Any thread may call them.

    Images are uint8 BGR arrays, and boxes are in their pixel coordinates.
    """

    def __init__(self, runtime: InferenceRuntime) -> None:
        self._yunet = YuNet(runtime.load_network(registry.YUNET_PATH))
        self._blazeface = BlazeFace(runtime.load_network(registry.BLAZEFACE_PATH))
        self._crop_network = CropNetwork(runtime.load_network(registry.CROP_NETWORK_PATH))

    def propose_faces(
        self,
        image: np.ndarray,
        scale: float,
        threshold: float,
        quarter_turns: int = 0,
        border: int = 0,
    ) -> list[FaceBox]:
        """Run YuNet on a whole image. It detects faces of 10 to 300 px after scaling.

        Args:
            image: The image to search.
            scale: Resize factor.
            threshold: Minimum logit.
            quarter_turns: Clockwise quarter turns of the faces to search for.
            border: Margin in scaled pixels, without which a face that fills the image is missed.

        Returns:
            Proposals. A face where tiles overlap may have more than one.
        """
        proposals = []
        for tile in split_into_tiles(letterbox_image(image, scale, quarter_turns, border)):
            proposals += self._yunet.detect(tile, threshold)
        return proposals

    def propose_rolled_faces(
        self, image: np.ndarray, scale: float, threshold: float
    ) -> list[FaceBox]:
        """Run BlazeFace on a whole image, for faces of 12 to 80 px with a roll up to 90 degrees."""
        return self._blazeface.detect(letterbox_image(image, scale), threshold)[0]

    def verify_boxes(
        self, images: Images, boxes: Sequence[FaceBox], crop: CropSpec = FACE_CROP
    ) -> list[FaceBox | None]:
        """Run YuNet on a crop of each box, and return its best face or None. Roll is kept."""
        max_distance = crop.max_distance * crop.size / crop.scale
        detections = []
        for crops in _iterate_crop_batches(images, boxes, crop):
            detections += self._yunet.detect_at_center(crops, crop.threshold, max_distance)
        return detections

    def score_boxes(self, images: Images, boxes: Sequence[FaceBox]) -> list[float]:
        """Return YuNet's score for a mirrored crop of each box.

        Its errors are less correlated with those of YuNet's proposal than an unmirrored crop's.
        """
        crop = _SCORING_CROP
        max_distance = crop.max_distance * crop.size / crop.scale
        scores = []
        for crops in _iterate_crop_batches(images, boxes, crop):
            mirrored = crops._replace(images=np.array([cv2.flip(item, 1) for item in crops.images]))
            detections = self._yunet.detect_at_center(mirrored, crop.threshold, max_distance)
            scores += [box.score if box else _NO_FACE_SCORE for box in detections]
        return scores

    def refine_boxes(
        self, images: Images, boxes: Sequence[FaceBox], crop: CropSpec = FACE_CROP
    ) -> list[FaceBox | None]:
        """Run BlazeFace on a crop of each box, and return the nearest face or None."""
        detections = []
        for crops in _iterate_crop_batches(images, boxes, crop):
            detections += self._blazeface.detect(crops, crop.threshold, is_face_crop=True)
        nearest_boxes: list[FaceBox | None] = []
        for box, candidates in zip(boxes, detections, strict=True):
            nearest = min(candidates, key=box.compute_distance, default=None)
            is_near = nearest is not None and nearest.compute_distance(box) < crop.max_distance
            nearest_boxes.append(nearest if is_near else None)
        return nearest_boxes

    def compute_features(self, images: Images, boxes: Sequence[FaceBox]) -> list[CropFeatures]:
        """Run the crop network on each box."""
        return self._crop_network.compute_features(images, boxes)


def _iterate_crop_batches(
    images: Images, boxes: Sequence[FaceBox], crop: CropSpec
) -> Iterator[DetectorInput]:
    pairs = zip(broadcast_images(images, len(boxes)), boxes, strict=True)
    for batch in itertools.batched(pairs, _CROP_BATCH_SIZE):
        crops = [warp_crop(image, box, crop.size, crop.scale) for image, box in batch]
        matrices = [box.get_crop_to_image_matrix(crop.size, crop.scale) for _, box in batch]
        yield DetectorInput(np.array(crops), np.array(matrices))
