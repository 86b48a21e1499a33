"""The visit log, and the uptime file beside it that records when the source delivered frames."""

import contextlib
import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from agecam.analytics.today import TodayCounter
from agecam.analytics.uptime import (
    UPTIME_COLUMNS,
    DurationTracker,
    UptimeEvent,
    UptimeInterval,
    UptimeState,
    UptimeTracker,
    get_uptime_path,
)
from agecam.analytics.visits import (
    REQUIRED_VISIT_COLUMNS,
    VISIT_COLUMNS,
    Visit,
    VisitCounter,
    VisitEvent,
)
from agecam.core.errors import OutputError, PreflightError, make_write_error
from agecam.core.types import Frame, Result
from agecam.sinks.files import IfExists, find_unused_path, validate_writable
from agecam.sinks.table_files import validate_columns, validate_replaceable, validate_table_suffix
from agecam.sinks.table_writer import TableWriter

LogEvent = VisitEvent | UptimeEvent | UptimeInterval

logger = logging.getLogger(__name__)


def validate_visit_log(path: Path) -> None:
    """Check, without writing, that the log at `path` and its uptime file can be appended to.

    Raises:
        PreflightError: A file has another format or other columns, or is not writable.
    """
    columns_by_path = {path: REQUIRED_VISIT_COLUMNS, get_uptime_path(path): UPTIME_COLUMNS}
    for table_path, columns in columns_by_path.items():
        validate_table_suffix(table_path)
        validate_writable(table_path, shared=True)
        validate_columns(table_path, columns)


class VisitLogFiles:
    """An open visit log and its uptime file. Not thread-safe.

    Attributes:
        written_paths: `path`, followed by each log that replaced it because it could no longer be
            appended to.
    """

    def __init__(self, path: Path, if_exists: IfExists, camera_name: str = "") -> None:
        """Open both files.

        Args:
            path: The log, a `.csv` or `.jsonl` file.
            if_exists: The policy for existing files.
            camera_name: If not empty, the name that replaces the source's name in every row.

        Raises:
            OutputError: A file cannot be opened.
        """
        self.path = path
        self.camera_name = camera_name
        self.written_paths = [path]
        self._visit_writer, self._uptime_writer = _open_writers(path, if_exists)

    def rename_source[Record: (Visit, UptimeInterval)](self, record: Record) -> Record:
        """Return `record` with the source name that the log uses."""
        return replace(record, source=self.camera_name) if self.camera_name else record

    def write(self, visits: Sequence[Visit], intervals: Sequence[UptimeInterval]) -> None:
        """Append rows and sync them to disk.

        Raises:
            OutputError: A write failed. The rows stay queued for the next call.
        """
        self._visit_writer.queue_rows(self.rename_source(visit).to_row() for visit in visits)
        self._uptime_writer.queue_rows(
            self.rename_source(interval).to_row() for interval in intervals
        )
        try:
            if self._visit_writer.needs_reopening() or self._uptime_writer.needs_reopening():
                self._reopen_files()
        finally:
            try:
                self._visit_writer.flush()
            finally:
                self._uptime_writer.flush()

    def close(self) -> None:
        """Flush and close both files."""
        with contextlib.closing(self._uptime_writer):
            self._visit_writer.close()

    def _reopen_files(self) -> None:
        """Follow a log that the user has moved or saved over, so that no row is lost."""
        try:
            visit_writer, uptime_writer = _open_writers(self.path, "append")
        except PreflightError as error:
            new_path = find_unused_path(self.path)
            visit_writer, uptime_writer = _open_writers(new_path, "append")
            self.written_paths.append(new_path)
            logger.warning("%s Logging continues in %s.", error, new_path)
        self._visit_writer.transfer_rows(visit_writer)
        self._uptime_writer.transfer_rows(uptime_writer)
        self._visit_writer = visit_writer
        self._uptime_writer = uptime_writer


def _open_writers(path: Path, if_exists: IfExists) -> tuple[TableWriter, TableWriter]:
    """Return the writers of the log at `path` and of its uptime file."""
    uptime_path = get_uptime_path(path)
    # Every process creates the log first. Testing the uptime file first therefore never mistakes
    # a pair that another process is creating for an orphan.
    if uptime_path.exists() and not path.exists():
        _rename_orphan(uptime_path)
    if if_exists == "replace":  # Before the log is truncated.
        validate_replaceable(uptime_path)

    visit_writer = TableWriter(
        path, VISIT_COLUMNS, if_exists, durable=True, required_columns=REQUIRED_VISIT_COLUMNS
    )
    try:
        return visit_writer, TableWriter(uptime_path, UPTIME_COLUMNS, if_exists, durable=True)
    except OutputError:
        visit_writer.close()
        raise


def _rename_orphan(uptime_path: Path) -> None:
    """Rename an uptime file whose log is gone: with a new log, its days would show no visits."""
    validate_columns(uptime_path, UPTIME_COLUMNS)
    try:
        uptime_path.rename(find_unused_path(uptime_path))
    except OSError as error:
        raise make_write_error(uptime_path, error) from error


class VisitLogSink:
    """Counts visits and uptime, and writes them to a log while one is open. Not thread-safe.

    Every method that ends a visit or an interval may raise `OutputError`.

    Attributes:
        files: The open log, if any.
    """

    def __init__(
        self,
        listener: Callable[[LogEvent], None] | None = None,
        today_counter: TodayCounter | None = None,
    ) -> None:
        """Create a sink without an open log.

        Args:
            listener: Receives every event, after the event has been written to the log.
            today_counter: Is kept informed of the open log and of the visits that are not in it.
        """
        self.files: VisitLogFiles | None = None
        self._listener = listener
        self._today_counter = today_counter
        self._visit_counter = VisitCounter()
        self._uptime_tracker: UptimeTracker | None = None
        self._duration_tracker: DurationTracker | None = None
        # The logs that were closed during a track's visit, and so already contain that visit.
        self._closed_logs_by_track: dict[int, set[Path]] = {}
        # A visit that still equals one of these has not been seen since the log was opened.
        self._visits_at_open: set[Visit] = set()

    @property
    def is_enabled(self) -> bool:
        """Whether anything consumes the visits."""
        return bool(self.files or self._listener or self._today_counter)

    def get_active_visits(self) -> list[Visit]:
        """Return the current state of the visits in progress."""
        return self._visit_counter.get_active_visits()

    def open_files(self, path: Path, if_exists: IfExists, camera_name: str = "") -> VisitLogFiles:
        """Start writing to the log at `path`. The arguments are those of `VisitLogFiles`."""
        self.flush_uptime()  # The new log must not receive uptime from before it was opened.
        self._visits_at_open = set(self.get_active_visits())
        self.files = VisitLogFiles(path, if_exists, camera_name)
        self._update_today_logs()
        return self.files

    def write(self, frame: Frame | None, result: Result) -> None:
        """Count the faces in `result`, and write the visits that have ended."""
        self._update_today_camera(result.source)
        events: list[LogEvent] = []
        if result.clock:
            events += self._update_uptime(result.source, "watched", result.clock)
        elif result.time is not None and not (self._uptime_tracker and result.error):
            self._uptime_tracker = None  # A URL that was slow to respond is a file after all.
            self._duration_tracker = self._duration_tracker or DurationTracker(result.source)
            self._duration_tracker.update(result)
        events += self._visit_counter.update(result)
        self._publish_events(events)

    def record_outage(self, source: str, timestamp: datetime | None = None) -> None:
        """End all visits and record downtime. Call it every few seconds during an outage.

        Args:
            source: The name of the live source that delivers no frames.
            timestamp: A timezone-aware time; by default, the current time.
        """
        self._update_today_camera(source)
        timestamp = timestamp or datetime.now().astimezone()
        visit_events = self._visit_counter.finish()
        self._publish_events([*visit_events, *self._update_uptime(source, "unwatched", timestamp)])

    def skip_to(self, time: float) -> None:
        """Announce that the next frame of a video is at `time` seconds, after a seek."""
        self._visit_counter.skip_to(time)
        if self._duration_tracker:
            self._duration_tracker.skip_interval()

    def flush_uptime(self) -> None:
        """Write the uptime that has accumulated since the last interval."""
        self._publish_events(self._flush_intervals())

    def end_source(self) -> None:
        """End the visits and the uptime of the current source."""
        events: list[LogEvent] = [*self._visit_counter.finish(), *self._flush_intervals()]
        self._uptime_tracker = None
        self._duration_tracker = None
        self._publish_events(events)

    def close_files(self) -> None:
        """Write the visits in progress and close the log. Counting continues in memory."""
        try:
            self._close_log()
        finally:
            self._update_today_logs()

    def close(self) -> None:
        """End the current source and close the log, which remains the source of today's totals."""
        try:
            self.end_source()
        finally:
            self._close_log()

    def _close_log(self) -> None:
        if self.files is None:
            return
        active_visits = self.get_active_visits()
        log_path = self.files.path.resolve()
        with contextlib.closing(self.files):
            try:
                self._publish_events(self._flush_intervals(), active_visits)
            finally:
                self.files = None
                for visit in active_visits:
                    self._closed_logs_by_track.setdefault(visit.track, set()).add(log_path)

    def _update_uptime(
        self, source: str, state: UptimeState, timestamp: datetime
    ) -> list[UptimeInterval | UptimeEvent]:
        if self._uptime_tracker and self._uptime_tracker.source == source:
            return self._uptime_tracker.update(state, timestamp)
        intervals = self._flush_intervals()
        self._uptime_tracker = UptimeTracker(source, state, timestamp)
        return [*intervals, UptimeEvent(state, source, timestamp)]

    def _flush_intervals(self) -> list[UptimeInterval]:
        intervals = []
        if self._uptime_tracker:
            intervals += self._uptime_tracker.flush()
        if self._duration_tracker:
            intervals += self._duration_tracker.flush()
        return intervals

    def _update_today_camera(self, source: str) -> None:
        if self._today_counter:
            camera_name = self.files.camera_name if self.files else ""
            self._today_counter.set_current_camera(camera_name or source)

    def _update_today_logs(self) -> None:
        if self._today_counter:
            self._today_counter.set_open_logs(self.files.written_paths if self.files else [])

    def _publish_events(
        self, events: Sequence[LogEvent], active_visits: Sequence[Visit] = ()
    ) -> None:
        """Write ended visits, `active_visits` and intervals, and then notify the consumers."""
        if not events and not active_visits:
            return
        visit_events = [event for event in events if isinstance(event, VisitEvent)]
        intervals = [event for event in events if isinstance(event, UptimeInterval)]
        ended_visits = [event.visit for event in visit_events if event.kind == "left"]
        try:
            if self.files:
                visits = self._select_unwritten([*ended_visits, *active_visits], self.files.path)
                self.files.write(visits, intervals)
                self._update_today_logs()
        finally:
            for visit in ended_visits:
                self._closed_logs_by_track.pop(visit.track, None)
            if self._today_counter:
                self._today_counter.record_events(visit_events)
            if self._listener:
                for event in events:
                    self._listener(event)

    def _select_unwritten(self, visits: Sequence[Visit], log_path: Path) -> list[Visit]:
        """Return the visits that were seen while the log was open, and that it does not contain."""
        return [
            visit
            for visit in visits
            if visit not in self._visits_at_open
            and log_path.resolve() not in self._closed_logs_by_track.get(visit.track, ())
        ]
