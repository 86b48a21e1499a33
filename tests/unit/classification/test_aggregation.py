"""Tests of per-track label aggregation."""

import numpy as np
import pytest

from agecam.classification.aggregation import PredictionAggregator
from agecam.classification.prediction import Prediction
from agecam.core.geometry import FaceBox
from tests.helpers.faces import make_one_face_frame
from tests.helpers.scenes import FPS, process_frames

BOX = FaceBox(100, 100, 100, score=2)


def make_prediction(gender_logit, weight=1.0):
    return Prediction(gender_logit, np.full(101, 1 / 101), weight)


def test_label_is_stable_under_noise(pipeline):
    rng = np.random.default_rng(0)
    frames = []
    for _ in range(90):
        image = make_one_face_frame(x=320 + rng.normal(0, 2), size=70)
        frames.append((image + rng.normal(0, 10, image.shape)).clip(0, 255).astype(np.uint8))
    faces = [result.faces[0] for result in process_frames(pipeline, frames)[FPS:]]
    assert len({(face.track, face.gender) for face in faces}) == 1
    assert np.ptp([face.age for face in faces]) <= 3


def test_predictions_are_averaged_by_weight(pipeline):
    aggregator = PredictionAggregator(pipeline.model.metadata)
    aggregator.add(make_prediction(3, weight=0.75), BOX, 0.0)
    aggregator.add(make_prediction(-1, weight=0.25), BOX, 0.4)
    assert aggregator.label.p_female == pytest.approx(1 / (1 + np.exp(-2)))


@pytest.mark.parametrize(
    ("gender_logit", "expected"), [(5, [0, 1, 3, 6, 9]), (1, [0, 0.5, 1, 2, 4, 7, 10])]
)
def test_inference_interval_grows_faster_for_confident_gender(pipeline, gender_logit, expected):
    aggregator = PredictionAggregator(pipeline.model.metadata)
    timestamps = []
    for timestamp in np.arange(0, 11, 0.25):
        if aggregator.needs_inference(BOX, timestamp):
            aggregator.add(make_prediction(gender_logit), BOX, timestamp)
            timestamps.append(timestamp)
    assert timestamps == expected
