"""Frame rates, latency and resource usage of a window. This module is independent of Qt."""

import statistics
import time
from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass

import psutil

from agecam.runners.messages import Preview

SAMPLE_INTERVAL_SECONDS = 0.5  # Numbers that change faster cannot be read.
HISTORY_SECONDS = 60
BACKGROUND_STAGE = "background"

# Detection and classification run on few frames, so their cost needs a longer average.
_RECENT_SAMPLE_COUNT = 10
# Bounds the memory while no samples are taken.
_MAX_PENDING_FRAMES = 1000


@dataclass(frozen=True, kw_only=True)
class PerformanceSample:
    """Averages over one sampling interval.

    Attributes:
        timestamp: End of the interval, by `time.perf_counter`.
        source_fps: Frames per second that the source delivered.
        analyzed_fps: Frames per second that the pipeline processed.
        displayed_fps: Frames per second that were painted.
        latency_ms: Mean time from capture to paint, or None if no frame was painted.
        stage_ms: Mean milliseconds per analyzed frame for each stage and `BACKGROUND_STAGE`.
        frame_count: Number of analyzed frames.
        cpu_percent: CPU time of the process, where 100 is one core.
        memory_mb: Resident memory of the process.
    """

    timestamp: float
    source_fps: float
    analyzed_fps: float
    displayed_fps: float
    latency_ms: float | None
    stage_ms: Mapping[str, float]
    frame_count: int
    cpu_percent: float
    memory_mb: float


class PerformanceMonitor:
    """Collects per-frame measurements. Only `record_analysis` may be called from other threads.

    Attributes:
        history: The samples of the last `HISTORY_SECONDS`, oldest first.
    """

    def __init__(self) -> None:
        """Start with an empty history."""
        sample_count = round(HISTORY_SECONDS / SAMPLE_INTERVAL_SECONDS)
        self.history: deque[PerformanceSample] = deque(maxlen=sample_count)
        self._stage_timings: deque[dict[str, float]] = deque(maxlen=_MAX_PENDING_FRAMES)
        self._latencies_seconds: deque[float] = deque(maxlen=_MAX_PENDING_FRAMES)
        self._source_fps = 0.0
        self._analyzed_fps = 0.0
        self._process = psutil.Process()
        self.start_interval()

    def reset(self) -> None:
        """Discard all measurements, after a change of source or model."""
        self.history.clear()
        self.start_interval()

    def start_interval(self) -> None:
        """Start a new sampling interval, for example after a pause."""
        self._stage_timings.clear()
        self._latencies_seconds.clear()
        self._interval_start = time.perf_counter()
        self._cpu_start = time.process_time()

    def record_analysis(self, preview: Preview) -> None:
        """Record an analyzed frame."""
        result = preview.result
        self._stage_timings.append({**result.stage_ms, BACKGROUND_STAGE: result.background_ms})
        self._source_fps = preview.source_fps
        # The two meters cover different intervals, so the second can briefly exceed the first.
        self._analyzed_fps = min(preview.analysis_fps, preview.source_fps)

    def record_paint(self, latency_seconds: float) -> None:
        """Record a painted frame, and the time since its capture."""
        self._latencies_seconds.append(latency_seconds)

    def take_sample(self) -> None:
        """End the interval and append it to `history`, unless no frame was analyzed in it."""
        frame_count = len(self._stage_timings)
        if frame_count == 0:
            return  # The interval continues, so that a source below 2 FPS is measured correctly.
        total_ms: defaultdict[str, float] = defaultdict(float)
        for _ in range(frame_count):
            for stage, duration_ms in self._stage_timings.popleft().items():
                total_ms[stage] += duration_ms

        now = time.perf_counter()
        cpu_now = time.process_time()
        latencies = self._latencies_seconds
        sample = PerformanceSample(
            timestamp=now,
            source_fps=self._source_fps,
            analyzed_fps=self._analyzed_fps,
            displayed_fps=self._analyzed_fps * min(len(latencies) / frame_count, 1),
            latency_ms=1000 * statistics.fmean(latencies) if latencies else None,
            stage_ms={stage: total / frame_count for stage, total in total_ms.items()},
            frame_count=frame_count,
            cpu_percent=100 * (cpu_now - self._cpu_start) / (now - self._interval_start),
            memory_mb=self._process.memory_info().rss / 1e6,
        )
        self.history.append(sample)
        latencies.clear()
        self._interval_start = now
        self._cpu_start = cpu_now

    def compute_stage_means(self) -> dict[str, float]:
        """Return the mean milliseconds per frame of each stage over the recent samples."""
        samples = list(self.history)[-_RECENT_SAMPLE_COUNT:]
        frame_count = sum(sample.frame_count for sample in samples)
        means: defaultdict[str, float] = defaultdict(float)
        for sample in samples:
            for stage, mean_ms in sample.stage_ms.items():
                means[stage] += mean_ms * sample.frame_count / frame_count
        return dict(means)

    def compute_max_fps(self) -> float | None:
        """Return the inverse of the recent analysis time per frame, or None without samples.

        The time includes background inference, and excludes decoding and painting.
        """
        total_ms = sum(self.compute_stage_means().values())
        return 1000 / total_ms if total_ms else None

    def format_summary(self) -> str:
        """Return the latest rate and latency, such as `30 FPS · 6 ms latency`, or ""."""
        if not self.history:
            return ""
        sample = self.history[-1]
        summary = f"{sample.analyzed_fps:.0f} FPS"
        if sample.latency_ms is not None:
            summary += f" \u00b7 {sample.latency_ms:.0f} ms latency"
        return summary
