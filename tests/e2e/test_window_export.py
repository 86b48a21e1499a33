"""Video and table exports from the window."""

from pathlib import Path

import av
import numpy as np
import pytest
from PySide6.QtGui import QColor, QDesktopServices
from PySide6.QtWidgets import QProgressDialog, QPushButton

from agecam.annotators.colors import GENDER_COLORS
from agecam.gui.dialogs.export import ExportDialog
from tests.helpers.cli import read_rows
from tests.helpers.measurements import measure_detail
from tests.helpers.media import read_frames, run_ffmpeg
from tests.helpers.scenes import make_two_face_frame
from tests.helpers.window import (
    LEFT_BUTTON,
    click_button,
    close_window,
    get_banner_text,
    stub_save_dialog,
)

DEMO_FRAME_COUNT = 240


def count_pixels(image, bgr_color):
    return int((np.abs(image.astype(int) - bgr_color).max(axis=2) < 15).sum())


def has_overlay(image):
    """Return whether a frame has more pixels of a label color than the original."""
    colors = [QColor(name).getRgb()[2::-1] for name in GENDER_COLORS.values()]
    original = make_two_face_frame()
    return any(count_pixels(image, color) > count_pixels(original, color) + 500 for color in colors)


def open_export_dialog(window):
    window.window_actions.export_video.trigger()
    return window.findChild(ExportDialog)


def test_table_export_offers_to_open_file(window, qt_wait_until, video_path, monkeypatch, tmp_path):
    opened_urls = []
    monkeypatch.setattr(QDesktopServices, "openUrl", opened_urls.append)
    window.open_source(str(video_path))
    path = stub_save_dialog(monkeypatch, tmp_path / "a.csv")
    window.window_actions.export_table.trigger()
    qt_wait_until(lambda: get_banner_text(window) == f"Saved {path}")
    assert len(read_rows(path)) == 60
    click_button(window.viewer.banner, "Open")
    assert [Path(url.toLocalFile()) for url in opened_urls] == [path]


@pytest.mark.parametrize(
    ("labels", "blur", "audio"), [(True, False, True), (False, True, False), (True, True, True)]
)
def test_video_export_applies_options(
    window, qt_wait_until, video_path, working_directory, monkeypatch, labels, blur, audio
):
    run_ffmpeg("-i", video_path, "-f", "lavfi", "-i", "sine=duration=2", "-c:v", "copy", "talk.mp4")
    window.open_source("talk.mp4")
    path = stub_save_dialog(monkeypatch, working_directory / "a.mp4")
    dialog = open_export_dialog(window)
    dialog.labels_checkbox.click()
    assert not dialog.continue_button.isEnabled()  # The export would be an unmodified copy.
    dialog.labels_checkbox.setChecked(labels)
    dialog.blur_checkbox.setChecked(blur)
    dialog.audio_checkbox.setChecked(audio)
    click_button(dialog, "Skip review" if blur else "Export\u2026")
    qt_wait_until(lambda: get_banner_text(window) == f"Saved {path}")

    frames = read_frames(path)
    assert len(frames) == 30
    assert has_overlay(frames[-1]) == labels
    assert (measure_detail(frames[-1], 170, 130) < 5) == blur
    with av.open(str(path)) as container:
        assert bool(container.streams.audio) == audio


@pytest.mark.parametrize("method", ["button", "escape"])
def test_canceled_export_leaves_playable_file(
    window, qtbot, qt_wait_until, monkeypatch, tmp_path, method
):
    window.open_source("demo")
    qt_wait_until(lambda: window.state.phase == "playing")
    path = stub_save_dialog(monkeypatch, tmp_path / "a.mp4")
    open_export_dialog(window).accept()
    progress_dialog = window.findChild(QProgressDialog)
    qt_wait_until(path.exists)
    if method == "button":
        qtbot.mouseClick(progress_dialog.findChild(QPushButton), LEFT_BUTTON)
    else:
        progress_dialog.reject()  # Escape calls this.
    qt_wait_until(lambda: get_banner_text(window))
    assert get_banner_text(window).startswith("Stopped")
    assert 0 < len(read_frames(path)) < DEMO_FRAME_COUNT
    qt_wait_until(lambda: window.state.phase == "paused")


def test_closing_window_stops_export(window, qt_wait_until, monkeypatch, tmp_path):
    window.open_source("demo")
    path = stub_save_dialog(monkeypatch, tmp_path / "a.mp4")
    open_export_dialog(window).accept()
    qt_wait_until(path.exists)
    close_window(window)
    assert 0 < len(read_frames(path)) < DEMO_FRAME_COUNT
