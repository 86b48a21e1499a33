"""Decide the final blur regions of each frame of a video or a live source."""

from collections.abc import Sequence
from dataclasses import replace

from agecam.annotators.blur import TemporalDilation, compute_covering_region
from agecam.annotators.blur_selection import BlurSelection
from agecam.annotators.track_segments import TrackObservation, TrackSegmenter, is_same_face
from agecam.core.types import Result


class BlurPlanner[T]:
    """Turns the detected `blur_regions` of consecutive results into the regions to blur.

    It removes the kept faces, dilates the remaining regions over time, and then applies the manual
    boxes. Because removal comes first, a kept face is blurred from shortly before any doubt about
    its identity. Each result travels with an item of type `T`, usually its `Frame`.

    Use one instance for one source, from one thread at a time.

    Attributes:
        selection: The exceptions in force.
        visible_track_ids: The tracks that were exempt in the most recently added frame.
    """

    def __init__(self, selection: BlurSelection | None = None, lookahead: bool = True) -> None:
        """Create a planner. `lookahead` is as for `TemporalDilation`."""
        self.selection = selection or BlurSelection()
        self.visible_track_ids: frozenset[int] = frozenset()
        self._segmenter = TrackSegmenter()
        self._dilation = TemporalDilation[T](lookahead)
        self._observations: dict[int, TrackObservation] = {}

    def add_frame(self, frame: T, result: Result) -> list[tuple[T, Result]]:
        """Add the next frame, and return those whose regions are now final, in order."""
        return self.add_segmented_frame(frame, result, self._segmenter.update(result))

    def add_segmented_frame(
        self, frame: T, result: Result, observations: Sequence[TrackObservation]
    ) -> list[tuple[T, Result]]:
        """Like `add_frame`, with the stored output of a `TrackSegmenter` for that frame."""
        self._observations = {observation.face.track: observation for observation in observations}
        kept_faces = [
            observation.face
            for observation in observations
            if observation.segment_id in self.selection.kept_segments
        ]
        self.visible_track_ids = frozenset(face.track for face in kept_faces)
        regions = tuple(
            region
            for region in result.blur_regions
            if not any(is_same_face(region, face.box) for face in kept_faces)
        )
        completed = self._dilation.add_frame(frame, replace(result, blur_regions=regions))
        return self._apply_manual_boxes(completed)

    def flush(self) -> list[tuple[T, Result]]:
        """Return all buffered frames."""
        return self._apply_manual_boxes(self._dilation.flush())

    def keep_track(self, track_id: int) -> bool:
        """Keep a face visible from the next frame, until its track ends or is in doubt.

        Returns:
            False if nothing changed, because the face is out of view or overlaps another.
        """
        observation = self._observations.get(track_id)
        if observation is None or observation.segment_id is None:
            return False
        self._dilation.discard_history(lambda region: is_same_face(region, observation.face.box))
        kept_segments = self.selection.kept_segments | {observation.segment_id}
        self.selection = replace(self.selection, kept_segments=kept_segments)
        return True

    def release_track(self, track_id: int) -> None:
        """Blur a kept face again."""
        kept_segments = frozenset(
            segment for segment in self.selection.kept_segments if segment.track_id != track_id
        )
        self.selection = replace(self.selection, kept_segments=kept_segments)

    def _apply_manual_boxes(self, frames: list[tuple[T, Result]]) -> list[tuple[T, Result]]:
        return [(frame, self._edit_regions(result)) for frame, result in frames]

    def _edit_regions(self, result: Result) -> Result:
        time = result.time or 0.0
        removed_boxes = [box for box in self.selection.removed_boxes if box.is_active(time)]
        added_boxes = [box for box in self.selection.added_boxes if box.is_active(time)]
        if not (removed_boxes or added_boxes):
            return result
        regions = [
            compute_covering_region(box.x, box.y, box.width, box.height) for box in added_boxes
        ]
        regions += [
            region
            for region in result.blur_regions
            if not any(box.contains_center(region) for box in removed_boxes)
        ]
        return replace(result, blur_regions=tuple(regions))
