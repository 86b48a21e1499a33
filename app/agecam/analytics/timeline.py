"""A histogram of visit start times with a bounded number of bins."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from agecam.analytics.categories import GENDERS
from agecam.analytics.formatting import format_timecode
from agecam.analytics.local_time import DAY_SECONDS, HOUR_SECONDS, WEEK_SECONDS, from_local_seconds
from agecam.core.types import Gender

# Each width divides the next, so that counts can be merged exactly into any wider bin.
_BIN_WIDTHS_SECONDS = (
    *(1, 5, 15, 60, 300, 900),
    *(HOUR_SECONDS, 3 * HOUR_SECONDS, 6 * HOUR_SECONDS, DAY_SECONDS),
    *(WEEK_SECONDS * 2**exponent for exponent in range(16)),
)
_MIN_BIN_COUNT = 6
_MAX_BIN_WIDTHS_PER_RANGE = 24


@dataclass(frozen=True)
class Timeline:
    """Visit counts by start time and gender. Bins widen as the time range grows.

    Attributes:
        is_dated: Whether times are local seconds, instead of seconds into a video.
        time_range: The first and last start time, or None if there are no visits.
    """

    is_dated: bool = False
    time_range: tuple[int, int] | None = None
    _counts: Counter[tuple[Gender, int]] = field(default_factory=Counter)  # By gender, bin start.

    @classmethod
    def from_arrays(cls, gender_indices: np.ndarray, times: np.ndarray, is_dated: bool) -> Self:
        """Build a timeline from indices into `GENDERS` and start times, both of shape (N,)."""
        if not len(times):
            return cls(is_dated)
        times = times.astype(np.int64)
        time_range = (int(times.min()), int(times.max()))
        bin_starts = times - times % _select_bin_width(time_range)
        counts: Counter[tuple[Gender, int]] = Counter()
        for gender_index, gender in enumerate(GENDERS):
            starts, totals = np.unique(
                bin_starts[gender_indices == gender_index], return_counts=True
            )
            for start, total in zip(starts.tolist(), totals.tolist(), strict=True):
                counts[gender, start] = total
        return cls(is_dated, time_range, counts)

    def __add__(self, other: Self) -> Self:
        """Merge two timelines of the same kind of source."""
        if self.time_range is None or other.time_range is None:
            return self if self.time_range else other
        endpoints = self.time_range + other.time_range
        time_range = (min(endpoints), max(endpoints))
        bin_seconds = _select_bin_width(time_range)
        counts: Counter[tuple[Gender, int]] = Counter()
        for (gender, start), count in (self._counts + other._counts).items():
            counts[gender, start - start % bin_seconds] += count
        return type(self)(self.is_dated, time_range, counts)

    @property
    def bin_seconds(self) -> int:
        """The width of each bin."""
        return _select_bin_width(self.time_range or (0, 0))

    def get_bin_starts(self) -> range:
        """Return the time at which each bin starts."""
        first_time, last_time = self.time_range or (0, 0)
        bin_seconds = self.bin_seconds
        start = first_time - first_time % bin_seconds
        return range(start, max(last_time + 1, start + _MIN_BIN_COUNT * bin_seconds), bin_seconds)

    def get_counts(self) -> dict[Gender, list[int]]:
        """Return, for each gender, its count in each bin."""
        bin_starts = self.get_bin_starts()
        return {gender: [self._counts[gender, start] for start in bin_starts] for gender in GENDERS}

    def format_labels(self) -> list[str]:
        """Return a label for each bin, with only the precision that the bin width needs."""
        bin_starts = self.get_bin_starts()
        if not self.is_dated:
            return [format_timecode(start) for start in bin_starts]
        format_parts = []
        if bin_starts[0] // DAY_SECONDS != bin_starts[-1] // DAY_SECONDS:
            format_parts.append("%d %b")
        if self.bin_seconds < DAY_SECONDS:
            format_parts.append("%H:%M" if self.bin_seconds >= 60 else "%H:%M:%S")
        return [from_local_seconds(start).strftime(" ".join(format_parts)) for start in bin_starts]


def _select_bin_width(time_range: tuple[int, int]) -> int:
    duration = time_range[1] - time_range[0]
    return next(
        width for width in _BIN_WIDTHS_SECONDS if width * _MAX_BIN_WIDTHS_PER_RANGE >= duration
    )
