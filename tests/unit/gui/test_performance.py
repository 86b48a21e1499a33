"""Tests for the window's performance measurements."""

import pytest

from agecam.core.types import Result
from agecam.gui.performance import PerformanceMonitor
from tests.helpers.previews import make_preview


def record_frame(monitor, search_ms, background_ms=0.0):
    result = Result(
        "camera", 0, 0.0, "model", stage_ms={"search": search_ms}, background_ms=background_ms
    )
    monitor.record_analysis(make_preview(result=result, fps=30.0))


def test_sample_averages_stages_including_background():
    monitor = PerformanceMonitor()
    record_frame(monitor, search_ms=6.0)
    record_frame(monitor, search_ms=2.0, background_ms=192.0)
    monitor.record_paint(0.006)
    monitor.take_sample()

    (sample,) = monitor.history
    assert sample.stage_ms == {"search": 4.0, "background": 96.0}
    assert sample.displayed_fps == 15.0
    assert monitor.compute_max_fps() == pytest.approx(10.0)
    assert monitor.format_summary() == "30 FPS \u00b7 6 ms latency"


def test_max_fps_weights_samples_by_frame_count():
    monitor = PerformanceMonitor()
    record_frame(monitor, search_ms=70.0)
    monitor.take_sample()
    for _ in range(3):
        record_frame(monitor, search_ms=10.0)
    monitor.take_sample()
    assert monitor.compute_max_fps() == pytest.approx(40.0)


def test_interval_without_frames_adds_no_sample():
    monitor = PerformanceMonitor()
    monitor.take_sample()
    assert not monitor.history
    assert monitor.compute_max_fps() is None
    assert monitor.format_summary() == ""
