"""Run models beside the live pipeline: for comparison, inspection and provisional labels.

This module is independent of Qt. Its classes load and run models, so call them from a worker,
one thread at a time. Their results are only displayed, and never reach a sink.
"""

import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from agecam.classification.aggregation import PredictionAggregator
from agecam.classification.alignment import LandmarkCache
from agecam.classification.classifier import FaceClassifier
from agecam.classification.model import ModelDiagnostics
from agecam.core.errors import ModelError
from agecam.core.geometry import FaceBox
from agecam.core.types import Face, Frame, Label, Result
from agecam.detection.detector import FaceDetector
from agecam.inference.runtime import InferenceRuntime
from agecam.utils.timing import StageTimer

# Longer than the tracker keeps a lost track, so that a resumed track keeps its aggregate.
_TRACK_TIMEOUT_SECONDS = 10.0

# Cropping and inference, without the landmark model that all models share.
_MODEL_STAGE = "estimate"
_SPEED_TEST_IMAGE_SIZE = 256
_SPEED_TEST_RUN_COUNT = 9


@dataclass(frozen=True)
class ModelLabels:
    """One model's output for the tracks of one frame.

    Attributes:
        model_path: The model.
        labels: The aggregated label of each track, by track ID.
        ms_per_face: Time for cropping and inference, or None if no face was classified.
        error: Why the model cannot be loaded, or "".
    """

    model_path: Path
    labels: Mapping[int, Label] = field(default_factory=dict)
    ms_per_face: float | None = None
    error: str = ""


class ClassifierCache:
    """Loads each model once. All of them share one device and one landmark model."""

    def __init__(self, device: str) -> None:
        """Create an empty cache for `device`."""
        self.device = device
        self._classifiers: dict[Path, FaceClassifier] = {}
        self._error_messages: dict[Path, str] = {}

    def get_classifier(self, model_path: Path) -> FaceClassifier:
        """Return the classifier for a model, loading it at the first call.

        Raises:
            ModelError: The file is missing or invalid. It is not read again.
        """
        if model_path in self._error_messages:
            raise ModelError(self._error_messages[model_path])
        if model_path not in self._classifiers:
            try:
                self._classifiers[model_path] = self._load_classifier(model_path)
            except ModelError as error:
                self._error_messages[model_path] = str(error)
                raise
        return self._classifiers[model_path]

    def align_boxes(self, frame: Frame, boxes: Iterable[FaceBox]) -> list[FaceBox]:
        """Convert a result's boxes to the models' input boxes, in pixels of `frame.pixels`."""
        pixel_boxes = [box.scale_by(1 / frame.downscale_factor) for box in boxes]
        if frame.time is None or not pixel_boxes:  # The boxes of a still are already aligned.
            return pixel_boxes
        return self._detector.align_boxes(frame.pixels, pixel_boxes)

    @functools.cached_property
    def _detector(self) -> FaceDetector:
        return FaceDetector(InferenceRuntime(self.device, thread_count=1))

    def _load_classifier(self, model_path: Path) -> FaceClassifier:
        if loaded_classifier := next(iter(self._classifiers.values()), None):
            return loaded_classifier.with_model(model_path)
        return FaceClassifier.load(model_path, self.device)


class TrackLabeler:
    """Labels the tracks of one source with some models, aggregating as the pipeline does."""

    def __init__(self, model_paths: Sequence[Path], device: str) -> None:
        """Create a labeler. The models are loaded by the first call of `label_tracks`."""
        self._model_paths = model_paths
        self._cache = ClassifierCache(device)
        self._aggregators: defaultdict[int, dict[Path, PredictionAggregator]] = defaultdict(dict)
        self._landmark_cache: LandmarkCache | None = None
        self._last_seen_times: dict[int, float] = {}

    def label_tracks(self, frame: Frame, boxes: Mapping[int, FaceBox]) -> list[ModelLabels]:
        """Run each model on `boxes`, which are from a result and keyed by track ID."""
        timestamp = frame.time or 0.0
        self._last_seen_times |= dict.fromkeys(boxes, timestamp)
        for track_id, last_seen_time in list(self._last_seen_times.items()):
            if abs(timestamp - last_seen_time) > _TRACK_TIMEOUT_SECONDS:
                self._aggregators.pop(track_id, None)
                del self._last_seen_times[track_id]
        aligned_boxes = dict(
            zip(boxes, self._cache.align_boxes(frame, boxes.values()), strict=True)
        )
        return [self._run_model(path, frame, aligned_boxes) for path in self._model_paths]

    def _run_model(
        self, model_path: Path, frame: Frame, aligned_boxes: Mapping[int, FaceBox]
    ) -> ModelLabels:
        try:
            classifier = self._cache.get_classifier(model_path)
        except ModelError as error:
            return ModelLabels(model_path, error=str(error))
        if not aligned_boxes:
            return ModelLabels(model_path)

        self._landmark_cache = self._landmark_cache or LandmarkCache(classifier.landmark_model)
        self._landmark_cache.retain_tracks(self._last_seen_times.keys())
        landmarks = self._landmark_cache.get_landmarks(frame.pixels, aligned_boxes, aligned_boxes)
        timer = StageTimer()
        faces = classifier.predict(
            frame.pixels,
            list(aligned_boxes.values()),
            landmarks=landmarks,
            flip_tta=frame.time is None,  # As the pipeline does.
            timer=timer,
        )
        metadata = classifier.model_info.metadata
        labels = {}
        for track_id, face in zip(aligned_boxes, faces, strict=True):
            aggregators = self._aggregators[track_id]
            aggregator = aggregators.setdefault(model_path, PredictionAggregator(metadata))
            aggregator.add(face.prediction, face.box, frame.time or 0.0)
            if aggregator.label:
                labels[track_id] = aggregator.label
        return ModelLabels(model_path, labels, timer.stage_ms[_MODEL_STAGE] / len(aligned_boxes))


@dataclass(frozen=True)
class FaceInspection:
    """The diagnostics of each model for one face, and the errors of models that did not load."""

    track_id: int
    diagnostics: Sequence[ModelDiagnostics]
    error_messages: Sequence[str]


def inspect_face(
    cache: ClassifierCache, model_paths: Iterable[Path], frame: Frame, face: Face
) -> FaceInspection:
    """Run each model on one face, in order. A model whose file was deleted is skipped."""
    (box,) = cache.align_boxes(frame, [face.box])
    diagnostics = []
    error_messages = []
    for model_path in filter(Path.exists, model_paths):
        try:
            diagnostics.append(cache.get_classifier(model_path).inspect_face(frame.pixels, box))
        except ModelError as error:
            error_messages.append(str(error))
    return FaceInspection(face.track, diagnostics, error_messages)


def measure_ms_per_face(model_path: Path, device: str) -> float:
    """Return the shortest time to crop and classify one face, whose content does not matter.

    The minimum is the statistic that other work on the computer affects least.

    Raises:
        ModelError: The model cannot be loaded.
    """
    classifier = FaceClassifier.load(model_path, device)
    size = _SPEED_TEST_IMAGE_SIZE
    image = np.full((size, size, 3), 128, np.uint8)
    boxes = [FaceBox(size / 2, size / 2, size / 3)]
    durations_ms = []
    for _ in range(_SPEED_TEST_RUN_COUNT):
        timer = StageTimer()
        classifier.predict(image, boxes, timer=timer)
        durations_ms.append(timer.stage_ms[_MODEL_STAGE])
    return min(durations_ms)


def get_track_boxes(result: Result) -> dict[int, FaceBox]:
    """Return the box of every track in a result, whether or not the pipeline has labeled it."""
    boxes = {face.track: face.box for face in result.faces}
    return boxes | dict(zip(result.unlabelled_track_ids, result.unlabelled, strict=True))


def create_faces(
    frame: Frame, boxes: Mapping[int, FaceBox], labels: Mapping[int, Label]
) -> list[Face]:
    """Return a face for each track that has both a box from a result and a label."""
    scale = 1 / frame.downscale_factor  # `Face.from_label` expects pixels of `frame.pixels`.
    return [
        Face.from_label(frame, track_id, labels[track_id], box.scale_by(scale), settled=False)
        for track_id, box in boxes.items()
        if track_id in labels
    ]
