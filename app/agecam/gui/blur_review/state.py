"""The state that the widgets of a blur review share."""

import bisect
from dataclasses import dataclass, replace

from PySide6.QtCore import QObject, Signal

from agecam.annotators.blur_review import BlurReview, ReviewSegment
from agecam.annotators.blur_selection import BlurSelection, SegmentId, TimedBox
from agecam.core.types import Result

_NEW_BOX_DURATION_SECONDS = 1.0


@dataclass(frozen=True)
class ManualBox:
    """A box that the user has drawn. It adds blur, or removes it if `removes_blur` is set."""

    box: TimedBox
    removes_blur: bool = False


class ReviewState(QObject):
    """The current frame and the user's choices. Use it only on the GUI thread.

    Attributes:
        review: The analysis, which has at least one frame.
        frame_index: The current index into `review.results`.
        kept_segments: The segments that stay visible.
        boxes: The manual boxes.
        current_box_index: The index of the box being edited, or -1.
    """

    frame_changed = Signal()
    selection_changed = Signal()
    current_box_changed = Signal()

    def __init__(self, review: BlurReview, selection: BlurSelection, parent: QObject) -> None:
        """Start at the first frame, with the choices in `selection`."""
        super().__init__(parent)
        self.review = review
        self.frame_index = 0
        self.kept_segments = selection.kept_segments
        self.boxes = [ManualBox(box) for box in selection.added_boxes]
        self.boxes += [ManualBox(box, removes_blur=True) for box in selection.removed_boxes]
        self.current_box_index = -1
        self._frame_times = [result.time or 0.0 for result in review.results]

    @property
    def frame_count(self) -> int:
        """The number of frames in the video."""
        return len(self._frame_times)

    @property
    def current_result(self) -> Result:
        """The analysis of the current frame."""
        return self.review.results[self.frame_index]

    @property
    def current_box(self) -> ManualBox | None:
        """The box being edited."""
        return self.boxes[self.current_box_index] if self.current_box_index >= 0 else None

    @property
    def selection(self) -> BlurSelection:
        """The choices, in the form that the export takes."""
        return BlurSelection(
            kept_segments=self.kept_segments,
            added_boxes=tuple(item.box for item in self.boxes if not item.removes_blur),
            removed_boxes=tuple(item.box for item in self.boxes if item.removes_blur),
        )

    def get_frame_time(self, frame_index: int) -> float:
        """Return the timestamp of a frame in seconds."""
        return self._frame_times[frame_index]

    def find_frame_index(self, time: float) -> int:
        """Return the index of the frame that is displayed at `time` seconds."""
        return max(bisect.bisect_right(self._frame_times, time) - 1, 0)

    def find_segment(self, track_id: int, frame_index: int) -> ReviewSegment | None:
        """Return the track's segment in a frame, or None if its identity is ambiguous there."""
        time = self.get_frame_time(frame_index)
        for segment in self.review.segments:
            is_active = segment.start_time <= time <= segment.end_time
            if is_active and segment.segment_id.track_id == track_id:
                return segment
        return None

    def seek_frame(self, frame_index: int) -> None:
        """Make a frame the current one. `frame_index` is clamped to the video."""
        frame_index = min(max(frame_index, 0), self.frame_count - 1)
        if frame_index != self.frame_index:
            self.frame_index = frame_index
            self.frame_changed.emit()

    def seek_time_range(self, start_time: float, end_time: float) -> None:
        """Go to `start_time`, unless the current frame is already within the range."""
        if not start_time <= self.get_frame_time(self.frame_index) <= end_time:
            self.seek_frame(self.find_frame_index(start_time))

    def set_segment_kept(self, segment_id: SegmentId, is_kept: bool) -> None:
        """Keep a segment visible, or blur it again."""
        if is_kept:
            self.kept_segments |= {segment_id}
        else:
            self.kept_segments -= {segment_id}
        self.selection_changed.emit()

    def add_box(self, x: float, y: float, width: float, height: float) -> None:
        """Blur a rectangle in frame pixels from the current frame on, and start editing it."""
        start_time = self.get_frame_time(self.frame_index)
        end_index = self.find_frame_index(start_time + _NEW_BOX_DURATION_SECONDS)
        end_time = self.get_frame_time(end_index)
        self.boxes.append(ManualBox(TimedBox(x, y, width, height, start_time, end_time)))
        self.current_box_index = len(self.boxes) - 1
        self.selection_changed.emit()
        self.current_box_changed.emit()

    def select_box(self, box_index: int) -> None:
        """Start editing a box, or stop with -1."""
        self.current_box_index = box_index
        self.current_box_changed.emit()

    def update_box(self, **fields: float) -> None:
        """Change fields of the current `TimedBox`. Moving one end past the other moves both."""
        if (item := self.current_box) is None:
            return
        if "start_time" in fields:
            fields["end_time"] = max(item.box.end_time, fields["start_time"])
        elif "end_time" in fields:
            fields["start_time"] = min(item.box.start_time, fields["end_time"])
        self._replace_current_box(replace(item, box=replace(item.box, **fields)))

    def set_box_effect(self, removes_blur: bool) -> None:
        """Choose whether the current box adds or removes blur."""
        if item := self.current_box:
            self._replace_current_box(replace(item, removes_blur=removes_blur))

    def delete_box(self) -> None:
        """Delete the current box."""
        if self.current_box is not None:
            del self.boxes[self.current_box_index]
            self.current_box_index = min(self.current_box_index, len(self.boxes) - 1)
            self.selection_changed.emit()
            self.current_box_changed.emit()

    def _replace_current_box(self, item: ManualBox) -> None:
        self.boxes[self.current_box_index] = item
        self.selection_changed.emit()


def format_time(seconds: float) -> str:
    """Format a timestamp as minutes, seconds and hundredths, such as "1:02.50"."""
    minutes, centiseconds = divmod(round(100 * seconds), 6000)
    return f"{minutes}:{centiseconds / 100:05.2f}"


def format_time_range(start_time: float, end_time: float) -> str:
    """Format two timestamps as a range."""
    return f"{format_time(start_time)} \u2013 {format_time(end_time)}"
