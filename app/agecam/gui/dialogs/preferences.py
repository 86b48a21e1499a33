"""The Preferences dialog. Each change applies at once."""

from collections.abc import Callable, Mapping

from PySide6.QtWidgets import QCheckBox, QComboBox, QDialog, QFrame, QGridLayout, QLineEdit, QWidget

from agecam.gui.actions import WindowActions
from agecam.gui.model_names import DEVICE_NAMES
from agecam.gui.settings import THEMES
from agecam.gui.state import WindowState
from agecam.gui.widgets.factories import (
    LayoutItem,
    create_action_checkbox,
    create_button,
    create_card,
    create_combo_box,
    create_hbox,
    create_label,
    create_vbox,
)
from agecam.gui.widgets.source_menu import SourceMenu
from agecam.sources.cameras import RESOLUTIONS

_THEME_NAMES: dict[str, str] = {theme: theme.capitalize() for theme in THEMES}
_BOX_STYLE_NAMES = {"rounded": "Rounded", "corners": "Corners"}
_RESOLUTION_BY_NAME = {f"{width} \u00d7 {height}": (width, height) for width, height in RESOLUTIONS}
_INPUT_WIDTH = 150


class PreferencesDialog(QDialog):
    """The window's persistent settings, grouped by topic."""

    def __init__(
        self, parent: QWidget, state: WindowState, actions: WindowActions, source_menu: SourceMenu
    ) -> None:
        """Create the dialog. The window calls `update_from_state` after each change."""
        super().__init__(parent)
        self.setWindowTitle("Preferences")
        self._state = state

        self.theme_combo = _create_choice(
            "Theme", _THEME_NAMES, lambda theme: state.update_settings(theme=theme)
        )
        self.box_style_combo = _create_choice(
            "Box style", _BOX_STYLE_NAMES, lambda style: state.update_settings(box_style=style)
        )
        self.resolution_combo = _create_choice(
            "Camera resolution",
            {name: name for name in _RESOLUTION_BY_NAME},
            lambda name: state.set_resolution(_RESOLUTION_BY_NAME[name]),
        )
        self.device_combo = _create_choice("Device", DEVICE_NAMES, state.session.use_device)
        self.address_input = QLineEdit(state.settings.server_address, placeholderText="[HOST:]PORT")
        self.address_input.setAccessibleName("Address")
        self.address_input.editingFinished.connect(
            lambda: state.update_settings(server_address=self.address_input.text().strip())
        )
        self.serve_video_checkbox = QCheckBox("Send video to other computers")
        self.serve_video_checkbox.setChecked(state.settings.serve_video)
        self.serve_video_checkbox.toggled.connect(
            lambda is_checked: state.update_settings(serve_video=is_checked)
        )

        overlay_actions = (
            actions.age_range,
            actions.landmarks,
            actions.label_blurred,
            actions.fps_overlay,
        )
        sections = (
            _create_section(
                "General",
                _create_row(self.theme_combo),
                _create_row(self.device_combo),
                create_action_checkbox(actions.start_at_login),
            ),
            _create_section(
                "Overlay",
                _create_row(self.box_style_combo),
                *map(create_action_checkbox, overlay_actions),
            ),
            _create_section(
                "Sources",
                _create_row(self.resolution_combo),
                create_action_checkbox(actions.mirror),
                create_action_checkbox(source_menu.include_videos_action),
            ),
            _create_section(
                "Live page",
                _create_row(self.address_input),
                self.serve_video_checkbox,
                create_action_checkbox(actions.serve),
            ),
        )
        grid = QGridLayout()
        grid.setSpacing(10)
        for index, section in enumerate(sections):
            grid.addWidget(section, *divmod(index, 2))
        close_button = create_button("Close", self.accept, primary=True)
        self.setLayout(create_vbox(grid, create_hbox(None, close_button)))
        self.update_from_state()

    def update_from_state(self) -> None:
        """Update from the window's state."""
        settings = self._state.settings
        for combo_box, value in (
            (self.theme_combo, settings.theme),
            (self.box_style_combo, settings.box_style),
            (self.device_combo, settings.device),
        ):
            combo_box.setCurrentIndex(combo_box.findData(value))
        for server_option in (self.address_input, self.serve_video_checkbox):
            server_option.setEnabled(self._state.outputs.server_url is None)  # Read at its start.
        self.resolution_combo.setCurrentIndex(
            [list(size_wh) for size_wh in RESOLUTIONS].index(settings.resolution)
        )


def _create_choice(
    name: str, text_by_value: Mapping[str, str], on_select: Callable[[str], None]
) -> QComboBox:
    combo_box = create_combo_box(name, text_by_value)
    combo_box.activated.connect(lambda index: on_select(combo_box.itemData(index)))
    return combo_box


def _create_row(field: QWidget) -> LayoutItem:
    field.setFixedWidth(_INPUT_WIDTH)
    return create_hbox(create_label(field.accessibleName()), None, field)


def _create_section(title: str, *items: LayoutItem) -> QFrame:
    layout = create_vbox(create_label(title, "heading"), *items, None)
    layout.setContentsMargins(14, 12, 14, 12)
    layout.setSpacing(9)
    return create_card(layout)
