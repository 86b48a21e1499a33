"""Menus, preferences, full screen, window geometry and accessibility."""

import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QAccessible
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QAbstractSpinBox,
    QApplication,
    QCheckBox,
    QComboBox,
    QHeaderView,
    QLineEdit,
    QMenu,
    QSlider,
    QToolButton,
)

from agecam.gui.application import LaunchOptions, open_window, open_windows
from agecam.gui.dialogs.about import AboutDialog
from agecam.gui.dialogs.preferences import PreferencesDialog
from agecam.gui.main_window import MainWindow
from agecam.gui.settings import Settings
from agecam.gui.widgets.factories import NO_VALUE
from tests.helpers.media import write_image
from tests.helpers.mjpeg_server import MjpegServer
from tests.helpers.scenes import make_two_face_frame
from tests.helpers.window import (
    click_button,
    close_window,
    closing_window,
    has_two_faces,
    open_two_face_image,
)

CONTROL_TYPES = (
    QAbstractButton,
    QAbstractItemView,
    QAbstractSpinBox,
    QComboBox,
    QLineEdit,
    QSlider,
)


def list_visible_controls(parent):
    controls = [
        control for control_type in CONTROL_TYPES for control in parent.findChildren(control_type)
    ]
    return [
        control
        for control in controls
        if control.isVisible()
        and not isinstance(control, QHeaderView)
        and not isinstance(control.parent(), CONTROL_TYPES)  # An internal part of another control.
    ]


def get_accessible_name(control):
    if isinstance(control, QComboBox):  # On Linux, Qt reports its current item as its name.
        return control.accessibleName()
    return QAccessible.queryAccessibleInterface(control).text(QAccessible.Text.Name)


def assert_accessible(parent):
    controls = list_visible_controls(parent)
    assert controls
    for control in controls:
        name = get_accessible_name(control)
        assert name, f"{control} in {control.parent()} has no accessible name"
        action = control.defaultAction() if isinstance(control, QToolButton) else None
        has_shortcut = action is not None and not action.shortcut().isEmpty()
        is_tab_stop = control.focusPolicy() & Qt.FocusPolicy.TabFocus
        assert is_tab_stop or has_shortcut, f"{name} cannot be reached with the keyboard"


def test_all_controls_have_name_and_keyboard_access(window, qt_wait_until):
    assert_accessible(window)
    window.window_actions.blur.trigger()
    window.open_source("demo")
    qt_wait_until(lambda: has_two_faces(window))
    window.window_actions.next_face.trigger()
    qt_wait_until(lambda: window.inspector_panel.inspection)
    window.inspector_panel.advanced_button.click()
    assert_accessible(window)
    for panel in window.window_actions.panels:
        window.state.show_panel(panel)
        QApplication.processEvents()
        assert_accessible(window)

    for action in ("preferences", "manual", "about", "full_screen"):
        getattr(window.window_actions, action).trigger()
        QApplication.processEvents()
        assert_accessible(window)


def test_collection_controls_have_names(window, qt_wait_until, tmp_path):
    """The collection's buttons have their own keys instead of tab stops."""
    write_image(tmp_path / "a.jpg", make_two_face_frame())
    window.open_source(str(tmp_path))
    window.state.show_panel("audience")
    qt_wait_until(lambda: window.viewer.collection_page.editor.library.files)
    QApplication.processEvents()
    controls = list_visible_controls(window)
    assert [control for control in controls if not get_accessible_name(control)] == []


def test_every_action_is_in_menu_or_preferences(window):
    titles = [action.text() for action in window.menuBar().actions()]
    assert titles == ["&File", "&View", "&Model", "&Tools", "&Help"]
    menu_actions = {action for menu in window.findChildren(QMenu) for action in menu.actions()}
    other_actions = {action.text() for action in window.actions() if action not in menu_actions}
    assert other_actions == {"Start at login", "Exit full screen"}

    shortcuts = [action.shortcut().toString() for action in window.actions()]
    assigned_shortcuts = list(filter(None, shortcuts))
    assert len(assigned_shortcuts) == len(set(assigned_shortcuts))


def test_space_operates_focused_control_or_pauses_video(window, qt_wait_until):
    window.open_source("demo")
    window.state.show_panel("performance")
    window.activateWindow()
    qt_wait_until(lambda: window.isActiveWindow() and window.state.phase == "playing")
    window.performance_panel.findChild(QCheckBox).setFocus()
    QTest.keyClick(window.windowHandle(), Qt.Key.Key_Space)
    assert window.settings.show_fps_overlay

    window.viewer.video_view.setFocus()
    QTest.keyClick(window.windowHandle(), Qt.Key.Key_Space)
    qt_wait_until(lambda: window.state.phase == "paused")


def test_keyboard_sets_counting_area(window, qt_wait_until, tmp_path):
    open_two_face_image(window, qt_wait_until, tmp_path)
    window.viewer.start_area_selection()
    view = window.viewer.video_view
    for _ in range(20):
        QTest.keyClick(view, Qt.Key.Key_Left, Qt.KeyboardModifier.ShiftModifier)
    QTest.keyClick(view, Qt.Key.Key_Return)
    assert window.state.zone.area_xywh == pytest.approx((0, 0, 0.5, 1))
    qt_wait_until(lambda: len(view.preview.result.faces) == 1)


def test_preferences_apply_and_persist(window, qt_wait_until, tmp_path):
    open_two_face_image(window, qt_wait_until, tmp_path)
    window.window_actions.preferences.trigger()
    dialog = window.findChild(PreferencesDialog)
    view = window.viewer.video_view
    rounded_image = view.grab().toImage()
    dialog.box_style_combo.activated.emit(dialog.box_style_combo.findData("corners"))
    corner_image = view.grab().toImage()
    assert corner_image != rounded_image
    assert window.state.create_export_config().overlay_style.box_style == "corners"
    click_button(dialog, "Age range in labels")
    assert view.grab().toImage() != corner_image
    assert not window.window_actions.age_range.isChecked()

    dialog.theme_combo.activated.emit(dialog.theme_combo.findData("dark"))
    qt_wait_until(lambda: window.palette().window().color().lightness() < 60)
    settings, _ = Settings.load()
    assert (settings.box_style, settings.show_age_range, settings.theme) == (
        "corners",
        False,
        "dark",
    )


def test_about_shows_credits_and_license(window):
    window.window_actions.about.trigger()
    tabs = window.findChild(AboutDialog).tabs
    assert "GPL" in tabs.widget(0).toPlainText()
    assert "Apache License" in tabs.widget(1).toPlainText()


def test_full_screen_shows_only_video_and_hides_controls(window, qt_wait_until):
    window.open_source("demo")
    window.window_actions.panels["models"].trigger()
    window.window_actions.fps_overlay.trigger()
    window.window_actions.full_screen.trigger()
    viewer = window.viewer
    assert window.isFullScreen()
    qt_wait_until(lambda: viewer.video_view.size() == window.size())
    qt_wait_until(lambda: viewer.fps_overlay.isVisible() and "FPS" in viewer.fps_overlay.text())

    qt_wait_until(lambda: not viewer.full_screen_controls.isVisible())
    QTest.mouseMove(window.windowHandle(), QPoint(50, 50))
    qt_wait_until(viewer.full_screen_controls.isVisible)

    window.window_actions.exit_full_screen.trigger()
    assert not window.isFullScreen()
    assert window.models_panel.isVisible()
    assert not viewer.full_screen_controls.isVisible()


def test_performance_panel_shows_measurements(window, qt_wait_until):
    panel = window.performance_panel
    window.window_actions.panels["performance"].trigger()
    assert panel.max_fps_label.text() == NO_VALUE
    window.open_source("demo")
    latency_label = panel.latency_card.legend_labels["Capture to screen"]
    qt_wait_until(lambda: NO_VALUE not in latency_label.text())
    assert float(panel.max_fps_label.text()) > 0
    assert float(panel.memory_label.text().removesuffix(" MB")) > 50
    for card in (panel.fps_card, panel.stage_card):
        assert all(NO_VALUE not in label.text() for label in card.legend_labels.values())


def test_named_cameras_restore_own_title_and_position(mjpeg_server, qt_wait_until, tmp_path):
    position_by_name = {"Entrance": QPoint(20, 40), "Checkout": QPoint(60, 90)}
    with MjpegServer(make_two_face_frame()) as second_server:
        servers = (mjpeg_server, second_server)
        for server, (name, position) in zip(servers, position_by_name.items(), strict=True):
            options = LaunchOptions(visit_log_path=tmp_path / f"{name}.csv", camera_name=name)
            with closing_window(open_window(server.url, options)) as window:
                window.resize(700, 500)
                window.move(position)
                qt_wait_until(lambda window=window: has_two_faces(window))

        windows = open_windows(None, LaunchOptions())
        restored_positions = {window.windowTitle(): window.pos() for window in windows}
        for window in windows:
            close_window(window)
    for name, position in position_by_name.items():
        offset = restored_positions[f"{name} \u2013 agecam"] - position
        assert offset.manhattanLength() <= 4  # Qt compensates for the window frame.


def test_second_camera_opens_in_new_window(window, mjpeg_server, qt_wait_until):
    window.open_source("demo")
    window.window_actions.new_window.trigger()
    (new_window,) = (
        widget
        for widget in QApplication.topLevelWidgets()
        if isinstance(widget, MainWindow) and widget is not window
    )
    with closing_window(new_window):
        assert new_window.viewer.start_page.isVisible()
        new_window.open_source(mjpeg_server.url)
        qt_wait_until(lambda: has_two_faces(new_window) and has_two_faces(window))
    assert window.state.phase == "playing"
