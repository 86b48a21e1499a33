"""List the connected cameras, with the indices that OpenCV uses."""

import sys
from dataclasses import dataclass

import cv2

from agecam.sources import avfoundation

RESOLUTIONS = ((640, 480), (1280, 720), (1920, 1080))
DEFAULT_RESOLUTION = RESOLUTIONS[1]

# On Windows, Media Foundation can take ten seconds to open a camera that DirectShow opens in one.
BACKEND = {"win32": cv2.CAP_DSHOW, "darwin": cv2.CAP_AVFOUNDATION}.get(sys.platform, cv2.CAP_V4L2)


@dataclass(frozen=True)
class Camera:
    """A connected camera.

    Attributes:
        index: OpenCV's index, which can change when cameras are connected or disconnected.
        name: The product name.
        device: The operating system's path or ID, which distinguishes cameras of the same name.
    """

    index: int
    name: str
    device: str = ""

    @property
    def source(self) -> str:
        """The SOURCE argument that selects this camera."""
        return f"camera:{self.index}"


def list_cameras() -> list[Camera]:
    """Return the connected cameras by ascending index, without opening any of them."""
    if BACKEND == cv2.CAP_AVFOUNDATION:
        return [Camera(index, *device) for index, device in enumerate(avfoundation.list_devices())]

    from cv2_enumerate_cameras import enumerate_cameras  # Not installed on macOS.

    cameras = [
        Camera(info.index, info.name, info.path or "") for info in enumerate_cameras(BACKEND)
    ]
    return sorted(cameras, key=lambda camera: camera.index)
