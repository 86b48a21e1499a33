"""The gender, age and dwell-time categories by which faces and visits are grouped."""

from bisect import bisect_right
from itertools import pairwise

from agecam.core.types import Gender

GENDERS: tuple[Gender, ...] = ("female", "male", "uncertain")

AGE_BAND_STARTS = (0, 13, 20, 30, 40, 50, 60, 70)
AGE_BANDS = (
    *(f"{start}\u2013{next_start - 1}" for start, next_start in pairwise(AGE_BAND_STARTS)),
    f"{AGE_BAND_STARTS[-1]}+",
)

DWELL_BAND_START_SECONDS = (0, 2, 5, 15, 60, 300)
DWELL_BANDS = (
    "Under 2 s",
    "2\u20135 s",
    "5\u201315 s",
    "15\u201360 s",
    "1\u20135 min",
    "5 min+",
)


def get_age_band_index(age: int) -> int:
    """Return the index in `AGE_BANDS` of `age`, in whole years."""
    return bisect_right(AGE_BAND_STARTS, age) - 1
