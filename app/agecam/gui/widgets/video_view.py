"""The widget that paints a frame with its overlay, and maps clicks to faces."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import override

import cv2
import numpy as np
from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, QTimer, Signal
from PySide6.QtGui import (
    QColor,
    QContextMenuEvent,
    QImage,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QRegion,
    QTransform,
)
from PySide6.QtWidgets import QWidget

from agecam.analytics.zones import FULL_FRAME_XYWH
from agecam.annotators.overlay import OverlayAnnotator
from agecam.core.transforms import downscale_image
from agecam.core.types import Face
from agecam.gui.state import WindowState
from agecam.gui.theme import BACKDROP_COLOR
from agecam.gui.widgets.area_selection import AreaSelection
from agecam.gui.widgets.repaint_throttle import RepaintThrottle
from agecam.runners.messages import Preview

_DIM_COLOR = QColor(0, 0, 0, 160)
_STALE_TIMEOUT_MS = 2000
_STALE_CAPTION = "Waiting for the next frame\u2026"
_CAPTION_MARGIN = 24


class VideoView(QWidget):
    """Displays a preview, scaled to fit, with the overlay that the window's settings select.

    Attributes:
        preview: The frame on display.
        provisional_faces: Temporary labels for the faces that the model has not labeled yet.
        caption: Text over the dimmed frame, so that a frozen frame does not look live.

    Signals:
        painted(latency_seconds): A new frame was painted, this long after its capture.
        context_menu_requested(global_position, track_id): `track_id` is None outside a face.
    """

    painted = Signal(float)
    context_menu_requested = Signal(object, object)

    def __init__(self, state: WindowState) -> None:
        """Create an empty view."""
        super().__init__()
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setAccessibleName("Video with a label on each face")
        self.preview: Preview | None = None
        self.caption = ""
        self._state = state
        self.provisional_faces: Sequence[Face] = ()
        self._area_selection: AreaSelection | None = None
        self._is_unpainted = False
        self._expects_frames = False
        self._is_stale = False
        self._throttle = RepaintThrottle()
        self._annotator = OverlayAnnotator()
        self._stale_timer = QTimer(self, singleShot=True, interval=_STALE_TIMEOUT_MS)
        self._stale_timer.timeout.connect(self._mark_stale)

    def show_preview(self, preview: Preview | None, provisional_faces: Sequence[Face] = ()) -> None:
        """Display a frame, or only the backdrop if `preview` is None."""
        may_skip = self._expects_frames and not self._is_stale and self.preview is not None
        self.preview = preview
        self.provisional_faces = provisional_faces
        self._is_unpainted = True
        self._is_stale = False
        if self._expects_frames:
            self._stale_timer.start()
        if not (preview and self._throttle.can_skip(preview) and may_skip):
            self.update()

    def set_status(self, caption: str, expects_frames: bool) -> None:
        """Set the caption, and whether a gap between frames means that the source has stalled."""
        if (caption, expects_frames) == (self.caption, self._expects_frames):
            return
        self.caption = caption
        self._expects_frames = expects_frames
        self._is_stale = False
        if expects_frames:
            self._stale_timer.start()
        else:
            self._stale_timer.stop()
        self.update()

    def start_area_selection(self) -> None:
        """Let the next drag, or the arrow keys and Enter, set the counting area."""
        self._area_selection = AreaSelection(self._state.zone.area_xywh)
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.setFocus()

    def get_frame_transform(self) -> QTransform:
        """Return the transform from frame pixels to widget coordinates."""
        width, height = self._get_frame_size()
        scale = min(self.width() / width, self.height() / height)
        left = (self.width() - width * scale) // 2
        top = (self.height() - height * scale) // 2
        if self._state.is_mirrored:
            return QTransform(-scale, 0, 0, scale, left + width * scale, top)
        return QTransform(scale, 0, 0, scale, left, top)

    @override
    def event(self, event: QEvent) -> bool:
        """Take precedence over the window's shortcuts while an area is being selected."""
        if event.type() == QEvent.Type.ShortcutOverride and self._area_selection:
            event.accept()
            return True
        return super().event(event)

    @override
    def paintEvent(self, _event: QPaintEvent) -> None:
        """Paint the frame and the caption."""
        caption = self.caption or (_STALE_CAPTION if self._is_stale else "")
        with QPainter(self) as painter:
            if self.preview:
                self._paint_frame(painter, self.preview, with_overlay=not caption)
            else:
                painter.fillRect(self.rect(), BACKDROP_COLOR)
            if caption:
                painter.fillRect(self.rect(), _DIM_COLOR)
                painter.setPen(QColor("white"))
                text_rect = self.rect().adjusted(_CAPTION_MARGIN, 0, -_CAPTION_MARGIN, 0)
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(text_rect, flags, caption)
        if self.preview and self._is_unpainted:
            self._is_unpainted = False
            self.painted.emit(time.perf_counter() - self.preview.captured_at)

    @override
    def mousePressEvent(self, event: QMouseEvent) -> None:
        """Start dragging the area, or select the face under the cursor."""
        if event.button() != Qt.MouseButton.LeftButton:
            return
        if self._area_selection:
            self._area_selection.drag_to(self._map_to_fractions(event.position()))
        elif (track_id := self._find_track_at(event.position())) is not None:
            self._state.select_track(track_id)

    @override
    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        """Resize the area that is being dragged."""
        if self._area_selection and self._area_selection.is_dragging:
            self._area_selection.drag_to(self._map_to_fractions(event.position()))
            self.update()

    @override
    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        """Apply the area that was dragged."""
        if self._area_selection and self._area_selection.is_dragging:
            self.mouseMoveEvent(event)
            self._end_area_selection(is_accepted=True)

    @override
    def mouseDoubleClickEvent(self, _event: QMouseEvent) -> None:
        """Toggle full screen."""
        self._state.set_full_screen(not self._state.full_screen)

    @override
    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        """Request a menu for the face under the cursor."""
        track_id = self._find_track_at(QPointF(event.pos()))
        self.context_menu_requested.emit(event.globalPos(), track_id)

    @override
    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Edit the area with the arrow keys. Enter applies it, and Escape cancels."""
        if not self._area_selection:
            super().keyPressEvent(event)
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Escape):
            self._end_area_selection(is_accepted=event.key() != Qt.Key.Key_Escape)
        else:
            is_resize = bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier)
            self._area_selection.apply_arrow_key(event.key(), is_resize, self._state.is_mirrored)
            self.update()

    def _end_area_selection(self, is_accepted: bool) -> None:
        selection = self._area_selection
        self._area_selection = None
        self.unsetCursor()
        self.update()
        if selection and is_accepted:
            self._state.set_area(selection.area_xywh)

    def _paint_frame(self, painter: QPainter, preview: Preview, with_overlay: bool) -> None:
        # Maps fractions of the frame to widget coordinates.
        transform = QTransform.fromScale(*self._get_frame_size()) * self.get_frame_transform()
        frame_rect = transform.mapRect(QRectF(*FULL_FRAME_XYWH))
        pixel_ratio = self.devicePixelRatioF()
        width = max(round(frame_rect.width() * pixel_ratio), 1)
        height = max(round(frame_rect.height() * pixel_ratio), 1)
        area_xywh = (self._area_selection or self._state.zone).area_xywh

        # OpenCV scales and converts several times faster than Qt's raster engine.
        scaled_bgr = downscale_image(preview.image, (width, height))
        bgra: np.ndarray = cv2.cvtColor(scaled_bgr, cv2.COLOR_BGR2BGRA)
        if area_xywh != FULL_FRAME_XYWH:
            bgra = _dim_outside_area(bgra, area_xywh)
        if self._state.is_mirrored:
            cv2.flip(bgra, 1, bgra)
        if with_overlay:
            self._draw_overlay(bgra, preview)
        image = QImage(bgra.data, width, height, bgra.strides[0], QImage.Format.Format_RGB32)
        image.setDevicePixelRatio(pixel_ratio)

        painter.setClipRegion(QRegion(self.rect()) - frame_rect.toRect().adjusted(1, 1, -1, -1))
        painter.fillRect(self.rect(), BACKDROP_COLOR)
        painter.setClipping(False)
        painter.drawImage(frame_rect.topLeft(), image)
        if area_xywh != FULL_FRAME_XYWH:
            painter.setPen(QPen(QColor("white"), 1, Qt.PenStyle.DashLine))
            painter.drawRect(transform.mapRect(QRectF(*area_xywh)))

    def _draw_overlay(self, bgra: np.ndarray, preview: Preview) -> None:
        state = self._state
        result = preview.result
        provisional_faces = self.provisional_faces
        if not (state.settings.draws_labels or state.panel == "compare"):
            # Mark only the selected face, so that the user sees which one a command applies to.
            faces = tuple(face for face in result.faces if face.track == state.selected_track_id)
            result = replace(result, faces=faces, unlabelled=())
            provisional_faces = ()
        self._annotator.style = state.settings.overlay_style
        self._annotator.draw(
            bgra,
            result,
            selected_track_id=state.selected_track_id,
            provisional_faces=provisional_faces,
            mirrored=state.is_mirrored,
            pixel_ratio=self.devicePixelRatioF(),
        )

    def _find_track_at(self, position: QPointF) -> int | None:
        """Return the track ID of the face at a position in the widget, or None."""
        point = self.get_frame_transform().inverted()[0].map(position)
        for face in self.preview.result.faces if self.preview else ():
            if QRectF(face.x, face.y, face.width, face.height).contains(point):
                return face.track
        return None

    def _get_frame_size(self) -> tuple[int, int]:
        return self.preview.result.size_wh if self.preview else (1, 1)

    def _map_to_fractions(self, position: QPointF) -> QPointF:
        width, height = self._get_frame_size()
        point = self.get_frame_transform().inverted()[0].map(position)
        return QPointF(point.x() / width, point.y() / height)

    def _mark_stale(self) -> None:
        self._is_stale = True
        self.update()


def _dim_outside_area(bgra: np.ndarray, area_xywh: tuple[float, ...]) -> np.ndarray:
    """Return a copy of `bgra` that is darker outside an area, given in fractions of its size."""
    x, y, width, height = area_xywh
    image_height, image_width = bgra.shape[:2]
    rows = slice(round(y * image_height), round((y + height) * image_height))
    columns = slice(round(x * image_width), round((x + width) * image_width))
    gain = 1 - _DIM_COLOR.alphaF()
    dimmed = cv2.transform(bgra, np.diag([gain, gain, gain, 1]))
    dimmed[rows, columns] = bgra[rows, columns]
    return dimmed
