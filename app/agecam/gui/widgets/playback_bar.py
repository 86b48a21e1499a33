"""Playback controls for a video file: play, pause, seek and loop."""

from typing import override

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QFrame, QSlider, QStyle

from agecam.analytics.formatting import format_timecode
from agecam.gui.actions import WindowActions
from agecam.gui.state import WindowState
from agecam.gui.widgets.factories import create_hbox, create_label, create_tool_button

_STEPS_PER_SECOND = 10


class _SeekSlider(QSlider):
    """A slider that jumps to the clicked position instead of moving by one page."""

    @override
    def mousePressEvent(self, event: QMouseEvent) -> None:
        x = round(event.position().x())
        self.setValue(QStyle.sliderValueFromPosition(0, self.maximum(), x, self.width()))
        super().mousePressEvent(event)


class PlaybackBar(QFrame):
    """A play button, a position slider, the time and a loop button."""

    def __init__(self, state: WindowState, actions: WindowActions) -> None:
        """Create controls that act on the window's source."""
        super().__init__()
        self.setObjectName("playbackBar")
        self.slider = _SeekSlider(Qt.Orientation.Horizontal)
        self.slider.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.slider.setAccessibleName("Playback position")
        self.slider.valueChanged.connect(lambda steps: state.seek(steps / _STEPS_PER_SECOND))
        self._time_label = create_label(style="muted")
        play_button = create_tool_button(actions.play)
        loop_button = create_tool_button(actions.loop)
        layout = create_hbox(play_button, self.slider, self._time_label, loop_button)
        layout.setContentsMargins(8, 4, 8, 4)
        layout.setSpacing(10)
        self.setLayout(layout)

    def set_position(self, position_seconds: float, duration_seconds: float) -> None:
        """Display the playback position, without moving a slider that the user is dragging."""
        position_text = format_timecode(position_seconds)
        self._time_label.setText(f"{position_text} / {format_timecode(duration_seconds)}")
        if not self.slider.isSliderDown():
            with QSignalBlocker(self.slider):
                self.slider.setMaximum(int(duration_seconds * _STEPS_PER_SECOND))
                self.slider.setValue(round(position_seconds * _STEPS_PER_SECOND))
