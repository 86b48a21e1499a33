"""Face boxes in the coordinates of the Metadata Working Group (MWG 2.0, section 5.9)."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from agecam.core.geometry import compute_intersection_area, compute_iou, match_greedily
from agecam.core.types import Face

# Boxes that two detectors produce for one face overlap by more; boxes of adjacent faces by less.
MIN_MATCH_IOU = 0.4

_DECIMAL_DIGITS = 6
_ORIENTATIONS_FLIPPING_X = frozenset({2, 3, 6, 7})
_ORIENTATIONS_FLIPPING_Y = frozenset({3, 4, 7, 8})
_ORIENTATIONS_SWAPPING_AXES = frozenset({5, 6, 7, 8})


class NormalizedBox(NamedTuple):
    """A box in fractions of the stored image, before its EXIF orientation is applied.

    The coordinates stay valid when a photo manager rotates the image by editing that tag.
    """

    center_x: float
    center_y: float
    width: float
    height: float

    @classmethod
    def from_pixel_box(
        cls, box_xywh: Sequence[float], size_wh: tuple[int, int], orientation: int
    ) -> Self:
        """Convert a box in pixels of the upright image.

        Args:
            box_xywh: Left, top, width and height in pixels.
            size_wh: Size of the upright image in pixels.
            orientation: EXIF orientation, 1 to 8.
        """
        left, top, width, height = box_xywh
        image_width, image_height = size_wh
        center_x, center_y = _flip_point(
            (left + width / 2) / image_width, (top + height / 2) / image_height, orientation
        )
        box = cls(center_x, center_y, width / image_width, height / image_height)
        if is_transposed(orientation):
            box = box._swap_axes()
        return cls(*(round(value, _DECIMAL_DIGITS) for value in box))

    @classmethod
    def from_face(cls, face: Face, size_wh: tuple[int, int], orientation: int) -> Self:
        """Convert the box of `face`. The other arguments are those of `from_pixel_box`."""
        return cls.from_pixel_box((face.x, face.y, face.width, face.height), size_wh, orientation)

    def to_pixel_box(
        self, size_wh: tuple[int, int], orientation: int
    ) -> tuple[float, float, float, float]:
        """Return left, top, width and height in pixels. This inverts `from_pixel_box`."""
        box = self._swap_axes() if is_transposed(orientation) else self
        center_x, center_y = _flip_point(box.center_x, box.center_y, orientation)
        image_width, image_height = size_wh
        return (
            (center_x - box.width / 2) * image_width,
            (center_y - box.height / 2) * image_height,
            box.width * image_width,
            box.height * image_height,
        )

    @property
    def xyxy(self) -> tuple[float, float, float, float]:
        """Left, top, right and bottom."""
        left = self.center_x - self.width / 2
        top = self.center_y - self.height / 2
        return left, top, left + self.width, top + self.height

    def compute_iou(self, other: NormalizedBox) -> float:
        """Return the intersection over union, 0 to 1."""
        return compute_iou(self.xyxy, other.xyxy)

    def compute_containment(self, other: NormalizedBox) -> float:
        """Return the fraction of the smaller box that lies inside the larger one."""
        intersection = compute_intersection_area(self.xyxy, other.xyxy)
        if not intersection:
            return 0.0
        return intersection / min(self.width * self.height, other.width * other.height)

    def _swap_axes(self) -> Self:
        return type(self)(self.center_y, self.center_x, self.height, self.width)


def is_transposed(orientation: int) -> bool:
    """Return whether the EXIF `orientation` swaps width and height."""
    return orientation in _ORIENTATIONS_SWAPPING_AXES


def match_by_iou(
    boxes: Sequence[NormalizedBox],
    reference_boxes: Sequence[NormalizedBox],
    min_iou: float = MIN_MATCH_IOU,
) -> dict[int, int]:
    """Match boxes one to one, highest IoU first.

    Returns:
        For each matched index into `boxes`, the index into `reference_boxes`.
    """
    candidates = []
    for index, box in enumerate(boxes):
        for reference_index, reference_box in enumerate(reference_boxes):
            iou = box.compute_iou(reference_box)
            if iou >= min_iou:
                candidates.append((-iou, index, reference_index))
    return match_greedily(candidates)


def _flip_point(x: float, y: float, orientation: int) -> tuple[float, float]:
    if orientation in _ORIENTATIONS_FLIPPING_X:
        x = 1 - x
    if orientation in _ORIENTATIONS_FLIPPING_Y:
        y = 1 - y
    return x, y
