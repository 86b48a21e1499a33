"""Schedule frames in real time according to their timestamps."""

import time

_MAX_LAG_SECONDS = 0.25  # Playback that falls further behind continues from there, without rushing.


class PlaybackClock:
    """Maps video timestamps to the wall clock. Create a new one after a seek or a pause."""

    def __init__(self, speed: float = 1.0) -> None:
        """Create a clock that plays at `speed` times real time, starting at its first frame."""
        self._speed = speed
        self._origin: float | None = None  # The `perf_counter` value of timestamp 0.

    def compute_delay(self, timestamp: float) -> float:
        """Return the seconds until the frame with `timestamp` is due; negative if it is late."""
        now = time.perf_counter()
        offset = timestamp / self._speed
        if self._origin is None or now - self._origin - offset > _MAX_LAG_SECONDS:
            self._origin = now - offset
        return self._origin + offset - now
