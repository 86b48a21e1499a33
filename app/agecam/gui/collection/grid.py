"""The thumbnail grid of a collection."""

from typing import override

from PySide6.QtCore import QRect, QSize, Qt
from PySide6.QtGui import QColor, QPainter
from PySide6.QtWidgets import QListView, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from agecam.annotators.colors import DARK_COLOR, GENDER_COLORS, WHITE_COLOR
from agecam.gui.collection.image_provider import ImageProvider
from agecam.gui.collection.model import AnyModelIndex, EntryModel
from agecam.gui.collection.thumbnails import THUMBNAIL_SIZE

_MARGIN = 4  # pixels
_DARK_COLOR = QColor(DARK_COLOR)
_LIGHT_COLOR = QColor(WHITE_COLOR)
_REJECTED_OPACITY = 0.3


class FaceGrid(QListView):
    """Shows each entry as a tile with a thumbnail and a caption."""

    def __init__(self, model: EntryModel, image_provider: ImageProvider) -> None:
        super().__init__()
        caption_height = self.fontMetrics().height() + _MARGIN
        tile_width = THUMBNAIL_SIZE + 2 * _MARGIN
        tile_size = QSize(tile_width, tile_width + caption_height)
        self.setItemDelegate(_TileDelegate(self, model, image_provider, tile_size))
        self.setFlow(QListView.Flow.LeftToRight)
        self.setWrapping(True)
        self.setResizeMode(QListView.ResizeMode.Adjust)
        self.setUniformItemSizes(True)
        self.setGridSize(tile_size)
        # A scroll bar that appears on demand would cause a second layout pass.
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        self.setModel(model)


class _TileDelegate(QStyledItemDelegate):
    def __init__(
        self, grid: QListView, model: EntryModel, image_provider: ImageProvider, tile_size: QSize
    ) -> None:
        super().__init__(grid)
        self._model = model
        self._image_provider = image_provider
        self._tile_size = tile_size

    @override
    def sizeHint(self, option: QStyleOptionViewItem, index: AnyModelIndex) -> QSize:
        """Return the size of every tile."""
        return self._tile_size

    @override
    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: AnyModelIndex) -> None:
        """Draw the thumbnail, the caption and a status badge."""
        entry = self._model.entries[index.row()]
        face = entry.face
        palette = option.palette
        content_rect = option.rect.adjusted(_MARGIN, _MARGIN, -_MARGIN, -_MARGIN)
        image_rect = QRect(content_rect.topLeft(), QSize(THUMBNAIL_SIZE, THUMBNAIL_SIZE))
        caption_rect = content_rect.adjusted(0, THUMBNAIL_SIZE, 0, 0)

        painter.save()
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(option.rect, palette.highlight())
        painter.fillRect(content_rect, palette.window())
        painter.setPen(palette.text().color())
        if thumbnail := self._image_provider.get_thumbnail(entry):
            painter.setOpacity(1 if face else _REJECTED_OPACITY)
            painter.drawPixmap(image_rect, thumbnail)
            painter.setOpacity(1)
        elif entry.prediction is None:
            path = self._model.get_display_path(entry)
            _draw_elided_text(painter, image_rect, path, Qt.TextElideMode.ElideLeft)
        if face:
            painter.fillRect(caption_rect, QColor(GENDER_COLORS[face.gender]))
            painter.setPen(_DARK_COLOR)
        _draw_elided_text(painter, caption_rect, entry.caption, Qt.TextElideMode.ElideMiddle)
        if entry.correction:
            _draw_badge(painter, image_rect, "Edited", palette.highlight().color(), _LIGHT_COLOR)
        elif entry.is_low_confidence:
            _draw_badge(painter, image_rect, "?", _LIGHT_COLOR, _DARK_COLOR)
        painter.restore()


def _draw_elided_text(painter: QPainter, rect: QRect, text: str, mode: Qt.TextElideMode) -> None:
    elided_text = painter.fontMetrics().elidedText(text, mode, rect.width())
    painter.drawText(rect, Qt.AlignmentFlag.AlignCenter, elided_text)


def _draw_badge(
    painter: QPainter, image_rect: QRect, text: str, fill_color: QColor, text_color: QColor
) -> None:
    metrics = painter.fontMetrics()
    badge_rect = QRect(0, 0, metrics.horizontalAdvance(text) + 2 * _MARGIN, metrics.height())
    badge_rect.moveTopRight(image_rect.topRight())
    painter.fillRect(badge_rect, fill_color)
    painter.setPen(text_color)
    painter.drawText(badge_rect, Qt.AlignmentFlag.AlignCenter, text)
