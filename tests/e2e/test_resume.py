"""`--resume` completes a table, and keeps the rows that are in it."""

import shutil
import signal
import subprocess

import pytest

from agecam.runners.journal import get_journal_path
from tests.helpers.cli import AGECAM_COMMAND, read_rows
from tests.helpers.environment import linux_only
from tests.helpers.files import read_directory
from tests.helpers.media import read_frames, write_image, write_video
from tests.helpers.scenes import make_two_face_frame

ANALYZE_PHOTOS = "analyze", "photos", "--out", "t.csv"


@pytest.fixture
def table_path(working_directory):
    """The output of `ANALYZE_PHOTOS`, whose three input images this fixture creates."""
    for index in range(3):
        write_image(working_directory / "photos" / f"{index}.jpg", make_two_face_frame())
    return working_directory / "t.csv"


def read_lines(path):
    return path.read_bytes().splitlines(keepends=True)


@pytest.mark.parametrize("file_name", ["out.csv", "out.jsonl"])
@pytest.mark.parametrize("kept_fraction", [0.3, 0.6, 0.9, 1.0])
def test_truncated_table_is_completed(run_cli, tmp_path, file_name, kept_fraction):
    for index in range(6):
        write_image(tmp_path / "in" / f"{index}.jpg", make_two_face_frame())
    path = tmp_path / file_name
    argv = "analyze", tmp_path / "in", "--out", path
    run_cli(*argv)
    expected = path.read_bytes()
    path.write_bytes(expected[: int(len(expected) * kept_fraction)])
    if kept_fraction > 0.5:
        (tmp_path / "in" / "0.jpg").write_bytes(b"")  # It is complete, so it must not be read.

    assert run_cli(*argv, "--resume").exit_code == 0
    assert path.read_bytes() == expected


@pytest.mark.parametrize("source", ["photos", "./photos", "{}/photos/"])
def test_user_edits_are_kept(run_cli, working_directory, table_path, source):
    run_cli(*ANALYZE_PHOTOS)
    header, *rows = read_lines(table_path)
    # The second image loses both rows. The third loses one, and its other row is corrected.
    edited = b"".join([header, *rows[:2], rows[4].replace(b"female", b"male")])
    edited = edited.replace(b",\r\n", b"\r\n")  # Spreadsheets may drop trailing empty cells.
    table_path.write_bytes(edited)
    write_image(working_directory / "photos" / "0-new.jpg", make_two_face_frame())

    argv = "analyze", source.format(working_directory), "--out", table_path, "--resume"
    assert run_cli(*argv).exit_code == 0

    assert table_path.read_bytes().startswith(edited)
    assert [row["source"][-9:] for row in read_rows(table_path)[3:]] == ["0-new.jpg"] * 2


@pytest.mark.parametrize(
    "change",
    [
        "--model tiny",
        "--blur",
        "--visits v.csv",
        "--cropped",
        "--min-face 30",
        "--xmp",
        "--no-corrections",
    ],
)
def test_changed_option_is_rejected(run_cli, working_directory, table_path, change):
    run_cli(*ANALYZE_PHOTOS, "--annotate", "copies")
    expected_files = read_directory(working_directory)
    cli_result = run_cli(*ANALYZE_PHOTOS, "--annotate", "copies", "--resume", *change.split())
    assert cli_result.exit_code == 2
    assert f"{change.split()[0]} was" in cli_result.stderr
    assert read_directory(working_directory) == expected_files


@pytest.mark.parametrize("file_name", ["new.csv", "empty.csv"])
def test_unrelated_visit_log_is_kept(run_cli, video_path, working_directory, file_name):
    run_cli("analyze", video_path, "--visits", "v.csv")
    (working_directory / "empty.csv").touch()
    expected_files = read_directory(working_directory)
    cli_result = run_cli("analyze", video_path, "--visits", "v.csv", "--out", file_name, "--resume")
    assert cli_result.exit_code == 2
    assert read_directory(working_directory) == expected_files


def test_only_own_copies_are_replaced(run_cli, working_directory, table_path):
    argv = *ANALYZE_PHOTOS, "--annotate", "copies"
    run_cli(*argv)
    table_path.write_bytes(b"".join(read_lines(table_path)[:3]))
    assert run_cli(*argv, "--resume").exit_code == 0

    for directory_name in ("photos", "copies"):
        write_image(working_directory / directory_name / "new.jpg", make_two_face_frame())
    cli_result = run_cli(*argv, "--resume")
    assert cli_result.exit_code == 2
    assert "new.jpg" in cli_result.stderr


def test_interrupted_video_is_completed(run_cli, video_path, working_directory, table_path):
    shutil.copy(video_path, "a.mp4")
    shutil.copy(video_path, "b.mp4")
    log_path = working_directory / "v.csv"
    copy_path = working_directory / "copies" / "b.mp4"
    outputs = "--out", table_path, "--visits", log_path, "--annotate", "copies"
    run_cli("analyze", "a.mp4", "b.mp4", *outputs)
    expected_visits = read_lines(log_path)
    expected_visits[-1] = expected_visits[-1].replace(b"mga-mobile", b"checked")
    log_path.write_bytes(b"".join(expected_visits))
    expected_rows = read_lines(table_path)
    expected_rows[70] = expected_rows[70].replace(b",ok,", b",checked,")
    table_path.write_bytes(b"".join(expected_rows[:80]))
    copy_path.write_bytes(b"partial")

    assert run_cli("analyze", "a.mp4", "b.mp4", *outputs, "--resume").exit_code == 0

    assert read_lines(table_path) == expected_rows
    assert read_lines(log_path) == expected_visits
    uptime_rows = read_rows(working_directory / "v.watched.csv")
    assert [row["source"] for row in uptime_rows] == ["a.mp4", "b.mp4"]
    assert len(read_frames(copy_path)) == 30


@linux_only
@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGKILL"])
def test_resume_after_signal_matches_full_run(run_cli, video_path, working_directory, signal_name):
    argv = "analyze", video_path, "demo", "--out", "t.csv", "--visits", "v.csv"
    paths = working_directory / "t.csv", working_directory / "v.csv"
    run_cli(*argv)
    expected = [read_lines(path) for path in paths]
    command = [*AGECAM_COMMAND, *argv, "--overwrite", "--events"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        next(line for line in process.stdout if '"demo"' in line)
        process.send_signal(signal.Signals[signal_name])
        process.communicate()

    assert run_cli(*argv, "--resume").exit_code == 0
    assert [read_lines(path) for path in paths] == expected


@pytest.mark.parametrize("file_name", ["t.csv", "t.jsonl"])
def test_failed_image_is_retried(run_cli, working_directory, table_path, file_name):
    argv = "analyze", "photos", "--out", file_name
    path = working_directory / file_name
    run_cli(*argv)
    expected_lines = read_lines(path)
    image_path = working_directory / "photos" / "1.jpg"
    image_path.write_bytes(b"corrupt")
    assert run_cli(*argv, "--overwrite").exit_code == 1

    assert run_cli(*argv, "--resume").exit_code == 1
    assert path.read_text().count("error: ") == 1
    write_image(image_path, make_two_face_frame())
    assert run_cli(*argv, "--resume").exit_code == 0
    assert sorted(read_lines(path)) == sorted(expected_lines)


def test_interrupted_retry_is_repeated(run_cli, working_directory, table_path):
    image_path = working_directory / "photos" / "1.jpg"
    image_path.write_bytes(b"corrupt")
    run_cli(*ANALYZE_PHOTOS)
    write_image(image_path, make_two_face_frame())
    run_cli(*ANALYZE_PHOTOS, "--resume")
    expected_lines = read_lines(table_path)
    table_path.write_bytes(b"".join(expected_lines[:-2]))  # The retry's rows were not flushed.

    assert run_cli(*ANALYZE_PHOTOS, "--resume").exit_code == 0
    assert read_lines(table_path) == expected_lines


def test_truncated_video_is_retried(run_cli, working_directory):
    frames = [make_two_face_frame()] * 30
    path = write_video(working_directory / "a.mkv", frames, "-g", "1")
    content = path.read_bytes()
    argv = (
        "analyze",
        "a.mkv",
        "--out",
        "t.csv",
        "--visits",
        "v.csv",
        "--annotate",
        "b.mp4",
        "--blur",
    )
    path.write_bytes(content[: len(content) // 2])
    assert run_cli(*argv).exit_code == 1
    row_count = len(read_rows(working_directory / "t.csv"))

    assert run_cli(*argv, "--resume").exit_code == 1
    assert len(read_rows(working_directory / "t.csv")) == row_count
    path.write_bytes(content)
    assert run_cli(*argv, "--resume").exit_code == 0

    rows = read_rows(working_directory / "t.csv")
    assert [int(row["frame"]) for row in rows] == sorted([*range(30)] * 2)
    assert {row["status"] for row in rows} == {"ok"}
    assert [row["end"] for row in read_rows(working_directory / "v.csv")] == ["1.933"] * 2
    assert len(read_frames(working_directory / "b.mp4")) == 30


def test_0_1_0_table_is_resumed(run_cli, table_path):
    table_path.write_bytes(
        "\ufeffsource,frame,time,track,x,y,width,height,gender,p_female,age,age_low,age_high,"
        "model,status,clock\r\n"
        "photos/0.jpg,0,0.0,1,125,86,90,90,female,0.9971,38,29,48,tiny,ok,\r\n".encode()
    )
    (original_row,) = read_rows(table_path)
    argv = *ANALYZE_PHOTOS, "--resume"
    assert "--model was tiny" in run_cli(*argv).stderr
    assert "--blur" in run_cli(*argv, "--model", "tiny", "--annotate", "c", "--blur").stderr
    assert not get_journal_path(table_path).exists()

    assert run_cli(*argv, "--model", "tiny").exit_code == 0

    rows = read_rows(table_path)
    assert rows[0].items() >= original_row.items()
    assert len(rows) == 5
