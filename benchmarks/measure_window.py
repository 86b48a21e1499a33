"""Measure the window's CPU usage, latency and memory on a live 720p source at 30 FPS.

    xvfb-run -s "-screen 0 1366x768x24" python -m benchmarks.measure_window VIDEO [--panel NAME]

Another process serves VIDEO as an MJPEG camera on loopback, so its CPU time is not counted. The
window uses default settings, and leaves the user's settings unchanged.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import get_args
from unittest import mock

import cv2
import numpy as np
import platformdirs
import psutil
from PySide6.QtCore import QEventLoop, QTimer
from PySide6.QtWidgets import QApplication

from agecam.gui.application import open_window
from agecam.gui.state import PanelName
from benchmarks.loopback_camera import start_camera

WARMUP_SECONDS = 3
MEASUREMENT_SECONDS = 12


def run_event_loop(seconds: int) -> None:
    """Process Qt events for `seconds`."""
    event_loop = QEventLoop()
    QTimer.singleShot(1000 * seconds, event_loop.quit)
    event_loop.exec()


def measure_window(camera_url: str, panel: PanelName | None) -> None:
    """Open the camera in a window with `panel` open, and print the measurements."""
    window = open_window(camera_url)
    window.state.show_panel(panel)
    run_event_loop(WARMUP_SECONDS)

    latencies_seconds: list[float] = []
    tiles = window.viewer.comparison_grid.tiles
    view = tiles[0] if tiles else window.viewer.video_view
    view.painted.connect(latencies_seconds.append)
    cpu_start = time.process_time()
    run_event_loop(MEASUREMENT_SECONDS)
    cpu_fraction = (time.process_time() - cpu_start) / MEASUREMENT_SECONDS
    memory_mb = psutil.Process().memory_info().rss / 1e6
    window.close()
    window.join()

    displayed_fps = len(latencies_seconds) / MEASUREMENT_SECONDS
    median_ms, p99_ms = 1000 * np.percentile(latencies_seconds, (50, 99))
    print(f"{displayed_fps:.1f} FPS displayed, {cpu_fraction:.0%} of one core, {memory_mb:.0f} MB")
    print(f"Latency: median {median_ms:.1f} ms, 99th percentile {p99_ms:.1f} ms")


def main() -> None:
    """Parse the arguments and run the benchmark."""
    parser = argparse.ArgumentParser(description="Measure the window on a live 720p source.")
    parser.add_argument("video", help='a video file, or "demo"')
    parser.add_argument("--panel", choices=get_args(PanelName), help="open this side panel")
    arguments = parser.parse_args()

    cv2.setNumThreads(1)
    camera_url = start_camera(arguments.video)
    application = QApplication([])
    application.setStyle("Fusion")
    with (
        tempfile.TemporaryDirectory() as config_directory,
        mock.patch.object(platformdirs, "user_config_path", return_value=Path(config_directory)),
    ):
        measure_window(camera_url, arguments.panel)


if __name__ == "__main__":
    main()
