"""Read frames from a local camera with OpenCV."""

import os
import threading
import time
from collections import defaultdict
from collections.abc import Generator
from contextlib import ExitStack, closing

import cv2
import numpy as np

from agecam.core.errors import UnavailableError
from agecam.core.types import Frame
from agecam.sources import avfoundation, cameras
from agecam.sources.timeouts import OPEN_TIMEOUT_SECONDS, STALL_TIMEOUT_SECONDS
from agecam.utils.concurrency import prefetch_items

WARMUP_TIMEOUT_SECONDS = 10.0  # From opening a camera to its first valid frame.
_READ_RETRY_SECONDS = 0.01  # Avoids a busy loop, since a disconnected camera fails immediately.
_BUFFER_SIZE = 2
_NOT_FOUND_MESSAGE = "there is no such camera; connect it, or choose another"

# One lock per camera index, because the previous reader may not have released the device yet. V4L2
# would report it as busy, and with DirectShow the late release would stop the new reader.
_device_locks: defaultdict[int, threading.Lock] = defaultdict(threading.Lock)


class CameraReader:
    """Reads the camera first found at an index, and follows that camera if its index changes."""

    def __init__(self, index: int, size_wh: tuple[int, int]) -> None:
        """Select a camera and the resolution to request. The camera is not opened yet."""
        self._index = index
        self._size_wh = size_wh
        self._camera: cameras.Camera | None = None
        self._is_name_ambiguous = False

    def iterate_frames(self, stop: threading.Event) -> Generator[Frame]:
        """Open the camera and yield its frames until `stop` is set. Call again to reopen it.

        Raises:
            UnavailableError: The camera cannot be opened, or delivers no valid frames.
            TimeoutError: A call into the driver did not return.
        """
        if cameras.BACKEND == cv2.CAP_AVFOUNDATION:
            avfoundation.request_permission(stop)
        if stop.is_set():
            return
        images = prefetch_items(
            self._read_images(), _BUFFER_SIZE, stop, OPEN_TIMEOUT_SECONDS, STALL_TIMEOUT_SECONDS
        )
        with closing(images):
            yield from (Frame(image) for image in images if image is not None)

    def _read_images(self) -> Generator[np.ndarray | None]:
        """Yield each image, or None for a failed read.

        Opening, reading and releasing share one thread, because DirectShow initializes COM only
        for the thread that opens the device.
        """
        with ExitStack() as stack:
            index = self._find_current_index()
            if not _device_locks[index].acquire(timeout=STALL_TIMEOUT_SECONDS):
                raise UnavailableError("the camera does not respond; disconnect and reconnect it")
            stack.callback(_device_locks[index].release)
            capture = _open_capture(index, self._size_wh)
            stack.callback(capture.release)

            deadline = time.monotonic() + WARMUP_TIMEOUT_SECONDS
            while time.monotonic() < deadline:
                image = _read_capture(capture)
                yield image
                if image is None:
                    time.sleep(_READ_RETRY_SECONDS)
                else:
                    deadline = time.monotonic() + STALL_TIMEOUT_SECONDS
        raise UnavailableError("the camera sends no frames; it may be in use, or a virtual device")

    def _find_current_index(self) -> int:
        connected = cameras.list_cameras()
        if self._camera is None:
            for camera in connected:
                if camera.index == self._index:
                    self._camera = camera
                    self._is_name_ambiguous = (
                        sum(other.name == camera.name for other in connected) > 1
                    )
            return self._index  # OpenCV can open some devices that are not listed.

        candidates = [camera for camera in connected if camera.name == self._camera.name]
        for camera in candidates:
            if camera.device == self._camera.device:
                return camera.index
        if candidates and not self._is_name_ambiguous:  # It has moved to another port.
            return candidates[0].index
        raise UnavailableError(_NOT_FOUND_MESSAGE)


def _open_capture(index: int, size_wh: tuple[int, int]) -> cv2.VideoCapture:
    capture = cv2.VideoCapture(index, cameras.BACKEND)
    if not capture.isOpened():
        raise UnavailableError(_diagnose_open_failure(index))
    capture.set(cv2.CAP_PROP_FRAME_WIDTH, size_wh[0])
    capture.set(cv2.CAP_PROP_FRAME_HEIGHT, size_wh[1])
    # Without compression, USB 2 carries only about 10 FPS at 720p.
    capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
    return capture


def _read_capture(capture: cv2.VideoCapture) -> np.ndarray | None:
    """Return the next image as uint8 BGR, or None after a failure, which may be transient.

    DirectShow and AVFoundation abandon a read after 1 s, and the next read often succeeds.
    """
    try:
        is_successful, image = capture.read()
    except cv2.error:  # V4L2 raises on an empty or short buffer.
        return None
    if not is_successful:
        return None
    return cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) if image.ndim == 2 else image


def _diagnose_open_failure(index: int) -> str:
    device_path = f"/dev/video{index}"
    if os.path.exists(device_path) and not os.access(device_path, os.R_OK | os.W_OK):
        return (
            f"permission denied for {device_path}; "
            'add your user to the group "video", and log in again'
        )
    if all(camera.index != index for camera in cameras.list_cameras()):
        return _NOT_FOUND_MESSAGE
    return "the camera is in use or blocked; close other programs, and check the privacy settings"
