"""The frame of a blur review, on which the user selects faces and draws boxes."""

from typing import override

from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QPixmap, QTransform
from PySide6.QtWidgets import QApplication, QWidget

from agecam.annotators.blur_selection import TimedBox
from agecam.core.types import Face
from agecam.gui.blur_review.state import ReviewState
from agecam.gui.theme import BACKDROP_COLOR

_BLURRED_FACE_COLOR = QColor("#e8ebef")
_VISIBLE_FACE_COLOR = QColor("#7ddc9a")
_ADDED_BOX_COLOR = QColor("#79b8f9")
_REMOVED_BOX_COLOR = QColor("#f0c06a")
_MOMENT_COLOR = QColor("#ff8b8b")
_TAG_PADDING = 4  # pixels


class ReviewFrameView(QWidget):
    """Displays a rendered frame with outlines, which the export does not contain.

    Dragging draws a new box, or moves the current box if the drag starts inside it. A click
    selects a box or a face, and never changes what is blurred.

    Attributes:
        pixmap: The displayed frame, or None until the first one has been rendered.
        frame_index: Its index, which lags behind the state's while a frame is being decoded.
    """

    face_clicked = Signal(object)  # ReviewSegment

    def __init__(self, state: ReviewState) -> None:
        """Create an empty view."""
        super().__init__()
        self.setMinimumSize(480, 270)
        self.setAccessibleName("Video frame")
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.pixmap: QPixmap | None = None
        self.frame_index = 0
        self._state = state
        self._press_position: QPointF | None = None  # in widget coordinates
        self._drag_rect: QRectF | None = None  # in frame pixels
        state.current_box_changed.connect(self.update)

    def show_frame(self, pixmap: QPixmap, frame_index: int) -> None:
        """Display a rendered frame."""
        self.pixmap = pixmap
        self.frame_index = frame_index
        self.update()

    def compute_transform(self) -> QTransform:
        """Return the transform from frame pixels to widget coordinates."""
        frame_rect = self._get_frame_rect()
        scale = min(self.width() / frame_rect.width(), self.height() / frame_rect.height())
        dx = (self.width() - scale * frame_rect.width()) / 2
        dy = (self.height() - scale * frame_rect.height()) / 2
        return QTransform(scale, 0, 0, scale, dx, dy)

    @override
    def paintEvent(self, event: QPaintEvent) -> None:
        """Draw the frame, and outline its faces, doubtful moments and boxes."""
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(BACKDROP_COLOR))
            if self.pixmap is None:
                return
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            target_rect = self.compute_transform().mapRect(self._get_frame_rect())
            painter.drawPixmap(target_rect, self.pixmap, QRectF(self.pixmap.rect()))
            self._draw_faces(painter)
            self._draw_moments(painter)
            self._draw_boxes(painter)

    @override
    def mousePressEvent(self, event: QMouseEvent) -> None:
        """Start a click or a drag."""
        if event.button() == Qt.MouseButton.LeftButton and self.pixmap is not None:
            self._press_position = event.position()

    @override
    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        """Update the rectangle being drawn or moved."""
        if self._press_position is None:
            return
        distance = (event.position() - self._press_position).manhattanLength()
        if self._drag_rect is None and distance < QApplication.startDragDistance():
            return
        start = self._map_to_frame(self._press_position)
        end = self._map_to_frame(event.position())
        if box := self._get_current_box_at(start):
            self._drag_rect = _get_rect(box).translated(end - start)
        else:
            self._drag_rect = QRectF(start, end).normalized().intersected(self._get_frame_rect())
        self.update()

    @override
    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        """Complete a click or a drag."""
        if self._press_position is None:
            return
        start = self._map_to_frame(self._press_position)
        rect = self._drag_rect
        self._press_position = None
        self._drag_rect = None
        if rect is None:
            self._select_item_at(start)
        elif self._get_current_box_at(start):
            self._state.update_box(x=round(rect.x()), y=round(rect.y()))
        elif not rect.isEmpty():
            bounds = rect.toAlignedRect()
            self._state.add_box(bounds.x(), bounds.y(), bounds.width(), bounds.height())
        self.update()

    def _select_item_at(self, point: QPointF) -> None:
        state = self._state
        for index, item in enumerate(state.boxes):
            if self._is_displayed(item.box) and _get_rect(item.box).contains(point):
                state.select_box(index)
                return
        for face in state.review.results[self.frame_index].faces:
            segment = state.find_segment(face.track, self.frame_index)
            if segment and _get_rect(face).contains(point):
                self.face_clicked.emit(segment)
                return

    def _draw_faces(self, painter: QPainter) -> None:
        state = self._state
        for face in state.review.results[self.frame_index].faces:
            segment = state.find_segment(face.track, self.frame_index)
            if segment and segment.segment_id in state.kept_segments:
                tag = f"{face.track} \u00b7 visible"
                self._draw_outline(painter, _get_rect(face), QPen(_VISIBLE_FACE_COLOR, 2), tag)
            else:
                pen = QPen(_BLURRED_FACE_COLOR, 1)
                self._draw_outline(painter, _get_rect(face), pen, str(face.track))

    def _draw_moments(self, painter: QPainter) -> None:
        transform = self.compute_transform()
        painter.setPen(QPen(_MOMENT_COLOR, 2, Qt.PenStyle.DashLine))
        for moment in self._state.review.doubtful_moments:
            if moment.frame_index == self.frame_index:
                center = transform.map(QPointF(moment.box.x, moment.box.y))
                radius = transform.m11() * moment.box.size
                painter.drawEllipse(center, radius, radius)

    def _draw_boxes(self, painter: QPainter) -> None:
        for index, item in enumerate(self._state.boxes):
            if self._is_displayed(item.box):
                color = _REMOVED_BOX_COLOR if item.removes_blur else _ADDED_BOX_COLOR
                line_width = 3 if index == self._state.current_box_index else 1
                tag = f"Box {index + 1}"
                self._draw_outline(painter, _get_rect(item.box), QPen(color, line_width), tag)
        if self._drag_rect is not None:
            painter.setPen(QPen(_ADDED_BOX_COLOR, 2, Qt.PenStyle.DashLine))
            painter.drawRect(self.compute_transform().mapRect(self._drag_rect))

    def _draw_outline(self, painter: QPainter, frame_rect: QRectF, pen: QPen, tag: str) -> None:
        rect = self.compute_transform().mapRect(frame_rect)
        painter.setPen(pen)
        painter.drawRect(rect)
        metrics = painter.fontMetrics()
        tag_width = metrics.horizontalAdvance(tag) + 2 * _TAG_PADDING
        tag_top = max(rect.top() - metrics.height(), 0)
        tag_rect = QRectF(max(rect.left(), 0), tag_top, tag_width, metrics.height())
        painter.fillRect(tag_rect, pen.color())
        painter.setPen(QColor(BACKDROP_COLOR))
        painter.drawText(tag_rect, Qt.AlignmentFlag.AlignCenter, tag)

    def _get_frame_rect(self) -> QRectF:
        return QRectF(0, 0, *self._state.review.results[self.frame_index].size_wh)

    def _map_to_frame(self, widget_position: QPointF) -> QPointF:
        inverse, _ = self.compute_transform().inverted()
        return inverse.map(widget_position)

    def _is_displayed(self, box: TimedBox) -> bool:
        return box.is_active(self._state.get_frame_time(self.frame_index))

    def _get_current_box_at(self, point: QPointF) -> TimedBox | None:
        item = self._state.current_box
        if item and self._is_displayed(item.box) and _get_rect(item.box).contains(point):
            return item.box
        return None


def _get_rect(item: Face | TimedBox) -> QRectF:
    return QRectF(item.x, item.y, item.width, item.height)
