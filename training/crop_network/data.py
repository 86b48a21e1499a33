"""Cut the crop network's training patches from FairFace and Oxford-IIIT Pet, and label them.

Every model uses the crop network, so both sets must allow commercial use.
"""

import itertools
import math
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from agecam.classification.landmarks import LandmarkModel
from agecam.core.geometry import FaceBox, non_max_suppression
from agecam.core.transforms import project_points_to_crop, warp_crop
from agecam.detection.cascade import EDGE_BORDER
from agecam.detection.networks import DetectionNetworks
from agecam.inference import registry
from agecam.inference.runtime import InferenceRuntime

# A patch is wider than the network's crop, which leaves room for augmentation.
PATCH_SIZE = 128
PATCH_SCALE = 3.2

# The first 5,000 images of FairFace's validation split are a test list.
_FIRST_TRAINING_IMAGE = 5001
_VALIDATION_DIGITS = (0, 1)  # Last decimal digits of the hash of a held-out pet photo's name.

_FAIRFACE_SEARCH_SCALE = 0.5
_PET_SEARCH_SCALES = (0.75, 0.25)
_PROPOSAL_THRESHOLD = -1.3  # Lower than the app's, to collect more negatives.
_CLUTTER_THRESHOLD = -1.5
_MAX_NEGATIVES_PER_IMAGE = 3
_MIN_FACE_SCORE = 1.0
_MIN_FACE_SIZE = 32
_MIN_VISIBLE_FRACTION = 0.8
_MIN_CLUTTER_DISTANCE = 0.7  # From any face, in face sizes.

# BlazeFace's box replaces YuNet's only if it is confident and of a similar size.
_MIN_REFINED_SCORE = -0.5
_MAX_REFINED_LOG_SIZE_RATIO = 0.35

_MESH_CROP_SIZE = 192
_MESH_CROP_SCALE = 1.5
_MESH_AXIS_INDICES = [234, 454, 10, 152]  # Right cheek, left cheek, forehead and chin.
_MASK_LANDMARKS = [*range(1, 16), 28]  # The jaw line and the bridge of the nose.


class FacePatches(NamedTuple):
    """Patches that are aligned to the teachers' box of a face.

    Attributes:
        patches: uint8 BGR array of shape (N, PATCH_SIZE, PATCH_SIZE, 3).
        poses: `FaceBox.yaw` and `FaceBox.pitch`, shape (N, 2). The pitch is NaN if unknown.
        mask_outlines: Polygon that a face mask would cover, in patch pixels, shape (N, 16, 2).
    """

    patches: np.ndarray
    poses: np.ndarray
    mask_outlines: np.ndarray


class NegativePatches(NamedTuple):
    """Patches around false proposals of the detector.

    Attributes:
        patches: uint8 BGR array of shape (N, PATCH_SIZE, PATCH_SIZE, 3).
        scores: The proposal's logit for each patch.
    """

    patches: np.ndarray
    scores: np.ndarray


def is_validation_file(path: Path) -> bool:
    """Return whether a pet photo is held out from training, by a hash of its name."""
    return zlib.crc32(path.name.encode()) % 10 in _VALIDATION_DIGITS


class PatchCutter:
    """Cuts patches around YuNet's proposals, with BlazeFace and Face Mesh as teachers."""

    def __init__(self, runtime: InferenceRuntime) -> None:
        self._networks = DetectionNetworks(runtime)
        self._face_mesh = runtime.load_network(registry.FACE_MESH_PATH)
        self._landmark_model = LandmarkModel(self._face_mesh)

    def cut_faces(self, directory: Path) -> FacePatches:
        """Cut every clear face from the `val` directory of FairFace's margin 1.25 images."""
        samples = []
        for image in _read_fairface_images(directory):
            height, width = image.shape[:2]
            for box in self._networks.propose_faces(image, _FAIRFACE_SEARCH_SCALE, _MIN_FACE_SCORE):
                is_visible = box.compute_visible_fraction(width, height) > _MIN_VISIBLE_FRACTION
                if is_visible and box.size >= _MIN_FACE_SIZE:
                    samples.append(self._label_face(image, box))
        return FacePatches(*_stack_samples(samples))

    def cut_clutter(self, directory: Path) -> NegativePatches:
        """Cut hands, hair and clothing that resemble a face from the same images.

        These images have unannotated faces. Proposals therefore come from the rotated image, and
        those near a proposal in the upright image are dropped.
        """
        samples = []
        for image in _read_fairface_images(directory):
            faces, *rotated_proposals = (
                self._networks.propose_faces(
                    image, _FAIRFACE_SEARCH_SCALE, _CLUTTER_THRESHOLD, quarter_turns
                )
                for quarter_turns in range(4)
            )
            boxes = [
                box
                for box in itertools.chain.from_iterable(rotated_proposals)
                if box.score < _MIN_FACE_SCORE
                and all(box.compute_distance(face) > _MIN_CLUTTER_DISTANCE for face in faces)
            ]
            samples += _cut_negatives(image, boxes)
        return NegativePatches(*_stack_samples(samples))

    def cut_pets(self, directory: Path) -> NegativePatches:
        """Cut the best proposals from the `images` directory of Oxford-IIIT Pet."""
        samples = []
        for path in sorted(directory.glob("*.jpg")):
            if is_validation_file(path):
                continue
            image = np.asarray(cv2.imread(str(path)))
            proposals = []
            for scale in _PET_SEARCH_SCALES:
                proposals += self._networks.propose_faces(
                    image, scale, _PROPOSAL_THRESHOLD, border=EDGE_BORDER
                )
            samples += _cut_negatives(image, proposals)
        return NegativePatches(*_stack_samples(samples))

    def _label_face(self, image: np.ndarray, proposal: FaceBox) -> tuple[np.ndarray, ...]:
        """Return one row of each field of `FacePatches`."""
        box = proposal
        (refined,) = self._networks.refine_boxes(image, [proposal])
        if (
            refined
            and refined.score > _MIN_REFINED_SCORE
            and abs(math.log(refined.size / proposal.size)) < _MAX_REFINED_LOG_SIZE_RATIO
        ):
            box = refined
        (landmarks,) = self._landmark_model.predict(image, [box])
        outline = landmarks.points[_MASK_LANDMARKS]
        return (
            warp_crop(image, box, PATCH_SIZE, PATCH_SCALE),
            np.array([box.yaw, self._estimate_pitch(image, box)]),
            project_points_to_crop(outline, box, PATCH_SIZE, PATCH_SCALE),
        )

    def _estimate_pitch(self, image: np.ndarray, box: FaceBox) -> float:
        """Return the angle by which the normal of Face Mesh's face plane points down, or NaN."""
        crop = warp_crop(image, box, _MESH_CROP_SIZE, _MESH_CROP_SCALE, max_samples=1)
        mesh, presence_logit = self._face_mesh.run(bgr=crop[None])
        if presence_logit.item() < 0:
            return math.nan
        right_cheek, left_cheek, forehead, chin = mesh.reshape(-1, 3)[_MESH_AXIS_INDICES]
        normal = np.cross(chin - forehead, left_cheek - right_cheek)
        return math.asin(normal[1] / np.linalg.norm(normal))


def _read_fairface_images(directory: Path) -> Iterator[np.ndarray]:
    for path in sorted(directory.glob("*.jpg")):
        if int(path.stem) >= _FIRST_TRAINING_IMAGE:
            yield np.asarray(cv2.imread(str(path)))


def _cut_negatives(image: np.ndarray, proposals: list[FaceBox]) -> list[tuple[np.ndarray, float]]:
    boxes = non_max_suppression(proposals)[:_MAX_NEGATIVES_PER_IMAGE]
    return [(warp_crop(image, box, PATCH_SIZE, PATCH_SCALE), box.score) for box in boxes]


def _stack_samples(samples: Iterable[tuple[object, ...]]) -> Iterator[np.ndarray]:
    return map(np.array, zip(*samples, strict=True))
