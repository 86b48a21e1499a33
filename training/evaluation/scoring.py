"""Scores for the model card: those of `agecam evaluate`, plus hard subsets and corruptions."""

import json
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from agecam.core.types import Face, Frame
from agecam.evaluation.labels import LabeledImage
from agecam.evaluation.metrics import Metrics, ScoredFace, compute_metrics, pair_predictions
from agecam.evaluation.predictions import PredictionRecord, predict_labels, read_labeled_image
from agecam.inference import registry
from agecam.inference.runtime import get_cpu_count
from agecam.pipeline import Pipeline
from agecam.utils.atomic import write_atomically
from training.evaluation.corruptions import CORRUPTIONS

Scores = dict[str, Any]
"""The fields of `Metrics` that have a value, and under "hard" those of each hard subset."""

_TURNED_MIN_YAW = 0.7  # From about a three-quarter view to a full profile.
_HARD_SUBSETS: dict[str, Callable[[ScoredFace], bool]] = {
    "women over 60": lambda face: bool(
        face.label.female and face.label.age_range and face.label.age_range[0] >= 60
    ),
    "turned": lambda face: face.label.female is not None and face.prediction.yaw > _TURNED_MIN_YAW,
}
_HARD_SUBSET_FIELDS = {
    "count",
    "gender_accuracy",
    "age_mae",
    "coverage",
    "selective_accuracy",
    "calibration_error",
}
# Fields of `Metrics` that are stored in a model file, and their keys in `ModelMetadata.scores`.
_STORED_SCORE_KEYS = {
    "count": "faces",
    "gender_accuracy": "gender",
    "worst_group_accuracy": "worst_group",
    "age_mae": "age_error",
}


def evaluate_model(
    model_path: Path,
    labels: Sequence[LabeledImage],
    corrupted_sample_count: int = 0,
    thread_count: int | None = None,
) -> Scores:
    """Score a model file, and return JSON values.

    Args:
        model_path: The ONNX file.
        labels: The test list.
        corrupted_sample_count: Number of leading portraits to score under each corruption too.
        thread_count: Number of images to process in parallel.

    Raises:
        ModelError: The model cannot be loaded.
        SourceError: An image cannot be read.
    """
    records = predict_labels(model_path, labels, thread_count=thread_count).records
    faces = pair_predictions(labels, records)
    hard_metrics = {}
    for name, is_in_subset in _HARD_SUBSETS.items():
        if subset := list(filter(is_in_subset, faces)):
            hard_metrics[name] = compute_metrics(
                [face.label for face in subset], [face.prediction for face in subset]
            )
    portraits = [label for label in labels if label.box_xywh is None][:corrupted_sample_count]
    if portraits:
        hard_metrics |= _evaluate_corruptions(model_path, portraits, thread_count)

    scores = compute_metrics(labels, records).model_dump(mode="json", exclude_none=True)
    scores["hard"] = {
        name: metrics.model_dump(include=_HARD_SUBSET_FIELDS, exclude_none=True)
        for name, metrics in hard_metrics.items()
    }
    return scores


def _evaluate_corruptions(
    model_path: Path, labels: Sequence[LabeledImage], thread_count: int | None
) -> dict[str, Metrics]:
    pipeline = Pipeline(model_path, cropped=True)

    def predict_face(image: np.ndarray) -> Face:
        (result,) = pipeline.process_stills([Frame(image)])
        return result.faces[0]

    images = [np.asarray(read_labeled_image(label.path).pixels) for label in labels]
    rng = np.random.default_rng(0)
    metrics = {}
    with ThreadPoolExecutor(thread_count or get_cpu_count()) as executor:
        clean_faces = list(executor.map(predict_face, images))
        for name, corrupt in CORRUPTIONS.items():
            corrupted_images = [
                corrupt(image, face, rng) for image, face in zip(images, clean_faces, strict=True)
            ]
            faces = executor.map(predict_face, corrupted_images)
            metrics[name] = compute_metrics(labels, list(map(PredictionRecord.from_face, faces)))
    return metrics


def record_scores(
    model_path: Path, list_name: str, scores: Scores, results_directory: Path | None
) -> None:
    """Store the main scores in the model file, and all of them in its results table.

    Args:
        model_path: The scored file. For a built model, its partial model is updated instead.
        list_name: Key of the test list, such as "fairface".
        scores: The result of `evaluate_model`.
        results_directory: Directory of the results tables, or None to write no table.
    """
    model_path = registry.list_partial_model_paths().get(model_path.stem, model_path)
    metadata = registry.read_model_info(model_path).metadata
    stored_scores = {
        key: scores[field] for field, key in _STORED_SCORE_KEYS.items() if field in scores
    }
    metadata = metadata.model_copy(update={"scores": {**metadata.scores, list_name: stored_scores}})
    model = onnx.load(model_path, load_external_data=False)
    onnx.helper.set_model_props(model, metadata.to_onnx_properties())
    write_atomically(model_path, model.SerializeToString())

    if results_directory:
        results_path = results_directory / f"{model_path.stem}.json"
        results = json.loads(results_path.read_text("utf-8")) if results_path.exists() else {}
        results[list_name] = scores
        write_atomically(results_path, f"{json.dumps(results, indent=1)}\n".encode())
