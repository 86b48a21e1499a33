"""Filter and sort the entries of a collection."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from agecam.analytics.categories import get_age_band_index
from agecam.collection.entries import Entry
from agecam.core.types import Gender

STATUS_FILTERS: dict[str, Callable[[Entry], bool]] = {
    "All": lambda entry: True,
    "Low confidence": lambda entry: entry.is_low_confidence,
    "Low gender confidence": lambda entry: entry.has_low_gender_confidence,
    "Low age confidence": lambda entry: entry.has_low_age_confidence,
    "Corrected": lambda entry: bool(entry.correction),
    "Not corrected": lambda entry: entry.prediction is not None and not entry.correction,
    "Not a face": lambda entry: entry.correction.not_a_face,
    "No face found": lambda entry: entry.prediction is None and not entry.is_error,
    "Unreadable": lambda entry: entry.is_error,
}

# An entry whose key is None sorts last in both directions.
SORT_KEYS: dict[str, Callable[[Entry], Any]] = {
    "file": lambda entry: entry.file.index,
    "size": lambda entry: entry.prediction and entry.prediction.width,
    "gender": lambda entry: entry.face and entry.face.gender,
    "p_female": lambda entry: entry.face and entry.face.p_female,
    "confidence": lambda entry: entry.face and entry.gender_confidence,
    "age": lambda entry: entry.face and entry.face.age,
    "range": lambda entry: entry.face and entry.face.age_high - entry.face.age_low,
    "status": lambda entry: entry.status,
}


@dataclass(frozen=True)
class Query:
    """Filters and a sort order, all applied to the corrected labels.

    Attributes:
        gender: Keeps only this gender, unless None.
        age_band_index: Keeps only this item of `AGE_BANDS`, unless None.
        status_filter: A key of `STATUS_FILTERS`.
        sort_key: A key of `SORT_KEYS`.
        descending: Reverses the sort order.
    """

    gender: Gender | None = None
    age_band_index: int | None = None
    status_filter: str = "All"
    sort_key: str = "file"
    descending: bool = False

    def filter_entries(self, entries: Iterable[Entry]) -> list[Entry]:
        """Return the entries that pass all filters."""
        matches = filter(STATUS_FILTERS[self.status_filter], entries)
        if self.gender is not None or self.age_band_index is not None:
            matches = filter(self._matches_labels, matches)
        return list(matches)

    def sort_entries(self, entries: Iterable[Entry]) -> list[Entry]:
        """Return the entries in sort order. Ties are in file order."""
        get_key = SORT_KEYS[self.sort_key]
        in_file_order = sorted(entries, key=SORT_KEYS["file"])
        with_key = [entry for entry in in_file_order if get_key(entry) is not None]
        without_key = [entry for entry in in_file_order if get_key(entry) is None]
        return sorted(with_key, key=get_key, reverse=self.descending) + without_key

    def _matches_labels(self, entry: Entry) -> bool:
        face = entry.face
        if face is None:
            return False
        matches_age = self.age_band_index in (None, get_age_band_index(face.age))
        return matches_age and self.gender in (None, face.gender)
