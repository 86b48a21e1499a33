"""The window loses no data to a full disk or to a camera that serves a placeholder image."""

import errno
import json
from pathlib import Path

import pytest

from agecam.gui.application import LaunchOptions, open_window
from agecam.gui.settings import Settings, VisitLogSettings, get_settings_path
from tests.helpers.window import (
    closing_window,
    get_banner_text,
    get_displayed_result,
    has_two_faces,
    open_two_face_image,
    stub_save_dialog,
)


def simulate_full_disk(monkeypatch):
    def write_partially(path, data):
        with path.open("wb") as file:
            file.write(data[: len(data) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_partially)


def test_remembered_log_survives_placeholder_image(qt_wait_until, mjpeg_server, tmp_path):
    settings = Settings()
    settings.logs[mjpeg_server.url] = VisitLogSettings(path=str(tmp_path / "visits.csv"))
    settings.save()
    mjpeg_server.mode = "placeholder"
    with closing_window(open_window(mjpeg_server.url)) as window:
        qt_wait_until(lambda: window.state.phase == "waiting")
        mjpeg_server.mode = "send"
        qt_wait_until(lambda: has_two_faces(window))
        mjpeg_server.mode = "placeholder"
        qt_wait_until(lambda: "Reconnecting" in window.viewer.video_view.caption)
        mjpeg_server.mode = "send"
        qt_wait_until(lambda: window.state.phase == "playing")
        assert window.state.outputs.visit_log_path
    assert mjpeg_server.url in Settings.load()[0].logs


def test_dated_log_waits_through_placeholder_image(qt_wait_until, mjpeg_server, tmp_path):
    options = LaunchOptions(visit_log_path=tmp_path / "visits.csv")
    with closing_window(open_window(mjpeg_server.url, options)) as window:
        qt_wait_until(lambda: has_two_faces(window) and get_displayed_result(window).time > 2)
    get_settings_path().unlink()
    mjpeg_server.mode = "placeholder"
    with closing_window(open_window(mjpeg_server.url, options)) as window:
        qt_wait_until(lambda: window.state.phase == "waiting")


def test_full_disk_preserves_previous_snapshot(window, qt_wait_until, tmp_path, monkeypatch):
    open_two_face_image(window, qt_wait_until, tmp_path)
    snapshot_path = stub_save_dialog(monkeypatch, tmp_path / "snapshot.png")
    snapshot_path.write_bytes(b"previous")
    simulate_full_disk(monkeypatch)
    window.window_actions.snapshot.trigger()
    qt_wait_until(lambda: get_banner_text(window))
    assert "Saved" not in get_banner_text(window)
    assert snapshot_path.read_bytes() == b"previous"


def test_failed_settings_save_is_displayed(window, monkeypatch):
    simulate_full_disk(monkeypatch)
    window.window_actions.mirror.trigger()
    assert "No space left on device" in get_banner_text(window)


@pytest.mark.parametrize("theme", ["dark", "invalid"])
def test_full_disk_preserves_settings(monkeypatch, theme):
    original_text = json.dumps({"theme": theme, "recent": ["a.mp4"]})
    get_settings_path().parent.mkdir(parents=True)
    get_settings_path().write_text(original_text)
    with monkeypatch.context() as patch:
        simulate_full_disk(patch)
        settings, _ = Settings.load()
        settings.loop = True
        settings.save()
    assert get_settings_path().read_text() == original_text

    settings.save()
    reloaded_settings, _ = Settings.load()
    assert reloaded_settings.loop
    assert reloaded_settings.recent == ["a.mp4"]
