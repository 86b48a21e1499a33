"""Incrementally updated counts for a collection."""

from dataclasses import dataclass, field

from agecam.analytics.aggregation import AgeGenderHistogram
from agecam.collection.entries import Entry


@dataclass
class CollectionSummary:
    """Counts of faces and files, by their corrected labels."""

    face_count: int = 0
    low_confidence_count: int = 0
    corrected_count: int = 0
    rejected_count: int = 0
    faceless_file_count: int = 0
    failed_file_count: int = 0
    histogram: AgeGenderHistogram = field(default_factory=AgeGenderHistogram)

    def add_entry(self, entry: Entry) -> None:
        """Include `entry` in the counts."""
        self._update_counts(entry, 1)

    def remove_entry(self, entry: Entry) -> None:
        """Exclude `entry`, which must not have changed since it was added."""
        self._update_counts(entry, -1)

    def _update_counts(self, entry: Entry, delta: int) -> None:
        if entry.face is not None:
            self.face_count += delta
            self.low_confidence_count += delta * entry.is_low_confidence
            self.corrected_count += delta * bool(entry.correction)
            self.histogram.add(entry.face.gender, entry.face.age, weight=delta)
        elif entry.prediction is not None:
            self.rejected_count += delta
        elif entry.is_error:
            self.failed_file_count += delta
        else:
            self.faceless_file_count += delta
