"""The rectangle that the user draws, with the mouse or the keyboard, as the counting area."""

from PySide6.QtCore import QPointF, QRectF, Qt

from agecam.analytics.zones import FULL_FRAME_XYWH

# All lengths are fractions of the frame.
_FRAME_RECT = QRectF(*FULL_FRAME_XYWH)
_MIN_SIZE = 0.02  # A smaller rectangle is a click, which selects the whole frame.
_KEY_STEP = 0.025
_OFFSET_BY_KEY = {
    Qt.Key.Key_Left: QPointF(-_KEY_STEP, 0),
    Qt.Key.Key_Right: QPointF(_KEY_STEP, 0),
    Qt.Key.Key_Up: QPointF(0, -_KEY_STEP),
    Qt.Key.Key_Down: QPointF(0, _KEY_STEP),
}


class AreaSelection:
    """A selection in progress. Positions are fractions of the unmirrored frame."""

    def __init__(self, area_xywh: tuple[float, float, float, float]) -> None:
        """Start from the current area."""
        self._rect = QRectF(*area_xywh)
        self._drag_start: QPointF | None = None

    @property
    def is_dragging(self) -> bool:
        """Whether a mouse drag has started."""
        return self._drag_start is not None

    @property
    def area_xywh(self) -> tuple[float, float, float, float]:
        """The selected area, or the whole frame if the selection is nearly empty."""
        rect = self._rect
        if min(rect.width(), rect.height()) <= _MIN_SIZE:
            return FULL_FRAME_XYWH
        return rect.x(), rect.y(), rect.width(), rect.height()

    def drag_to(self, position: QPointF) -> None:
        """Start a drag at `position`, or move its free corner there."""
        if self._drag_start is None:
            self._drag_start = position
        self._rect = QRectF(self._drag_start, position).normalized() & _FRAME_RECT

    def apply_arrow_key(self, key: int, is_resize: bool, is_mirrored: bool) -> None:
        """Move the rectangle, or its bottom right corner if `is_resize`. Ignore other keys."""
        offset = QPointF(_OFFSET_BY_KEY.get(Qt.Key(key), QPointF()))
        if is_mirrored:
            offset.setX(-offset.x())
        if not is_resize:
            rect = self._rect.translated(offset)
        elif is_mirrored:
            rect = self._rect.adjusted(offset.x(), 0, 0, offset.y())
        else:
            rect = self._rect.adjusted(0, 0, offset.x(), offset.y())
        rect &= _FRAME_RECT
        if min(rect.width(), rect.height()) > _MIN_SIZE:
            self._rect = rect
