"""The notification banner above the video, which replaces modal message boxes."""

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QFrame

from agecam.gui.prompts import ActionPrompt
from agecam.gui.state import WindowState
from agecam.gui.widgets.factories import (
    create_button,
    create_close_button,
    create_hbox,
    create_label,
    set_style_property,
)
from agecam.runners.messages import Notification

_INFO_TIMEOUT_MS = 6000


class NotificationBanner(QFrame):
    """Displays `WindowState.banner`. Errors and prompts stay until they are dismissed."""

    def __init__(self, state: WindowState) -> None:
        """Create a hidden banner."""
        super().__init__()
        self._state = state
        self._message: Notification | ActionPrompt | None = None
        self.setObjectName("banner")

        self.message_label = create_label(wrap=True)
        self.message_label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.action_button = create_button("", self._accept_prompt, primary=True)
        close_button = create_close_button(state.dismiss_notification, "Dismiss message")
        layout = create_hbox(self.message_label, self.action_button, close_button)
        layout.setStretchFactor(self.message_label, 1)
        layout.setContentsMargins(14, 5, 6, 5)
        self.setLayout(layout)

        self._dismiss_timer = QTimer(self, singleShot=True, interval=_INFO_TIMEOUT_MS)
        self._dismiss_timer.timeout.connect(state.dismiss_notification)
        self.hide()

    def update_from_state(self) -> None:
        """Update from the window's state."""
        message = self._state.banner
        if message is self._message:
            return
        self._message = message
        self._dismiss_timer.stop()
        if isinstance(message, Notification) and not message.is_error:
            self._dismiss_timer.start()
        self.message_label.setText(message.text if message else "")
        self.action_button.setText(message.action_text if isinstance(message, ActionPrompt) else "")
        self.action_button.setVisible(isinstance(message, ActionPrompt))
        set_style_property(self, "error", isinstance(message, Notification) and message.is_error)
        self.setVisible(message is not None)

    def _accept_prompt(self) -> None:
        prompt = self._message
        if isinstance(prompt, ActionPrompt):
            self._state.dismiss_notification()
            prompt.on_accept()
