"""Predictions of a model for labeled faces, made by the same pipeline as `agecam analyze`."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

from tqdm import tqdm

from agecam.core.errors import SourceError
from agecam.core.geometry import FaceBox
from agecam.core.types import Face, Frame, Label, Result
from agecam.evaluation.labels import LabeledImage
from agecam.inference.runtime import get_cpu_count
from agecam.pipeline import Pipeline
from agecam.runners.options import MAX_DEFAULT_THREAD_COUNT
from agecam.utils.images import read_image


@dataclass(frozen=True, slots=True)
class PredictionRecord(Label):
    """The predicted label of one face. All fields are JSON values.

    Attributes:
        yaw: Head rotation, from 0 for a frontal face to 1 for a full profile.
        is_detected: False if a portrait has no detected face, so the whole image was classified.
    """

    yaw: float
    is_detected: bool

    @classmethod
    def from_face(cls, face: Face) -> Self:
        """Return the record of a face from the pipeline."""
        return cls(
            gender=face.gender,
            p_female=face.p_female,
            age=face.age,
            age_low=face.age_low,
            age_high=face.age_high,
            yaw=float(face.box.yaw),
            is_detected=math.isfinite(face.box.score),
        )


@dataclass(frozen=True)
class PredictionRun:
    """One model's predictions for a label list.

    Attributes:
        records: One entry for each label. It is None if no face was detected in the label's box.
        device: "cpu" or "cuda".
        images_per_second: Throughput, including decoding and detection and excluding startup.
        model_ms_per_face: Mean time in the age and gender model, including its preprocessing.
    """

    records: Sequence[PredictionRecord | None]
    device: str
    images_per_second: float
    model_ms_per_face: float


def predict_labels(
    model: str | Path,
    labels: Sequence[LabeledImage],
    device: str = "auto",
    thread_count: int | None = None,
) -> PredictionRun:
    """Run a model on every labeled face. Corrections made in the window are not applied.

    A portrait is processed as by `agecam analyze --cropped`. An image with labeled boxes goes
    through face detection once, and each label gets the face that overlaps its box.

    Args:
        model: Model id, or path of an ONNX file.
        labels: At least one labeled face.
        device: "auto", "cpu" or "cuda".
        thread_count: Number of images to process in parallel. The default is one for each CPU.

    Raises:
        ModelError: The model cannot be loaded.
        SourceError: An image cannot be read.
    """
    label_indices: dict[tuple[Path, bool], list[int]] = defaultdict(list)
    for index, label in enumerate(labels):
        is_portrait = label.box_xywh is None
        label_indices[label.path, is_portrait].append(index)
    pipelines = {
        is_portrait: Pipeline(model, device, cropped=is_portrait)
        for is_portrait in {is_portrait for _, is_portrait in label_indices}
    }

    records: list[PredictionRecord | None] = [None] * len(labels)
    model_ms = 0.0
    face_count = 0
    start_time = time.perf_counter()
    executor = ThreadPoolExecutor(thread_count or min(get_cpu_count(), MAX_DEFAULT_THREAD_COUNT))
    try:
        results = executor.map(partial(_process_image, pipelines), label_indices)
        progress_bar = tqdm(
            label_indices.values(), desc=Path(model).stem, unit="image", leave=False, disable=None
        )
        for indices, result in zip(progress_bar, results, strict=True):
            model_ms += result.stage_ms.get("estimate", 0)
            face_count += len(result.faces)
            for index in indices:
                face = _find_labeled_face(labels[index], result.faces)
                records[index] = PredictionRecord.from_face(face) if face else None
    finally:
        executor.shutdown(cancel_futures=True)

    return PredictionRun(
        records=records,
        device=next(iter(pipelines.values())).device,
        images_per_second=len(label_indices) / (time.perf_counter() - start_time),
        model_ms_per_face=model_ms / max(face_count, 1),
    )


def read_labeled_image(path: Path) -> Frame:
    """Decode an image of a label list.

    Raises:
        SourceError: The image cannot be read. The message names the file.
    """
    try:
        return read_image(path)
    except SourceError as error:
        raise SourceError(f"Cannot read image {path}: {error}.") from error


def _process_image(pipelines: dict[bool, Pipeline], image: tuple[Path, bool]) -> Result:
    path, is_portrait = image
    (result,) = pipelines[is_portrait].process_stills([read_labeled_image(path)])
    return result


def _find_labeled_face(label: LabeledImage, faces: Sequence[Face]) -> Face | None:
    if label.box_xywh is None:
        return faces[0]
    x, y, width, height = label.box_xywh
    labeled_box = FaceBox(x + width / 2, y + height / 2, max(width, height))
    overlapping_faces = [face for face in faces if face.box.overlaps(labeled_box)]
    return min(
        overlapping_faces, key=lambda face: face.box.compute_distance(labeled_box), default=None
    )
