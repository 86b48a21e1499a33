"""Cameras through real kernel drivers. `python .ci/camera_vm.py` runs these tests in a VM, as root.

vivid is a webcam that shows test patterns and can inject faults. v4l2loopback shows the buffers
that are written to it.
"""

import contextlib
import os
import struct
import subprocess
import threading
from pathlib import Path

import cv2
import pytest

from agecam.runners.capture import CaptureThread
from agecam.sources.source import Source
from tests.helpers.scenes import make_two_face_frame
from tests.helpers.waiting import wait_until
from tests.helpers.window import get_displayed_result, has_two_faces

DRIVER_DIRECTORY = os.getenv("AGECAM_DRIVERS")
pytestmark = pytest.mark.skipif(not DRIVER_DIRECTORY, reason="runs in .ci/camera_vm.py")

VIDIOC_S_FMT = 0xC0D05605
V4L2_BUF_TYPE_VIDEO_OUTPUT = 2


def run_command(*command):
    """Return whether the command succeeded."""
    return subprocess.run(command, capture_output=True).returncode == 0


@contextlib.contextmanager
def load_driver(name, *options):
    assert run_command("insmod", f"{DRIVER_DIRECTORY}/{name}.ko", *options)
    try:
        yield
    finally:
        wait_until(lambda: run_command("rmmod", name))  # Fails while the device is open.


def load_vivid(index=0):
    return load_driver(
        "vivid", "node_types=1", "num_inputs=1", "input_types=0", f"vid_cap_nr={index}"
    )


def set_control(assignment):
    assert run_command("v4l2-ctl", "--set-ctrl", assignment)


@contextlib.contextmanager
def load_loopback(fourcc, buffers):
    """Create a camera with the single format `fourcc`, which sends `buffers` in a cycle."""
    import fcntl

    stop = threading.Event()
    height, width = make_two_face_frame().shape[:2]

    def write_buffers():
        while not stop.is_set():
            for buffer in buffers:
                os.write(device.fileno(), buffer)
                stop.wait(0.1)

    with load_driver("v4l2loopback"), open("/dev/video0", "r+b", buffering=0) as device:
        v4l2_format = struct.pack("I4xII4s188x", V4L2_BUF_TYPE_VIDEO_OUTPUT, width, height, fourcc)
        fcntl.ioctl(device, VIDIOC_S_FMT, v4l2_format)
        os.write(device.fileno(), buffers[0])
        writer_thread = threading.Thread(target=write_buffers)
        writer_thread.start()
        try:
            yield
        finally:
            stop.set()
            writer_thread.join()


class CameraClient(contextlib.AbstractContextManager):
    """Captures from camera 0, and records each change of state."""

    def __init__(self, size_wh=(640, 480)):
        self.states = []
        source = Source.parse("camera:0")
        self.capture = CaptureThread(source, threading.Event(), self.states.append, size_wh)

    def __exit__(self, *_exception):
        self.capture.stop()

    @property
    def phases(self):
        return [state.phase for state in self.states]

    def read_frames(self, count):
        """Wait for `count` frames that are captured after this call."""
        frames = []

        def collect_frame():
            if captured := self.capture.take_frame():
                frames.append(captured[0])
            return len(frames) >= count

        self.capture.take_frame()
        wait_until(collect_frame)
        return frames

    def wait_for_phase(self, phase, cause=""):
        wait_until(lambda: self.capture.state.phase == phase and cause in self.capture.state.cause)


def test_cli_lists_camera_and_reports_missing_one(run_cli):
    with load_vivid(3):
        assert run_cli("cameras").stdout == "camera:3  vivid-000-vid-cap\n"
        assert "no such camera" in run_cli("analyze", "camera:0", "--model", "tiny").stderr


def test_resolution_change_does_not_report_busy():
    with load_vivid():
        for size_wh in (640, 480), (1920, 1080), (1280, 720):
            with CameraClient(size_wh) as client:
                assert client.read_frames(1)[0].size_wh == size_wh
            assert client.phases == ["opening", "playing"]


def test_camera_is_followed_across_reconnects():
    with CameraClient() as client:
        client.wait_for_phase("waiting", "no such camera")
        with load_vivid():
            client.read_frames(2)
            set_control("disconnect=1")  # The device returns once no process has it open.
            client.wait_for_phase("reconnecting")
            client.read_frames(2)
            with open("/dev/video0", "rb"):
                set_control("disconnect=1")
                client.wait_for_phase("reconnecting")
                Path("/sys/bus/platform/drivers/vivid/unbind").write_text("vivid.0")
        with load_vivid(5):
            assert client.read_frames(2)[-1].source == "camera:0"
            client.capture.stop()


def test_only_fatal_driver_error_reopens_camera():
    with load_vivid(), CameraClient() as client:
        client.read_frames(1)
        for fault in "inject_v4l2_buf_flag_error=1", "inject_vidioc_qbuf_error=1":
            set_control(fault)
            client.read_frames(6)
        assert client.phases == ["opening", "playing"]

        set_control("inject_fatal_streaming_error=1")
        client.wait_for_phase("reconnecting")
        client.read_frames(2)


def test_empty_and_damaged_jpegs_do_not_reopen_camera():
    jpeg = cv2.imencode(".jpg", make_two_face_frame())[1].tobytes()
    with load_loopback(b"MJPG", [jpeg, b"", jpeg, b"\0" * 100]):
        # Precondition: the fault reaches OpenCV.
        capture = cv2.VideoCapture(0, cv2.CAP_V4L2)
        with pytest.raises(cv2.error):
            for _ in range(12):
                capture.read()
        capture.release()

        with CameraClient() as client:
            assert {frame.size_wh for frame in client.read_frames(8)} == {(640, 360)}
            assert client.phases == ["opening", "playing"]


def test_busy_camera_is_retried():
    with load_vivid():
        other_capture = cv2.VideoCapture(0, cv2.CAP_V4L2)
        assert other_capture.read()[0]
        with CameraClient() as client:
            client.wait_for_phase("waiting", "in use")
            other_capture.release()
            client.read_frames(1)


def test_permission_error_names_video_group():
    with load_vivid():
        os.setresuid(1000, 1000, 0)
        try:
            with CameraClient() as client:
                client.wait_for_phase("waiting", 'group "video"')
        finally:
            os.setresuid(0, 0, 0)


def test_window_labels_grayscale_camera(window, qt_wait_until):
    gray_image = cv2.cvtColor(make_two_face_frame(), cv2.COLOR_BGR2GRAY)
    with load_loopback(b"GREY", [gray_image.tobytes()]):
        try:
            window.source_menu.open_preferred_camera()
            qt_wait_until(lambda: has_two_faces(window))
            assert get_displayed_result(window).source == "camera:0"
            assert window.state.title.startswith("Dummy")
        finally:
            window.state.close_source()
