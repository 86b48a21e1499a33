"""Tracking accuracy on real video."""

import math

import pytest

import agecam
from tests.helpers.cli import read_rows
from tests.helpers.environment import requires_shared
from tests.helpers.faces import CLIP_DIRECTORY, GROUP_PHOTO_DIRECTORY
from tests.helpers.media import read_frames, run_ffmpeg
from tests.helpers.scenes import get_face_center, get_track_ids, process_frames

pytestmark = requires_shared


@pytest.fixture
def count_visits(run_cli, tmp_path):
    """A function that analyzes a video and returns the number of rows in its visit log."""

    def count_logged_visits(video_path):
        log_path = tmp_path / "visits.csv"
        result = run_cli("analyze", video_path, "--visits", log_path)
        assert result.exit_code == 0, result.stderr
        visits = read_rows(log_path)
        assert {visit["track"] for visit in visits} <= {row["track"] for row in result.rows}
        return len(visits)

    return count_logged_visits


@pytest.fixture(scope="module")
def crowd_results():
    return list(agecam.analyze(CLIP_DIRECTORY / "crowd-1080p.mp4"))


def get_track_at(result, point):
    (face,) = (face for face in result.faces if math.dist(get_face_center(face), point) < 25)
    return face.track


@pytest.mark.parametrize("model", ["tiny", "mga", "mga-mobile"])
def test_three_walkers_have_three_tracks(model):
    assert get_track_ids(agecam.analyze(CLIP_DIRECTORY / "three-walking.mp4", model)) == {1, 2, 3}


@pytest.mark.parametrize(
    ("name", "expected_count"),
    [
        ("one-person-480p.mkv", 1),
        ("two-tilting.mp4", 2),
        ("three-walking.mp4", 3),
        ("close-up-leaves.mp4", 1),
        ("four-people-720p.mp4", 4),
    ],
)
def test_one_visit_per_person(count_visits, name, expected_count):
    assert count_visits(CLIP_DIRECTORY / name) == expected_count


def test_video_without_people_has_no_faces():
    statuses = {result.status for result in agecam.analyze(CLIP_DIRECTORY / "no-faces.mp4")}
    assert statuses == {"no_face"}


@pytest.mark.parametrize(
    "filters",
    [
        pytest.param("hflip,vflip", id="upside_down"),
        pytest.param("pad=880:270:200,crop=640:270:120+120*sin(t*9):0", id="shaking"),
    ],
)
def test_camera_orientation_and_shake_keep_visit_count(count_visits, tmp_path, filters):
    run_ffmpeg("-i", CLIP_DIRECTORY / "two-tilting.mp4", "-vf", filters, tmp_path / "clip.mp4")
    assert count_visits(tmp_path / "clip.mp4") == 2


@pytest.mark.parametrize("change", ["hue=s=0", "lutyuv=y=0.5*val"])
def test_lighting_change_keeps_visit_count(count_visits, tmp_path, change):
    options = ("-t", 4, "-vf", f"fps=15,{change}:enable='gt(t,2)'", "-preset", "veryfast")
    run_ffmpeg("-i", CLIP_DIRECTORY / "four-people-720p.mp4", *options, tmp_path / "clip.mp4")
    assert count_visits(tmp_path / "clip.mp4") == 4


def test_resolution_change_keeps_visit_count(count_visits, tmp_path):
    source = CLIP_DIRECTORY / "two-tilting.mp4"
    run_ffmpeg("-i", source, "-t", 2, "-bf", 0, tmp_path / "1.ts")
    options = ("-s", "960x540", "-bf", 0, "-output_ts_offset", 2)
    run_ffmpeg("-ss", 2, "-i", source, *options, tmp_path / "2.ts")
    joined_path = tmp_path / "joined.ts"
    joined_path.write_bytes((tmp_path / "1.ts").read_bytes() + (tmp_path / "2.ts").read_bytes())
    assert count_visits(joined_path) == 2


def test_time_lapse_has_one_visit_per_person(count_visits, tmp_path):
    input_options = ("-loop", 1, "-framerate", "1/4", "-t", 40)
    photo_path = GROUP_PHOTO_DIRECTORY / "2008_001009.jpg"
    run_ffmpeg(*input_options, "-i", photo_path, "-pix_fmt", "yuv420p", tmp_path / "clip.mp4")
    assert count_visits(tmp_path / "clip.mp4") == 2


def test_unoccluded_face_in_crowd_keeps_track(crowd_results):
    point = (316, 727)
    assert get_track_at(crowd_results[20], point) == get_track_at(crowd_results[24], point)


def test_occluded_track_does_not_pass_to_occluder(crowd_results):
    occluded_track = get_track_at(crowd_results[14], (1120, 664))
    assert get_track_at(crowd_results[64], (1099, 702)) == occluded_track
    assert get_track_at(crowd_results[64], (1158, 724)) != occluded_track


def test_jump_cut_starts_new_track(pipeline):
    shot_length = 40
    frames = []
    for path in sorted((CLIP_DIRECTORY / "speakers").glob("*.mpg")):
        frames += read_frames(path)[:shot_length]
    results = process_frames(pipeline, frames, fps=25)
    assert len(results) == 10 * shot_length
    for index, result in enumerate(results):
        assert get_track_ids([result]) == {1 + index // shot_length}
        assert index % shot_length <= 15 or not result.uncertain_track_ids


def test_backs_of_heads_make_no_visit(count_visits, tmp_path):
    # In this part of the clip, two women walk away from the camera.
    options = ("-ss", 1.7, "-vf", "crop=500:1080:1420:0")
    run_ffmpeg("-i", CLIP_DIRECTORY / "crowd-1080p.mp4", *options, tmp_path / "clip.mp4")
    assert count_visits(tmp_path / "clip.mp4") == 0
