"""`--keep-tracks` and `keep_tracks` leave only the chosen faces unblurred."""

import pytest

import agecam
from tests.helpers.cli import read_rows
from tests.helpers.face_visibility import find_visible_faces
from tests.helpers.media import read_frames


@pytest.fixture
def left_track_id(video_path):
    return min(next(agecam.analyze(video_path)).faces, key=lambda face: face.x).track


def test_cli_keeps_only_listed_track(run_cli, video_path, working_directory, left_track_id):
    argv = "analyze", video_path, "--annotate", "a.mp4", "--blur"
    cli_result = run_cli(*argv, "--keep-tracks", f"{left_track_id},9", "--out", "t.csv")

    assert cli_result.exit_code == 0
    assert "track 9 did not appear" in cli_result.stderr
    for image in read_frames(working_directory / "a.mp4"):
        assert find_visible_faces(image) == ["left"]
    assert read_rows(working_directory / "t.csv") == run_cli("analyze", video_path).rows


def test_api_keeps_only_listed_track(video_path, left_track_id):
    results = list(agecam.analyze(video_path, keep_tracks=[left_track_id]))
    assert len(results) == 30
    for result in results:
        assert find_visible_faces(agecam.blur(result)) == ["left"]


def test_resume_rejects_changed_tracks(run_cli, video_path, working_directory):
    argv = "analyze", video_path, "--annotate", "a.mp4", "--blur", "--out", "t.csv"
    run_cli(*argv, "--keep-tracks", "1,2")
    for flags in (["--keep-tracks", "1"], []):
        cli_result = run_cli(*argv, "--resume", *flags)
        assert cli_result.exit_code == 2
        assert "--keep-tracks was 1,2" in cli_result.stderr
    assert run_cli(*argv, "--resume", "--keep-tracks", "2,1").exit_code == 0
