"""The user's exceptions to the blur of a video: faces kept visible, and manual boxes."""

import math
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from typing import NamedTuple, Self

from agecam.core.geometry import FaceBox


class SegmentId(NamedTuple):
    """Identifies a part of a track during which its identity is beyond doubt.

    Attributes:
        track_id: The `Face.track` of the face.
        number: 0 for the first part of the track; increases after each doubt.
    """

    track_id: int
    number: int


@dataclass(frozen=True)
class TimedBox:
    """A rectangle in frame pixels, valid from `start_time` to `end_time` in seconds, inclusive."""

    x: float
    y: float
    width: float
    height: float
    start_time: float
    end_time: float

    def __post_init__(self) -> None:
        """Validate the size and the time range."""
        if not all(map(math.isfinite, astuple(self))):
            raise ValueError(f"all fields must be finite; got {self}")
        if not (self.width > 0 and self.height > 0):
            raise ValueError(f"width and height must be positive; got {self.width} x {self.height}")
        if not self.start_time <= self.end_time:
            raise ValueError(
                f"start_time must not exceed end_time; got {self.start_time} and {self.end_time}"
            )

    def is_active(self, time: float) -> bool:
        """Return whether the box applies to the frame with timestamp `time`."""
        return self.start_time <= time <= self.end_time

    def contains_center(self, region: FaceBox) -> bool:
        """Return whether the center of `region` lies inside the rectangle."""
        return 0 <= region.x - self.x <= self.width and 0 <= region.y - self.y <= self.height


@dataclass(frozen=True)
class BlurSelection:
    """Exceptions to blurring every face. The default has none.

    Attributes:
        kept_segments: The track segments that stay visible.
        added_boxes: Rectangles to blur in addition. They override the other two fields.
        removed_boxes: Rectangles in which detections are not blurred, for false positives.
    """

    kept_segments: frozenset[SegmentId] = frozenset()
    added_boxes: tuple[TimedBox, ...] = ()
    removed_boxes: tuple[TimedBox, ...] = ()

    @classmethod
    def from_track_ids(cls, track_ids: Iterable[int]) -> Self:
        """Keep each track visible from its start until it ends or its identity is in doubt."""
        return cls(frozenset(SegmentId(track_id, 0) for track_id in track_ids))
