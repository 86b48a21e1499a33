"""Today's totals, read from the visit logs so that they survive a restart."""

import os
import re
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from agecam.analytics.local_time import DAY_SECONDS, TimeRange, get_day_start
from agecam.analytics.log_reader import LogParser, decode_log_bytes
from agecam.analytics.records import VISIT_DTYPE, VisitRecords, select_time_range
from agecam.analytics.summary import VisitSummary
from agecam.analytics.visits import Visit, VisitEvent
from agecam.core.errors import SourceError

_FINGERPRINT_BYTES = 256
_HEADER_PATTERN = re.compile(rb"started.at(?!\": )", re.IGNORECASE)
_ISO_DATE_PATTERN = re.compile(rb'[,;\t"](\d{4}-\d\d-\d\d)[T ]\d\d:\d\d[\d:+\-Z]*[,;\t"\r\n]')


@dataclass(frozen=True)
class TodayTotals:
    """The visits that started on one day. Safe to pass between threads.

    Attributes:
        day: The local date.
        combined: The totals of all cameras.
        cameras: The totals of each camera that has visits on that day, by its name in the log.
        error_messages: Why a log, or a part of one, is missing from the totals.
        current_camera: The name under which this process counts its source, if it has one yet.
    """

    day: date
    combined: VisitSummary = field(default_factory=VisitSummary)
    cameras: Mapping[str, VisitSummary] = field(default_factory=dict)
    error_messages: tuple[str, ...] = ()
    current_camera: str = ""

    def get_camera_summary(self, camera_name: str) -> VisitSummary:
        """Return the totals of one camera, which are zero if it has no visits."""
        return self.cameras.get(camera_name, VisitSummary())

    def to_dict(self) -> dict[str, Any]:
        """Return the totals as JSON-serializable values, with the combined ones at the top."""
        return {
            "date": self.day.isoformat(),
            **self.combined.to_dict(),
            "cameras": {name: summary.to_dict() for name, summary in self.cameras.items()},
            "errors": list(self.error_messages),
        }


class TodayCounter:
    """Provides `TodayTotals` to the Audience panel and the live outputs. Thread-safe.

    While a live source is logged, the totals are exactly the logs' rows, as in a report, so a
    visit counts once it has ended. Visits that no log dates (there is no log, or the source is a
    video file) are counted in memory, from the moment when they start.
    """

    def __init__(self, get_date: Callable[[], date] = date.today) -> None:
        """Create a counter without logs.

        Args:
            get_date: Returns the current local date.
        """
        self._get_date = get_date
        # The analysis thread takes only `_state_lock`, so reading a log never blocks it.
        self._state_lock = threading.Lock()
        self._open_logs: tuple[Path, ...] = ()
        self._other_logs: tuple[Path, ...] = ()
        self._current_camera = ""
        self._unlogged_day = get_date()
        self._unlogged_summaries: dict[str, VisitSummary] = {}
        self._active_visits: dict[int, Visit] = {}

        self._read_lock = threading.Lock()
        self._records = VisitRecords()  # Only its name indices are used, by all followers.
        self._followers: dict[Path, _LogFollower] = {}

    def set_open_logs(self, paths: Sequence[Path]) -> None:
        """Set the logs to which this process writes. A change resets the in-memory count."""
        with self._state_lock:
            if tuple(paths) != self._open_logs:
                self._open_logs = tuple(paths)
                self._unlogged_summaries = {}

    def set_current_camera(self, name: str) -> None:
        """Set the name under which this process counts its source."""
        self._current_camera = name

    def set_other_logs(self, paths: Iterable[Path]) -> None:
        """Set the logs of other cameras, which are included while a log is open."""
        with self._state_lock:
            self._other_logs = tuple(paths)

    def reset_unlogged_visits(self) -> None:
        """Reset the in-memory count of ended visits."""
        with self._state_lock:
            self._unlogged_summaries = {}

    def record_events(self, events: Iterable[VisitEvent]) -> None:
        """Update the in-memory count from the events of a `VisitCounter`."""
        with self._state_lock:
            today = self._update_day()
            for event in events:
                visit = event.visit
                if event.kind != "left":
                    self._active_visits[visit.track] = visit
                    continue
                self._active_visits.pop(visit.track, None)
                if self._is_counted_in_memory(visit, today):
                    _add_visit(self._unlogged_summaries, visit)

    def get_totals(self) -> TodayTotals:
        """Return the current totals.

        The first call scans each log, and later calls read only new rows. Do not call this on the
        analysis thread or the GUI thread.
        """
        with self._state_lock:
            today = self._update_day()
            log_paths = self._open_logs + self._other_logs if self._open_logs else ()
            cameras = dict(self._unlogged_summaries)
            for visit in self._active_visits.values():
                if self._is_counted_in_memory(visit, today):
                    _add_visit(cameras, visit)

        with self._read_lock:
            logged_visits, error_messages = self._read_logs(log_paths, today)
        for name, visits in logged_visits.items():
            cameras[name] = cameras.get(name, VisitSummary()) + VisitSummary.from_array(visits)
        combined = sum(cameras.values(), VisitSummary())
        cameras = dict(sorted(cameras.items()))
        return TodayTotals(today, combined, cameras, error_messages, self._current_camera)

    def _update_day(self) -> date:
        today = self._get_date()
        if today != self._unlogged_day:
            self._unlogged_day = today
            self._unlogged_summaries = {}
        return today

    def _is_counted_in_memory(self, visit: Visit, today: date) -> bool:
        if visit.started_at is None:
            return True
        return not self._open_logs and visit.started_at.date() == today

    def _read_logs(
        self, paths: Sequence[Path], today: date
    ) -> tuple[dict[str, np.ndarray], tuple[str, ...]]:
        """Return the visits of `today` by camera name, and the logs' error messages."""
        self._followers = {
            path: self._followers.get(path) or _LogFollower(path, self._records)
            for path in map(Path.resolve, paths)
        }
        records = VisitRecords(source_indices=self._records.source_indices)
        error_messages = []
        for follower in self._followers.values():
            records.add_log(follower.read_visits(today))
            if follower.error_message:
                error_messages.append(follower.error_message)
        records.merge_untagged_sources()
        return records.group_by_source(records.visits), tuple(error_messages)


def _add_visit(summaries: dict[str, VisitSummary], visit: Visit) -> None:
    summaries[visit.source] = summaries.get(visit.source, VisitSummary()).add_visits([visit])


class _LogFollower:
    """Keeps the recent visits of one log in memory, and reads only the rows that are appended."""

    def __init__(self, path: Path, records: VisitRecords) -> None:
        self._path = path
        self._records = records
        self._first_day = date.min  # Visits before this day have been discarded.
        self._reset_position()

    def _reset_position(self) -> None:
        self.error_message: str | None = None
        self._visits = np.zeros(0, VISIT_DTYPE)
        self._signature: tuple[int, int, int] | None = None
        self._header = b""
        self._offset = 0
        self._fingerprint = b""  # The bytes before `_offset`.

    def read_visits(self, day: date) -> np.ndarray:
        """Return the log's visits that started on `day`, as an array of `VISIT_DTYPE`."""
        if day < self._first_day:  # The system clock was set back.
            self._reset_position()
        self._first_day = day
        try:
            with self._path.open("rb") as file:
                self._read_new_rows(file)
        except FileNotFoundError:
            self._reset_position()
        except OSError as error:
            self._signature = None
            self.error_message = f"{self._path.name} cannot be read: {error.strerror}."
        except SourceError as error:
            self.error_message = str(error)

        day_start = get_day_start(day)
        self._visits = select_time_range(self._visits, TimeRange(day_start, np.inf))
        return select_time_range(self._visits, TimeRange(day_start, day_start + DAY_SECONDS))

    def _read_new_rows(self, file: BinaryIO) -> None:
        status = os.fstat(file.fileno())
        signature = (status.st_ino, status.st_size, status.st_mtime_ns)
        if signature == self._signature:
            return
        if not self._has_only_grown(file, status):
            self._reset_position()
        self._signature = signature

        file.seek(self._offset)
        lines = self._read_recent_lines(file)
        self._offset = file.tell()
        self._fingerprint = self._read_fingerprint(file)
        if not lines:
            return
        parser = LogParser(self._path, self._records, is_strict=False)
        visits = parser.parse_visits(decode_log_bytes(self._header + b"".join(lines)))
        self._records.damaged_rows.clear()  # The report lists them.
        self._visits = np.concatenate([self._visits, visits])
        if parser.first_error:
            self.error_message = f"{self._path.name}: {parser.first_error}."

    def _has_only_grown(self, file: BinaryIO, status: os.stat_result) -> bool:
        """Return whether the log has only grown since it was last read."""
        return (
            self._signature is not None
            and status.st_ino == self._signature[0]
            and status.st_size > self._offset
            # A last line without a line break may have been read in the middle of a write.
            and self._fingerprint.endswith(b"\n")
            and self._read_fingerprint(file) == self._fingerprint
        )

    def _read_fingerprint(self, file: BinaryIO) -> bytes:
        start = file.seek(max(self._offset - _FINGERPRINT_BYTES, 0))
        return file.read(self._offset - start)

    def _read_recent_lines(self, file: BinaryIO) -> list[bytes]:
        """Read the remaining lines, without the header and the rows that are clearly too old.

        This filter is much faster than parsing, which matters for a log of several years.
        """
        first_day = self._first_day.isoformat().encode()
        lines = []
        for line in file:
            dates = _ISO_DATE_PATTERN.findall(line)
            if not dates and not self._header and _HEADER_PATTERN.search(line):
                self._header = line
            elif not dates or max(dates) >= first_day:
                lines.append(line)
        return lines
