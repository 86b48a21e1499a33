"""Choose the position and the variant of each face's label, in integer pixel coordinates.

Every face first gets space for its narrowest label, and only then do labels grow, so a wide label
never displaces a neighbor's. In a video, a label keeps its side and variant while they fit.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

type Side = Literal["above", "below", "right", "left", "inside"]

# After a label changes, it waits this long before it may grow again. Lower values make labels
# flicker; higher values keep them abbreviated.
GROW_DELAY_SECONDS = 1.5
# Free space that a label needs on every side in order to grow, in label heights. The margin for
# an existing label must exceed the jitter of a box, or the label would alternate between variants.
_NEW_LABEL_MARGIN = 0.1
_EXISTING_LABEL_MARGIN = 0.5


class Rect(NamedTuple):
    """An axis-aligned rectangle in pixels. `right` and `bottom` are exclusive."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def width(self) -> int:
        """Horizontal size in pixels."""
        return self.right - self.left

    @property
    def height(self) -> int:
        """Vertical size in pixels."""
        return self.bottom - self.top

    @property
    def slices(self) -> tuple[slice, slice]:
        """The row and column slices that select the rectangle from an image."""
        return slice(max(self.top, 0), max(self.bottom, 0)), slice(
            max(self.left, 0), max(self.right, 0)
        )

    def expand_by(self, margin: int) -> Self:
        """Return the rectangle with `margin` pixels added on every side."""
        return type(self)(
            self.left - margin, self.top - margin, self.right + margin, self.bottom + margin
        )

    def intersect_with(self, other: Self) -> Self:
        """Return the common part, which has no area if the rectangles are disjoint."""
        return type(self)(
            max(self.left, other.left),
            max(self.top, other.top),
            min(self.right, other.right),
            min(self.bottom, other.bottom),
        )

    def contains(self, other: Self) -> bool:
        """Return whether `other` lies entirely within this rectangle."""
        return (
            self.left <= other.left
            and self.top <= other.top
            and other.right <= self.right
            and other.bottom <= self.bottom
        )


@dataclass(frozen=True, slots=True)
class LabelRequest:
    """A face that needs a label.

    Attributes:
        track_id: Identifies the face from one frame to the next.
        box: The face.
        sizes_wh: Size of each variant of the label, from the narrowest to the widest.
        hair_height: Distance to leave between the box and a label above it.
    """

    track_id: int
    box: Rect
    sizes_wh: Sequence[tuple[int, int]]
    hair_height: int = 0


@dataclass(frozen=True, slots=True)
class LabelPlacement:
    """Where a label is drawn. `variant_index` refers to `LabelRequest.sizes_wh`."""

    side: Side
    variant_index: int
    rect: Rect


class LabelLayout:
    """Places the labels of consecutive frames of one view, and keeps them stable."""

    def __init__(self, size_wh: tuple[int, int]) -> None:
        """Create a layout for images of `size_wh` pixels."""
        self._bounds = Rect(0, 0, *size_wh)
        self._placements: dict[int, LabelPlacement | None] = {}
        self._change_times: dict[int, float] = {}

    def compute_placements(
        self,
        requests: Sequence[LabelRequest],
        time: float = 0.0,
        reserved_rects: Iterable[Rect] = (),
    ) -> dict[int, LabelPlacement | None]:
        """Place the labels of one frame so that none covers another label or another face.

        Args:
            requests: The faces to label.
            time: Timestamp of the frame, in seconds.
            reserved_rects: Further rectangles that no label may cover.

        Returns:
            The placement for each track ID, or None where the face has no free space beside it.
        """
        grid = _OccupancyGrid(
            self._bounds, [*(request.box for request in requests), *reserved_rects]
        )
        # Larger faces are closer to the camera, so they choose first.
        ordered = sorted(requests, key=lambda request: (-request.box.width, request.track_id))
        new_requests = [request for request in ordered if request.track_id not in self._placements]
        self._restore_labels(grid, ordered, new_requests)

        for request in new_requests:
            grid.grow_to_widest(request, _NEW_LABEL_MARGIN)
        for request in ordered:
            if time - self._change_times.get(request.track_id, time) >= GROW_DELAY_SECONDS:
                grid.grow_to_widest(request, _EXISTING_LABEL_MARGIN)

        placements = {
            request.track_id: grid.placements.get(request.track_id) for request in requests
        }
        self._change_times = {
            track_id: time
            if self._has_changed(track_id, placement)
            else self._change_times[track_id]
            for track_id, placement in placements.items()
        }
        self._placements = placements
        return placements

    def _restore_labels(
        self, grid: _OccupancyGrid, requests: list[LabelRequest], new_requests: list[LabelRequest]
    ) -> None:
        """Give every face its narrowest label, then regrow each to its previous variant."""
        previous_labels = [
            (request, placement)
            for request in requests
            if (placement := self._placements.get(request.track_id))
        ]
        for request, previous in previous_labels:
            grid.grow_label(request, 0, [previous.side])
        for request in [*(request for request, _ in previous_labels), *new_requests]:
            grid.grow_label(request, 0, grid.list_sides(request))
        for request, previous in previous_labels:
            if current := grid.placements.get(request.track_id):
                grid.grow_label(request, previous.variant_index, [current.side])

    def _has_changed(self, track_id: int, placement: LabelPlacement | None) -> bool:
        if track_id not in self._placements:
            return True
        previous = self._placements[track_id]
        if previous is None or placement is None:
            return previous is not placement
        return (previous.side, previous.variant_index) != (placement.side, placement.variant_index)


class _OccupancyGrid:
    """Counts the faces and labels over each pixel, so a collision test is independent of both."""

    def __init__(self, bounds: Rect, boxes: Iterable[Rect]) -> None:
        self._bounds = bounds
        self._counts = np.zeros((bounds.height, bounds.width), np.uint8)
        self.placements: dict[int, LabelPlacement] = {}
        for box in boxes:
            counts = self._counts[box.slices]
            counts += counts < 2  # Saturates, since only "one" and "several" matter.

    def list_sides(self, request: LabelRequest) -> list[Side]:
        """Return the sides to try, in order of preference."""
        space_above = request.box.top - request.hair_height
        space_below = self._bounds.bottom - request.box.bottom
        label_height = request.sizes_wh[-1][1]
        if max(space_above, space_below) < (1 + _EXISTING_LABEL_MARGIN) * label_height:
            # A label covers its own face only if that face fills the height of the frame.
            return ["above", "below", "right", "left", "inside"]
        if current := self.placements.get(request.track_id):
            # Left and right are a last resort, because a label there looks like a neighbor's.
            return [current.side, "above", "below"]
        return ["above", "below", "right", "left"]

    def grow_to_widest(self, request: LabelRequest, margin: float) -> None:
        """Grow a label as far as possible, on any side."""
        self.grow_label(request, len(request.sizes_wh) - 1, self.list_sides(request), margin)

    def grow_label(
        self, request: LabelRequest, max_index: int, sides: Sequence[Side], margin: float = 0.0
    ) -> None:
        """Switch to the widest variant up to `max_index` that fits, if it is wider than now."""
        current = self.placements.get(request.track_id)
        max_index = min(max_index, len(request.sizes_wh) - 1)
        variant_indices = range(max_index, current.variant_index if current else -1, -1)
        if not variant_indices:
            return
        if current:
            self._counts[current.rect.slices] -= 1
        candidates = self._iterate_free_placements(request, variant_indices, sides, margin)
        if placement := next(candidates, current):
            self._counts[placement.rect.slices] += 1
            self.placements[request.track_id] = placement

    def _iterate_free_placements(
        self, request: LabelRequest, variant_indices: range, sides: Sequence[Side], margin: float
    ) -> Iterator[LabelPlacement]:
        for variant_index in variant_indices:
            width, height = request.sizes_wh[variant_index]
            padding = round(margin * height)
            for side in dict.fromkeys(sides):
                rect = self._compute_rect(request, side, width, height)
                padded_rect = self._compute_rect(request, side, width + padding, height + padding)
                bounds = request.box if side == "inside" else self._bounds
                if (
                    bounds.contains(padded_rect)
                    and self._bounds.contains(rect)
                    and self._is_free(rect.expand_by(padding), request.box)
                ):
                    yield LabelPlacement(side, variant_index, rect)

    def _is_free(self, rect: Rect, own_box: Rect) -> bool:
        """Return whether `rect` covers nothing except `own_box`."""
        own_pixel_count = self._counts[rect.intersect_with(own_box).slices].size
        return bool(self._counts[rect.slices].sum() == own_pixel_count)

    def _compute_rect(self, request: LabelRequest, side: Side, width: int, height: int) -> Rect:
        """Center a label on one side of its box, and slide it along that side into the frame."""
        box = request.box
        if side in ("left", "right"):
            left = box.right if side == "right" else box.left - width
            centered_top = (box.top + box.bottom - height) // 2
            top = min(max(centered_top, 0), self._bounds.bottom - height)
        else:
            centered_left = (box.left + box.right - width) // 2
            left = min(max(centered_left, 0), self._bounds.right - width)
            top = {
                "above": box.top - request.hair_height - height,
                "below": box.bottom,
                "inside": box.bottom - height,
            }[side]
        return Rect(left, top, left + width, top + height)
