"""The dock beside the video, which displays one panel at a time."""

from collections.abc import Mapping

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDockWidget, QScrollArea, QStackedWidget, QWidget

from agecam.gui.state import WindowState
from agecam.gui.widgets.factories import create_close_button, create_hbox, create_label

_MIN_WIDTH = 390


class Sidebar(QDockWidget):
    """A title, a close button, and the scrollable panel that `WindowState.panel` names."""

    def __init__(self, state: WindowState, panels: Mapping[str, QWidget]) -> None:
        """Create the dock.

        Args:
            state: The window's state.
            panels: A widget for each `PanelName`, and one named "summary" that replaces
                "audience" for a directory.
        """
        super().__init__(features=QDockWidget.DockWidgetFeature.NoDockWidgetFeatures)
        self._state = state
        self._pages = {name: _create_scroll_area(panel) for name, panel in panels.items()}
        self._stack = QStackedWidget()
        self._stack.setMinimumWidth(_MIN_WIDTH)
        for page in self._pages.values():
            self._stack.addWidget(page)
        self.setWidget(self._stack)

        self._title_label = create_label(style="panelTitle")
        close_button = create_close_button(lambda: state.show_panel(None), "Close panel")
        title_layout = create_hbox(self._title_label, None, close_button)
        title_layout.setContentsMargins(11, 6, 6, 0)
        title_bar = QWidget()
        title_bar.setLayout(title_layout)
        self.setTitleBarWidget(title_bar)

    def update_from_state(self) -> None:
        """Update from the window's state."""
        state = self._state
        if state.panel:
            name = "summary" if state.panel == "audience" and state.is_directory else state.panel
            self._title_label.setText(name.capitalize())
            self._stack.setCurrentWidget(self._pages[name])
        self.setVisible(state.panel is not None and not state.full_screen)


def _create_scroll_area(panel: QWidget) -> QScrollArea:
    scroll_area = QScrollArea(widgetResizable=True)
    scroll_area.setFrameShape(QScrollArea.Shape.NoFrame)
    scroll_area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    scroll_area.setWidget(panel)
    return scroll_area
