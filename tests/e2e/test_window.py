"""Sources, playback and fault handling in the real window."""

import random
import re
import shutil
import threading
from contextlib import contextmanager

import cv2
import pytest
from PySide6.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from PySide6.QtGui import QDropEvent
from PySide6.QtWidgets import QApplication

from agecam import Pipeline
from agecam.gui.application import LaunchOptions, open_window
from agecam.gui.dialogs import files
from agecam.inference import registry
from agecam.utils.logs import configure_logging, get_log_path
from tests.helpers.cli import read_rows
from tests.helpers.media import write_image
from tests.helpers.scenes import make_two_face_frame
from tests.helpers.waiting import TIMEOUT_MS
from tests.helpers.window import (
    LEFT_BUTTON,
    closing_window,
    get_banner_text,
    get_displayed_result,
    has_two_faces,
    wait_for_session,
)


@contextmanager
def block_pipeline(monkeypatch):
    """Make `Pipeline.process` block until the context exits. Yields the frames it received."""
    original_process = Pipeline.process
    release_event = threading.Event()
    received_frames = []

    def process_after_release(self, frame, **options):
        received_frames.append(frame)
        release_event.wait(TIMEOUT_MS / 1000)
        return original_process(self, frame, **options)

    monkeypatch.setattr(Pipeline, "process", process_after_release)
    try:
        yield received_frames
    finally:
        release_event.set()


def test_start_page_plays_demo(window, qtbot, qt_wait_until):
    assert window.windowTitle() == "agecam"
    qtbot.mouseClick(window.viewer.start_page.demo_button, LEFT_BUTTON)
    status_label = window.status_bar.summary_label
    qt_wait_until(lambda: has_two_faces(window) and "latency" in status_label.text())
    assert re.fullmatch(r"\D+ · \d+ FPS · \d+ ms latency", status_label.text())


def test_only_bundled_demo_loops_by_default(window, video_path, tmp_path):
    window.open_source("demo")
    assert window.window_actions.loop.isChecked()
    assert window.state.session.capture.loop

    window.open_source(str(shutil.copy(video_path, tmp_path / "Demo")))
    assert window.state.title == "Demo"
    assert not window.window_actions.loop.isChecked()
    assert not window.state.session.capture.loop


def test_collection_releases_single_key_shortcuts(window, tmp_path):
    write_image(tmp_path / "a.jpg", make_two_face_frame())
    window.open_source(str(tmp_path))
    shortcuts = {action.shortcut().toString() for action in window.actions() if action.isEnabled()}
    assert {key for key in shortcuts if not key.startswith("Ctrl+")} == {"", "F1", "F11"}
    assert "Ctrl+Z" not in shortcuts
    window.window_actions.panels["audience"].trigger()
    assert window.viewer.collection_page.summary_panel.isVisible()
    assert not window.audience_panel.isVisible()


def test_collection_restarts_only_on_model_change(window, qt_wait_until, tmp_path):
    write_image(tmp_path / "a.jpg", make_two_face_frame())
    window.open_source(str(tmp_path))
    state = window.state
    initial_config = state.directory_config
    state.session.use_device("cpu")
    qt_wait_until(lambda: state.active_model.requested_device == "cpu")
    assert state.directory_config is initial_config

    state.session.use_model("tiny")
    qt_wait_until(
        lambda: state.directory_config.options.model == registry.resolve_model_path("tiny")
    )


def test_pause_seek_and_play_to_end(window, qtbot, qt_wait_until):
    window.open_source("demo")
    window.window_actions.loop.trigger()
    qt_wait_until(lambda: window.state.phase == "playing" and get_displayed_result(window))
    window.window_actions.play.trigger()
    qt_wait_until(lambda: window.state.phase == "paused")

    slider = window.viewer.playback_bar.slider
    position = QPoint(int(0.9 * slider.width()), slider.height() // 2)
    qtbot.mouseClick(slider, LEFT_BUTTON, pos=position)
    qt_wait_until(lambda: get_displayed_result(window).time == pytest.approx(7.2, abs=0.15))
    assert window.state.phase == "paused"

    window.window_actions.play.trigger()
    qt_wait_until(
        lambda: window.state.phase == "ended" and get_displayed_result(window).frame == 239
    )


def test_looped_video_restarts(window, video_path, qt_wait_until):
    window.open_source(str(video_path))
    window.window_actions.loop.trigger()
    qt_wait_until(lambda: has_two_faces(window) and get_displayed_result(window).faces[0].track > 2)


def test_dropped_image_opens_and_shows_landmarks(window, qt_wait_until, tmp_path):
    image_path = write_image(tmp_path / "a.jpg", make_two_face_frame())
    mime_data = QMimeData()
    mime_data.setUrls([QUrl.fromLocalFile(image_path)])
    no_modifier = Qt.KeyboardModifier.NoModifier
    window.dropEvent(
        QDropEvent(QPointF(), Qt.DropAction.CopyAction, mime_data, LEFT_BUTTON, no_modifier)
    )
    qt_wait_until(lambda: has_two_faces(window))
    assert window.settings.recent == [str(image_path)]

    image_without_landmarks = window.viewer.video_view.grab().toImage()
    window.window_actions.landmarks.trigger()
    assert window.viewer.video_view.grab().toImage() != image_without_landmarks


def test_source_error_is_plain_text_with_hint(window, qt_wait_until):
    window.open_source("<b>x.mp4")
    qt_wait_until(lambda: "<b>x.mp4 cannot be shown" in get_banner_text(window))
    assert "Choose another source" in get_banner_text(window)
    assert window.viewer.banner.message_label.textFormat() == Qt.TextFormat.PlainText
    assert window.viewer.start_page.isVisible()


@pytest.mark.parametrize("fault", ["drop", "stall"])
def test_stream_fault_is_reported_and_recovers(window, mjpeg_server, qt_wait_until, fault):
    view = window.viewer.video_view
    window.open_source(mjpeg_server.url)
    qt_wait_until(lambda: has_two_faces(window))
    mjpeg_server.mode = fault
    qt_wait_until(lambda: "Reconnecting" in view.caption)

    last_frame_index = get_displayed_result(window).frame
    mjpeg_server.mode = "send"
    qt_wait_until(lambda: view.preview.result.frame > last_frame_index + 5 and not view.caption)


def test_blocked_pipeline_causes_no_freeze_or_lag(window, mjpeg_server, qt_wait_until, monkeypatch):
    with block_pipeline(monkeypatch) as received_frames:
        window.open_source(mjpeg_server.url)
        qt_wait_until(lambda: received_frames)
        window.window_actions.next_model.trigger()
        window.window_actions.panels["models"].trigger()
        capture = window.state.session.capture
        qt_wait_until(lambda: capture.position > received_frames[0].time + 0.5)
        latest_time = capture.position
        assert len(received_frames) == 1  # The window responded while the pipeline was blocked.
    qt_wait_until(lambda: len(received_frames) > 1)
    assert received_frames[1].time >= latest_time


def test_close_does_not_block_or_lose_visits(qt_wait_until, mjpeg_server, tmp_path, monkeypatch):
    log_path = tmp_path / "visits.csv"
    options = LaunchOptions(visit_log_path=log_path)
    with closing_window(open_window(mjpeg_server.url, options)) as window:
        qt_wait_until(lambda: has_two_faces(window) and get_displayed_result(window).time > 2)
        with block_pipeline(monkeypatch) as received_frames:
            qt_wait_until(lambda: received_frames)
            assert window.close()
            assert not window.isVisible()
            assert read_rows(log_path) == []
    assert len(read_rows(log_path)) == 2


def test_analysis_exception_is_displayed_and_logged(
    window, mjpeg_server, qt_wait_until, monkeypatch
):
    configure_logging()
    window.open_source(mjpeg_server.url)
    qt_wait_until(lambda: has_two_faces(window))
    monkeypatch.setattr(Pipeline, "process", lambda *_, **__: 1 / 0)
    qt_wait_until(lambda: "ZeroDivisionError" in get_banner_text(window))
    qt_wait_until(lambda: window.viewer.video_view.caption == "Stopped")
    assert "ZeroDivisionError" in get_log_path().read_text()


def test_random_action_sequences(
    qt_wait_until, video_path, mjpeg_server, tmp_path, monkeypatch, caplog
):
    rng = random.Random(7)
    output_paths = (tmp_path / f"saved-{index}" for index in range(9999))
    image_path = write_image(tmp_path / "input" / "a.jpg", make_two_face_frame())
    file_sources = map(str, (video_path, image_path, image_path.parent))
    sources = ["demo", mjpeg_server.url, "missing.mp4", "camera:63", *file_sources]

    def generate_path(_parent, _title, _suggested_path, file_types, _append):
        return next(output_paths).with_suffix(next(iter(file_types.values())))

    def run_random_actions(window):
        state = window.state
        actions = window.window_actions
        commands = [
            *[lambda: window.open_source(rng.choice(sources))] * 4,
            lambda: state.seek(rng.uniform(-1, 9)),
            lambda: state.session.use_device(rng.choice(["auto", "cpu", "cuda"])),
            lambda: state.select_track(1),
            lambda: rng.choice(list(actions.panels.values())).trigger(),
            actions.panels["compare"].trigger,
            actions.next_model.trigger,
            actions.play.trigger,
            actions.record.trigger,
            actions.snapshot.trigger,
            actions.log_visits.trigger,
            actions.blur.trigger,
            actions.keep_visible.trigger,
            actions.close_source.trigger,
        ]
        delays = [
            lambda: None,
            QApplication.processEvents,
            lambda: wait_for_session(window, qt_wait_until),
        ]
        for _ in range(60):
            rng.choice(commands)()
            rng.choice(delays)()

    def start_recording(window):
        window.open_source(mjpeg_server.url)
        wait_for_session(window, qt_wait_until)
        window.window_actions.record.trigger()
        wait_for_session(window, qt_wait_until)
        qt_wait_until(lambda: get_displayed_result(window))
        first_frame_index = get_displayed_result(window).frame
        qt_wait_until(lambda: get_displayed_result(window).frame > first_frame_index)

    monkeypatch.setattr(files, "prompt_save_path", generate_path)
    for _ in range(5):
        with closing_window(open_window(rng.choice(sources))) as window:
            run_random_actions(window)
            start_recording(window)
        window.deleteLater()

    assert not [record for record in caplog.records if record.exc_info]
    recording_paths = list(tmp_path.glob("saved-*.mp4"))
    assert len(recording_paths) >= 5
    assert all(cv2.VideoCapture(str(path)).read()[0] for path in recording_paths)
