"""The window's commands as `QAction` objects, shared by menus, toolbars and shortcuts."""

import functools
from collections.abc import Callable

from PySide6.QtGui import QAction, QActionGroup
from PySide6.QtWidgets import QMainWindow

from agecam.gui.dialogs.about import AboutDialog
from agecam.gui.dialogs.files import prompt_model_file
from agecam.gui.dialogs.manual import SHORTCUTS_PAGE, START_PAGE, show_manual
from agecam.gui.model_names import sort_models
from agecam.gui.recording_controller import RecordingController
from agecam.gui.report_controller import ReportController
from agecam.gui.server_controller import ServerController
from agecam.gui.settings import THEMES
from agecam.gui.state import PanelName, WindowState
from agecam.gui.theme import set_icon
from agecam.gui.video_export_controller import VideoExportController

_SKIP_SECONDS = 5
# In display order. A panel's shortcut is Ctrl with its position.
_PANEL_ICONS: dict[PanelName, str] = {
    "models": "layers",
    "compare": "columns-2",
    "performance": "gauge",
    "audience": "users",
    "inspect": "scan-face",
}


class WindowActions:
    """Creates every action, and keeps its enabled and checked state current.

    `new_window` and `preferences` are connected by the main window.
    """

    def __init__(self, window: QMainWindow, state: WindowState) -> None:
        """Create the actions, and register their shortcuts with `window`."""
        self._window = window
        self._state = state
        self._action_by_setting: dict[str, QAction] = {}
        self._create_file_actions()
        self._create_playback_actions()
        self._create_view_actions()
        self._create_tool_actions()
        self._create_help_actions()

    def update_from_state(self) -> None:
        """Update from the window's state."""
        self._update_enabled()
        self._update_checked()
        state = self._state
        is_recording = state.outputs.recording_path is not None
        is_logging = state.outputs.visit_log_path is not None
        set_icon(self.play, "pause" if state.phase == "playing" else "play")
        set_icon(self.record, "circle-stop" if is_recording else "circle-dot")
        self.record.setText("Stop recording" if is_recording else "Record\u2026")
        self.log_visits.setText("Stop logging" if is_logging else "Log visits\u2026")
        self.panels["audience"].setText("Summary" if state.is_directory else "Audience")

    def _create_file_actions(self) -> None:
        create = self._create_action
        recorder = RecordingController(self._window, self._state)
        exporter = VideoExportController(self._window, self._state)
        self.new_window = create("Add camera in new window", None, "Ctrl+N")
        self.snapshot = create("Snapshot\u2026", recorder.save_snapshot, "S", "camera")
        self.record = create("Record\u2026", recorder.toggle_recording, "R", "circle-dot")
        self.export_video = create("Export video\u2026", exporter.export_video, "Ctrl+E")
        self.export_table = create("Export table of faces\u2026", exporter.export_table)
        self.preferences = create("Preferences\u2026", None, "Ctrl+,", "settings")
        self.preferences.setMenuRole(QAction.MenuRole.PreferencesRole)
        self.close_source = create("Close source", self._state.close_source, "Ctrl+W")
        self.quit = create("Quit", self._window.close, "Ctrl+Q")

    def _create_playback_actions(self) -> None:
        create = self._create_action
        skip = functools.partial(self._state.seek, is_relative=True)
        self.play = create("Play or pause", self._state.toggle_pause, "Space", "pause")
        self.skip_backward = create(f"Back {_SKIP_SECONDS} s", lambda: skip(-_SKIP_SECONDS), "Left")
        self.skip_forward = create(
            f"Forward {_SKIP_SECONDS} s", lambda: skip(_SKIP_SECONDS), "Right"
        )
        self.loop = self._create_toggle("Loop", self._state.set_loop, "Ctrl+L", "repeat")

    def _create_view_actions(self) -> None:
        state = self._state
        self.panels: dict[PanelName, QAction] = {}
        for position, (panel, icon_name) in enumerate(_PANEL_ICONS.items(), start=1):
            toggle_panel = functools.partial(self._toggle_panel, panel)
            self.panels[panel] = self._create_toggle(
                panel.capitalize(), toggle_panel, f"Ctrl+{position}", icon_name
            )

        create_setting = self._create_setting_toggle
        self.fps_overlay = create_setting("FPS overlay", "show_fps_overlay", "P", "activity")
        self.age_range = create_setting("Age range in labels", "show_age_range", "A")
        self.landmarks = create_setting("Landmarks", "landmarks", "L")
        self.mirror = create_setting("Mirror camera", "mirror", "F")

        self.themes: dict[str, QAction] = {}
        theme_group = QActionGroup(self._window)
        for theme in THEMES:
            select_theme = functools.partial(state.update_settings, theme=theme)
            action = self._create_action(theme.capitalize(), select_theme)
            action.setCheckable(True)
            self.themes[theme] = theme_group.addAction(action)

        self.full_screen = self._create_toggle(
            "Full screen", state.set_full_screen, "F11", "maximize"
        )
        self.exit_full_screen = self._create_action(
            "Exit full screen", lambda: state.set_full_screen(False), "Esc", "minimize"
        )

    def _create_tool_actions(self) -> None:
        state = self._state
        create = self._create_action
        server = ServerController(state)
        reports = ReportController(self._window, state)
        self.next_model = create("Next model", self._select_next_model, "M")
        self.add_model = create("Add model\u2026", lambda: prompt_model_file(self._window, state))
        self.next_face = create("Select next face", self._select_next_track, "N")
        self.blur = self._create_setting_toggle("Blur faces", "blur", "B", "eye-off")
        self.label_blurred = self._create_setting_toggle("Label blurred faces", "label_blurred")
        self.keep_visible = self._create_toggle(
            "Keep selected face visible",
            lambda _is_checked: state.toggle_track_kept(state.selected_track_id),
            "K",
        )
        self.serve = self._create_toggle("Serve live page", server.set_enabled)
        self.open_live_page = create("Open live page", server.open_page)
        self.copy_live_url = create("Copy URL of live page", server.copy_url)
        self.log_visits = create("Log visits\u2026", reports.toggle_visit_log)
        self.save_report = create("Save report\u2026", reports.open_dialog)
        self.start_at_login = self._create_toggle("Start at login", state.set_start_at_login)

    def _create_help_actions(self) -> None:
        window = self._window
        create = self._create_action
        self.manual = create("Manual", lambda: show_manual(window, START_PAGE), "F1")
        self.shortcuts = create("Keyboard shortcuts", lambda: show_manual(window, SHORTCUTS_PAGE))
        self.about = create("About agecam", lambda: AboutDialog(window).show())

    def _select_next_model(self) -> None:
        state = self._state
        model_paths = [model.path for model in sort_models(state.catalog.models)]
        if model_paths and state.active_model:
            state.session.use_model(str(_get_next_item(model_paths, state.active_model.model.path)))

    def _select_next_track(self) -> None:
        state = self._state
        faces = state.preview.result.faces if state.preview else ()
        if track_ids := sorted(face.track for face in faces):
            state.select_track(_get_next_item(track_ids, state.selected_track_id))

    def _update_enabled(self) -> None:
        state = self._state
        has_frames = state.playback is not None
        is_moving = state.source_type in ("camera", "stream", "video")
        video_actions = (self.play, self.skip_backward, self.skip_forward, self.loop)
        overlay_actions = (self.fps_overlay, self.age_range, self.landmarks, self.mirror)
        # A disabled action releases its shortcut, and a collection has its own single-key commands.
        has_single_keys = not state.is_directory
        # A recording keeps the options that it started with.
        can_change_blur = has_single_keys and not state.outputs.recording_path
        for is_enabled, actions in (
            (state.source is not None, (self.close_source,)),
            (state.source_type == "video", (*video_actions, self.export_video, self.export_table)),
            (has_frames, (self.snapshot, self.next_face)),
            (is_moving, (self.record, self.log_visits)),
            (has_single_keys, (self.next_model, *overlay_actions)),
            (can_change_blur, (self.blur, self.label_blurred)),
            (state.settings.blur and state.selected_track_id is not None, (self.keep_visible,)),
            (state.outputs.server_url is not None, (self.open_live_page, self.copy_live_url)),
            (state.full_screen, (self.exit_full_screen,)),
        ):
            for action in actions:
                action.setEnabled(is_enabled)

    def _update_checked(self) -> None:
        state = self._state
        for field_name, action in self._action_by_setting.items():
            action.setChecked(getattr(state.settings, field_name))
        for panel, action in self.panels.items():
            action.setChecked(panel == state.panel)
        self.keep_visible.setChecked(state.selected_track_id in state.kept_track_ids)
        self.serve.setChecked(state.outputs.server_url is not None)
        self.loop.setChecked(state.loop)
        self.start_at_login.setChecked(state.starts_at_login)
        self.full_screen.setChecked(state.full_screen)
        self.themes[state.settings.theme].setChecked(True)

    def _toggle_panel(self, panel: PanelName, is_checked: bool) -> None:
        if self._state.full_screen:  # Panels are hidden in full screen.
            self._state.set_full_screen(False)
            is_checked = True
        self._state.show_panel(panel if is_checked else None)

    def _create_action(
        self,
        text: str,
        on_trigger: Callable[[], object] | None,
        shortcut: str = "",
        icon_name: str = "",
    ) -> QAction:
        action = QAction(text, self._window)
        if on_trigger:
            action.triggered.connect(lambda: on_trigger())
        if shortcut:
            action.setShortcut(shortcut)
            action.setToolTip(f"{action.toolTip()} ({shortcut})")
        if icon_name:
            set_icon(action, icon_name)
            action.setIconVisibleInMenu(False)
        self._window.addAction(action)  # Keeps the shortcut active while the menu bar is hidden.
        return action

    def _create_toggle(
        self, text: str, on_toggle: Callable[[bool], None], shortcut: str = "", icon_name: str = ""
    ) -> QAction:
        action = self._create_action(text, None, shortcut, icon_name)
        action.setCheckable(True)
        action.triggered.connect(lambda: on_toggle(action.isChecked()))
        # The check mark shows the state, which a command may change later or not at all.
        action.triggered.connect(lambda: self._update_checked())
        return action

    def _create_setting_toggle(
        self, text: str, field_name: str, shortcut: str = "", icon_name: str = ""
    ) -> QAction:
        """Create a toggle for a boolean field of `Settings`."""

        def update_setting(is_checked: bool) -> None:
            self._state.update_settings(**{field_name: is_checked})

        action = self._create_toggle(text, update_setting, shortcut, icon_name)
        self._action_by_setting[field_name] = action
        return action


def _get_next_item[Item](items: list[Item], current: Item | None) -> Item:
    """Return the item after `current`, cyclically, or the first if `current` is absent."""
    next_index = items.index(current) + 1 if current is not None and current in items else 0
    return items[next_index % len(items)]
