"""Record when a camera delivered frames, and how long a video runs."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Literal

from agecam.analytics.visits import VISIT_COLUMNS
from agecam.core.types import Result
from agecam.tracking.config import LOST_TRACK_TIMEOUT_SECONDS
from agecam.utils.tables import Cell

UptimeState = Literal["watched", "unwatched"]

UPTIME_COLUMNS = ("source", "state", "seconds", "started_at", "ended_at", "cause")
NO_FRAMES_CAUSE = "no picture"
MAX_INTERVAL_SECONDS = 60.0  # The most uptime that a crash or a power failure leaves unrecorded.

_INITIAL_INTERVAL_SECONDS = 1.0  # Doubles after each interval, so that an early crash loses little.
_MAX_UPDATE_GAP_SECONDS = 10.0  # A longer gap between updates means that the computer slept.
_CLOCK_TOLERANCE_SECONDS = 1.0  # A frame's timestamp may precede the last outage update.


def get_uptime_path(log_path: Path) -> Path:
    """Return the path of a log's uptime file, which the manual calls the watch file."""
    return log_path.with_name(f"{log_path.stem}.watched{log_path.suffix}")


@dataclass(frozen=True, slots=True)
class UptimeInterval:
    """One row of an uptime file.

    Attributes:
        source: The name of the camera, stream or video.
        state: Whether frames were delivered.
        seconds: The length of the interval, or the running time of a video.
        started_at: The wall-clock start, or None for a video file.
        cause: Why no frames were delivered.
    """

    source: str
    state: UptimeState
    seconds: float
    started_at: datetime | None = None
    cause: str = ""

    def to_row(self) -> list[Cell]:
        """Return the interval's cells in the order of `UPTIME_COLUMNS`."""
        start_cell = None
        end_cell = None
        if self.started_at:
            ended_at = self.started_at + timedelta(seconds=self.seconds)
            start_cell = self.started_at.isoformat(timespec="milliseconds")
            end_cell = ended_at.isoformat(timespec="milliseconds")
        return [self.source, self.state, round(self.seconds, 3), start_cell, end_cell, self.cause]


@dataclass(frozen=True)
class UptimeEvent:
    """A live source has started or stopped delivering frames."""

    kind: UptimeState
    source: str
    timestamp: datetime

    def to_dict(self) -> dict[str, Cell]:
        """Return the event as `--events` prints it, with null for the other visit columns."""
        return {
            "event": self.kind,
            **dict.fromkeys(VISIT_COLUMNS),
            "source": self.source,
            "started_at": self.timestamp.isoformat(timespec="seconds"),
        }


class UptimeTracker:
    """Divides a live source's wall-clock time into intervals. Not thread-safe."""

    def __init__(self, source: str, state: UptimeState, timestamp: datetime) -> None:
        """Start the first interval.

        Args:
            source: The name of the source.
            state: The initial state.
            timestamp: The timezone-aware time at which that state started.
        """
        self.source = source
        self.state = state
        self._interval_start = timestamp
        self._interval_end = timestamp
        self._flush_after_seconds = _INITIAL_INTERVAL_SECONDS

    def update(self, state: UptimeState, timestamp: datetime) -> list[UptimeInterval | UptimeEvent]:
        """Record `state` at `timestamp`, and return completed intervals and state changes."""
        events: list[UptimeInterval | UptimeEvent] = []
        if not self._is_continuous(state, timestamp):
            events += self.flush()
            self._interval_start = timestamp
            self._interval_end = timestamp

        # An outage starts at the last frame, not at the time when it is detected.
        if state == self.state or state == "watched":
            self._interval_end = max(timestamp, self._interval_end)
        if state != self.state:
            events += self.flush()
            events.append(UptimeEvent(state, self.source, self._interval_end))
            self.state = state
            self._interval_end = max(timestamp, self._interval_end)
            self._flush_after_seconds = _INITIAL_INTERVAL_SECONDS

        elapsed_seconds = (self._interval_end - self._interval_start).total_seconds()
        utc_offset_changed = self._interval_end.utcoffset() != self._interval_start.utcoffset()
        if elapsed_seconds >= self._flush_after_seconds or utc_offset_changed:
            events += self.flush()
            self._flush_after_seconds = min(2 * self._flush_after_seconds, MAX_INTERVAL_SECONDS)
        return events

    def flush(self) -> list[UptimeInterval]:
        """Return the current interval, unless it is empty, and start the next."""
        started_at = self._interval_start
        self._interval_start = self._interval_end
        seconds = (self._interval_end - started_at).total_seconds()
        if not seconds:
            return []
        cause = "" if self.state == "watched" else NO_FRAMES_CAUSE
        return [UptimeInterval(self.source, self.state, seconds, started_at, cause)]

    def _is_continuous(self, state: UptimeState, timestamp: datetime) -> bool:
        """Return False after a stall, a system sleep or a change of the system clock."""
        is_watching = state == self.state == "watched"
        max_gap_seconds = LOST_TRACK_TIMEOUT_SECONDS if is_watching else _MAX_UPDATE_GAP_SECONDS
        gap_seconds = (timestamp - self._interval_end).total_seconds()
        return -_CLOCK_TOLERANCE_SECONDS <= gap_seconds <= max_gap_seconds


class DurationTracker:
    """Sums the running time of the video `source` from its frame times. Not thread-safe."""

    def __init__(self, source: str) -> None:
        """Start at a running time of zero."""
        self._source = source
        self._previous_time: float | None = None
        self._total_seconds = 0.0
        self._frame_seconds = 0.0
        self._error_message = ""

    def update(self, result: Result) -> None:
        """Record the next frame, or the error that ended the video."""
        if result.error:
            self._error_message = result.error
            return
        if self._previous_time is not None and result.time is not None:
            self._frame_seconds = result.time - self._previous_time
            self._total_seconds += self._frame_seconds
        self._previous_time = result.time

    def skip_interval(self) -> None:
        """Exclude the time until the next frame, after a seek."""
        self._previous_time = None

    def flush(self) -> list[UptimeInterval]:
        """Return the running time and any error since the last flush."""
        intervals = []
        if self._total_seconds:
            # The last frame is assumed to last as long as the previous one.
            seconds = self._total_seconds + self._frame_seconds
            intervals.append(UptimeInterval(self._source, "watched", seconds))
        if self._error_message:
            intervals.append(
                UptimeInterval(self._source, "unwatched", 0.0, cause=self._error_message)
            )
        self._previous_time = None
        self._total_seconds = 0.0
        self._error_message = ""
        return intervals
