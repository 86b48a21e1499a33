"""Landmarks and one age and gender model, applied to boxes that the caller provides."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from agecam.classification.landmarks import LandmarkModel, Landmarks
from agecam.classification.model import AgeGenderModel, ModelDiagnostics
from agecam.classification.prediction import Prediction
from agecam.core.geometry import FaceBox
from agecam.core.transforms import Images
from agecam.core.types import Label
from agecam.inference import registry
from agecam.inference.runtime import InferenceRuntime
from agecam.utils.timing import StageTimer


class FacePrediction(NamedTuple):
    """The landmarks and the prediction for one box."""

    box: FaceBox
    landmarks: Landmarks
    prediction: Prediction


@dataclass(frozen=True)
class FaceClassifier:
    """Classifies faces without detecting them. It is stateless, so any thread may call it.

    Attributes:
        runtime: The device that the networks run on.
        model: The age and gender model.
        landmark_model: Provides the model's `landmarks` input.
    """

    runtime: InferenceRuntime
    model: AgeGenderModel
    landmark_model: LandmarkModel

    @classmethod
    def load(cls, model: str | Path, device: str = "auto", thread_count: int = 1) -> Self:
        """Load a model by ID or path.

        Raises:
            ModelError: If the model is unknown or invalid.
            DeviceError: If the device is unknown or unavailable.
        """
        runtime = InferenceRuntime(device, thread_count)
        age_gender_model = AgeGenderModel(runtime, registry.resolve_model_path(model))
        landmark_model = LandmarkModel(runtime.load_network(registry.FACE_MESH_PATH))
        return cls(runtime, age_gender_model, landmark_model)

    @property
    def model_info(self) -> registry.ModelInfo:
        """Path and metadata of the age and gender model."""
        return self.model.info

    def with_model(self, model: str | Path) -> Self:
        """Return a classifier for another model, which shares this device and landmark model.

        Raises:
            ModelError: If the model is unknown or invalid.
        """
        return replace(self, model=AgeGenderModel(self.runtime, registry.resolve_model_path(model)))

    def predict(
        self,
        images: Images,
        boxes: Sequence[FaceBox],
        *,
        landmarks: Sequence[Landmarks] | None = None,
        flip_tta: bool = False,
        timer: StageTimer | None = None,
    ) -> list[FacePrediction]:
        """Predict landmarks, gender and age for each box.

        Args:
            images: One uint8 BGR image for all boxes, or one per box.
            boxes: The faces, preferably from `FaceDetector.align_boxes`.
            landmarks: The landmarks of each box. They are predicted if this is None.
            flip_tta: See `AgeGenderModel.predict`.
            timer: Receives the stages "landmarks" and "estimate".
        """
        timer = timer or StageTimer()
        landmarks = landmarks or self.landmark_model.predict(images, boxes)
        timer.end_stage("landmarks")
        predictions = self.model.predict(images, boxes, landmarks, flip_tta)
        timer.end_stage("estimate")
        return list(map(FacePrediction, boxes, landmarks, predictions))

    def to_label(self, prediction: Prediction) -> Label:
        """Convert a prediction to a label with this model's gender threshold."""
        return prediction.to_label(self.model_info.metadata.gender_threshold)

    def inspect_face(self, image: np.ndarray, box: FaceBox) -> ModelDiagnostics:
        """Return the model's inputs, all outputs and inference time for one face."""
        (landmarks,) = self.landmark_model.predict(image, [box])
        return self.model.inspect_face(image, box, landmarks)
