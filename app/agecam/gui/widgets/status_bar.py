"""The status bar: device, frame rate and latency."""

from PySide6.QtWidgets import QStatusBar

from agecam.gui.model_names import DEVICE_NAMES
from agecam.gui.state import WindowState
from agecam.gui.widgets.factories import create_label


class StatusBar(QStatusBar):
    """Displays a line such as `CPU · 30 FPS · 6 ms latency`, and the frame's size."""

    def __init__(self, state: WindowState) -> None:
        """Create the status bar."""
        super().__init__(sizeGripEnabled=False)
        self._state = state
        self.setContentsMargins(8, 0, 8, 0)
        self.summary_label = create_label()
        self.frame_size_label = create_label()
        self.addWidget(self.summary_label)
        self.addPermanentWidget(self.frame_size_label)

    def update_from_state(self) -> None:
        """Update from the window's state and its latest performance sample."""
        state = self._state
        parts = [DEVICE_NAMES[state.active_model.device] if state.active_model else "Loading\u2026"]
        if state.phase == "playing":
            parts.append(state.performance.format_summary())
        self.summary_label.setText(" \u00b7 ".join(filter(None, parts)))
        size_wh = state.preview.result.size_wh if state.preview else ()
        self.frame_size_label.setText(" \u00d7 ".join(map(str, size_wh)))
