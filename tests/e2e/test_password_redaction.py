"""A password in a camera URL reaches no output, log or setting."""

import subprocess

import pytest

import agecam
from agecam.sources.source import Source
from agecam.utils.redaction import redact_text, redact_url
from tests.helpers.cli import AGECAM_COMMAND, run_cli_until
from tests.helpers.environment import linux_only
from tests.helpers.files import find_files_containing, read_directory
from tests.helpers.media import write_image
from tests.helpers.scenes import make_two_face_frame


@pytest.mark.parametrize(
    "url",
    [
        "rtsp://me:hunter2@cam/live",
        "rtsp://me:a@b/hunter2#@cam/live",
        "http://cam/video?user=me&pwd=hunter2&channel=2",
        "http://cam/video?access_token=hunter2",
        "http://cam/video?psw=hunter2",
        "http://cam/video?hunter2",
        "http://cam/video?pwd=a&hunter2#hunter2",
        "http://cam/video?user=a@hunter2.com",
        "http://me:80/hunter2?@cam/video?user=a@b.com",
        "rtsp://me:my hunter2@cam/live",
        "bob:hunter2@cam/v",
        "http:/bob:hunter2@cam/v",
        "rtsp://cam/user=me_password=hunter2_channel=1",
    ],
)
def test_source_name_omits_password(url):
    name = Source.parse(url).name
    assert "hunter2" not in name
    assert "cam/" in name
    for text in (url, name):
        assert redact_text(f"{text}: cannot be opened") == f"{name}: cannot be opened"


def test_redacted_names_distinguish_cameras():
    queries = "channel=1", "channel=2", "zone=door", "zone=till", "token=a1", "token=b2"
    assert len({redact_url(f"http://cam/v?{query}&psw=x") for query in queries}) == len(queries)
    assert redact_url("http://cam1/v?user=a@b.com&channel=2") == "http://cam1/v?user=***&channel=2"


def test_redacted_name_ignores_password_change():
    old_name = redact_url("http://a:x@cam/v?zone=1&psw=x")
    assert redact_url("http://a:y@cam/v?zone=1&psw=y") == old_name


@linux_only
def test_file_name_resembling_login_is_not_redacted(working_directory):
    write_image(working_directory / "12:30@home.jpg", make_two_face_frame())
    (result,) = agecam.analyze("12:30@home.jpg")
    assert (result.source, result.status) == ("12:30@home.jpg", "ok")


@pytest.mark.parametrize("url", ["bob:hunter2@127.0.0.1/v", "http:/bob:hunter2@127.0.0.1/v"])
def test_malformed_url_error_omits_password(run_cli, home_directory, url):
    cli_result = run_cli("analyze", url)
    assert "rtsp://" in cli_result.rows[0]["status"]
    assert "hunter2" not in cli_result.stdout + cli_result.stderr
    assert not find_files_containing("hunter2", home_directory)


def test_cli_stores_no_password(mjpeg_server, tmp_path, home_directory):
    url = mjpeg_server.url.replace("//", "//me:hunter2@")

    def run_subprocess(*argv):
        process = subprocess.run([*AGECAM_COMMAND, *argv], capture_output=True, text=True)
        assert "hunter2" not in process.stdout + process.stderr
        return process.returncode

    for expected_text, flags in ((",ok,", []), ('"entered"', ["--events"])):
        argv = ["analyze", url, "--visits", tmp_path / "v.csv", *flags]
        cli_result = run_cli_until(argv, expected_text)
        assert "***@" in cli_result.stdout
        assert "hunter2" not in cli_result.stdout + cli_result.stderr
    assert run_subprocess("report", tmp_path / "v.csv") == 0
    assert run_subprocess("models", url) == 2
    mjpeg_server.mode = "drop"
    assert run_subprocess("analyze", url) == 1
    assert find_files_containing("***@", home_directory)  # The failure was logged.
    assert not find_files_containing("hunter2", tmp_path, home_directory)


def test_window_stores_no_password_or_face(window, qt_wait_until, mjpeg_server, home_directory):
    window.open_source(mjpeg_server.url.replace("//", "//me:hunter2@"))
    qt_wait_until(lambda: window.settings.recent and window.viewer.video_view.preview)
    assert "hunter2" not in window.windowTitle()
    window.close()
    window.join()
    file_names = {path.name for path in read_directory(home_directory)}
    assert file_names == {"settings.json", "settings.lock"}
    assert not find_files_containing("hunter2", home_directory)
