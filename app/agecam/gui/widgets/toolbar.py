"""The toolbar above the video, and the navigation bar that opens the side panels."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import (
    QComboBox,
    QMenu,
    QPushButton,
    QSizePolicy,
    QToolBar,
    QToolButton,
    QWidget,
)

from agecam.gui.actions import WindowActions
from agecam.gui.model_names import format_model_name, sort_models
from agecam.gui.state import WindowState
from agecam.gui.theme import set_icon
from agecam.gui.widgets.factories import (
    TOOL_ICON_SIZE,
    create_combo_box,
    create_label,
    create_tool_button,
    escape_mnemonics,
)

# Source names and the titles of users' models can have any length.
_MAX_SOURCE_NAME_WIDTH = 200
_MAX_MODEL_PICKER_WIDTH = 320
# Style sheets cannot set the gap between an icon and its text, so the icon's cell is wider.
_PADDED_ICON_SIZE = TOOL_ICON_SIZE + QSize(8, 0)


class ToolBar(QToolBar):
    """The source and model pickers, and the most frequent commands."""

    def __init__(self, state: WindowState, actions: WindowActions, source_menu: QMenu) -> None:
        """Create the toolbar."""
        super().__init__("Toolbar", movable=False, iconSize=_PADDED_ICON_SIZE)
        self._state = state
        self._text_by_model_path: dict[str, str] = {}
        self.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)

        self.source_button = QPushButton()
        self.source_button.setObjectName("dropdown")
        self.source_button.setAccessibleName("Source")
        self.source_button.setMenu(source_menu)
        set_icon(self.source_button, "video")
        self.model_picker = create_combo_box("Model")
        self.model_picker.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.model_picker.setMaximumWidth(_MAX_MODEL_PICKER_WIDTH)
        self.model_picker.activated.connect(self._select_model)
        for picker in (self.source_button, self.model_picker):
            picker.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # A click must not capture the keys.
        model_label = create_label("Model", "muted")
        model_label.setContentsMargins(10, 0, 2, 0)
        spacer = QWidget()
        spacer.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)

        for widget in (self.source_button, model_label, self.model_picker, spacer):
            self.addWidget(widget)
        self.addActions([actions.blur, actions.snapshot, actions.record])
        self.addSeparator()
        self.addWidget(create_tool_button(actions.full_screen))
        self.addWidget(create_tool_button(actions.preferences))
        _make_overflow_accessible(self)

    def update_from_state(self) -> None:
        """Update from the window's state."""
        source_name = self.fontMetrics().elidedText(
            self._state.display_name, Qt.TextElideMode.ElideMiddle, _MAX_SOURCE_NAME_WIDTH
        )
        self.source_button.setText(f" {escape_mnemonics(source_name) or 'Choose a source'}")
        self._update_model_picker()

    def _update_model_picker(self) -> None:
        """Display the model that is running, which can differ from the one that was requested."""
        catalog = self._state.catalog
        active_model = self._state.active_model
        installed_models = [*catalog.models, *([active_model.model] if active_model else [])]
        text_by_model_path = {}
        for model in sort_models([*installed_models, *catalog.downloadable_models]):
            suffix = "" if model in installed_models else ": download\u2026"
            text_by_model_path[str(model.path)] = format_model_name(model) + suffix

        picker = self.model_picker
        if text_by_model_path != self._text_by_model_path:
            self._text_by_model_path = text_by_model_path
            picker.clear()
            for model_path, text in text_by_model_path.items():
                picker.addItem(text, model_path)
        picker.setCurrentIndex(
            picker.findData(str(active_model.model.path)) if active_model else -1
        )

    def _select_model(self, index: int) -> None:
        model_path = self.model_picker.itemData(index)
        if any(str(model.path) == model_path for model in self._state.catalog.downloadable_models):
            self._state.show_panel("models")
        else:
            self._state.session.use_model(model_path)


class NavigationBar(QToolBar):
    """A vertical bar with one toggle button for each side panel."""

    def __init__(self, actions: WindowActions) -> None:
        """Create the bar."""
        super().__init__("Panels", movable=False, iconSize=TOOL_ICON_SIZE)
        self.setObjectName("navigation")
        self.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextUnderIcon)
        self.addActions(list(actions.panels.values()))
        _make_overflow_accessible(self)


def _make_overflow_accessible(toolbar: QToolBar) -> None:
    """Give a name and a tab stop to the button that Qt shows when some items do not fit."""
    if button := toolbar.findChild(QToolButton, "qt_toolbar_ext_button"):
        button.setAccessibleName("More commands")
        button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
