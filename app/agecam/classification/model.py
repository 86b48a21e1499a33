"""Run an age and gender model on faces."""

import itertools
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from agecam.classification.landmarks import Landmarks, flip_crop_and_landmarks, get_mean_landmarks
from agecam.classification.prediction import Prediction, compute_box_quality
from agecam.core.errors import ModelError
from agecam.core.geometry import FaceBox
from agecam.core.transforms import (
    Images,
    broadcast_images,
    crop_face,
    crop_head,
    downscale_image,
    project_points_to_crop,
)
from agecam.core.types import Label
from agecam.inference.metadata import ModelMetadata
from agecam.inference.registry import ModelInfo
from agecam.inference.runtime import InferenceRuntime

# The arrays of one face or of a batch, by the name of the ONNX input.
ModelInputs = dict[str, np.ndarray]

# Crops per network call. More would exceed the CPU's cache; on CUDA each call has a fixed cost.
_BATCH_SIZES = {"cpu": 8, "cuda": 16}
_MIN_PROBABILITY = 1e-4  # Keeps the gender logit finite.

# The models are trained on faces of at least this many pixels, and are not calibrated below it.
# Confidence is therefore reduced linearly, and reaches its minimum at half this size.
_MIN_TRAINED_FACE_SIZE = 24
# Confidence is likewise reduced for a crop whose standard deviation in gray levels is lower.
_MIN_CONTRAST = 2
_MIN_CONFIDENCE_SCALE = 0.05

_QUALITY_CROP_WH = (48, 48)
# Ratio of a sharp face's Laplacian to its contrast, both as standard deviations.
_SHARP_DETAIL_RATIO = 0.7
_MIN_SHARPNESS = 0.2


@dataclass(frozen=True, eq=False)
class ModelDiagnostics:
    """Inputs and all outputs of one model for one face.

    Attributes:
        model: The model.
        label: The label that this face would get in a still image.
        crop: uint8 BGR input of the model.
        landmarks: Array of shape (68, 2), in the crop's pixels.
        outputs: Arrays by output name, without the batch axis. Every model has `p_female` and
            `ages`, and some have `gate`, `experts`, `cam` and `used_landmarks`.
        inference_ms: Duration of one network call for this face.
    """

    model: ModelInfo
    label: Label
    crop: np.ndarray
    landmarks: np.ndarray
    outputs: Mapping[str, np.ndarray]
    inference_ms: float


class AgeGenderModel:
    """One age and gender model on one device. Any thread may call it.

    Args:
        runtime: Selects the device.
        path: The ONNX file.

    Attributes:
        info: Path and metadata of the model.
        warmup_seconds: Duration of one warmup inference, a first estimate of the time per face.

    Raises:
        ModelError: If the file is not a valid agecam model.
    """

    def __init__(self, runtime: InferenceRuntime, path: Path) -> None:
        self._runtime = runtime
        self._network = runtime.load_network(path)
        metadata = ModelMetadata.from_onnx_properties(self._network.onnx_properties, path)
        self.info = ModelInfo(path, metadata)
        self._warm_up()
        # The first call also allocates buffers and, on CUDA, captures a graph.
        start_time = time.perf_counter()
        self._warm_up()
        self.warmup_seconds = time.perf_counter() - start_time

    def predict(
        self,
        images: Images,
        boxes: Sequence[FaceBox],
        landmarks: Sequence[Landmarks],
        flip_tta: bool = False,
        is_mirrored: Sequence[bool] | None = None,
    ) -> list[Prediction]:
        """Predict gender and age for each box.

        Args:
            images: One uint8 BGR image for all boxes, or one per box.
            boxes: Aligned face boxes.
            landmarks: The landmarks of each box.
            flip_tta: Whether to average each prediction with that of the mirrored face, which is
                slightly more accurate and costs twice as much. Large models ignore it.
            is_mirrored: For each box, whether the model sees its mirror image instead.
        """
        is_large = self.info.metadata.is_large
        # Large models are quantized dynamically, so faces in one batch would affect each other.
        batch_size = 1 if is_large else _BATCH_SIZES[self._runtime.device]
        flip_tta = flip_tta and not is_large
        faces = zip(
            broadcast_images(images, len(boxes)),
            boxes,
            landmarks,
            is_mirrored or [False] * len(boxes),
            strict=True,
        )
        predictions = []
        for batch in itertools.batched(faces, batch_size // 2 if flip_tta else batch_size):
            predictions += self._predict_batch(batch, flip_tta)
        return predictions

    def inspect_face(
        self, image: np.ndarray, box: FaceBox, landmarks: Landmarks
    ) -> ModelDiagnostics:
        """Run the model on one face, and keep its inputs and all of its outputs."""
        inputs = self._prepare_inputs(image, box, landmarks)
        start_time = time.perf_counter()
        arrays = self._network.run(None, **_stack_inputs([inputs]))
        inference_ms = 1000 * (time.perf_counter() - start_time)
        names = self._network.output_names
        outputs = {name: array[0] for name, array in zip(names, arrays, strict=True)}

        if self.info.metadata.is_large:
            gender_logit = _to_logit(outputs["p_female"])
            prediction = _build_prediction(gender_logit, outputs["ages"], inputs["crops"], box)
        else:
            (prediction,) = self.predict(image, [box], [landmarks], flip_tta=True)
        outputs["ages"] = prediction.age_probabilities
        return ModelDiagnostics(
            model=self.info,
            label=prediction.to_label(self.info.metadata.gender_threshold),
            crop=inputs["crops"],
            landmarks=inputs["landmarks"],
            outputs=outputs,
            inference_ms=inference_ms,
        )

    def _warm_up(self) -> None:
        """Run one inference, so that an invalid file fails before it replaces a working model."""
        image = np.zeros((64, 64, 3), np.uint8)
        box = FaceBox(32, 32, 64)
        prefix = f"Invalid model {self.info.path}"
        try:
            (prediction,) = self.predict(image, [box], [Landmarks(get_mean_landmarks(box))])
        except Exception as error:  # ONNX Runtime's exceptions have no narrower common base.
            raise ModelError(
                f"{prefix}: expected inputs crops, landmarks and outputs p_female, ages; "
                f"warmup inference failed: {error}"
            ) from error
        age_sum = float(prediction.age_probabilities.sum())
        if not math.isclose(age_sum, 1, abs_tol=0.01) or math.isnan(prediction.gender_logit):
            raise ModelError(
                f"{prefix}: expected a finite p_female and ages that sum to 1; "
                f"got p_female={prediction.p_female:.3g}, sum={age_sum:.3g}"
            )

    def _predict_batch(
        self, faces: Sequence[tuple[np.ndarray, FaceBox, Landmarks, bool]], flip_tta: bool
    ) -> list[Prediction]:
        boxes = [box for _, box, _, _ in faces]
        samples = []
        for image, box, landmarks, is_mirrored in faces:
            inputs = self._prepare_inputs(image, box, landmarks)
            samples.append(_flip_inputs(inputs) if is_mirrored else inputs)
        # Each face is averaged with a second sample: its mirror image, or else itself.
        second_indices = list(range(len(faces)))
        for index, box in enumerate(boxes):
            if flip_tta and box.size >= _MIN_TRAINED_FACE_SIZE:
                second_indices[index] = len(samples)
                samples.append(_flip_inputs(samples[index]))

        p_female, ages = self._network.run(["p_female", "ages"], **_stack_inputs(samples))
        logits = _to_logit(p_female)
        mean_logits = (logits[: len(faces)] + logits[second_indices]) / 2
        mean_ages = (ages[: len(faces)] + ages[second_indices]) / 2
        return [
            _build_prediction(mean_logits[index], mean_ages[index], samples[index]["crops"], box)
            for index, box in enumerate(boxes)
        ]

    def _prepare_inputs(self, image: np.ndarray, box: FaceBox, landmarks: Landmarks) -> ModelInputs:
        metadata = self.info.metadata
        crop_size = metadata.crop_size
        crop_scale = metadata.crop_scale
        inputs = {
            "crops": crop_face(image, box, crop_size, crop_scale),
            "landmarks": project_points_to_crop(landmarks.points, box, crop_size, crop_scale),
        }
        if metadata.head_size:
            inputs["heads"] = crop_head(image, box, metadata.head_size, metadata.head_scale)
        return inputs


def _flip_inputs(inputs: ModelInputs) -> ModelInputs:
    crop, landmarks = flip_crop_and_landmarks(inputs["crops"], inputs["landmarks"])
    flipped_inputs = {"crops": crop, "landmarks": landmarks}
    if "heads" in inputs:
        flipped_inputs["heads"] = cv2.flip(inputs["heads"], 1)
    return flipped_inputs


def _stack_inputs(samples: Sequence[ModelInputs]) -> ModelInputs:
    return {name: np.array([sample[name] for sample in samples]) for name in samples[0]}


def _to_logit(probabilities: np.ndarray) -> np.ndarray:
    clipped = probabilities.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
    return np.asarray(np.log(clipped / (1 - clipped)))


def _build_prediction(
    gender_logit: np.ndarray, age_probabilities: np.ndarray, crop: np.ndarray, box: FaceBox
) -> Prediction:
    """Reduce the confidence for a tiny or blank face, and weight the prediction by quality."""
    green_channel = downscale_image(crop, _QUALITY_CROP_WH)[..., 1]
    contrast = cv2.meanStdDev(green_channel)[1].item()
    size_scale = 2 * box.size / _MIN_TRAINED_FACE_SIZE - 1
    confidence_scale = max(min(size_scale, contrast / _MIN_CONTRAST), _MIN_CONFIDENCE_SCALE)
    if confidence_scale < 1:
        gender_logit = gender_logit * confidence_scale
        flattened = age_probabilities**confidence_scale
        age_probabilities = flattened / flattened.sum()

    detail = cv2.meanStdDev(cv2.Laplacian(green_channel, cv2.CV_16S))[1].item()
    sharpness = min(max(detail / (contrast + 1) / _SHARP_DETAIL_RATIO, _MIN_SHARPNESS), 1)
    return Prediction(float(gender_logit), age_probabilities, compute_box_quality(box) * sharpness)
