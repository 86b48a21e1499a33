"""Tests of the pipeline as a whole."""

import gc
import weakref
from dataclasses import replace
from unittest.mock import Mock

import cv2
import pytest

import agecam
from agecam.classification import track_classifier
from agecam.classification.aggregation import PredictionAggregator
from agecam.classification.model import AgeGenderModel
from agecam.sources.source import Source
from agecam.sources.video import VideoReader
from agecam.tracking.track import Track
from tests.helpers.scenes import (
    COLLINS,
    FPS,
    get_face_center,
    get_track_ids,
    make_frame,
    make_two_face_frame,
    process_frames,
)


@pytest.fixture(scope="module")
def demo_results():
    return list(agecam.analyze("demo", device="cpu", threads=2))


def sort_faces(result):
    return sorted(result.faces, key=get_face_center)


def assert_same_faces(result, expected_result):
    for face, expected in zip(result.faces, expected_result.faces, strict=True):
        assert face.p_female == pytest.approx(expected.p_female, abs=1e-5)
        assert replace(face, p_female=expected.p_female) == expected


def list_track_state_objects():
    return [item for item in gc.get_objects() if type(item) in (Track, PredictionAggregator)]


def test_demo_has_two_tracks_with_constant_genders(demo_results):
    genders = {tuple(face.gender for face in sort_faces(result)) for result in demo_results}
    assert genders == {("female", "male")}
    assert get_track_ids(demo_results) == {1, 2}


def test_threaded_analysis_equals_frame_by_frame_processing(pipeline, demo_results):
    with VideoReader(Source.parse("demo")) as video:
        assert [pipeline.process(frame) for frame in video] == demo_results


def test_parallel_classification_equals_frame_by_frame_processing(video_path):
    pipeline = agecam.Pipeline("tiny", "cpu", every_frame=True)
    results = list(agecam.analyze(video_path, "tiny", "cpu", threads=2, every_frame=True))
    with VideoReader(Source.parse(video_path)) as video:
        assert [pipeline.process(frame) for frame in video] == results


@pytest.mark.parametrize("every_frame", [False, True])
def test_frame_batches_give_same_labels_with_fewer_model_calls(every_frame, monkeypatch):
    pipeline = agecam.Pipeline("tiny", "cpu", every_frame=every_frame)
    images = [make_frame((COLLINS, 170 + index, 130, 90)) for index in range(3)]
    images += [make_two_face_frame()] * 37
    frames = [agecam.Frame(image, index, index / FPS) for index, image in enumerate(images)]
    monkeypatch.setitem(track_classifier._MIN_FACES_PER_CALL, "cpu", 16)  # As on CUDA.
    tracked_frames = list(pipeline.track_frames(frames))
    predict = Mock(side_effect=AgeGenderModel.predict)
    monkeypatch.setattr(AgeGenderModel, "predict", lambda *args, **kwargs: predict(*args, **kwargs))

    expected_results = [pipeline.classify_tracks([tracked])[0] for tracked in tracked_frames]
    unbatched_call_count = predict.call_count
    predict.reset_mock()
    pipeline.reset()
    results = pipeline.classify_tracks(tracked_frames)

    assert predict.call_count < unbatched_call_count
    for result, expected in zip(results, expected_results, strict=True):
        assert_same_faces(result, expected)


def test_photo_batch_gives_same_faces_as_single_photos(pipeline):
    images = [make_two_face_frame(), make_frame(), make_frame((COLLINS, 170, 130, 90))]
    results = pipeline.process_stills([agecam.Frame(image) for image in images])
    assert [len(result.faces) for result in results] == [2, 0, 1]
    for result, image in zip(results, images, strict=True):
        assert_same_faces(result, pipeline.process(image))


def test_schedule_agrees_with_every_frame(demo_results):
    reference_results = agecam.analyze("demo", every_frame=True, device="cpu")
    for result, reference in zip(demo_results, reference_results, strict=True):
        for actual, expected in zip(sort_faces(result), sort_faces(reference), strict=True):
            expected_center = pytest.approx(get_face_center(expected), abs=0.15 * expected.width)
            assert get_face_center(actual) == expected_center
            assert actual.age == pytest.approx(expected.age, abs=4)


def test_blur_search_does_not_change_faces(demo_results):
    results = agecam.analyze("demo", for_blurring=True, device="cpu")
    assert [result.faces for result in results] == [result.faces for result in demo_results]


def test_model_switch_keeps_tracks():
    pipeline = agecam.Pipeline(device="cpu")
    (before,) = process_frames(pipeline, [make_two_face_frame()])
    pipeline.use_model("tiny")
    after = pipeline.process(agecam.Frame(make_two_face_frame(), 1, 0.1))
    assert after.model == "tiny"
    assert get_track_ids([after]) == get_track_ids([before])
    assert after.faces[0].p_female != before.faces[0].p_female


def test_expired_track_state_is_released():
    pipeline = agecam.Pipeline(device="cpu")
    gc.collect()
    existing_ids = set(map(id, list_track_state_objects()))
    process_frames(pipeline, [make_two_face_frame()] * 3)
    references = [
        weakref.ref(item) for item in list_track_state_objects() if id(item) not in existing_ids
    ]
    for index in range(3, 4 * FPS):
        pipeline.process(agecam.Frame(make_frame(background_color=0), index, index / FPS))
    assert [reference() for reference in references] == [None] * 4


def test_static_video_is_rarely_converted_to_color(pipeline):
    image = make_two_face_frame()
    luma = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    conversion_count = 0

    def convert_frame():
        nonlocal conversion_count
        conversion_count += 1
        return image

    for index in range(60):
        frame = agecam.Frame(convert_frame, index, index / 30, luma=luma)
        assert len(pipeline.process(frame).faces) == 2
    assert 0 < conversion_count <= 6


def test_url_is_rejected_without_leaking_password(pipeline):
    with pytest.raises(agecam.SourceError, match="expected an image file") as raised:
        pipeline.process("rtsp://user:secret@127.0.0.1/stream")
    assert "secret" not in str(raised.value)


def test_encoded_bytes_are_decoded(pipeline):
    image = make_two_face_frame()
    _, encoded = cv2.imencode(".png", image)
    assert pipeline.process(encoded.tobytes()).faces == pipeline.process(image).faces
    with pytest.raises(agecam.SourceError):
        pipeline.process(b"not an image")
