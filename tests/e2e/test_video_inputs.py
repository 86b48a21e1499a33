"""Video files in the containers, codecs and conditions that users have."""

import os
import shutil
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest

import agecam
from tests.helpers.cli import AGECAM_COMMAND
from tests.helpers.environment import SHARED_DIRECTORY, linux_only, requires_shared
from tests.helpers.media import read_frames, run_ffmpeg, write_video
from tests.helpers.scenes import FPS, get_face_center, make_frame, make_two_face_frame

pytestmark = pytest.mark.usefixtures("working_directory")

TWO_FACE_IMAGE = make_two_face_frame()


def analyze_video(path):
    return list(agecam.analyze(path))


def sort_faces(result):
    return sorted(result.faces, key=get_face_center)


def assert_two_faces_in_all_frames(results, frame_count):
    assert [result.frame for result in results] == list(range(frame_count))
    for result in results:
        left_face, right_face = sort_faces(result)
        assert get_face_center(left_face) == pytest.approx((170, 130), abs=15)
        assert get_face_center(right_face) == pytest.approx((460, 140), abs=15)


def assert_constant_frame_rate(results):
    expected_times = np.arange(len(results)) / FPS
    assert [result.time for result in results] == pytest.approx(expected_times, abs=0.002)


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_rotation_tag_is_applied(degrees):
    write_video("stored.mp4", [np.rot90(TWO_FACE_IMAGE, -degrees // 90)] * 5)
    run_ffmpeg("-display_rotation", degrees, "-i", "stored.mp4", "-c", "copy", "tagged.mov")
    assert_two_faces_in_all_frames(analyze_video("tagged.mov"), 5)


def test_mirroring_tag_is_applied():
    write_video("stored.mp4", [TWO_FACE_IMAGE[:, ::-1]] * 5)
    run_ffmpeg("-display_hflip", "-i", "stored.mp4", "-c", "copy", "tagged.mp4")
    results = list(agecam.analyze("tagged.mp4", keep_frames=True))
    assert_two_faces_in_all_frames(results, 5)
    assert cv2.absdiff(results[-1].pixels, TWO_FACE_IMAGE).mean() < 4


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("ten-bit.mkv", "-pix_fmt yuv420p10le"),
        ("interlaced.ts", "-pix_fmt yuv420p -vf setfield=tff -flags +ildct+ilme"),
        ("odd-size.webm", "-vf crop=639:359:0:0 -pix_fmt yuv420p -deadline realtime"),
        ("no-timestamps.h264", "-pix_fmt yuv420p"),
        ("b-frames.avi", "-c:v libx264 -pix_fmt yuv420p"),
        ("rgb.mov", "-c:v png"),
        ("Été 你好 %03d.AVI", "-c:v mjpeg -q:v 3"),
        ("mp4-content.jpg", "-f mp4"),
    ],
)
def test_all_frames_are_read_with_timestamps(name, options):
    results = analyze_video(write_video(name, [TWO_FACE_IMAGE] * 10, *options.split()))
    assert_two_faces_in_all_frames(results, 10)
    assert_constant_frame_rate(results)


def test_non_square_pixels_become_square(run_cli, video_path):
    run_ffmpeg("-i", video_path, "-vf", "scale=450:360,setsar=64/45", "-crf", 12, "a.mp4")
    assert_two_faces_in_all_frames(analyze_video("a.mp4"), 30)
    run_cli("analyze", "a.mp4", "--annotate", "b.mp4")
    assert read_frames("b.mp4")[0].shape == (360, 640, 3)


@requires_shared
def test_real_anamorphic_and_raw_footage():
    source_path = SHARED_DIRECTORY / "clips" / "two-tilting.mp4"
    run_ffmpeg("-i", source_path, "-vf", "scale=720:576,setsar=64/45", "anamorphic.mp4")
    run_ffmpeg("-i", "anamorphic.mp4", "-vf", "scale=1024:576,setsar=1", "-crf", 0, "square.mp4")
    run_ffmpeg("-i", source_path, "-c", "copy", "raw.h264")
    assert analyze_video("raw.h264")[-1].time == pytest.approx(4.58, abs=0.01)

    anamorphic = analyze_video("anamorphic.mp4")[-1]
    square = analyze_video("square.mp4")[-1]
    assert anamorphic.size_wh == (1024, 576)
    assert len(anamorphic.faces) == 2
    for actual, expected in zip(sort_faces(anamorphic), sort_faces(square), strict=True):
        assert actual.gender == expected.gender
        assert actual.age == pytest.approx(expected.age, abs=3)


@linux_only
@pytest.mark.parametrize(("name", "source"), [("a.mp4", "-"), ("a.mkv", "/dev/stdin")])
def test_piped_video_is_read_completely(video_path, name, source):
    run_ffmpeg("-i", video_path, "-crf", 1, "-g", 1, name)  # Puts the MP4 index far from the start.
    command = [*AGECAM_COMMAND, "analyze", source]
    process = subprocess.run(
        command, input=Path(name).read_bytes(), capture_output=True, check=True
    )
    assert len(process.stdout.splitlines()) == 61


def test_variable_frame_rate_timestamps():
    slowdown = ("-vf", r"setpts=if(lt(N\,5)\,N\,4*N-15)/15/TB", "-fps_mode", "passthrough")
    results = analyze_video(write_video("a.mkv", [TWO_FACE_IMAGE] * 8, *slowdown))
    expected_ticks = [0, 1, 2, 3, 4, 5, 9, 13]
    assert [result.time * FPS for result in results] == pytest.approx(expected_ticks, abs=0.05)


def test_resolution_change_loses_no_frame():
    with open("joined.h264", "wb") as joined_file:
        for scale in (1, 2):
            image = cv2.resize(TWO_FACE_IMAGE, None, fx=scale, fy=scale)
            joined_file.write(write_video(Path("part.h264"), [image] * 6).read_bytes())
    results = analyze_video("joined.h264")
    assert [len(result.faces) for result in results] == [2] * 12
    assert_constant_frame_rate(results)


@pytest.mark.parametrize(
    ("name", "options"), [("a.mp4", "-movflags +faststart"), ("a.mkv", ""), ("a.avi", "")]
)
def test_truncated_video_yields_rows_then_error(run_cli, name, options):
    path = write_video(Path(name), [TWO_FACE_IMAGE] * 30, "-g", "1", *options.split())
    os.truncate(path, path.stat().st_size * 3 // 4)
    outcome = run_cli("analyze", path)
    assert outcome.exit_code == 1
    assert outcome.rows[0]["status"] == "ok"
    assert outcome.rows[-1]["status"].startswith("error: the video ended early")


def test_audio_longer_than_video_is_valid(video_path):
    audio_input = ("-f", "lavfi", "-i", "sine=d=9")
    run_ffmpeg("-i", video_path, *audio_input, "-c:v", "copy", "-c:a", "flac", "a.mkv")
    assert_two_faces_in_all_frames(analyze_video("a.mkv"), 30)


@linux_only
def test_undecodable_file_name_is_read(video_path):
    path = shutil.copy(video_path, os.fsdecode(b"caf\xe9.mp4"))
    assert_two_faces_in_all_frames(analyze_video(path), 30)


def test_frame_size_limit():
    write_video("8k.avi", [make_frame(size_wh=(8192, 64))], "-c:v", "mjpeg")
    write_video("oversized.avi", [make_frame(size_wh=(8200, 64))], "-c:v", "mjpeg")
    assert [result.status for result in analyze_video("8k.avi")] == ["no_face"]
    assert "the limit is 8192 pixels" in analyze_video("oversized.avi")[0].error
