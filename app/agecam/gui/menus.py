"""The menu bar: File, View, Model, Tools and Help."""

import functools
from collections.abc import Iterable

from PySide6.QtGui import QAction, QActionGroup
from PySide6.QtWidgets import QMenu, QMenuBar

from agecam.gui.actions import WindowActions
from agecam.gui.model_names import DEVICE_NAMES, format_model_name, sort_models
from agecam.gui.state import WindowState
from agecam.gui.widgets.factories import escape_mnemonics
from agecam.gui.widgets.source_menu import SourceMenu


def populate_menu_bar(
    menu_bar: QMenuBar, state: WindowState, actions: WindowActions, source_menu: SourceMenu
) -> None:
    """Add the window's menus to `menu_bar`."""
    _add_sections(
        menu_bar.addMenu("&File"),
        [source_menu.camera_menu.menuAction(), *source_menu.open_actions, actions.new_window],
        [actions.snapshot, actions.record, actions.export_video, actions.export_table],
        [actions.preferences],
        [actions.close_source, actions.quit],
    )

    playback_menu = QMenu("&Playback", menu_bar)
    playback_menu.addActions(
        [actions.play, actions.skip_backward, actions.skip_forward, actions.loop]
    )
    theme_menu = QMenu("&Theme", menu_bar)
    theme_menu.addActions(list(actions.themes.values()))
    _add_sections(
        menu_bar.addMenu("&View"),
        actions.panels.values(),
        [actions.fps_overlay, actions.age_range, actions.landmarks, actions.mirror],
        [playback_menu.menuAction(), theme_menu.menuAction(), actions.full_screen],
    )

    menu_bar.addMenu(ModelMenu(menu_bar, state, actions))
    _add_sections(
        menu_bar.addMenu("&Tools"),
        [actions.blur, actions.label_blurred, actions.next_face, actions.keep_visible],
        [actions.log_visits, actions.save_report],
        [actions.serve, actions.open_live_page, actions.copy_live_url],
    )
    _add_sections(menu_bar.addMenu("&Help"), [actions.manual, actions.shortcuts], [actions.about])


class ModelMenu(QMenu):
    """Lists the installed models and the devices, rebuilt each time that it opens."""

    def __init__(self, menu_bar: QMenuBar, state: WindowState, actions: WindowActions) -> None:
        """Create the menu."""
        super().__init__("&Model", menu_bar)
        self._state = state
        self._actions = actions
        self._device_menu = QMenu("&Device", self)
        self._model_group = QActionGroup(self)
        self._device_group = QActionGroup(self)
        self.aboutToShow.connect(self._rebuild_items)
        self._rebuild_items()

    def _rebuild_items(self) -> None:
        state = self._state
        self.clear()
        self._device_menu.clear()
        for model in sort_models(state.catalog.models):
            use_model = functools.partial(state.session.use_model, str(model.path))
            action = self.addAction(escape_mnemonics(format_model_name(model)), use_model)
            is_active = bool(state.active_model and state.active_model.model.path == model.path)
            _add_choice(self._model_group, action, is_active)
        for device, name in DEVICE_NAMES.items():
            use_device = functools.partial(state.session.use_device, device)
            action = self._device_menu.addAction(name, use_device)
            _add_choice(self._device_group, action, device == state.settings.device)
        actions = self._actions
        _add_sections(
            self,
            [actions.next_model, actions.panels["compare"]],
            [actions.add_model, self._device_menu.menuAction()],
        )


def _add_choice(group: QActionGroup, action: QAction, is_checked: bool) -> None:
    action.setCheckable(True)
    action.setChecked(is_checked)
    group.addAction(action)


def _add_sections(menu: QMenu, *sections: Iterable[QAction]) -> None:
    for section in sections:
        menu.addSeparator()  # Qt collapses a leading separator.
        menu.addActions(list(section))
