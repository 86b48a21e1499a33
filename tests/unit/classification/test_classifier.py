"""Tests of classification without a pipeline."""

import pytest

from agecam.classification.classifier import FaceClassifier
from tests.helpers.scenes import make_two_face_frame


def test_standalone_classifier_matches_pipeline(pipeline):
    image = make_two_face_frame()
    faces = pipeline.process(image).faces
    classifier = FaceClassifier.load("tiny", "cpu").with_model(pipeline.model.path)
    predictions = classifier.predict(image, [face.box for face in faces], flip_tta=True)
    labels = [classifier.to_label(face.prediction) for face in predictions]
    assert [label.p_female for label in labels] == [face.p_female for face in faces]

    diagnostics = classifier.inspect_face(image, faces[0].box)
    assert diagnostics.label.p_female == pytest.approx(faces[0].p_female, abs=1e-4)
    assert diagnostics.inference_ms > 0
