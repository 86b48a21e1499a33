"""Compact storage for the visits and uptime intervals of one or more logs."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from agecam.analytics.categories import GENDERS
from agecam.analytics.local_time import TimeRange, to_local_seconds
from agecam.analytics.uptime import UptimeInterval
from agecam.analytics.visits import Visit
from agecam.utils.redaction import strip_redaction_tag

VISIT_DTYPE = np.dtype(
    [
        ("source_index", "i4"),  # Into `VisitRecords.source_indices`.
        ("model_index", "i4"),  # Into `VisitRecords.model_indices`.
        ("gender_index", "i1"),  # Into `GENDERS`.
        ("age", "f4"),
        ("start", "f8"),
        ("seconds", "f8"),
        ("seen_seconds", "f8"),  # NaN in rows that release 0.1.0 wrote.
        ("looked_seconds", "f8"),  # NaN in rows that release 0.1.0 wrote.
        ("started_at", "f8"),  # Local seconds, or NaN for a video file.
        ("key", "i8"),  # From `compute_visit_key`.
    ]
)


class NameIndex(dict[str, int]):
    """Assigns consecutive indices to names, in the order of their first lookup."""

    def __missing__(self, name: str) -> int:
        """Assign the next index to `name`."""
        return self.setdefault(name, len(self))


def compute_visit_key(
    source_index: int, track: str, start: float, started_at: float, attributes: object
) -> int:
    """Return a key that is equal for the same visit in any copy of its log.

    Args:
        source_index: The index of the visit's source.
        track: The track id, as text.
        start: Seconds into the source.
        started_at: Local seconds, or NaN. Only the minute counts: spreadsheets may drop seconds.
        attributes: Hashable values that distinguish undated visits from videos of the same name.
    """
    discriminator = attributes if math.isnan(started_at) else started_at // 60
    return hash((source_index, track, start, discriminator))


def select_time_range(visits: np.ndarray, time_range: TimeRange) -> np.ndarray:
    """Return the dated visits that started within `time_range`."""
    started_at = visits["started_at"]
    selected_visits: np.ndarray = visits[
        (time_range.start <= started_at) & (started_at < time_range.end)
    ]
    return selected_visits


@dataclass
class VisitRecords:
    """The input of a report. A visit or a video that is added again counts once.

    Attributes:
        visits: An array of `VISIT_DTYPE`.
        intervals: The uptime of cameras, and the running time of videos.
        source_indices: The index of each source name.
        model_indices: The index of each model id.
        log_names: The file names of the logs that were read.
        damaged_rows: For each skipped row, a message with its file, line and cause.
        duplicate_count: The number of visits that were skipped as duplicates.
    """

    visits: np.ndarray = field(default_factory=lambda: np.zeros(0, VISIT_DTYPE))
    intervals: list[UptimeInterval] = field(default_factory=list)
    source_indices: NameIndex = field(default_factory=NameIndex)
    model_indices: NameIndex = field(default_factory=NameIndex)
    log_names: list[str] = field(default_factory=list)
    damaged_rows: list[str] = field(default_factory=list)
    duplicate_count: int = 0

    def add_log(self, visits: np.ndarray, intervals: Sequence[UptimeInterval] = ()) -> None:
        """Add one log's visits, as an array of `VISIT_DTYPE`, and its intervals."""
        if len(self.visits):
            is_duplicate = np.isin(visits["key"], self.visits["key"])
            self.duplicate_count += int(is_duplicate.sum())
            visits = visits[~is_duplicate]

        # A known video without new visits is a copy, whose running time must not count twice.
        # A camera's intervals may overlap, because `Coverage` merges them.
        copied_sources = {self.source_indices[interval.source] for interval in self.intervals}
        copied_sources -= set(np.unique(visits["source_index"]).tolist())
        for interval in intervals:
            if self.source_indices[interval.source] not in copied_sources or interval.started_at:
                self.intervals.append(interval)
        self.visits = np.concatenate([self.visits, visits])

    def merge_untagged_sources(self) -> None:
        """Merge each URL that release 0.1.0 redacted into the same URL with a redaction tag.

        That release wrote no tag. A URL that matches several tagged URLs stays separate.
        """
        tagged_names = defaultdict(list)
        for name in self.source_indices:
            if strip_redaction_tag(name) != name:
                tagged_names[strip_redaction_tag(name)].append(name)

        source_column = self.visits["source_index"]
        for old_name, (new_name, *other_names) in tagged_names.items():
            if other_names or old_name not in self.source_indices:
                continue
            is_old = source_column == self.source_indices[old_name]
            source_column[is_old] = self.source_indices[new_name]
            self.intervals = [
                replace(interval, source=new_name) if interval.source == old_name else interval
                for interval in self.intervals
            ]

    def group_by_source(self, visits: np.ndarray) -> dict[str, np.ndarray]:
        """Split `visits` by source name. A name without visits maps to an empty array."""
        names = list(self.source_indices)
        sorted_visits = visits[np.argsort(visits["source_index"], kind="stable")]
        source_indices, offsets = np.unique(sorted_visits["source_index"], return_index=True)
        groups: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(0, VISIT_DTYPE))
        for index, group in zip(source_indices, np.split(sorted_visits, offsets[1:]), strict=False):
            groups[names[index]] = group
        return groups

    def pack_visits(self, visits: Iterable[Visit]) -> np.ndarray:
        """Convert `visits` to an array of `VISIT_DTYPE` that uses this object's indices."""
        return np.fromiter(map(self._pack_visit, visits), VISIT_DTYPE)

    def _pack_visit(self, visit: Visit) -> tuple[float, ...]:
        source_index = self.source_indices[visit.source]
        model_index = self.model_indices[visit.model]
        started_at = to_local_seconds(visit.started_at) if visit.started_at else math.nan
        attributes = (visit.seconds, visit.age, model_index)
        return (
            source_index,
            model_index,
            GENDERS.index(visit.gender),
            visit.age,
            visit.start,
            visit.seconds,
            visit.seen_seconds,
            visit.looked_seconds,
            started_at,
            compute_visit_key(source_index, str(visit.track), visit.start, started_at, attributes),
        )
