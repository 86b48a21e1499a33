"""`--wait`, for a stream that is unavailable at the start."""

import signal
import subprocess
import threading

from tests.helpers.cli import AGECAM_COMMAND
from tests.helpers.mjpeg_server import MjpegServer
from tests.helpers.scenes import make_two_face_frame
from tests.helpers.waiting import wait_until


def test_absent_stream_is_retried_only_with_wait(run_cli):
    with MjpegServer(make_two_face_frame()) as stopped_server:
        pass
    assert run_cli("analyze", stopped_server.url).exit_code == 1

    command = [*AGECAM_COMMAND, "analyze", stopped_server.url, "--wait", "--seconds", "60"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert any(b"Waiting for" in line for line in process.stderr)
            with MjpegServer(make_two_face_frame(), port=stopped_server.server_port):
                process.stdout.readline()  # The header.
                first_row = process.stdout.readline()
        finally:
            process.kill()
    assert b",ok," in first_row


def test_wait_is_logged_once_and_stops_on_signal(mjpeg_server, run_cli):
    def terminate_after_three_attempts():
        try:
            wait_until(lambda: mjpeg_server.request_count >= 3)
        finally:
            signal.raise_signal(signal.SIGTERM)

    mjpeg_server.mode = 404
    threading.Thread(target=terminate_after_three_attempts).start()
    outcome = run_cli("analyze", mjpeg_server.url, "--wait")
    assert mjpeg_server.request_count >= 3
    assert (outcome.exit_code, outcome.rows) == (0, [])
    assert outcome.stderr.count("Waiting for") == 1


def test_time_limit_ends_wait(mjpeg_server, run_cli):
    mjpeg_server.mode = 404
    outcome = run_cli("analyze", mjpeg_server.url, "--wait", "--seconds", 1)
    assert (outcome.exit_code, outcome.rows) == (0, [])


def test_rejected_login_is_not_retried(mjpeg_server, run_cli):
    mjpeg_server.mode = 401
    outcome = run_cli("analyze", mjpeg_server.url, "--wait")
    assert outcome.exit_code == 1
    assert "401" in outcome.stderr
    assert mjpeg_server.request_count == 1
