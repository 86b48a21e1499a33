"""Build a pack: locate each sample's face and landmarks with the app's own code."""

import functools
import logging
import math
import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
from tqdm import tqdm

from agecam.classification.landmarks import LandmarkModel
from agecam.core.errors import SourceError
from agecam.core.geometry import FaceBox
from agecam.detection.detector import FaceDetector
from agecam.inference import registry
from agecam.inference.runtime import InferenceRuntime
from agecam.utils.images import read_image
from agecam.utils.tables import read_csv
from training.data.degradation import simulate_distant_camera, simulate_infrared
from training.data.packed_dataset import MISSING_LABEL, PackedDataset, PackedFace, stack_faces
from training.data.random_values import sample_scalar
from training.data.sample import Sample
from training.errors import DatasetError

_STORED_CROP_SCALE = 2.5  # Face sizes: the head and shoulders, with room for roll.
# An image is downscaled while it keeps both of these sizes, which is all that any network reads.
_STORED_FACE_SIZE = 112
_STORED_IMAGE_SIZE = 224
_WEBP_QUALITY = 82
_MAX_UNCHANGED_JPEG_BYTES = 9000  # Encoding a smaller file again would lose more than it saves.
_DEGRADED_FACE_SIZES = (24, 96)

logger = logging.getLogger(__name__)


def exclude_listed_samples(
    samples: Iterable[Sample], dataset_type: str, list_paths: Iterable[Path]
) -> list[Sample]:
    """Remove the samples that the `file` column of any CSV list names.

    A row with a `dataset` column applies only if its value is `dataset_type`.
    """
    excluded_names = set()
    for path in list_paths:
        for row in read_csv(path, [["file"]], dict):
            if row.get("dataset", dataset_type) == dataset_type:
                excluded_names.add(row["file"])
    return [sample for sample in samples if sample.name not in excluded_names]


def build_pack(samples: Sequence[Sample]) -> PackedDataset:
    """Pack the samples, on one thread per core. An unreadable image is logged and skipped.

    Raises:
        DatasetError: No image can be read.
    """
    cv2.setNumThreads(1)
    runtime = InferenceRuntime("cpu", thread_count=1)
    detector = FaceDetector(runtime)
    landmark_model = LandmarkModel(runtime.load_network(registry.FACE_MESH_PATH))

    @functools.lru_cache(4)  # The faces of one scene are consecutive.
    def read_pixels(path: Path) -> np.ndarray:
        return np.asarray(read_image(path).pixels)

    def pack_sample(sample: Sample) -> PackedFace | None:
        try:
            image = read_pixels(sample.path)
            box = _locate_face(sample, image, detector)
            (landmarks,) = landmark_model.predict(image, [box])
            return _encode_face(sample, image, box, landmarks.points)
        except SourceError as error:
            logger.warning("Skipped %s: %s", sample.path, error)
            return None

    with ThreadPoolExecutor(os.cpu_count()) as executor:
        results = executor.map(pack_sample, samples)
        faces = list(tqdm(results, "prepare", len(samples), unit="face", disable=None))
    packed = [sample for sample, face in zip(samples, faces, strict=True) if face]
    if not packed:
        raise DatasetError(f"None of the {len(samples)} images can be read.")
    female = [MISSING_LABEL if sample.female is None else sample.female for sample in packed]
    age_ranges = [sample.age_range or (MISSING_LABEL, MISSING_LABEL) for sample in packed]
    return PackedDataset(
        **stack_faces([face for face in faces if face]),
        female=np.array(female, np.int8),
        age_ranges=np.array(age_ranges, np.int8),
        split_keys=np.array([sample.split_key for sample in packed]),
        folds=np.array([sample.fold for sample in packed], np.int8),
        names=np.array([sample.name for sample in packed]),
        groups=np.array([sample.group for sample in packed]),
    )


def degrade_pack(pack: PackedDataset) -> PackedDataset:
    """Return the same faces as a distant, dim or night camera gives them. This is deterministic."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        faces = [_degrade_face(pack, index) for index in range(len(pack))]
    return replace(pack, **stack_faces(faces))


def _locate_face(sample: Sample, image: np.ndarray, detector: FaceDetector) -> FaceBox:
    if not sample.box_xywh:
        return detector.detect_central_faces([image])[0]
    x, y, width, height = sample.box_xywh
    labeled_box = FaceBox(x + width / 2, y + height / 2, max(width, height))
    return detector.refine(image, [labeled_box])[0] or labeled_box


def _encode_face(
    sample: Sample, image: np.ndarray, box: FaceBox, landmarks: np.ndarray
) -> PackedFace:
    radius = box.size * _STORED_CROP_SCALE / 2
    left = max(int(box.x - radius), 0)
    top = max(int(box.y - radius), 0)
    head = image[top : max(int(box.y + radius), 0), left : max(int(box.x + radius), 0)]
    if not head.size:
        raise SourceError(f"its box {sample.box_xywh} is outside the image")
    if not sample.box_xywh and sample.path.stat().st_size <= _MAX_UNCHANGED_JPEG_BYTES:
        file_bytes = sample.path.read_bytes()
        if file_bytes.startswith(b"\xff\xd8") and b"Exif" not in file_bytes:
            return PackedFace(file_bytes, box, landmarks)
    scale = min(max(_STORED_FACE_SIZE / box.size, _STORED_IMAGE_SIZE / max(head.shape[:2])), 1)
    head = cv2.resize(head, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    _, encoded = cv2.imencode(".webp", head, [cv2.IMWRITE_WEBP_QUALITY, _WEBP_QUALITY])
    stored_box = box.translate_by(-left, -top).scale_by(scale)
    return PackedFace(encoded.tobytes(), stored_box, (landmarks - (left, top)) * scale)


def _degrade_face(pack: PackedDataset, index: int) -> PackedFace:
    box = pack.get_box(index)
    face_size = math.exp(sample_scalar(*map(math.log, _DEGRADED_FACE_SIZES)))
    scale = min(face_size / box.size, 1)
    image = pack.decode_image(index)
    image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    degrade = simulate_infrared if sample_scalar(0, 1) < 0.5 else simulate_distant_camera
    degraded = degrade(torch.from_numpy(image).permute(2, 0, 1)[None].float())
    _, encoded = cv2.imencode(".jpg", degraded[0].permute(1, 2, 0).round().byte().numpy())
    return PackedFace(encoded.tobytes(), box.scale_by(scale), pack.landmarks[index] * scale)
