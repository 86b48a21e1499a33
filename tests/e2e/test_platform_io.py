"""Standard streams, file locks and signals, which differ between Linux, Windows and macOS."""

import contextlib
import os
import subprocess
import sys
from subprocess import PIPE

import pytest

from agecam.core.errors import PreflightError
from agecam.sinks.files import open_output, validate_writable
from tests.helpers.cli import AGECAM_COMMAND, read_rows
from tests.helpers.media import write_image
from tests.helpers.scenes import make_two_face_frame

windows_only = pytest.mark.skipif(sys.platform != "win32", reason="requires Windows")

# Python sets the standard streams to None in a program without a console.
NO_STREAMS_SCRIPT = """
import sys
sys.stdout = sys.stderr = sys.__stdout__ = sys.__stderr__ = None
import agecam.__main__
"""
# The signal is raised in the process, because Wine's console ignores Ctrl-Break handlers.
BREAK_ON_EOF_SCRIPT = """
import signal, sys, threading
from agecam.cli.main import main
threading.Thread(target=lambda: (sys.stdin.read(), signal.raise_signal(signal.SIGBREAK))).start()
sys.exit(main())
"""
APPEND_LINES_SCRIPT = """
import pathlib, sys
from agecam.sinks.files import open_output
with open_output(pathlib.Path("log"), "append") as log:
    print(flush=True)
    sys.stdin.read()
    for _ in range(5000):
        log.write(b"line\\n")
"""


def run_without_streams(*argv):
    return subprocess.run([sys.executable, "-c", NO_STREAMS_SCRIPT, *map(str, argv)]).returncode


def test_without_stdout_file_outputs_are_required(working_directory, video_path):
    image_path = write_image(working_directory / "a.jpg", make_two_face_frame())
    assert run_without_streams("analyze", image_path, "--out", "faces.csv") == 0
    assert run_without_streams("analyze", video_path, "--visits", "visits.csv") == 0
    assert len(read_rows(working_directory / "faces.csv")) == 2
    assert len(read_rows(working_directory / "visits.csv")) == 2
    assert run_without_streams("analyze", image_path) == 2


@pytest.mark.parametrize("options", [[], ["--events"]])
def test_pipes_use_utf8_and_lf_in_any_code_page(working_directory, video_path, options):
    file_name = "Été 你好.mp4"
    (working_directory / file_name).write_bytes(video_path.read_bytes())
    process = subprocess.run(
        [*AGECAM_COMMAND, "analyze", file_name, "没有.mp4", *options],
        capture_output=True,
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
    )
    assert b"\r" not in process.stdout
    assert "没有.mp4".encode() in process.stderr
    if not options:
        assert file_name.encode() in process.stdout


def test_closed_pipe_exits_without_error(mjpeg_server):
    command = [*AGECAM_COMMAND, "analyze", mjpeg_server.url, "--seconds", "60"]
    with subprocess.Popen(command, stdout=PIPE, stderr=PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert b"Error" not in process.stderr.read()
    assert process.returncode == 0


@pytest.mark.parametrize("server_mode", [401, 500, "drop"])
def test_native_libraries_print_no_password(mjpeg_server, working_directory, server_mode):
    mjpeg_server.mode = server_mode
    url = mjpeg_server.url.replace("//", "//me:hunter2@") + "?token=hunter2"
    command = [*AGECAM_COMMAND, "analyze", url, "--annotate", "a.mp4"]
    process = subprocess.run(command, capture_output=True)
    assert b"***@127.0.0.1" in process.stderr
    assert b"hunter2" not in (process.stdout + process.stderr).replace(b"\0", b"")


def test_open_output_blocks_writers_but_not_readers(working_directory):
    path = working_directory / "a.csv"
    with open_output(path, "refuse") as file:
        file.write(b"rows")
        for if_exists in ("replace", "append"):
            with pytest.raises(PreflightError, match="another run"):
                open_output(path, if_exists)
        assert path.read_bytes() == b"rows"
    with open_output(path, "append"), pytest.raises(PreflightError, match="another run"):
        validate_writable(path)
    validate_writable(path)


def test_concurrent_appends_lose_no_line(working_directory):
    command = [sys.executable, "-c", APPEND_LINES_SCRIPT]
    with contextlib.ExitStack() as stack:
        processes = [
            stack.enter_context(subprocess.Popen(command, stdin=PIPE, stdout=PIPE))
            for _ in range(2)
        ]
        for process in processes:
            process.stdout.readline()
        for process in processes:
            process.stdin.close()
    assert (working_directory / "log").read_bytes().count(b"line\n") == 10_000


def test_writability_check_leaves_no_file(working_directory):
    validate_writable(working_directory / "a.csv")
    assert not list(working_directory.iterdir())


def test_permission_error_is_not_retried(working_directory, monkeypatch):
    attempted_paths = []

    def deny_open(path, *_):
        assert not attempted_paths
        attempted_paths.append(path)
        raise PermissionError(13, "Permission denied")

    with monkeypatch.context() as patch:
        patch.setattr(os, "open", deny_open)
        with pytest.raises(PreflightError, match="Permission denied"):
            validate_writable(working_directory / "a.csv")


@windows_only
def test_table_locked_by_spreadsheet_is_unchanged(run_cli, video_path, working_directory):
    import _winapi

    table_path = working_directory / "faces.csv"
    table_path.write_text("original")
    access = _winapi.GENERIC_READ | _winapi.GENERIC_WRITE
    file_share_read = 1
    handle = _winapi.CreateFile(
        "faces.csv", access, file_share_read, 0, _winapi.OPEN_EXISTING, 0, 0
    )
    try:
        result = run_cli("analyze", video_path, "--out", "faces.csv", "--overwrite")
    finally:
        _winapi.CloseHandle(handle)
    assert result.exit_code == 2
    assert "Close it in any other program" in result.stderr
    assert table_path.read_text() == "original"


@windows_only
def test_ctrl_break_writes_open_visits(mjpeg_server, working_directory):
    argv = ("analyze", mjpeg_server.url, "--events", "--visits", "visits.csv")
    command = [sys.executable, "-c", BREAK_ON_EOF_SCRIPT, *argv]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE) as process:
        settled_lines = (line for line in process.stdout if b"settled" in line)
        assert next(settled_lines) and next(settled_lines)
        process.communicate()
    assert process.returncode == 0
    assert len(read_rows(working_directory / "visits.csv")) == 2
