"""The aggregate of a set of visits, as the panel, the live outputs and the report show it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from agecam.analytics.aggregation import AgeGenderHistogram
from agecam.analytics.records import VisitRecords
from agecam.analytics.timeline import Timeline
from agecam.analytics.visits import MIN_ATTENTION_SECONDS, Visit
from agecam.core.types import Gender


@dataclass(frozen=True)
class VisitSummary:
    """Totals whose size does not grow with the number of visits. Safe to pass between threads.

    Attributes:
        looked_count: Visits that faced the camera for at least `MIN_ATTENTION_SECONDS`.
        looked_seconds: The total time for which those visits faced the camera.
        total_seconds: The total duration of all visits.
        histogram: Visits by age band and gender. It must not be modified.
        timeline: Visits by start time.
    """

    looked_count: int = 0
    looked_seconds: float = 0.0
    total_seconds: float = 0.0
    histogram: AgeGenderHistogram = field(default_factory=AgeGenderHistogram)
    timeline: Timeline = field(default_factory=Timeline)

    @classmethod
    def from_array(cls, visits: np.ndarray) -> Self:
        """Summarize an array of `VISIT_DTYPE`. If any visit is dated, the timeline omits others."""
        looked_seconds = visits["looked_seconds"]
        looked_seconds = looked_seconds[looked_seconds >= MIN_ATTENTION_SECONDS]
        genders = visits["gender_index"]
        is_dated = ~np.isnan(visits["started_at"])
        if is_dated.any():
            timeline = Timeline.from_arrays(
                genders[is_dated], visits["started_at"][is_dated], is_dated=True
            )
        else:
            timeline = Timeline.from_arrays(genders, visits["start"], is_dated=False)
        return cls(
            looked_count=len(looked_seconds),
            looked_seconds=float(looked_seconds.sum()),
            total_seconds=float(visits["seconds"].sum()),
            histogram=AgeGenderHistogram.from_arrays(genders, visits["age"]),
            timeline=timeline,
        )

    def __add__(self, other: Self) -> Self:
        """Return the summary of the visits of both summaries."""
        return type(self)(
            looked_count=self.looked_count + other.looked_count,
            looked_seconds=self.looked_seconds + other.looked_seconds,
            total_seconds=self.total_seconds + other.total_seconds,
            histogram=self.histogram + other.histogram,
            timeline=self.timeline + other.timeline,
        )

    @property
    def visit_count(self) -> int:
        """The number of visits."""
        return self.histogram.total

    @property
    def mean_seconds(self) -> float:
        """The mean duration of a visit, or 0 if there are no visits."""
        return self.total_seconds / self.visit_count if self.visit_count else 0.0

    def add_visits(self, visits: Iterable[Visit]) -> Self:
        """Return a new summary that also includes `visits`."""
        visits = list(visits)
        if not visits:
            return self
        return self + self.from_array(VisitRecords().pack_visits(visits))

    def get_age_counts(self) -> dict[Gender, list[int]]:
        """Return, for each gender, its visit count in each of `AGE_BANDS`."""
        return self.histogram.get_age_counts()

    def to_dict(self) -> dict[str, Any]:
        """Return the totals as JSON-serializable values."""
        return {
            "visits": self.visit_count,
            "looked": self.looked_count,
            "mean_seconds": round(self.mean_seconds, 3),
            "by_gender": self.histogram.get_gender_counts(),
            "by_age": self.histogram.to_dict(),
        }
