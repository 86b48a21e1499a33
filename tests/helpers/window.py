"""Helpers that drive the real main window as a user would."""

from contextlib import contextmanager

from PySide6.QtCore import QPointF, Qt
from PySide6.QtWidgets import QAbstractButton, QApplication, QFileDialog

from tests.helpers.media import write_image
from tests.helpers.scenes import make_two_face_frame

LEFT_BUTTON = Qt.MouseButton.LeftButton


def get_displayed_result(window):
    """Return the result of the frame in the video view, or None."""
    preview = window.viewer.video_view.preview
    return preview.result if preview else None


def has_two_faces(window):
    result = get_displayed_result(window)
    return result is not None and len(result.faces) == 2


def get_banner_text(window):
    banner = window.viewer.banner
    return banner.message_label.text() if banner.isVisible() else ""


def get_model_id(window):
    return window.state.active_model.model.id


def map_frame_to_view(window, x, y):
    """Convert frame coordinates to a position in the video view."""
    return window.viewer.video_view.get_frame_transform().map(QPointF(x, y)).toPoint()


def click_button(parent, text):
    (button,) = (child for child in parent.findChildren(QAbstractButton) if child.text() == text)
    button.click()


def stub_save_dialog(monkeypatch, path):
    """Make every save dialog return `path`, and return that path."""
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_, **__: (str(path), ""))
    return path


def close_window(window):
    window.close()
    window.join()


@contextmanager
def closing_window(window):
    try:
        yield window
    finally:
        close_window(window)


def open_two_face_image(window, qt_wait_until, directory):
    """Open an image of two faces, and wait until both are labeled."""
    window.open_source(str(write_image(directory / "faces.jpg", make_two_face_frame())))
    qt_wait_until(lambda: has_two_faces(window))


def wait_for_session(window, qt_wait_until):
    """Wait until the session has run all earlier commands, and deliver its messages."""
    qt_wait_until(window.state.session.request_count_snapshot().done)
    QApplication.processEvents()


def read_table(table):
    """Return the text of a `QTableWidget` as a list of rows."""
    return [
        [table.item(row, column).text() for column in range(table.columnCount())]
        for row in range(table.rowCount())
    ]
