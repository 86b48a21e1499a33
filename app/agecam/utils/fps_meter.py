"""Frame rate measurement."""

import time
from collections import deque

# Long enough to hide jitter, and short enough to show a model switch promptly.
_WINDOW_SECONDS = 1.5


class FpsMeter:
    """A moving average of the frame rate. One thread records; any thread may read `fps`."""

    def __init__(self) -> None:
        self.fps = 0.0
        self._timestamps: deque[float] = deque()

    def record_frame(self) -> None:
        """Count one frame at the current time, and update `fps`."""
        now = time.perf_counter()
        self._timestamps.append(now)
        # Two timestamps are always kept, so that a very slow source still has a rate.
        while len(self._timestamps) > 2 and now - self._timestamps[0] > _WINDOW_SECONDS:
            self._timestamps.popleft()
        elapsed_seconds = now - self._timestamps[0]
        if elapsed_seconds > 0:
            self.fps = (len(self._timestamps) - 1) / elapsed_seconds
