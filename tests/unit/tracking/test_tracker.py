"""Tests of track identity over time, on synthetic frames."""

from datetime import UTC, datetime
from fractions import Fraction

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import agecam
from agecam.core.types import VideoInfo
from tests.helpers.faces import make_one_face_frame
from tests.helpers.scenes import (
    BACKGROUND_COLOR,
    COLLINS,
    FPS,
    HOPPER,
    get_face_center,
    get_track_ids,
    make_frame,
    make_two_face_frame,
    process_frames,
)

PEOPLE = st.tuples(
    st.sampled_from([COLLINS, HOPPER]),
    st.integers(-40, 360),
    st.integers(-40, 240),
    st.integers(30, 200),
)
# Each shot is a list of people and a frame count.
SHOTS = st.tuples(st.lists(PEOPLE, max_size=2), st.sampled_from([1, 10, 55]))


def list_tracks_left_to_right(result):
    return [face.track for face in sorted(result.faces, key=get_face_center)]


def find_first_detection_time(pipeline, frames, face_count=1):
    results = process_frames(pipeline, frames, fps=30)
    return next(result.time for result in results if len(result.faces) == face_count)


@pytest.mark.parametrize("gap_length", [0, 3, FPS, 2 * FPS])
def test_replacement_person_inherits_no_track_or_label(pipeline, gap_length):
    hopper_frame = make_one_face_frame(HOPPER)
    frames = [make_one_face_frame()] * FPS + [make_frame()] * gap_length + [hopper_frame] * FPS
    results = process_frames(pipeline, frames)
    assert not get_track_ids(results[:FPS]) & get_track_ids(results[FPS:])
    (expected,) = pipeline.process(hopper_frame).faces
    assert results[-1].faces[0].age == pytest.approx(expected.age, abs=4)


def test_hard_cut_starts_new_track(pipeline):
    second_shot = make_frame((COLLINS, 320, 150, 90), background_color=(10, 10, 10))
    second_shot[:, :150] = 255
    results = process_frames(pipeline, [make_one_face_frame()] * FPS + [second_shot] * FPS)
    assert get_track_ids(results[:FPS]) == {1}
    assert get_track_ids(results[FPS:]) == {2}


@pytest.mark.parametrize("occlusion", ["hand", "absent", "dark"])
def test_track_resumes_after_two_second_occlusion(pipeline, occlusion):
    if occlusion == "hand":
        occluded_frame = make_one_face_frame()
        occluded_frame[100:200, 270:370] = (130, 150, 200)
    else:
        occluded_frame = make_frame(background_color=0 if occlusion == "dark" else BACKGROUND_COLOR)
    frames = [make_one_face_frame()] * FPS + [occluded_frame] * 2 * FPS
    results = process_frames(pipeline, frames + [make_one_face_frame(x=330)] * FPS)
    assert get_track_ids(results) == {1}
    assert not results[2 * FPS].faces
    assert results[-1].faces

    first_resumed = next(result for result in results[3 * FPS :] if result.faces)
    assert [result for result in results if result.uncertain_track_ids] == [first_resumed]


def test_crossing_people_keep_their_tracks(pipeline):
    frames = [
        make_frame((COLLINS, 100 + 10 * index, 150, 70), (HOPPER, 540 - 10 * index, 160, 80))
        for index in range(45)
    ]
    results = process_frames(pipeline, frames)
    assert list_tracks_left_to_right(results[0]) == [1, 2]
    assert list_tracks_left_to_right(results[-1]) == [2, 1]


def test_person_who_emerges_from_behind_another_ends_with_own_track(pipeline):
    positions = [*range(150, 320, 10), *[320] * 10, *range(320, 480, 5)]
    frames = [make_frame((COLLINS, x, 150, 70), (HOPPER, 320, 150, 80)) for x in positions]
    results = process_frames(pipeline, frames)
    assert list_tracks_left_to_right(results[20]) == [2]
    assert list_tracks_left_to_right(results[-1]) == [2, 1]
    assert len(list(agecam.visits(results))) == 2


def test_intersecting_tracks_are_uncertain(pipeline):
    image = make_frame((COLLINS, 480, 130, 60), (HOPPER, 180, 200, 90))
    image[60:145, 205:275] = make_frame((COLLINS, 240, 110, 60))[60:145, 205:275]
    (result,) = process_frames(pipeline, [image])
    assert list_tracks_left_to_right(result) == [1, 2, 3]
    assert result.uncertain_track_ids == set()

    pipeline.reset()
    image[95:180, 205:275] = make_frame((COLLINS, 240, 145, 60))[95:180, 205:275]
    (result,) = process_frames(pipeline, [image])
    assert result.uncertain_track_ids == {1, 2}


@pytest.mark.parametrize(("dx", "dy"), [(8, 0), (-8, 0), (0, 8), (0, -8)])
def test_face_is_tracked_until_it_leaves_frame(pipeline, dx, dy):
    centers = [(320 + dx * index, 180 + dy * index) for index in range(55)]
    results = process_frames(pipeline, [make_one_face_frame(HOPPER, x, y) for x, y in centers])
    for (x, y), result in zip(centers, results, strict=True):
        edge_distance = min(x, 640 - x, y, 360 - y)
        if edge_distance >= 25:
            assert result.faces
        elif edge_distance <= -45:
            assert not result.faces
    assert get_track_ids(results) == {1}


def test_rolling_head_keeps_track(pipeline):
    frames = [make_one_face_frame(y=170, roll=roll) for roll in range(0, 60, 3)]
    results = process_frames(pipeline, frames)
    assert all(len(result.faces) == 1 for result in results)
    assert get_track_ids(results) == {1}


def test_camera_shake_keeps_tracks(pipeline):
    panorama = make_frame((COLLINS, 330, 150, 50), (HOPPER, 450, 150, 50), size_wh=(900, 360))
    offsets = (130 + 120 * np.sin(0.75 * np.arange(30))).astype(int)
    frames = [panorama[:, offset : offset + 640].copy() for offset in offsets]
    assert get_track_ids(process_frames(pipeline, frames)) == {1, 2}


@pytest.mark.parametrize("arrival_index", range(10, 18))
def test_detection_latency_of_new_face(pipeline, arrival_index):
    frames = [make_one_face_frame(x=170, y=130)] * arrival_index + [make_two_face_frame()] * 9
    assert find_first_detection_time(pipeline, frames, face_count=2) - arrival_index / 30 <= 0.25


@pytest.mark.parametrize("pixels_per_frame", [2, 9])
def test_detection_latency_during_pan(pipeline, pixels_per_frame):
    panorama = make_frame((COLLINS, 720, 160, 90), size_wh=(900, 360))
    tiles = np.random.default_rng(0).integers(90, 190, (12, 30, 3), np.uint8)
    panorama = np.where(panorama == BACKGROUND_COLOR, tiles.repeat(30, 0).repeat(30, 1), panorama)
    offsets = range(0, 150, pixels_per_frame)
    frames = [panorama[:, offset : offset + 640].copy() for offset in offsets]
    reference_pipeline = agecam.Pipeline(device="cpu", every_frame=True)
    reference_time = find_first_detection_time(reference_pipeline, frames)
    assert find_first_detection_time(pipeline, frames) - reference_time <= 0.25


@pytest.mark.parametrize("size_wh", [(1280, 720), (480, 270), (640, 480)])
def test_resolution_change_keeps_tracks(pipeline, size_wh):
    image = make_two_face_frame()
    results = process_frames(pipeline, [image] * 5 + [cv2.resize(image, size_wh)] * 10)
    assert all(list_tracks_left_to_right(result) == [1, 2] for result in results)
    expected_center = (170 * size_wh[0] / 640, 130 * size_wh[1] / 360)
    assert get_face_center(results[-1].faces[0]) == pytest.approx(expected_center, rel=0.1)


@pytest.mark.parametrize(
    "color_matrix",
    [
        pytest.param(0.35 * np.eye(3), id="dim"),
        pytest.param(1.7 * np.eye(3), id="overexposed"),
        pytest.param(np.full((3, 3), 1 / 3), id="gray"),
        pytest.param(np.diag([0.7, 0.95, 1.2]), id="white_balance"),
    ],
)
@pytest.mark.parametrize("gap_length", [0, FPS])
def test_lighting_change_keeps_tracks(pipeline, color_matrix, gap_length):
    image = make_two_face_frame()
    frames = (
        [image] * FPS + [make_frame()] * gap_length + [cv2.transform(image, color_matrix)] * FPS
    )
    results = process_frames(pipeline, frames)
    assert list_tracks_left_to_right(results[-1]) == [1, 2]
    assert get_track_ids(results) == {1, 2}


def test_leaning_to_edge_of_overexposed_frame_keeps_track(pipeline):
    frames = []
    for lean in np.sin(np.linspace(0, np.pi, 3 * FPS)):
        image = make_one_face_frame(x=320 + 305 * lean, size=130, roll=-25 * lean)
        frames.append(cv2.convertScaleAbs(image, alpha=1.3 + 0.6 * lean))
    results = process_frames(pipeline, frames)
    assert get_track_ids(results) == {1}
    assert results[-1].faces


@pytest.mark.parametrize(("second_portrait", "expected_track"), [(HOPPER, 2), (COLLINS, 1)])
def test_only_same_person_resumes_track_at_edge(pipeline, second_portrait, expected_track):
    positions = range(520, 780, 15)
    frames = [make_one_face_frame(COLLINS, x) for x in positions]
    frames += [make_one_face_frame(second_portrait, x) for x in reversed(positions)]
    results = process_frames(pipeline, frames)
    assert list_tracks_left_to_right(results[-1]) == [expected_track]


@pytest.mark.parametrize(
    ("clock", "expected_tracks", "expected_timeout"),
    [(None, [1, 1, 1], 8), (datetime(2027, 1, 1, tzinfo=UTC), [1, 2, 3], 3)],
)
def test_timeout_follows_frame_interval_only_in_files(
    pipeline, clock, expected_tracks, expected_timeout
):
    video_info = VideoInfo(Fraction(1, 4), frame_count=3, has_color_metadata=False)
    image = make_one_face_frame()
    results = [
        pipeline.process(agecam.Frame(image, index, 4 * index, clock=clock, video_info=video_info))
        for index in range(3)
    ]
    assert [result.faces[0].track for result in results] == expected_tracks
    assert results[-1].track_timeout == expected_timeout


@settings(max_examples=15)
@given(st.lists(SHOTS, max_size=5))
def test_boxes_are_valid_and_visits_match_rows(shared_pipeline, shots):
    shared_pipeline.reset()
    frames = []
    for people, frame_count in shots:
        frames += [make_frame(*people, size_wh=(320, 200))] * frame_count
    results = process_frames(shared_pipeline, frames)
    rows = [(result.time, face) for result in results for face in result.faces]
    for _, face in rows:
        assert 0 <= face.x < face.x + face.width <= 320
        assert 0 <= face.y < face.y + face.height <= 200
        assert 0 <= face.age_low <= face.age <= face.age_high <= 100

    visits = list(agecam.visits(results))
    assert len({visit.track for visit in visits}) == len(visits)
    for visit in visits:
        track_rows = [(time, face) for time, face in rows if face.track == visit.track]
        start_time, _ = track_rows[0]
        end_time, last_face = track_rows[-1]
        assert (visit.start, visit.end) == pytest.approx((start_time, end_time), abs=1e-3)
        assert (visit.gender, visit.age) == (last_face.gender, last_face.age)
