"""The bundled `mga-large`, built with Google's weights from huggingface.co."""

import pytest

import agecam
from agecam.inference import registry
from tests.helpers.scenes import make_two_face_frame, process_frames


def test_download_builds_matching_float_and_int8_models(window, qt_wait_until, qtbot):
    window.models_panel.download_widgets[0].download_button.click()
    qtbot.waitUntil(lambda: "mga-large" in registry.list_model_paths(), timeout=600_000)
    qt_wait_until(
        lambda: (
            window.state.active_model.model.id == "mga-large"
            and not registry.list_downloadable_models()
        )
    )

    image = make_two_face_frame()
    pipeline = agecam.Pipeline("mga-large", "cpu")
    int8_faces = pipeline.process(image).faces
    collins, hopper = int8_faces
    assert collins.gender == "female"
    assert 18 < collins.age < 50 < hopper.age
    assert len(process_frames(pipeline, [image] * 3)[-1].faces) == 2
    (diagnostics,) = pipeline.inspect_face(image, collins.box, [pipeline.model.path])
    assert diagnostics.label.age == collins.age

    pipeline.model.path.with_suffix(".int8").unlink()  # This leaves the form that CUDA runs.
    float_faces = agecam.Pipeline("mga-large", "cpu").process(image).faces
    for actual, expected in zip(int8_faces, float_faces, strict=True):
        assert actual.p_female == pytest.approx(expected.p_female, abs=0.05)
        assert actual.age == pytest.approx(expected.age, abs=2)
