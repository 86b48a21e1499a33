"""A camera URL that serves a placeholder image or an ended broadcast."""

import subprocess

import pytest

from tests.helpers.cli import AGECAM_COMMAND, read_rows
from tests.helpers.file_server import FileServer
from tests.helpers.media import run_ffmpeg
from tests.helpers.visit_logs import CLEAN_LOG
from tests.helpers.waiting import wait_until


@pytest.fixture
def file_server_url(working_directory):
    with FileServer(working_directory) as server:
        yield server.url


def wait_for_output(process, text):
    assert any(text in line for line in process.stdout), f"exited before printing {text!r}"


@pytest.mark.parametrize("flags", [[], ["--overwrite"]])
def test_placeholder_keeps_existing_log(run_cli, mjpeg_server, working_directory, flags):
    argv = "analyze", mjpeg_server.url, "--visits", "shop.csv"
    assert run_cli(*argv, "--seconds", 3).exit_code == 0
    log_content = (working_directory / "shop.csv").read_bytes()
    uptime_content = (working_directory / "shop.watched.csv").read_bytes()
    mjpeg_server.mode = "placeholder"

    cli_result = run_cli(*argv, *flags)

    assert cli_result.exit_code == 1
    assert "--overwrite" not in cli_result.stderr
    assert (working_directory / "shop.csv").read_bytes() == log_content
    assert (working_directory / "shop.watched.csv").read_bytes().startswith(uptime_content)


def test_ended_hls_keeps_existing_log(run_cli, video_path, working_directory, file_server_url):
    run_ffmpeg("-i", video_path, "-c", "copy", "-f", "hls", "live.m3u8")
    (working_directory / "shop.csv").write_text(CLEAN_LOG)
    visit_count = len(read_rows(working_directory / "shop.csv"))
    argv = "analyze", f"{file_server_url}/live.m3u8", "--visits", "shop.csv", "--overwrite"

    assert run_cli(*argv).exit_code == 1
    (working_directory / "shop.watched.csv").unlink()
    assert "Waiting for" in run_cli(*argv, "--wait", "--seconds", 3).stderr
    uptime_rows = read_rows(working_directory / "shop.watched.csv")
    assert {row["state"] for row in uptime_rows} == {"unwatched"}
    assert len(read_rows(working_directory / "shop.csv")) == visit_count


def test_wait_accepts_video_file_url(run_cli, video_path, working_directory, file_server_url):
    (working_directory / "a.mp4").write_bytes(video_path.read_bytes())
    assert len(run_cli("analyze", f"{file_server_url}/a.mp4", "--wait", "--name", "A").rows) == 60


def test_counting_outlasts_placeholders(mjpeg_server, working_directory):
    mjpeg_server.mode = "placeholder"
    argv = "analyze", mjpeg_server.url, "--wait", "--visits", "shop.csv", "--events"
    with subprocess.Popen([*AGECAM_COMMAND, *argv], stdout=subprocess.PIPE, text=True) as process:
        try:
            wait_until(lambda: mjpeg_server.request_count >= 3)
            mjpeg_server.mode = "send"
            wait_for_output(process, '"settled"')
            mjpeg_server.mode = "placeholder"
            wait_for_output(process, '"unwatched"')
            mjpeg_server.mode = "send"
            wait_for_output(process, '"settled"')
        finally:
            process.terminate()
            process.communicate()
    assert len(read_rows(working_directory / "shop.csv")) == 4
    states = [row["state"] for row in read_rows(working_directory / "shop.watched.csv")]
    assert "unwatched" in states[states.index("watched") :]
    assert states[-1] == "watched"
