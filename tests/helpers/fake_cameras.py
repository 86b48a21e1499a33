"""Simulated camera backends, which fail in the ways that OpenCV's source code documents."""

import sys
import threading
import time
from types import SimpleNamespace

import cv2

from agecam.sources import cameras
from agecam.sources.cameras import Camera

DESK_CAMERA = Camera(1, "Desk & door", "usb-1")
LAPTOP_CAMERA = Camera(0, "Built in", "usb-0")
FRAME_INTERVAL_SECONDS = 0.02


class FakeCameraBackend:
    """Replaces camera enumeration and `cv2.VideoCapture`.

    Attributes:
        connected: Maps each `Camera` to a function that returns its next image, returns None for
            a failed read, or raises.
        calls: The name of each call into the backend, and the thread that made it.
        enumeration_count: How often the cameras have been listed.
    """

    def __init__(self, monkeypatch):
        self.connected = {}
        self.calls = []
        self.enumeration_count = 0
        monkeypatch.setattr(cameras, "BACKEND", cv2.CAP_DSHOW)
        monkeypatch.setattr(cameras, "list_cameras", self.list_cameras)
        monkeypatch.setattr(cv2, "VideoCapture", self.open_capture)

    @property
    def open_calls(self):
        return [name for name, _ in self.calls if name.startswith("open")]

    def list_cameras(self):
        self.enumeration_count += 1
        return sorted(self.connected, key=lambda camera: camera.index)

    def open_capture(self, index, _backend):
        camera = next((camera for camera in self.list_cameras() if camera.index == index), None)

        def read_image():
            self._record_call("read")
            time.sleep(FRAME_INTERVAL_SECONDS)
            image = self.connected.get(camera, lambda: None)()
            return image is not None, image

        self._record_call(f"open {index}")
        return SimpleNamespace(
            isOpened=lambda: bool(camera),
            set=lambda *_: True,
            read=read_image,
            release=lambda: self._record_call("release"),
        )

    def _record_call(self, name):
        self.calls.append((name, threading.current_thread()))


def install_fake_avfoundation(monkeypatch):
    """Simulate macOS. Returns the list of pending permission prompts, each as its callback."""

    def make_device(name, unique_id):
        return SimpleNamespace(localizedName=lambda: name, uniqueID=lambda: unique_id)

    devices = {
        "vide": [make_device("FaceTime", "C"), make_device("USB", "A")],
        "muxx": [make_device("DV", "B")],
    }
    prompts = []
    framework = SimpleNamespace(
        AVMediaTypeVideo="vide",
        AVMediaTypeMuxed="muxx",
        AVCaptureDevice=SimpleNamespace(
            devicesWithMediaType_=devices.get,
            requestAccessForMediaType_completionHandler_=lambda _, answer: prompts.append(answer),
        ),
    )
    monkeypatch.setitem(sys.modules, "AVFoundation", framework)
    monkeypatch.setattr(cameras, "BACKEND", cv2.CAP_AVFOUNDATION)
    return prompts
