"""Deliver the live session's messages to the GUI thread."""

from collections import deque

from PySide6.QtCore import QObject, Qt, Signal

from agecam.runners.messages import Preview, SessionMessage


class SignalRelay(QObject):
    """Re-emits messages on the GUI thread, in order. A busy window skips to the newest preview.

    Signals:
        message_received(message): A `SessionMessage`, on the GUI thread.
    """

    message_received = Signal(object)
    _message_posted = Signal(object)
    _preview_posted = Signal()

    def __init__(self, parent: QObject) -> None:
        """Create a relay. Call this on the GUI thread."""
        super().__init__(parent)
        self._latest_preview: deque[Preview] = deque(maxlen=1)
        self._message_posted.connect(self.message_received, Qt.ConnectionType.QueuedConnection)
        self._preview_posted.connect(self._emit_latest_preview, Qt.ConnectionType.QueuedConnection)

    def post_message(self, message: SessionMessage) -> None:
        """Queue `message` for the GUI thread. Any thread may call this."""
        if isinstance(message, Preview):
            self._latest_preview.append(message)
            self._preview_posted.emit()
        else:
            self._message_posted.emit(message)

    def _emit_latest_preview(self) -> None:
        if self._latest_preview:
            self.message_received.emit(self._latest_preview.pop())
