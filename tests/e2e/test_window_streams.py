"""Network sources in the window, and the color profile of its snapshots."""

import socket
import sys
import time

import pytest
from PIL import Image
from PySide6.QtWidgets import QFileDialog

from tests.helpers.color_profiles import make_swapped_profile
from tests.helpers.file_server import FileServer
from tests.helpers.media import run_ffmpeg
from tests.helpers.mjpeg_server import MjpegServer
from tests.helpers.scenes import FPS, make_two_face_frame
from tests.helpers.waiting import TIMEOUT_MS
from tests.helpers.window import get_banner_text, get_displayed_result, has_two_faces


def test_window_waits_for_absent_stream(window, qt_wait_until):
    with MjpegServer(make_two_face_frame()) as stopped_server:
        pass
    window.open_source(stopped_server.url)
    qt_wait_until(lambda: "Waiting for" in window.viewer.video_view.caption)
    expected_cause = "no connection" if sys.platform == "win32" else "refused"
    assert expected_cause in window.viewer.video_view.caption
    assert window.viewer.back_button.isVisible()

    with MjpegServer(make_two_face_frame(), port=stopped_server.server_port):
        qt_wait_until(lambda: has_two_faces(window))
    assert window.settings.recent == [stopped_server.url]


def test_rejected_login_is_not_retried(mjpeg_server, window, qt_wait_until):
    mjpeg_server.mode = 401
    window.open_source(mjpeg_server.url)
    qt_wait_until(lambda: "401" in get_banner_text(window))
    assert mjpeg_server.request_count == 1


def test_silent_server_does_not_block_other_source(window, qt_wait_until, video_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(TIMEOUT_MS / 1000)
        window.open_source(f"http://127.0.0.1:{listener.getsockname()[1]}/a.mp4")
        with listener.accept()[0] as connection:
            window.open_source(str(video_path))
            qt_wait_until(lambda: has_two_faces(window))
            connection.recv(10_000)
            connection.setblocking(False)
            with pytest.raises(BlockingIOError):  # The first request is still pending.
                connection.recv(1)


def test_remote_file_plays_as_video(window, qt_wait_until, video_path, tmp_path):
    def has_shown_last_frame():
        result = get_displayed_result(window)
        return window.state.phase == "ended" and result and result.frame == 29

    run_ffmpeg("-i", video_path, "-c", "copy", "-hls_list_size", 0, tmp_path / "a.m3u8")
    with FileServer(tmp_path) as server:
        start_time = time.monotonic()
        window.open_source(f"{server.url}/a.m3u8")
        qt_wait_until(has_shown_last_frame)
    assert time.monotonic() - start_time > 29 / FPS
    assert window.viewer.playback_bar.isVisible()
    assert window.window_actions.export_video.isEnabled()


def test_snapshot_preserves_color_profile(window, qt_wait_until, working_directory, monkeypatch):
    profile = make_swapped_profile()
    Image.fromarray(make_two_face_frame()[..., ::-1]).save("a.jpg", icc_profile=profile)
    snapshot_path = working_directory / "b.png"
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_, **__: (str(snapshot_path), ""))
    window.open_source("a.jpg")
    qt_wait_until(lambda: has_two_faces(window))
    window.window_actions.snapshot.trigger()
    qt_wait_until(lambda: "Saved" in get_banner_text(window))
    with Image.open(snapshot_path) as image:
        assert image.info["icc_profile"] == profile
