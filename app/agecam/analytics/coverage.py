"""The time for which a camera was watched, and the gaps in it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from agecam.analytics.local_time import HOUR_SECONDS, TimeRange, to_local_seconds
from agecam.analytics.opening_hours import OpeningHours
from agecam.analytics.uptime import UptimeInterval, UptimeState

MIN_GAP_SECONDS = 60.0  # A shorter gap reduces the watched time, but is not listed.

_MERGE_TOLERANCE_SECONDS = 1.0


class _Segment(NamedTuple):
    """A range in local seconds, during which the UTC offset is constant."""

    start: float
    end: float
    utc_offset: float


@dataclass(frozen=True)
class CoverageGap:
    """A time range in which a camera was not watched.

    Attributes:
        time_range: The range in local seconds.
        seconds: The real duration, which differs from the range at a daylight saving change.
        is_outage: Whether agecam spent most of the gap running and waiting for frames.
    """

    time_range: TimeRange
    seconds: float
    is_outage: bool


@dataclass(frozen=True)
class Coverage:
    """The merged uptime of one camera, in chronological order."""

    _watched: Sequence[_Segment]
    _unwatched: Sequence[_Segment]

    @classmethod
    def from_intervals(cls, intervals: Sequence[UptimeInterval], time_range: TimeRange) -> Self:
        """Merge the dated `intervals` of one camera, clipped to `time_range`."""
        return cls(
            _merge_segments(_clip_intervals(intervals, "watched", time_range)),
            _merge_segments(_clip_intervals(intervals, "unwatched", time_range)),
        )

    def get_endpoints(self) -> list[float]:
        """Return the start and end of every watched or unwatched range, in local seconds."""
        endpoints = []
        for segment in (*self._watched, *self._unwatched):
            endpoints += [segment.start, segment.end]
        return endpoints

    def compute_hourly_seconds(self) -> Counter[int]:
        """Return the watched seconds by hour index. The hour that repeats in fall has 7200."""
        seconds_by_hour: Counter[int] = Counter()
        for start, end, _ in self._watched:
            for hour in range(int(start // HOUR_SECONDS), int(end // HOUR_SECONDS) + 1):
                hour_range = TimeRange(hour * HOUR_SECONDS, (hour + 1) * HOUR_SECONDS)
                seconds_by_hour[hour] += round(hour_range.compute_overlap(start, end))
        return +seconds_by_hour

    def find_gaps(
        self, time_range: TimeRange, opening_hours: OpeningHours | None = None
    ) -> list[CoverageGap]:
        """Return the gaps of at least `MIN_GAP_SECONDS` in `time_range` and in `opening_hours`."""
        first_offset = self._watched[0].utc_offset if self._watched else 0.0
        last_offset = self._watched[-1].utc_offset if self._watched else 0.0
        preceding = [_Segment(time_range.start, time_range.start, first_offset), *self._watched]
        following = [*self._watched, _Segment(time_range.end, time_range.end, last_offset)]

        gaps = []
        for before, after in zip(preceding, following, strict=True):
            gap_range = TimeRange(before.end, after.start)
            for part in opening_hours.intersect(gap_range) if opening_hours else [gap_range]:
                seconds = part.end - part.start
                if part == gap_range:
                    seconds -= after.utc_offset - before.utc_offset
                if seconds >= MIN_GAP_SECONDS:
                    is_outage = self._compute_outage_seconds(part) > seconds / 2
                    gaps.append(CoverageGap(part, seconds, is_outage))
        return gaps

    def _compute_outage_seconds(self, time_range: TimeRange) -> float:
        return sum(time_range.compute_overlap(start, end) for start, end, _ in self._unwatched)


def _clip_intervals(
    intervals: Iterable[UptimeInterval], state: UptimeState, time_range: TimeRange
) -> list[_Segment]:
    segments = []
    for interval in intervals:
        if interval.state != state or interval.started_at is None:
            continue
        start = to_local_seconds(interval.started_at) + interval.started_at.microsecond / 1e6
        end = min(start + interval.seconds, time_range.end)
        start = max(start, time_range.start)
        if start < end:
            utc_offset = interval.started_at.utcoffset()
            segments.append(_Segment(start, end, utc_offset.total_seconds() if utc_offset else 0.0))
    return segments


def _merge_segments(segments: Iterable[_Segment]) -> list[_Segment]:
    merged: list[_Segment] = []
    for segment in sorted(segments, key=lambda segment: segment.start - segment.utc_offset):
        if (
            merged
            and merged[-1].utc_offset == segment.utc_offset
            and segment.start <= merged[-1].end + _MERGE_TOLERANCE_SECONDS
        ):
            merged[-1] = merged[-1]._replace(end=max(segment.end, merged[-1].end))
        else:
            merged.append(segment)
    return merged
