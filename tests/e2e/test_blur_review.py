"""The blur review, from the export dialog to the exported video."""

import pytest
from PySide6.QtCore import QPointF, Qt
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QAbstractSlider,
    QApplication,
    QComboBox,
    QProgressDialog,
    QScrollBar,
    QSpinBox,
    QWidget,
)

from agecam.annotators.blur_selection import BlurSelection, TimedBox
from agecam.gui.blur_review.dialog import BlurReviewDialog
from agecam.gui.dialogs.export import ExportDialog
from tests.helpers.measurements import measure_detail
from tests.helpers.media import read_frames, write_video
from tests.helpers.scenes import COLLINS, HOPPER, make_frame, make_two_face_frame
from tests.helpers.window import LEFT_BUTTON, click_button, get_banner_text, stub_save_dialog

LEFT_FACE = (170, 130)
RIGHT_FACE = (460, 140)
LEFT_SHOULDER = (170, 260)
MAX_BLURRED_DETAIL = 5


@pytest.fixture
def source_path(tmp_path):
    """A video of 20 frames. The right face appears in frame 10."""
    frames = [make_frame((COLLINS, *LEFT_FACE, 90))] * 10 + [make_two_face_frame()] * 10
    return write_video(tmp_path / "source.mp4", frames)


@pytest.fixture
def open_review(window, source_path, qt_wait_until):
    """A function that starts a blurred export and returns its review dialog."""
    window.open_source(str(source_path))

    def open_dialog():
        qt_wait_until(lambda: not window.findChild(ExportDialog))
        request_review(window)
        qt_wait_until(lambda: window.findChild(BlurReviewDialog))
        dialog = window.findChild(BlurReviewDialog)
        qt_wait_until(lambda: not window.findChild(QProgressDialog))
        dialog.activateWindow()
        qt_wait_until(lambda: dialog.isActiveWindow() and not dialog.is_rendering)
        return dialog

    return open_dialog


@pytest.fixture
def press_keys(qtbot):
    """A function that sends keys to the focused widget."""

    def send_keys(*keys):
        for key in keys:
            qtbot.keyClick(QApplication.focusWidget(), key)

    return send_keys


@pytest.fixture
def export_review(window, qt_wait_until, monkeypatch, tmp_path):
    """A function that exports from a review dialog and returns the output path."""

    def run_export(dialog):
        path = stub_save_dialog(monkeypatch, tmp_path / "blurred.mp4")
        dialog.export_button.click()
        qt_wait_until(lambda: get_banner_text(window))
        return path

    return run_export


@pytest.fixture
def is_blurred_in_preview(qt_wait_until, tmp_path):
    """A function that checks the dialog's rendered frame at a position."""

    def check_position(dialog, position):
        qt_wait_until(lambda: not dialog.is_rendering)
        dialog.frame_view.pixmap.save(str(tmp_path / "preview.png"))
        (image,) = read_frames(tmp_path / "preview.png")
        return is_blurred(image, position)

    return check_position


def request_review(window):
    window.window_actions.export_video.trigger()
    export_dialog = window.findChild(ExportDialog)
    export_dialog.labels_checkbox.setChecked(False)
    export_dialog.blur_checkbox.setChecked(True)
    click_button(export_dialog, "Review blur\u2026")


def is_blurred(image, position):
    return measure_detail(image, *position) < MAX_BLURRED_DETAIL


def map_to_view(dialog, x, y):
    return dialog.frame_view.compute_transform().map(QPointF(x, y)).toPoint()


def drag_mouse(qtbot, dialog, start, end):
    qtbot.mousePress(dialog.frame_view, LEFT_BUTTON, pos=map_to_view(dialog, *start))
    qtbot.mouseMove(dialog.frame_view, map_to_view(dialog, *end))
    qtbot.mouseRelease(dialog.frame_view, LEFT_BUTTON, pos=map_to_view(dialog, *end))


def test_checked_face_stays_visible(
    window, open_review, qtbot, press_keys, is_blurred_in_preview, export_review
):
    dialog = open_review()
    assert dialog.segment_list.count() == 2
    qtbot.mouseClick(dialog.frame_view, LEFT_BUTTON, pos=map_to_view(dialog, *LEFT_FACE))
    assert is_blurred_in_preview(dialog, LEFT_FACE)  # A click only selects the face.
    press_keys(Qt.Key.Key_Space)
    assert not is_blurred_in_preview(dialog, LEFT_FACE)

    path = export_review(dialog)
    assert get_banner_text(window) == f"Saved {path}"
    assert window.viewer.banner.action_button.text() == "Open"
    frames = read_frames(path)
    assert len(frames) == 20
    assert not any(is_blurred(frame, LEFT_FACE) for frame in frames)
    assert all(is_blurred(frame, RIGHT_FACE) for frame in frames[10:])


def test_skipped_review_applies_saved_boxes_but_keeps_no_face(
    window, open_review, qt_wait_until, monkeypatch, tmp_path
):
    dialog = open_review()
    review = dialog.state.review
    shoulder_box = TimedBox(100, 220, 140, 80, start_time=0, end_time=9)
    kept_segments = frozenset(segment.segment_id for segment in review.segments)
    review.save_selection(BlurSelection(kept_segments, added_boxes=(shoulder_box,)))
    dialog.reject()
    qt_wait_until(lambda: not window.findChild(ExportDialog))

    path = stub_save_dialog(monkeypatch, tmp_path / "blurred.mp4")
    window.window_actions.export_video.trigger()
    export_dialog = window.findChild(ExportDialog)
    export_dialog.labels_checkbox.setChecked(False)
    export_dialog.blur_checkbox.setChecked(True)
    click_button(export_dialog, "Skip review")
    qt_wait_until(lambda: get_banner_text(window))
    assert not is_blurred(make_two_face_frame(), LEFT_SHOULDER)
    for frame in read_frames(path):
        assert is_blurred(frame, LEFT_FACE)
        assert is_blurred(frame, LEFT_SHOULDER)


def test_keyboard_navigation(open_review, press_keys, is_blurred_in_preview):
    dialog = open_review()
    assert dialog.moment_list.item(0).text().endswith("Track 2 appears mid-frame")
    press_keys(".", ".", ",")
    assert dialog.state.frame_index == 1
    press_keys("n")
    moment_index = dialog.state.frame_index
    assert 10 <= moment_index == dialog.slider.value() < 15  # Detection takes a few frames.
    assert is_blurred_in_preview(dialog, RIGHT_FACE)
    press_keys("o")
    assert not is_blurred_in_preview(dialog, RIGHT_FACE)
    dialog.slider.setValue(19)
    press_keys("p")
    assert dialog.state.frame_index == moment_index


def test_playback_visits_every_frame(open_review, qtbot, qt_wait_until):
    dialog = open_review()
    frame_indices = []
    dialog.slider.valueChanged.connect(frame_indices.append)
    qtbot.keyClick(dialog.segment_list, Qt.Key.Key_Space, Qt.KeyboardModifier.ShiftModifier)
    qt_wait_until(lambda: dialog.frame_view.frame_index == 19)
    assert frame_indices == list(range(1, 20))


def test_removed_blur_is_limited_to_time_range(open_review, press_keys, export_review):
    dialog = open_review()
    press_keys("n", "b")  # adds a box on the new face
    dialog.slider.setValue(15)
    press_keys("s", ".", ".", "e")
    dialog.box_panel.effect_combo.setFocus()
    press_keys(Qt.Key.Key_Down)
    frames = read_frames(export_review(dialog))
    visible_indices = [
        index for index in range(10, 20) if not is_blurred(frames[index], RIGHT_FACE)
    ]
    assert visible_indices == [15, 16, 17]
    assert all(is_blurred(frame, LEFT_FACE) for frame in frames)


def test_drawn_box_is_moved_and_blurred(open_review, qtbot, export_review):
    dialog = open_review()
    dialog.segment_list.item(0).setCheckState(Qt.CheckState.Checked)
    drag_mouse(qtbot, dialog, (320, 80), (420, 180))
    drag_mouse(qtbot, dialog, (370, 130), LEFT_FACE)
    assert dialog.box_panel.box_list.count() == 1
    dialog.box_panel.end_spin_box.setValue(4)
    frames = read_frames(export_review(dialog))
    assert [is_blurred(frame, LEFT_FACE) for frame in frames] == [True] * 5 + [False] * 15


def test_review_is_resumed_without_stored_images(
    window, open_review, press_keys, qt_wait_until, home_directory
):
    dialog = open_review()
    dialog.segment_list.item(1).setCheckState(Qt.CheckState.Checked)
    press_keys("b", "b", Qt.Key.Key_Delete)
    expected = dialog.state.selection
    assert len(expected.kept_segments) == len(expected.added_boxes) == 1
    press_keys(Qt.Key.Key_Escape)
    qt_wait_until(lambda: not window.findChild(BlurReviewDialog))

    dialog = open_review()
    assert dialog.state.selection == expected
    assert dialog.segment_list.item(1).checkState() == Qt.CheckState.Checked
    assert dialog.box_panel.box_list.count() == 1
    stored_paths = [path for path in (home_directory / "data").rglob("*") if path.is_file()]
    assert [path.stat().st_size < 1000 for path in stored_paths] == [True]


def test_changed_video_is_not_exported(window, open_review, source_path, export_review):
    dialog = open_review()
    dialog.segment_list.item(0).setCheckState(Qt.CheckState.Checked)
    other_frames = [make_frame((HOPPER, *RIGHT_FACE, 100))] * 20
    source_path.write_bytes(write_video(source_path.with_stem("other"), other_frames).read_bytes())
    path = export_review(dialog)
    assert "review it again" in get_banner_text(window)
    assert not path.exists()


def test_canceled_analysis_opens_no_review(window, qt_wait_until):
    window.open_source("demo")
    request_review(window)
    window.findChild(QProgressDialog).reject()
    qt_wait_until(lambda: not window.findChild(QProgressDialog))
    assert window.findChild(BlurReviewDialog) is None


def test_controls_have_accessible_names(open_review):
    dialog = open_review()
    assert dialog.state.selection == BlurSelection()
    control_types = (QAbstractItemView, QAbstractSlider, QComboBox, QSpinBox)
    for widget in dialog.findChildren(QWidget):
        is_internal = isinstance(widget, QScrollBar) or widget.window() is not dialog
        if isinstance(widget, QAbstractButton):
            assert widget.text() or widget.accessibleName()
        elif isinstance(widget, control_types) and not is_internal:
            assert widget.accessibleName()
