"""The blur review's lists of faces and of doubtful moments."""

from collections import Counter

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QIcon, QPixmap
from PySide6.QtWidgets import QListWidget, QListWidgetItem

from agecam.annotators.blur_review import MomentReason, ReviewSegment
from agecam.gui.blur_review.state import ReviewState, format_time, format_time_range
from agecam.gui.widgets.factories import convert_to_qimage

_THUMBNAIL_SIZE = QSize(72, 72)
_MOMENT_DESCRIPTIONS: dict[MomentReason, str] = {
    "appears": "appears mid-frame",
    "disappears": "disappears mid-frame",
    "overlap": "overlaps another face",
    "gap": "returns after a gap",
    "jump": "jumps to a new position",
    "tracker": "may be a different person",
}


class SegmentList(QListWidget):
    """One checkable thumbnail per track segment. A checked face stays visible."""

    def __init__(self, state: ReviewState) -> None:
        """List the segments of `state.review`."""
        super().__init__()
        self._state = state
        self._segments = state.review.segments
        self.setAccessibleName("Faces to keep visible")
        self.setIconSize(_THUMBNAIL_SIZE)
        self.setUniformItemSizes(True)
        self.setSpacing(2)
        for segment, title in zip(self._segments, _format_titles(self._segments), strict=True):
            is_kept = segment.segment_id in state.kept_segments
            self.addItem(_create_segment_item(segment, title, is_kept))
        self.currentRowChanged.connect(self._seek_segment)
        self.itemChanged.connect(self._on_item_checked)

    def select_segment(self, segment: ReviewSegment) -> None:
        """Make `segment` the current item, and take the keyboard focus."""
        self.setCurrentRow(self._segments.index(segment))
        self.setFocus()

    def _seek_segment(self, row: int) -> None:
        if row >= 0:
            segment = self._segments[row]
            self._state.seek_time_range(segment.start_time, segment.end_time)

    def _on_item_checked(self, item: QListWidgetItem) -> None:
        is_kept = item.checkState() == Qt.CheckState.Checked
        self._state.set_segment_kept(self._segments[self.row(item)].segment_id, is_kept)


class MomentList(QListWidget):
    """The frames in which a face may be left unblurred or mistaken for another."""

    def __init__(self, state: ReviewState) -> None:
        """List the doubtful moments of `state.review`."""
        super().__init__()
        self._state = state
        self._moments = state.review.doubtful_moments
        self.setAccessibleName("Doubtful moments")
        self.setUniformItemSizes(True)
        self.setSpacing(2)
        for moment in self._moments:
            description = _MOMENT_DESCRIPTIONS[moment.reason]
            self.addItem(f"{format_time(moment.time)}   Track {moment.track_id} {description}")
        self.currentRowChanged.connect(self._seek_moment)
        self.itemClicked.connect(lambda item: self._seek_moment(self.row(item)))

    def seek_next_moment(self) -> None:
        """Go to the first moment after the current frame, if there is one."""
        for row, moment in enumerate(self._moments):
            if moment.frame_index > self._state.frame_index:
                self._seek_moment(row)
                return

    def seek_previous_moment(self) -> None:
        """Go to the last moment before the current frame, if there is one."""
        for row in reversed(range(len(self._moments))):
            if self._moments[row].frame_index < self._state.frame_index:
                self._seek_moment(row)
                return

    def _seek_moment(self, row: int) -> None:
        if row >= 0:
            self.setCurrentRow(row)
            self._state.seek_frame(self._moments[row].frame_index)


def _format_titles(segments: list[ReviewSegment]) -> list[str]:
    """Return a title for each of `segments`, which are ordered by track."""
    part_counts = Counter(segment.segment_id.track_id for segment in segments)
    titles = []
    for track_id, part_count in part_counts.items():
        for part_number in range(1, part_count + 1):
            suffix = f", part {part_number} of {part_count}" if part_count > 1 else ""
            titles.append(f"Track {track_id}{suffix}")
    return titles


def _create_segment_item(segment: ReviewSegment, title: str, is_kept: bool) -> QListWidgetItem:
    pixmap = QPixmap.fromImage(convert_to_qimage(segment.thumbnail))
    icon = QIcon(pixmap)
    icon.addPixmap(pixmap, QIcon.Mode.Selected)  # Qt would otherwise tint the selected face.
    time_range = format_time_range(segment.start_time, segment.end_time)
    item = QListWidgetItem(icon, f"{title}\n{time_range}")
    item.setCheckState(Qt.CheckState.Checked if is_kept else Qt.CheckState.Unchecked)
    return item
