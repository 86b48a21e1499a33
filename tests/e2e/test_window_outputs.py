"""Snapshots, recordings and the live page, started from the real window."""

import cv2
import numpy as np
import pytest

from tests.helpers.face_visibility import FACE_CENTERS, find_visible_faces
from tests.helpers.http import fetch_snapshot, fetch_stats
from tests.helpers.measurements import measure_detail
from tests.helpers.media import read_frames, write_image
from tests.helpers.scenes import make_two_face_frame
from tests.helpers.window import (
    close_window,
    get_banner_text,
    get_displayed_result,
    has_two_faces,
    stub_save_dialog,
)


def test_snapshot_has_source_size(window, qt_wait_until, mjpeg_server, monkeypatch, tmp_path):
    window.open_source(mjpeg_server.url)
    qt_wait_until(lambda: has_two_faces(window))
    snapshot_path = stub_save_dialog(monkeypatch, tmp_path / "a.png")
    window.window_actions.snapshot.trigger()
    qt_wait_until(lambda: "Saved" in get_banner_text(window))
    assert read_frames(snapshot_path)[0].shape == make_two_face_frame().shape


def test_close_completes_recording(window, qt_wait_until, mjpeg_server, monkeypatch, tmp_path):
    window.open_source(mjpeg_server.url)
    qt_wait_until(lambda: has_two_faces(window))
    recording_path = stub_save_dialog(monkeypatch, tmp_path / "a.mp4")
    window.window_actions.record.trigger()
    badge = window.viewer.output_badge
    qt_wait_until(lambda: badge.isVisible() and "Recording" in badge.text())
    start_time = get_displayed_result(window).time
    qt_wait_until(lambda: get_displayed_result(window).time > start_time + 1)
    close_window(window)
    assert len(read_frames(recording_path)) >= 25


def test_snapshot_never_overwrites_source(window, qt_wait_until, monkeypatch, tmp_path):
    image_path = stub_save_dialog(monkeypatch, tmp_path / "a.jpg")
    original_bytes = write_image(image_path, make_two_face_frame()).read_bytes()
    window.open_source(str(image_path))
    qt_wait_until(lambda: has_two_faces(window))
    window.window_actions.snapshot.trigger()
    assert "is also an input" in get_banner_text(window)
    assert image_path.read_bytes() == original_bytes


def test_blur_matches_in_preview_snapshot_and_cli(
    run_cli, window, qt_wait_until, working_directory, monkeypatch
):
    view = window.viewer.video_view
    window.window_actions.blur.trigger()
    window.open_source(str(write_image(working_directory / "a.jpg", make_two_face_frame())))
    qt_wait_until(lambda: has_two_faces(window))
    assert measure_detail(view.preview.image, *FACE_CENTERS["left"]) < 2
    stub_save_dialog(monkeypatch, working_directory / "snapshot.png")
    window.window_actions.snapshot.trigger()
    qt_wait_until(lambda: "Saved" in get_banner_text(window))
    run_cli("analyze", "a.jpg", "--annotate", "copy.png", "--blur")
    for file_name in ("snapshot.png", "copy.png"):
        assert np.array_equal(cv2.imread(file_name), view.preview.image)

    image_without_labels = view.grab().toImage()
    window.window_actions.label_blurred.trigger()
    assert view.grab().toImage() != image_without_labels


def test_serve_switch_starts_and_stops_server(window, qt_wait_until, mjpeg_server):
    serve_action = window.window_actions.serve
    assert not serve_action.isChecked()
    window.state.update_settings(server_address="0", blur=True)
    window.open_source(mjpeg_server.url)
    qt_wait_until(lambda: has_two_faces(window))

    serve_action.trigger()
    qt_wait_until(serve_action.isChecked)
    server_url = window.state.outputs.server_url
    assert "Serving on 127.0.0.1:" in window.viewer.output_badge.text()
    qt_wait_until(lambda: len(fetch_stats(server_url)["faces"]) == 2)
    assert find_visible_faces(fetch_snapshot(server_url)) == []

    serve_action.trigger()
    qt_wait_until(lambda: not serve_action.isChecked())
    with pytest.raises(ConnectionRefusedError):
        fetch_stats(server_url)


def test_served_video_reports_pause(window, qt_wait_until):
    window.state.update_settings(server_address="127.0.0.1:0")
    window.open_source("demo")
    window.window_actions.serve.trigger()
    qt_wait_until(lambda: window.state.outputs.server_url and window.state.phase == "playing")
    server_url = window.state.outputs.server_url
    qt_wait_until(lambda: fetch_stats(server_url)["is_online"])
    assert not fetch_stats(server_url)["is_paused"]

    window.state.toggle_pause()
    qt_wait_until(lambda: fetch_stats(server_url)["is_paused"])
    assert fetch_stats(server_url).items() >= {"is_online": True, "fps": 0}.items()


def test_invalid_server_address_is_reported(window):
    window.state.update_settings(server_address="no port")
    window.window_actions.serve.trigger()
    assert "Invalid live page address" in get_banner_text(window)
    assert not window.window_actions.serve.isChecked()
