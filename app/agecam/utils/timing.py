"""Per-stage timing of the pipeline."""

import time
from collections.abc import Mapping

# The keys of `Result.stage_ms`: template tracking, detection, landmarks and classification.
STAGE_NAMES = ("follow", "search", "landmarks", "estimate")


class StageTimer:
    """Accumulates wall-clock time by stage. It starts when it is created.

    Args:
        frame_count: Number of frames that are processed as one batch and share the time equally.
        initial_ms: Times already recorded for the same frame, for example on another thread.

    Attributes:
        stage_ms: Milliseconds per frame, by stage name.
    """

    def __init__(self, frame_count: int = 1, initial_ms: Mapping[str, float] | None = None) -> None:
        self.stage_ms = dict(initial_ms or dict.fromkeys(STAGE_NAMES, 0.0))
        self._frame_count = max(frame_count, 1)
        self._stage_start = time.perf_counter()

    def end_stage(self, stage_name: str) -> None:
        """Add the time since the previous call, or since creation, to `stage_name`."""
        now = time.perf_counter()
        self.stage_ms[stage_name] += 1000 * (now - self._stage_start) / self._frame_count
        self._stage_start = now
