"""Show the current face highlighted in its image."""

from typing import override

from PySide6.QtCore import QRectF, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QMouseEvent,
    QPainter,
    QPainterPath,
    QPaintEvent,
    QPen,
    QPixmap,
    QTransform,
)
from PySide6.QtWidgets import QWidget

from agecam.annotators.colors import GENDER_COLORS
from agecam.collection.entries import Entry
from agecam.gui.collection.image_provider import ImageProvider
from agecam.gui.collection.thumbnails import ImagePreview
from agecam.gui.widgets.factories import convert_to_qimage

_MIN_DISPLAYED_FACE_SIZE = 56  # pixels; the view zooms in on a smaller face
_VIDEO_THUMBNAIL_ZOOM = 2
_DIMMING_COLOR = QColor(0, 0, 0, 90)
_OTHER_FACE_COLOR = QColor(255, 255, 255, 170)


class FacePreview(QWidget):
    """Draws the current entry's image, dimmed outside the face. A video shows only the thumbnail.

    Attributes:
        pixmap: The image, or None until it has loaded.
    """

    face_clicked = Signal(object)  # Entry

    def __init__(self, image_provider: ImageProvider) -> None:
        super().__init__()
        self.setMinimumSize(200, 120)
        self.setAccessibleName("Image preview")
        self.pixmap: QPixmap | None = None
        self._image_provider = image_provider
        self._error_message = ""
        self._entry: Entry | None = None
        self._face_entries: list[Entry] = []
        image_provider.preview_loaded.connect(self._on_preview_loaded)
        image_provider.thumbnails_loaded.connect(self._on_thumbnails_loaded)

    def show_entry(self, entry: Entry | None, file_entries: list[Entry]) -> None:
        """Show `entry`. `file_entries` are all entries of its file."""
        is_same_file = entry and self._entry and entry.file is self._entry.file
        if not is_same_file:
            self.pixmap = None
            self._error_message = ""
            if entry and not (entry.file.video or entry.file.result.error):
                self._image_provider.request_preview(entry.file)
        self._entry = entry
        self._face_entries = [file_entry for file_entry in file_entries if file_entry.prediction]
        self.update()

    def get_face_rect(self, entry: Entry) -> QRectF:
        """Return the box of a face in the displayed image, in widget coordinates."""
        return self._compute_transform().mapRect(_get_image_rect(entry))

    @override
    def paintEvent(self, event: QPaintEvent) -> None:
        """Draw the image, the video thumbnail or the error message."""
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            if self._entry and self.pixmap:
                self._draw_image(painter, self._entry, self.pixmap)
            elif self._entry and self._entry.file.video:
                self._draw_thumbnail(painter, self._entry)
            else:
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(self.rect(), flags, self._error_message)

    @override
    def mousePressEvent(self, event: QMouseEvent) -> None:
        """Emit `face_clicked` if the click is on a face."""
        if not self.pixmap:
            return
        for entry in self._face_entries:
            if self.get_face_rect(entry).contains(event.position()):
                self.face_clicked.emit(entry)
                return

    def _draw_thumbnail(self, painter: QPainter, entry: Entry) -> None:
        if thumbnail := self._image_provider.get_thumbnail(entry):
            target = thumbnail.rect()
            target.setSize(thumbnail.size() * _VIDEO_THUMBNAIL_ZOOM)
            target.moveCenter(self.rect().center())
            painter.drawPixmap(target, thumbnail)

    def _draw_image(self, painter: QPainter, entry: Entry, pixmap: QPixmap) -> None:
        image_rect = self._compute_transform().mapRect(QRectF(0, 0, *entry.file.result.size_wh))
        painter.drawPixmap(image_rect, pixmap, QRectF(pixmap.rect()))
        if entry.prediction is None:
            return
        face_rect = self.get_face_rect(entry)
        background = QPainterPath()  # The odd-even fill rule leaves the face out.
        background.addRect(image_rect)
        background.addRect(face_rect)
        painter.fillPath(background, _DIMMING_COLOR)

        painter.setPen(QPen(_OTHER_FACE_COLOR, 1))
        painter.drawRects([self.get_face_rect(other) for other in self._face_entries if other.face])
        face = entry.face
        color = QColor(GENDER_COLORS[face.gender if face else "uncertain"])
        painter.setPen(QPen(color, 3, Qt.PenStyle.SolidLine if face else Qt.PenStyle.DotLine))
        painter.drawRect(face_rect)

    def _compute_transform(self) -> QTransform:
        """Return the transform from full-resolution image pixels to widget coordinates."""
        if self._entry is None:
            return QTransform()
        image_width, image_height = self._entry.file.result.size_wh
        face_rect = _get_image_rect(self._entry)
        scale = min(self.width() / image_width, self.height() / image_height)
        if self._entry.prediction:
            face_size = max(face_rect.width(), face_rect.height())
            scale = max(scale, _MIN_DISPLAYED_FACE_SIZE / face_size)
        center = face_rect.center() * scale
        dx = _compute_offset(self.width(), image_width * scale, center.x())
        dy = _compute_offset(self.height(), image_height * scale, center.y())
        return QTransform(scale, 0, 0, scale, dx, dy)

    def _on_preview_loaded(self, preview: ImagePreview) -> None:
        if self._entry is None or preview.file is not self._entry.file:
            return
        if preview.image is None:
            self._error_message = f"Cannot show the image: {preview.error_message}."
        else:
            self.pixmap = QPixmap.fromImage(convert_to_qimage(preview.image))
        self.update()

    def _on_thumbnails_loaded(self) -> None:
        if self._entry and self._entry.file.video:
            self.update()


def _get_image_rect(entry: Entry) -> QRectF:
    face = entry.prediction
    return QRectF(face.x, face.y, face.width, face.height) if face else QRectF()


def _compute_offset(view_length: float, image_length: float, focus: float) -> float:
    """Center an image that fits; otherwise center `focus` as far as the image's edges allow."""
    if image_length <= view_length:
        return (view_length - image_length) / 2
    return min(max(view_length / 2 - focus, view_length - image_length), 0)
