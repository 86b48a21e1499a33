"""Count the visits of the source that the window shows, across seeks, loops and log changes."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from agecam.analytics.summary import VisitSummary
from agecam.analytics.today import TodayCounter
from agecam.analytics.uptime import UptimeInterval
from agecam.analytics.visits import Visit, VisitEvent
from agecam.core.types import Frame, Result
from agecam.sinks.visit_log import LogEvent, VisitLogFiles, VisitLogSink

_MIN_SEEK_SECONDS = 1.0  # A longer gap between frames is a seek, not slow analysis.
_MAX_RECORD_COUNT = 50_000  # Bounds the memory of a count that runs for weeks.


@dataclass(frozen=True)
class CountSnapshot:
    """A copy of an `AudienceCounter`'s state, from which another thread can build a report.

    Attributes:
        ended_visits: The visits that have ended since the last reset.
        active_visits: The visits in progress, under the name that the open log gives the source.
        intervals: The uptime since the last reset.
        is_complete: False if there were too many visits and intervals to keep.
        log_path: The open log, to which `active_visits` will be written.
    """

    ended_visits: tuple[Visit, ...]
    active_visits: tuple[Visit, ...]
    intervals: tuple[UptimeInterval, ...]
    is_complete: bool
    log_path: Path | None


class AudienceCounter:
    """Counts the visits of one source. Only the analysis thread may call it.

    Attributes:
        visit_log: The sink that counts, and that writes the log while one is open.
    """

    def __init__(
        self,
        today_counter: TodayCounter | None = None,
        listener: Callable[[LogEvent], None] | None = None,
    ) -> None:
        """Start an empty count.

        Args:
            today_counter: Passed to the `VisitLogSink`. Its in-memory count restarts with this one.
            listener: Receives every event of the `VisitLogSink`.
        """
        self.visit_log = VisitLogSink(self._handle_event, today_counter)
        self._today_counter = today_counter
        self._listener = listener
        self._furthest_result: Result | None = None  # The latest frame of a video so far.
        self._is_replaying = False
        self._opened_logs: set[Path] = set()
        self._clear_records()

    def write(self, frame: Frame | None, result: Result) -> None:
        """Count `result`, unless it is a video frame that a loop or a seek plays again."""
        if result.time is not None and not result.clock:
            if furthest := self._furthest_result:
                step_seconds = result.time - (furthest.time or 0.0)
                if step_seconds <= 0:
                    self._is_replaying = True
                    return
                is_seek = step_seconds > _MIN_SEEK_SECONDS and result.frame > furthest.frame + 1
                if is_seek or self._is_replaying:
                    self.visit_log.skip_to(result.time)
            self._furthest_result = result
            self._is_replaying = False
        self.visit_log.write(frame, result)

    def open_log(self, path: Path, camera_name: str) -> VisitLogFiles:
        """Append to the log at `path`.

        A new log restarts a video's count. It would otherwise lack the part already played.
        """
        if self._furthest_result and path.resolve() not in self._opened_logs:
            self.reset_counts()
        self._opened_logs.add(path.resolve())
        return self.visit_log.open_files(path, "append", camera_name)

    def reset_counts(self) -> None:
        """Reset the in-memory count. An open log is not affected."""
        try:
            if self._furthest_result and not self.visit_log.files:
                self._furthest_result = None
                self.visit_log.end_source()
            self.visit_log.flush_uptime()
        finally:
            self._clear_records()

    def get_summary(self) -> VisitSummary:
        """Return the summary since the last reset, including the visits in progress."""
        return self._ended_summary.add_visits(self._get_active_visits())

    def take_snapshot(self) -> CountSnapshot:
        """Return a copy of the records since the last reset."""
        files = self.visit_log.files
        active_visits = self._get_active_visits()
        if files:
            active_visits = [files.rename_source(visit) for visit in active_visits]
        return CountSnapshot(
            ended_visits=tuple(self._ended_visits),
            active_visits=tuple(active_visits),
            intervals=tuple(self._intervals),
            is_complete=self._is_complete,
            log_path=files.path if files else None,
        )

    def _get_active_visits(self) -> list[Visit]:
        visits = self.visit_log.get_active_visits()
        return [visit for visit in visits if visit not in self._visits_at_reset]

    def _clear_records(self) -> None:
        # A visit's value changes when its face is seen again, and it then counts again.
        self._visits_at_reset = set(self.visit_log.get_active_visits())
        self._ended_summary = VisitSummary()
        self._ended_visits: list[Visit] = []
        self._intervals: list[UptimeInterval] = []
        self._is_complete = True
        if self._today_counter:
            self._today_counter.reset_unlogged_visits()

    def _handle_event(self, event: LogEvent) -> None:
        match event:
            case VisitEvent(kind="left", visit=visit) if visit not in self._visits_at_reset:
                self._ended_summary = self._ended_summary.add_visits([visit])
                self._ended_visits.append(visit)
            case UptimeInterval():
                self._intervals.append(event)
        if len(self._ended_visits) + len(self._intervals) > _MAX_RECORD_COUNT:
            self._is_complete = False
            self._ended_visits.clear()
            self._intervals.clear()
        if self._listener:
            self._listener(event)
