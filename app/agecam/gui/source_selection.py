"""Choose and name sources. Cameras are matched by name, because their indices change."""

import os

from agecam.gui.settings import Settings
from agecam.sources import cameras
from agecam.sources.cameras import Camera
from agecam.sources.container import STANDARD_INPUT
from agecam.sources.source import DEMO_PATH, Source


def find_preferred_camera(settings: Settings) -> Camera | None:
    """Return the connected camera that best matches the last one used: by name, then by index."""
    return min(
        cameras.list_cameras(),
        key=lambda camera: (camera.name != settings.camera, camera.index != settings.camera_index),
        default=None,
    )


def select_startup_camera(settings: Settings) -> Camera | None:
    """Return the camera to open at startup.

    The last camera is returned even if it is disconnected, so that the window waits for it,
    unless another camera now has its index.
    """
    last_camera = Camera(settings.camera_index, settings.camera)
    has_match = any(
        camera.name == last_camera.name or camera.index == last_camera.index
        for camera in cameras.list_cameras()
    )
    if last_camera.name and not has_match:
        return last_camera
    return find_preferred_camera(settings)


def get_source_title(source: Source | None, settings: Settings) -> str:
    """Return the short name that the window displays for a source."""
    if source is None:
        return ""
    if source.source_type == "camera":
        name_by_index = {settings.camera_index: settings.camera}
        name_by_index |= {camera.index: camera.name for camera in cameras.list_cameras()}
        return name_by_index.get(int(source.address)) or source.name
    if source.path == DEMO_PATH:
        return "Demo"
    return source.path.absolute().name if source.path else source.name


def remember_source(source: Source, settings: Settings) -> None:
    """Record a source as the last camera or as the most recent source. The caller saves."""
    if source.source_type == "camera":
        settings.camera = get_source_title(source, settings)
        settings.camera_index = int(source.address)
    elif source.path != DEMO_PATH and source.address != STANDARD_INPUT:
        settings.add_recent_source(os.path.abspath(source.path) if source.path else source.name)
