"""No data is lost through a signal, a full disk or a mistaken output path."""

import csv
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from tests.helpers.cli import AGECAM_COMMAND, read_rows, run_cli_until
from tests.helpers.environment import linux_only
from tests.helpers.files import read_directory
from tests.helpers.measurements import read_timestamps
from tests.helpers.media import read_frames, write_image
from tests.helpers.scenes import make_frame, make_two_face_frame
from tests.helpers.visit_logs import CLEAN_LOG
from tests.helpers.waiting import wait_until

FACE_COUNT = 2  # In the frames of `mjpeg_server`.


def start_event_process(server, *argv):
    command = [*AGECAM_COMMAND, "analyze", server.url, "--events", *argv]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def wait_for_events(process, event_name):
    """Wait until `process` has printed the event for each face."""
    events = (json.loads(line) for line in process.stdout)
    for _ in range(FACE_COUNT):
        next(event for event in events if event["event"] == event_name)


@linux_only
def test_ended_visits_survive_sigkill(mjpeg_server, tmp_path):
    with start_event_process(mjpeg_server, "--visits", tmp_path / "v.csv") as process:
        wait_for_events(process, "settled")
        mjpeg_server.set_image(make_frame())
        wait_for_events(process, "left")
        process.kill()
    visits = read_rows(tmp_path / "v.csv")
    assert len(visits) == FACE_COUNT
    assert visits[0]["started_at"].startswith("20")


@linux_only
@pytest.mark.usefixtures("default_sighup_handler")
@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_stop_signal_writes_open_visits(mjpeg_server, tmp_path, signal_name):
    argv = "--visits", tmp_path / "v.csv", "--annotate", tmp_path / "a.mp4"
    for _ in range(2):
        with start_event_process(mjpeg_server, *argv) as process:
            wait_for_events(process, "settled")
            process.send_signal(signal.Signals[signal_name])
            process.communicate()
        assert process.returncode == 0
    assert len(read_rows(tmp_path / "v.csv")) == 2 * FACE_COUNT
    assert all(len(read_frames(tmp_path / name)) > 20 for name in ("a.mp4", "a-2.mp4"))


@linux_only
@pytest.mark.usefixtures("default_sighup_handler")
def test_terminal_hangup_closes_outputs(mjpeg_server, working_directory):
    controller, terminal = os.openpty()
    argv = "--out", "t.csv", "--visits", "v.csv", "--annotate", "a.mp4", "--events"
    command = ["setsid", "--ctty", *AGECAM_COMMAND, "analyze", mjpeg_server.url, *argv]
    with subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=terminal) as process:
        output = b""
        while output.count(b"settled") < FACE_COUNT:
            output += os.read(controller, 4096)
        os.close(controller)
        os.close(terminal)
    assert process.returncode == 0
    assert len(read_rows(working_directory / "v.csv")) == FACE_COUNT
    assert read_frames(working_directory / "a.mp4")


@linux_only
@pytest.mark.parametrize("file_name", ["a.mp4", "a.webm"])
def test_recording_survives_sigkill(mjpeg_server, tmp_path, file_name):
    command = [*AGECAM_COMMAND, "analyze", mjpeg_server.url, "--annotate", tmp_path / file_name]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        rows = csv.DictReader(process.stdout)
        start_time = float(next(rows)["time"])
        next(row for row in rows if float(row["time"]) > start_time + 3.5)
        process.kill()
    assert read_timestamps(tmp_path / file_name)[-1] > 2


def test_outage_writes_open_visits(mjpeg_server, tmp_path):
    with start_event_process(mjpeg_server, "--visits", tmp_path / "v.csv") as process:
        try:
            wait_for_events(process, "settled")
            mjpeg_server.mode = "drop"
            wait_until(lambda: len(read_rows(tmp_path / "v.csv")) == FACE_COUNT)
            assert process.poll() is None
        finally:
            process.kill()


@pytest.mark.parametrize("file_name", ["v.csv", "v.jsonl"])
def test_file_run_never_replaces_camera_log(
    run_cli, mjpeg_server, video_path, working_directory, file_name
):
    run_cli_until(["analyze", mjpeg_server.url, "--visits", file_name, "--events"], '"entered"')
    expected_files = read_directory(working_directory)
    for flags in ([], ["--overwrite"], ["--resume", "--out", "rows.csv"]):
        cli_result = run_cli("analyze", video_path, "--visits", file_name, *flags)
        assert cli_result.exit_code == 2
        assert "--overwrite" not in cli_result.stderr
        assert read_directory(working_directory) == expected_files


def test_camera_log_keeps_its_model(mjpeg_server, working_directory):
    argv = ["analyze", mjpeg_server.url, "--visits", "v.csv", "--events"]
    run_cli_until([*argv, "--model", "mga-mobile-open"], '"entered"', FACE_COUNT)
    run_cli_until(argv, '"entered"', FACE_COUNT)
    model_ids = [row["model"] for row in read_rows(working_directory / "v.csv")]
    assert model_ids == ["mga-mobile-open"] * 2 * FACE_COUNT


def test_log_with_uninstalled_model_is_named(run_cli, mjpeg_server, working_directory):
    (working_directory / "v.csv").write_text(CLEAN_LOG.replace("tiny", "custom"))
    cli_result = run_cli("analyze", mjpeg_server.url, "--visits", "v.csv")
    assert cli_result.exit_code == 2
    assert "v.csv was written with the model 'custom'" in cli_result.stderr


@pytest.mark.parametrize(
    ("command", "file_name"),
    [
        ("analyze --annotate g/1.jpg g/2.jpg", "g/1.jpg"),  # The shell's expansion of g/*.jpg.
        ("analyze g --annotate other", "other/2.jpg"),
        ("analyze g --out payroll.csv", "payroll.csv"),
        ("analyze clip.mp4 --visits log.csv", "log.csv"),
        ("analyze clip.mp4 --annotate wedding.mp4", "wedding.mp4"),
        ("report index.csv", "index.html"),
    ],
)
def test_replacing_file_requires_overwrite(
    run_cli, video_path, working_directory, command, file_name
):
    shutil.copy(video_path, "clip.mp4")
    for name in ("g/1.jpg", "g/2.jpg", "other/2.jpg"):
        write_image(working_directory / name, make_two_face_frame())
    for name in ("payroll.csv", "wedding.mp4", "index.html", "log.csv"):
        (working_directory / name).write_text("the only copy")
    (working_directory / "index.csv").write_text(CLEAN_LOG)
    original_files = read_directory(working_directory)
    path = working_directory / file_name

    cli_result = run_cli(*command.split())

    assert cli_result.exit_code == 2
    assert read_directory(working_directory) == original_files
    assert f"{Path(file_name)} " in cli_result.stderr
    assert "--overwrite" in cli_result.stderr
    assert run_cli(*command.split(), "--overwrite").exit_code == 0
    assert path.read_bytes() != original_files[path]


def test_report_replaces_own_page(run_cli, working_directory):
    extended_log = CLEAN_LOG + CLEAN_LOG.splitlines()[1]
    for text, visit_count in ((CLEAN_LOG, 2), (extended_log, 3)):
        (working_directory / "v.csv").write_text(text)
        assert run_cli("report", "v.csv").exit_code == 0
        assert f"<b>{visit_count}</b> visits" in (working_directory / "v.html").read_text("utf-8")


def test_overwrite_appends_to_log_with_notes(mjpeg_server, working_directory):
    log_path = working_directory / "v.csv"
    header, first_line, second_line = CLEAN_LOG.splitlines()
    log_path.write_text(f"{header},notes\n{first_line},regular\n{second_line}")
    original_rows = read_rows(log_path)

    argv = ["analyze", mjpeg_server.url, "--visits", log_path, "--overwrite", "--events"]
    assert run_cli_until(argv, '"entered"', FACE_COUNT).exit_code == 0

    rows = read_rows(log_path)
    assert len(rows) == 2 + FACE_COUNT
    assert rows[0].items() >= original_rows[0].items()
    assert rows[1]["started_at"] == original_rows[1]["started_at"]
    assert [row["notes"] or "" for row in rows] == ["regular", "", "", ""]


@linux_only
def test_concurrent_runs_use_separate_recordings(
    run_cli, mjpeg_server, video_path, working_directory
):
    with (
        start_event_process(mjpeg_server, "--annotate", "a.mp4") as first_process,
        start_event_process(mjpeg_server, "--annotate", "a.mp4") as second_process,
    ):
        try:
            wait_for_events(first_process, "settled")
            wait_for_events(second_process, "settled")
            cli_result = run_cli("analyze", video_path, "--annotate", "a.mp4", "--overwrite")
            assert "another run" in cli_result.stderr
        finally:
            first_process.terminate()
            second_process.terminate()
    assert all(read_frames(working_directory / name) for name in ("a.mp4", "a-2.mp4"))


def test_unrelated_table_is_not_appended_to(run_cli, mjpeg_server, tmp_path):
    (tmp_path / "v.csv").write_text("a;b\n1;2\n")
    assert run_cli("analyze", mjpeg_server.url, "--visits", tmp_path / "v.csv").exit_code == 2
    assert (tmp_path / "v.csv").read_text() == "a;b\n1;2\n"


@linux_only
@pytest.mark.parametrize(("flag", "file_name"), [("--out", "a.csv"), ("--annotate", "a.mp4")])
def test_full_disk_fails_and_keeps_complete_rows(tmp_path, flag, file_name):
    argv = "analyze", "demo", "--every-frame", flag, tmp_path / file_name
    command = ["prlimit", "--fsize=20000", *AGECAM_COMMAND, *argv]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 1
    assert f"{file_name} cannot be written" in process.stderr
    assert "Saved" not in process.stderr
    if flag == "--out":
        assert {row["status"] for row in read_rows(tmp_path / file_name)} == {"ok"}


def test_invalid_output_is_rejected_before_any_write(run_cli, video_path, tmp_path):
    table_path = tmp_path / "old.csv"
    table_path.write_text("old")
    (tmp_path / "directory.csv").mkdir()
    for argv in (
        [video_path, "--visits", tmp_path / "missing" / "v.csv"],
        [video_path, "--visits", tmp_path / "directory.csv"],
        [video_path, "--visits", table_path],
        ["typo.mp4"],
    ):
        assert run_cli("analyze", *argv, "--out", table_path, "--overwrite").exit_code == 2
    assert table_path.read_text() == "old"


def test_output_never_overwrites_input(run_cli, tmp_path):
    image_path = write_image(tmp_path / "in" / "a.jpg", make_two_face_frame())
    os.link(image_path, tmp_path / "link.jpg")
    original_content = image_path.read_bytes()
    for source, target in (
        (image_path, image_path),
        (image_path, tmp_path / "link.jpg"),
        (image_path.parent, image_path.parent),
    ):
        cli_result = run_cli("analyze", source, "--annotate", target, "--overwrite")
        assert "is also an input" in cli_result.stderr
    assert image_path.read_bytes() == original_content


@pytest.mark.parametrize(
    ("flag", "file_name"), [("--out", "a.csv"), ("--visits", "a.csv"), ("--annotate", "a.mp4")]
)
def test_unwritable_directory_is_rejected(run_cli, video_path, tmp_path, flag, file_name):
    (tmp_path / "file").touch()  # Unlike a read-only directory, this stops root too.
    cli_result = run_cli("analyze", video_path, flag, tmp_path / "file" / file_name)
    assert (cli_result.exit_code, cli_result.stdout) == (2, "")
    assert "cannot be written" in cli_result.stderr
