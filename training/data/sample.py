"""One labeled face of any dataset."""

import zlib
from dataclasses import dataclass
from pathlib import Path

from agecam.evaluation.labels import LabeledImage
from training.errors import DatasetError

FOLD_COUNT = 5


@dataclass(frozen=True)
class Sample(LabeledImage):
    """A labeled face, and what assigns it to a split.

    Attributes:
        subject: Samples with the same subject are always in the same split and fold.
        official_fold: The fold that the dataset's publishers assign.
    """

    subject: str = ""
    official_fold: int | None = None

    @property
    def is_labeled(self) -> bool:
        """Whether there is a gender or an age label."""
        return self.female is not None or self.age_range is not None

    @property
    def split_key(self) -> int:
        """A stable hash that assigns the split, so that adding samples moves no other sample."""
        return zlib.crc32((self.subject or self.name).encode())

    @property
    def fold(self) -> int:
        """The cross-validation fold, from 0 to 4."""
        if self.official_fold is not None:
            return self.official_fold
        return self.split_key // 100 % FOLD_COUNT


def find_path(root: Path, *patterns: str) -> Path:
    """Return the first match of any glob pattern, in `root` or up to two levels below it.

    Raises:
        DatasetError: Nothing matches.
    """
    for prefix in ("", "*/", "*/*/"):
        for pattern in patterns:
            if match := min(root.glob(prefix + pattern), default=None):
                return match
    raise DatasetError(f"{root} has no {' or '.join(patterns)}.")
