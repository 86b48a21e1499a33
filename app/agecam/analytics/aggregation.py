"""The histogram by age band and gender that the panels, the report and collections share."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from agecam.analytics.categories import AGE_BANDS, GENDERS, get_age_band_index
from agecam.core.types import Gender


@dataclass(eq=False)
class AgeGenderHistogram:
    """Counts faces or visits by gender and age band. Not thread-safe."""

    _counts: Counter[tuple[Gender, int]] = field(default_factory=Counter)

    @classmethod
    def from_arrays(
        cls, gender_indices: np.ndarray, ages: np.ndarray, weights: np.ndarray | None = None
    ) -> Self:
        """Build a histogram of N samples.

        Args:
            gender_indices: Indices into `GENDERS`, shape (N,).
            ages: Non-negative ages in years, shape (N,). They are rounded to whole years.
            weights: Integer weights, shape (N,). By default each sample counts once.
        """
        keys = ages.round().astype(np.int64) * len(GENDERS) + gender_indices
        unique_keys, key_indices = np.unique(keys, return_inverse=True)
        totals = np.bincount(key_indices, weights)
        histogram = cls()
        for key, total in zip(unique_keys.tolist(), totals.tolist(), strict=True):
            age, gender_index = divmod(key, len(GENDERS))
            histogram.add(GENDERS[gender_index], age, round(total))
        return histogram

    def __eq__(self, other: object) -> bool:
        """Compare the counts of two histograms."""
        return isinstance(other, AgeGenderHistogram) and self._counts == other._counts

    def __add__(self, other: Self) -> Self:
        """Return the sum of two histograms."""
        return type(self)(self._counts + other._counts)

    @property
    def total(self) -> int:
        """The sum of all counts."""
        return self._counts.total()

    def add(self, gender: Gender, age: int, weight: int = 1) -> None:
        """Add a sample. A negative `weight` removes samples."""
        self._counts[gender, get_age_band_index(age)] += weight

    def copy(self) -> Self:
        """Return an independent copy."""
        return type(self)(self._counts.copy())

    def get_count(self, gender: Gender, band_index: int) -> int:
        """Return the count of `gender` in the band `AGE_BANDS[band_index]`."""
        return self._counts[gender, band_index]

    def get_age_counts(self) -> dict[Gender, list[int]]:
        """Return, for each gender, its count in each of `AGE_BANDS`."""
        return {
            gender: [self.get_count(gender, index) for index in range(len(AGE_BANDS))]
            for gender in GENDERS
        }

    def get_gender_counts(self) -> dict[Gender, int]:
        """Return the count of each gender."""
        return {gender: sum(counts) for gender, counts in self.get_age_counts().items()}

    def to_dict(self) -> dict[str, dict[Gender, int]]:
        """Return the counts by the name of the age band, and then by gender."""
        return {
            band: {gender: self.get_count(gender, index) for gender in GENDERS}
            for index, band in enumerate(AGE_BANDS)
        }
