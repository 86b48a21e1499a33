"""Tests of background inference on live sources."""

import threading

import agecam
from agecam.classification.model import AgeGenderModel
from tests.helpers.scenes import make_two_face_frame
from tests.helpers.waiting import wait_until


def test_slow_model_delays_labels_but_not_boxes(monkeypatch):
    original_predict = AgeGenderModel.predict
    release_event = threading.Event()

    def predict_slowly(*args, **kwargs):
        is_warmup = threading.current_thread() is threading.main_thread()
        release_event.wait(0.05 if is_warmup else None)
        return original_predict(*args, **kwargs)

    monkeypatch.setattr(AgeGenderModel, "predict", predict_slowly)
    pipeline = agecam.Pipeline(device="cpu")
    results = []

    def process_next_frame():
        frame = agecam.Frame(make_two_face_frame(), len(results), len(results) / 1000)
        results.append(pipeline.process(frame, live=True))
        return results[-1]

    try:
        for _ in range(5):
            result = process_next_frame()
            assert result.faces == ()
            assert len(result.unlabelled) == 2
            assert result.unlabelled_track_ids == (1, 2)
            assert result.background_ms == 0
    finally:
        release_event.set()
    wait_until(lambda: len(process_next_frame().faces) == 2)
    assert not results[-1].unlabelled
    assert any(result.background_ms > 0 for result in results)
