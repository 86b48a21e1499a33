"""An analyzed video, and the checks that later reads of it match the analysis."""

import zlib
from dataclasses import dataclass, field

from agecam.annotators.blur_review import BlurReview
from agecam.annotators.track_segments import is_same_face
from agecam.core.types import Frame, Result
from agecam.sources.source import Source

_CHECKSUM_STRIDE = 8  # pixels


@dataclass(frozen=True)
class ReviewedVideo:
    """A video's source and its analysis. Add every frame from one thread before any other use."""

    source: Source
    review: BlurReview = field(default_factory=BlurReview)
    _checksums: list[int] = field(default_factory=list)

    def add_frame(self, frame: Frame, result: Result) -> None:
        """Record the next frame and its result."""
        self.review.add_frame(frame, result)
        self._checksums.append(_compute_checksum(frame))

    def is_same_image(self, frame_index: int, frame: Frame) -> bool:
        """Return whether `frame` has the pixels that were analyzed at `frame_index`."""
        return _compute_checksum(frame) == self._checksums[frame_index]

    def has_same_tracks(self, result: Result) -> bool:
        """Return whether `result` has the reviewed track IDs, each on the same face."""
        if result.frame >= len(self.review.results):
            return False
        reviewed_boxes = {face.track: face.box for face in self.review.results[result.frame].faces}
        if reviewed_boxes.keys() != {face.track for face in result.faces}:
            return False
        return all(is_same_face(face.box, reviewed_boxes[face.track]) for face in result.faces)


def _compute_checksum(frame: Frame) -> int:
    return zlib.crc32(frame.luma_or_pixels[::_CHECKSUM_STRIDE, ::_CHECKSUM_STRIDE].tobytes())
