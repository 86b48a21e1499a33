"""Local cameras in the window, with a simulated backend."""

import threading

import cv2
import pytest

from agecam.gui.application import open_window
from agecam.gui.settings import Settings
from agecam.sources import camera_reader
from agecam.sources.cameras import Camera
from tests.helpers.fake_cameras import (
    DESK_CAMERA,
    LAPTOP_CAMERA,
    FakeCameraBackend,
    install_fake_avfoundation,
)
from tests.helpers.scenes import make_frame, make_two_face_frame
from tests.helpers.window import LEFT_BUTTON, closing_window, get_displayed_result, has_two_faces

TWO_FACE_IMAGE = make_two_face_frame()
EMPTY_IMAGE = make_frame()


@pytest.fixture
def backend(monkeypatch):
    return FakeCameraBackend(monkeypatch)


def get_caption(window):
    return window.viewer.video_view.caption


@pytest.mark.parametrize("other_name", [LAPTOP_CAMERA.name, DESK_CAMERA.name])
def test_disconnected_camera_is_not_substituted(backend, qt_wait_until, window, other_name):
    backend.connected = {
        Camera(0, DESK_CAMERA.name, "usb-1"): lambda: TWO_FACE_IMAGE,
        Camera(1, other_name, "usb-0"): lambda: EMPTY_IMAGE,
    }
    window.open_source("camera:0")
    qt_wait_until(lambda: has_two_faces(window))

    # DirectShow renumbers the remaining cameras.
    backend.connected = {Camera(0, other_name, "usb-0"): lambda: EMPTY_IMAGE}
    qt_wait_until(lambda: window.state.phase == "reconnecting")
    expected_count = backend.enumeration_count + 3  # Each attempt lists the cameras.
    qt_wait_until(lambda: backend.enumeration_count >= expected_count)

    backend.connected[DESK_CAMERA] = lambda: TWO_FACE_IMAGE
    qt_wait_until(lambda: window.state.phase == "playing" and has_two_faces(window))
    assert backend.open_calls == ["open 0", "open 1"]
    assert get_displayed_result(window).source == "camera:0"


def test_dead_camera_is_reported_and_choice_persists(backend, qt_wait_until, monkeypatch):
    monkeypatch.setattr(camera_reader, "WARMUP_TIMEOUT_SECONDS", 0.2)
    backend.connected = {Camera(0, "Virtual"): lambda: None, DESK_CAMERA: lambda: TWO_FACE_IMAGE}
    with closing_window(open_window()) as window:
        qt_wait_until(lambda: "Virtual\u2026\nThe camera sends no frames" in get_caption(window))
        window.source_menu.aboutToShow.emit()
        actions = {action.text(): action for action in window.source_menu.actions()}
        actions["Desk && door"].trigger()
        qt_wait_until(lambda: has_two_faces(window))

    backend.connected[Camera(5, DESK_CAMERA.name)] = backend.connected.pop(DESK_CAMERA)
    with closing_window(open_window()) as window:
        qt_wait_until(lambda: has_two_faces(window))
        assert window.state.source.name == "camera:5"
        assert window.state.is_mirrored


def test_window_waits_for_saved_camera_only(backend, qt_wait_until):
    settings = Settings.load()[0]
    settings.camera = DESK_CAMERA.name
    settings.camera_index = DESK_CAMERA.index
    settings.save()
    backend.connected[LAPTOP_CAMERA] = lambda: EMPTY_IMAGE
    with closing_window(open_window()) as window:
        qt_wait_until(lambda: "Waiting for Desk & door" in get_caption(window))
        backend.connected[DESK_CAMERA] = lambda: TWO_FACE_IMAGE
        qt_wait_until(lambda: has_two_faces(window))
    assert set(backend.open_calls) == {"open 1"}


def test_slow_camera_is_cancelable_and_times_out(
    backend, window, qtbot, qt_wait_until, monkeypatch
):
    unblocked = threading.Event()

    def open_slowly(*arguments):
        unblocked.wait()
        return backend.open_capture(*arguments)

    monkeypatch.setattr(cv2, "VideoCapture", open_slowly)
    try:
        window.open_source("camera:7")
        qt_wait_until(lambda: get_caption(window).startswith("Opening"))
        qtbot.mouseClick(window.viewer.back_button, LEFT_BUTTON)
        assert window.viewer.start_page.isVisible()

        monkeypatch.setattr(camera_reader, "OPEN_TIMEOUT_SECONDS", 0.2)
        window.open_source("camera:7")
        qt_wait_until(lambda: "did not respond" in get_caption(window))
    finally:
        unblocked.set()


def test_macos_camera_opens_only_after_permission(backend, window, monkeypatch, qt_wait_until):
    prompts = install_fake_avfoundation(monkeypatch)
    backend.connected = {LAPTOP_CAMERA: lambda: EMPTY_IMAGE, DESK_CAMERA: lambda: TWO_FACE_IMAGE}
    window.open_source("camera:1")
    qt_wait_until(lambda: prompts)
    prompts.pop()(False)
    qt_wait_until(lambda: "Privacy & Security" in get_caption(window) and prompts)
    assert not backend.open_calls

    prompts.pop()(True)
    qt_wait_until(lambda: has_two_faces(window))
    assert backend.open_calls == ["open 1"]
