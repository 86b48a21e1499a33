"""The floating controls of full screen, which hide while the user is inactive."""

from typing import override

from PySide6.QtCore import QEvent, QObject, Qt, QTimer
from PySide6.QtWidgets import QFrame

from agecam.gui.actions import WindowActions
from agecam.gui.state import WindowState
from agecam.gui.widgets.factories import create_hbox, create_tool_button
from agecam.gui.widgets.playback_bar import PlaybackBar

HIDE_DELAY_MS = 2500

_PLAYBACK_BAR_WIDTH = 480
_ACTIVITY_EVENT_TYPES = (QEvent.Type.MouseMove, QEvent.Type.MouseButtonPress, QEvent.Type.KeyPress)


class FullScreenControls(QFrame):
    """Playback and output buttons that appear on mouse or keyboard activity."""

    def __init__(self, state: WindowState, actions: WindowActions) -> None:
        """Create hidden controls."""
        super().__init__()
        self.setObjectName("floatingBar")
        self._state = state
        self._is_active = False
        self.playback_bar = PlaybackBar(state, actions)
        self.playback_bar.setFixedWidth(_PLAYBACK_BAR_WIDTH)
        button_actions = (
            actions.blur,
            actions.snapshot,
            actions.record,
            actions.fps_overlay,
            actions.exit_full_screen,
        )
        layout = create_hbox(self.playback_bar, *map(create_tool_button, button_actions))
        layout.setContentsMargins(8, 4, 8, 4)
        self.setLayout(layout)
        self.hide_timer = QTimer(self, singleShot=True, interval=HIDE_DELAY_MS)
        self.hide_timer.timeout.connect(self._hide_controls)
        self.hide()

    def update_from_state(self) -> None:
        """Update from the window's state."""
        state = self._state
        self.playback_bar.setVisible(state.source_type == "video")
        is_active = state.full_screen and state.playback is not None
        if is_active == self._is_active:
            return
        self._is_active = is_active
        # The native window receives every mouse move, even over widgets without mouse tracking.
        native_window = self.window().windowHandle()
        if is_active:
            native_window.installEventFilter(self)
            self._show_controls()
        else:
            native_window.removeEventFilter(self)
            self.hide_timer.stop()
            self.hide()
            self.window().unsetCursor()

    @override
    def eventFilter(self, _watched: QObject, event: QEvent) -> bool:
        """Show the controls on any activity in the window."""
        if event.type() in _ACTIVITY_EVENT_TYPES:
            self._show_controls()
        return False

    def _show_controls(self) -> None:
        self.show()
        self.window().unsetCursor()
        self.hide_timer.start()

    def _hide_controls(self) -> None:
        if not self.underMouse():
            self.hide()
            self.window().setCursor(Qt.CursorShape.BlankCursor)
