"""Filter faces by position and size."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from agecam.core.types import Face, Result

FULL_FRAME_XYWH = (0.0, 0.0, 1.0, 1.0)

_ROUNDING_TOLERANCE = 0.001  # Users type fractions with few digits, such as 0.334 and 0.667.


def is_valid_area(area_xywh: Sequence[float]) -> bool:
    """Return whether `area_xywh` is a non-empty rectangle in fractions of the frame."""
    if len(area_xywh) != 4:
        return False
    x, y, width, height = area_xywh
    return (
        min(x, y) >= 0
        and min(width, height) > 0
        and max(x + width, y + height) <= 1 + _ROUNDING_TOLERANCE
    )


@dataclass(frozen=True)
class Zone:
    """The faces that are counted and labeled.

    Attributes:
        area_xywh: The rectangle that must contain a face's center, in fractions of the frame.
        min_face_size: The minimum size of a face, in pixels.
    """

    area_xywh: tuple[float, float, float, float] = FULL_FRAME_XYWH
    min_face_size: int = 0

    def contains(self, face: Face, size_wh: tuple[int, int]) -> bool:
        """Return whether `face`, in a frame of `size_wh` pixels, is in the zone."""
        left, top, width, height = self.area_xywh
        center_x = (face.x + face.width / 2) / size_wh[0]
        center_y = (face.y + face.height / 2) / size_wh[1]
        return (
            left <= center_x <= left + width
            and top <= center_y <= top + height
            and face.box.size >= self.min_face_size
        )

    def filter_result(self, result: Result) -> Result:
        """Remove the faces outside the zone from `result`. They are still blurred."""
        if self.area_xywh == FULL_FRAME_XYWH and not self.min_face_size:
            return result
        faces = tuple(face for face in result.faces if self.contains(face, result.size_wh))
        return replace(result, faces=faces)
