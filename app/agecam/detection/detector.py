"""The face detector: which scales and orientations are searched, and what counts as a face."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from agecam.core.geometry import FaceBox, count_similar_sizes, non_max_suppression
from agecam.core.transforms import FACE_CROP_SCALE
from agecam.core.types import Frame
from agecam.detection.cascade import EDGE_BORDER, DetectionCascade, VerificationRequest
from agecam.detection.config import DetectorConfig
from agecam.detection.monochrome import restore_monochrome
from agecam.detection.networks import CropSpec, DetectionNetworks
from agecam.detection.scales import get_still_search_size
from agecam.inference.runtime import InferenceRuntime

# Searches of a whole portrait, in order. The second is for a face that is small in its image.
_PORTRAIT_CROPS = (
    CropSpec(size=96, scale=1.5, threshold=-1, max_distance=0.6),
    CropSpec(size=384, scale=1.5, threshold=-1, max_distance=0.6),
)
_PORTRAIT_FACE_CROP = CropSpec(size=64, scale=1.6, max_distance=0.6)
# An unconfirmed detection in a portrait is kept if it covers this fraction of the long side.
_MIN_PORTRAIT_FACE_FRACTION = 1 / 3

# The search for blurring enlarges a small still image by at most this factor.
_MAX_BLUR_STILL_SCALE = 1.25


class _StillSearch(NamedTuple):
    """A still image, the resize factor of its search, and its upright proposals."""

    frame: Frame
    scale: float
    request: VerificationRequest


class FaceDetector:
    """Detects faces in still images, and regions to blur. Any thread may call it.

    Images are uint8 BGR arrays of shape (height, width, 3), and boxes are in their pixels.

    Args:
        runtime: Selects the device that the networks run on.
        config: Thresholds. The defaults are used if it is None.

    Attributes:
        networks: The networks, for callers that choose their own crops.
        cascade: The steps of a search, from which the tracker composes its own.
    """

    def __init__(self, runtime: InferenceRuntime, config: DetectorConfig | None = None) -> None:
        self.config = config or DetectorConfig()
        self.networks = DetectionNetworks(runtime)
        self.cascade = DetectionCascade(self.networks, self.config)

    def detect(
        self, image: np.ndarray, roi: tuple[int, int, int, int] | None = None
    ) -> list[FaceBox]:
        """Detect the faces in a still image, or in its region (left, top, right, bottom)."""
        left, top, right, bottom = roi or (0, 0, image.shape[1], image.shape[0])
        ((_, boxes),) = self.detect_in_stills([Frame(image[top:bottom, left:right])])
        return [box.translate_by(left, top) for box in boxes]

    def detect_in_stills(self, frames: Sequence[Frame]) -> list[tuple[Frame, list[FaceBox]]]:
        """Detect the faces in still images that may have been decoded at a reduced size.

        The crops of all images share network calls, which matters on CUDA.

        Returns:
            For each image, the frame that the boxes refer to, and the boxes by descending score.
            The frame is decoded again at full resolution if it has a small face.
        """
        searches = list(map(self._search_upright_faces, frames))
        upright_faces = self.cascade.verify_batch([search.request for search in searches])
        requests = list(map(self._search_other_orientations, searches, upright_faces))
        rotated_faces = self.cascade.verify_batch(requests)

        results = []
        for search, upright, rotated in zip(searches, upright_faces, rotated_faces, strict=True):
            boxes = non_max_suppression(upright + rotated)
            threshold = search.request.threshold
            results.append((search.frame, self._filter_by_size(search.frame, boxes, threshold)))
        return results

    def detect_central_faces(self, portraits: Sequence[np.ndarray]) -> list[FaceBox]:
        """Return the face nearest the center of each image.

        If an image has no detectable face, its box covers the image and has a score of -inf.
        """
        image_boxes = [_get_image_box(portrait) for portrait in portraits]
        faces: dict[int, FaceBox] = {}
        for crop in _PORTRAIT_CROPS:
            pending = {index: box for index, box in enumerate(image_boxes) if index not in faces}
            coarse_boxes = self._refine_by_index(portraits, pending, crop)
            fine_boxes = self._refine_by_index(portraits, coarse_boxes, _PORTRAIT_FACE_CROP)
            for index, coarse_box in coarse_boxes.items():
                if index in fine_boxes and fine_boxes[index].score > 0:
                    faces[index] = fine_boxes[index]
                elif coarse_box.size > _MIN_PORTRAIT_FACE_FRACTION * image_boxes[index].size:
                    faces[index] = coarse_box

        boxes = []
        for index, image_box in enumerate(image_boxes):
            if index in faces:
                boxes.append(replace(faces[index], size=min(faces[index].size, image_box.size)))
            else:
                boxes.append(replace(image_box, size=image_box.size / FACE_CROP_SCALE))
        return boxes

    def preprocess_image(self, image: np.ndarray) -> np.ndarray:
        """Return the form of a frame that the steps of `cascade` take."""
        return restore_monochrome(image)

    def detect_blur_regions(self, frame: Frame) -> list[FaceBox]:
        """Detect everything that may be a face, favoring recall over precision.

        Every frame is searched in all four orientations, so coverage does not depend on the frame
        rate. The boxes are in the coordinates of `frame.pixels`.
        """
        config = self.config
        image = self.preprocess_image(frame.pixels)
        is_still = frame.time is None
        mean_side = math.sqrt(image.shape[0] * image.shape[1])
        if is_still:
            scale = min(math.sqrt(config.blur_still_pixels) / mean_side, _MAX_BLUR_STILL_SCALE)
            rotated_scale = scale / 2
        else:
            scale = min(math.sqrt(config.blur_video_pixels) / mean_side, 1)
            rotated_scale = scale / 3

        min_threshold = min(config.blur_thresholds)
        proposals = self.networks.propose_faces(image, scale, min_threshold, border=EDGE_BORDER)
        upright_boxes = self._select_blur_regions(proposals, mean_side)
        if is_still:
            # A mostly hidden face scores higher where its detail is lost.
            proposals = self.networks.propose_faces(image, rotated_scale, min_threshold)
            coarse_boxes = self._select_blur_regions(proposals, mean_side)
            upright_boxes += non_max_suppression(coarse_boxes, upright_boxes)

        threshold = config.blur_rotated_threshold
        proposals = self.cascade.propose_large_and_rolled_faces(image, scale) if is_still else []
        proposals += self.cascade.propose_rotated_faces(image, rotated_scale, threshold)
        other_boxes = [box for box in proposals if box.score > threshold]
        return upright_boxes + non_max_suppression(other_boxes, upright_boxes)

    def refine(self, image: np.ndarray, boxes: Sequence[FaceBox]) -> list[FaceBox | None]:
        """Estimate center, size and roll with BlazeFace, from a 64 px crop of each box.

        Returns:
            One box per input, or None where no face is near the input.
        """
        return self.networks.refine_boxes(image, boxes)

    def align_boxes(self, image: np.ndarray, boxes: Sequence[FaceBox]) -> list[FaceBox]:
        """Refine each box as the models expect, keeping the input where there is no face."""
        all_features = self.networks.compute_features(image, boxes)
        return [
            features.box if features.face_logit > self.config.min_aligned_logit else box
            for box, features in zip(boxes, all_features, strict=True)
        ]

    def _select_blur_regions(self, proposals: Sequence[FaceBox], mean_side: float) -> list[FaceBox]:
        """Apply the threshold for each box's size, which is lower in a group of similar faces."""
        config = self.config
        people = [box for box in proposals if box.score > config.min_person_score]
        regions = []
        for box in proposals:
            relative_size = box.size / mean_side
            threshold = np.interp(relative_size, config.blur_relative_sizes, config.blur_thresholds)
            if box.score > threshold or (
                box.score > threshold - config.blur_group_margin
                and count_similar_sizes(box, people) >= config.min_group_size
            ):
                regions.append(box)
        return regions

    def _search_upright_faces(self, frame: Frame) -> _StillSearch:
        long_side = max(frame.pixels.shape[:2])
        scale = get_still_search_size(long_side * frame.downscale_factor) / long_side
        image = self.preprocess_image(frame.pixels)
        proposals = self.cascade.propose_faces(image, scale)
        proposals += self.cascade.propose_large_faces(image, scale)
        proposals = self._filter_by_size(frame, proposals, self.config.min_small_proposal_score)

        if frame.read_full_resolution and any(map(self._needs_full_resolution, proposals)):
            proposals = [box.scale_by(frame.downscale_factor) for box in proposals]
            scale /= frame.downscale_factor
            frame = frame.read_full_resolution()
            image = self.preprocess_image(frame.pixels)
        threshold = self.config.still_threshold
        if image is not frame.pixels:
            threshold += self.config.monochrome_margin
        return _StillSearch(frame, scale, VerificationRequest(image, proposals, threshold))

    def _search_other_orientations(
        self, search: _StillSearch, upright_faces: Sequence[FaceBox]
    ) -> VerificationRequest:
        image = search.request.image
        if self.cascade.has_upright_face(upright_faces):
            min_score = self.config.high_confidence_score
            known_boxes = [box for box in upright_faces if box.score > min_score]
            return self.cascade.search_rotated_faces(image, search.scale, known_boxes)
        proposals = []
        if quarter_turns := self.cascade.estimate_orientation(image, search.scale):
            proposals = self.cascade.propose_faces(image, search.scale, quarter_turns)
        return search.request._replace(proposals=proposals)

    def _needs_full_resolution(self, proposal: FaceBox) -> bool:
        is_small = proposal.size < self.config.full_resolution_face_size
        return is_small and proposal.score > self.config.full_resolution_threshold

    def _filter_by_size(
        self, frame: Frame, boxes: Sequence[FaceBox], threshold: float
    ) -> list[FaceBox]:
        """Return the boxes whose score exceeds `threshold`, which is raised for small boxes."""
        small_size = self.config.small_face_size / frame.downscale_factor
        penalty = self.config.small_face_penalty
        return [
            box
            for box in boxes
            if box.score > threshold + penalty * max(math.log(small_size / box.size), 0)
        ]

    def _refine_by_index(
        self, images: Sequence[np.ndarray], boxes: dict[int, FaceBox], crop: CropSpec
    ) -> dict[int, FaceBox]:
        """Refine boxes that are keyed by their image's index, and omit those without a face."""
        selected_images = [images[index] for index in boxes]
        refined_boxes = self.networks.refine_boxes(selected_images, list(boxes.values()), crop)
        return {index: box for index, box in zip(boxes, refined_boxes, strict=True) if box}


def _get_image_box(image: np.ndarray) -> FaceBox:
    """Return the smallest box that contains the whole image."""
    height, width = image.shape[:2]
    return FaceBox(width / 2, height / 2, max(width, height), score=-math.inf)
