"""The Audience panel and the report dialog."""

from pathlib import Path

import pytest
from PySide6.QtCore import QDate
from PySide6.QtWidgets import QApplication, QFileDialog

from agecam.gui.dialogs.report import ReportDialog
from agecam.gui.main_window import MainWindow
from tests.helpers.cli import read_rows
from tests.helpers.scenes import make_frame
from tests.helpers.visit_logs import CLEAN_LOG, read_page_text
from tests.helpers.window import (
    LEFT_BUTTON,
    click_button,
    close_window,
    get_banner_text,
    has_two_faces,
    map_frame_to_view,
    stub_save_dialog,
)

pytestmark = pytest.mark.usefixtures("working_directory")


def open_report_dialog(window):
    window.window_actions.save_report.trigger()
    return window.findChild(ReportDialog)


@pytest.fixture
def save_report(window, qt_wait_until, monkeypatch):
    """A function that accepts a report dialog and returns the text of the saved page."""

    def accept_dialog(dialog):
        page_path = stub_save_dialog(monkeypatch, Path("report.html").absolute())
        dialog.accept()
        qt_wait_until(lambda: get_banner_text(window) == f"Saved {page_path}")
        return read_page_text(page_path)

    return accept_dialog


def test_log_visits_in_drawn_area(
    window, qtbot, qt_wait_until, mjpeg_server, monkeypatch, save_report
):
    panel = window.audience_panel
    video_view = window.viewer.video_view
    window.open_source(mjpeg_server.url)
    window.window_actions.panels["audience"].trigger()
    qt_wait_until(lambda: has_two_faces(window))
    click_button(panel, "Draw area")
    qtbot.mousePress(video_view, LEFT_BUTTON, pos=map_frame_to_view(window, 20, 20))
    qtbot.mouseRelease(video_view, LEFT_BUTTON, pos=map_frame_to_view(window, 320, 340))
    qt_wait_until(lambda: panel.face_count_label.text() == "1")
    click_button(panel, "Reset")
    qt_wait_until(lambda: panel.visit_count_label.text() == "1")

    log_path = stub_save_dialog(monkeypatch, Path("visits.csv").absolute())
    window.window_actions.log_visits.trigger()
    qt_wait_until(lambda: panel.period_label.text() == "Today")
    assert "Logging visits to visits.csv" in window.viewer.output_badge.text()
    mjpeg_server.set_image(make_frame())
    qt_wait_until(lambda: panel.visit_count_label.text() == "1")
    assert " 1 visits " in save_report(open_report_dialog(window))
    (row,) = read_rows(log_path)
    assert row["started_at"]


def test_add_camera_opens_second_window(window):
    click_button(window.audience_panel, "Add camera\u2026")
    (new_window,) = (
        widget
        for widget in QApplication.topLevelWidgets()
        if isinstance(widget, MainWindow) and widget is not window
    )
    assert new_window.isVisible()
    close_window(new_window)


def test_report_of_selected_logs_and_dates(window, monkeypatch, save_report):
    Path("visits.csv").write_text(CLEAN_LOG.replace("13T10", "14T10"))
    monkeypatch.setattr(QFileDialog, "getOpenFileNames", lambda *_: (["visits.csv"], ""))
    dialog = open_report_dialog(window)
    click_button(dialog, "Add\u2026")
    dialog.title_edit.setText("Winter sale")
    dialog.opening_hours_edit.setText("9-18")
    dialog.period_combo.setCurrentText("Custom")
    dialog.first_day_edit.setDate(QDate(2027, 1, 14))
    dialog.last_day_edit.setDate(QDate(2027, 1, 14))
    page_text = save_report(dialog)
    assert "Winter sale Thursday 14 January 2027 camera:0 1 visits" in page_text
    assert "Opening hours: 9-18" in page_text
    assert window.state.settings.opening_hours == "9-18"


def test_invalid_opening_hours_keep_dialog_open(window):
    dialog = open_report_dialog(window)
    dialog.opening_hours_edit.setText("9-5")
    dialog.accept()
    assert dialog.isVisible()
    assert "24-hour times" in dialog.error_label.text()
    dialog.reject()


def test_report_without_log(window, qt_wait_until, video_path, save_report):
    window.open_source(str(video_path))
    qt_wait_until(lambda: window.audience_panel.audience.summary.visit_count == 2)
    assert " 2 visits " in save_report(open_report_dialog(window))
