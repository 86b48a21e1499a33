"""The `agecam cameras` command."""

import argparse
import logging

from agecam.sources.cameras import list_cameras

logger = logging.getLogger(__name__)


def run_cameras_command(_arguments: argparse.Namespace) -> int:
    """Print the source and name of each camera, and return the exit code."""
    cameras = list_cameras()
    for camera in cameras:
        print(f"{camera.source}  {camera.name}")
    if not cameras:
        logger.info("No camera was found.")
    return 0
