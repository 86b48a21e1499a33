"""A photo collection in the real window."""

import shutil
import threading
from dataclasses import replace

import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QApplication, QMessageBox

from agecam import Pipeline
from agecam.collection.content_hash import ImageHashes
from agecam.collection.corrections import Correction
from agecam.collection.database import CorrectionDatabase
from agecam.collection.store import CorrectionStore, get_database_path
from agecam.gui.application import open_window
from agecam.gui.collection import thumbnails
from agecam.gui.collection.model import ENTRY_COLUMNS
from agecam.gui.workers import Worker
from tests.helpers.cli import read_rows
from tests.helpers.collection import write_album
from tests.helpers.media import write_image
from tests.helpers.scenes import COLLINS, make_frame
from tests.helpers.waiting import TIMEOUT_MS
from tests.helpers.window import (
    LEFT_BUTTON,
    click_button,
    closing_window,
    get_banner_text,
    get_model_id,
    has_two_faces,
)

CONTROL = Qt.KeyboardModifier.ControlModifier
HEADINGS = [column.heading for column in ENTRY_COLUMNS]


@pytest.fixture
def album(working_directory):
    return write_album(working_directory / "photos")


@pytest.fixture
def page(window):
    return window.viewer.collection_page


@pytest.fixture
def open_collection(qt_wait_until):
    """A function that opens a directory, waits for its scan, and returns the editor."""

    def open_directory(window, directory):
        page = window.viewer.collection_page
        window.open_source(str(directory))
        window.activateWindow()
        qt_wait_until(window.isActiveWindow)
        qt_wait_until(lambda: page.editor.library.files and not page.is_busy)
        return page.editor

    return open_directory


@pytest.fixture
def editor(window, album, open_collection):
    return open_collection(window, album)


@pytest.fixture
def press_keys(qtbot):
    """A function that sends keys to the focused widget."""

    def send_keys(*keys, modifier=Qt.KeyboardModifier.NoModifier):
        for key in keys:
            qtbot.keyClick(QApplication.focusWidget(), key, modifier)

    return send_keys


@pytest.fixture
def export_table(window, page, qt_wait_until):
    """A function that exports the table and returns its rows."""

    def run_export(path):
        page.export_table(path)
        qt_wait_until(lambda: get_banner_text(window) == f"Saved {path}")
        return read_rows(path)

    return run_export


def choose_item(combo, text):
    combo.setCurrentText(text)
    combo.textActivated.emit(text)


def get_corrections(editor):
    return [entry.correction for entry in editor.library.iterate_entries()]


def get_column(editor, heading):
    model = editor.browser.model
    return [model.index(row, HEADINGS.index(heading)).data() for row in range(model.rowCount())]


def get_current_thumbnail(editor):
    return editor.image_provider.get_thumbnail(editor.browser.current_entry)


def add_synthetic_files(editor, count):
    """Add `count` files that have the first file's faces, and distinct hashes."""
    file = next(iter(editor.library.files))
    start = len(editor.library.files)
    editor.add_files(
        [
            replace(file, index=index, hashes=ImageHashes(f"hash{index}", f"hash{index}"))
            for index in range(start, start + count)
        ]
    )


def test_scan_stop_resume_sort_and_open(
    window, page, qtbot, qt_wait_until, working_directory, export_table
):
    album = write_album(working_directory / "photos", 12)
    write_image(album / "<b>x.jpg", make_frame())
    (album / "empty.jpg").touch()
    editor = page.editor
    window.open_source(str(album))
    qt_wait_until(lambda: page.is_busy)
    qtbot.mouseClick(page.stop_button, LEFT_BUTTON)
    qt_wait_until(lambda: page.stop_button.text() == "Resume" and page.stop_button.isVisible())
    assert len(get_column(editor, "File")) < 26
    qtbot.mouseClick(page.stop_button, LEFT_BUTTON)
    qt_wait_until(lambda: not page.is_busy)
    assert page.status_label.text() == "14 of 14 images \u00b7 24 faces \u00b7 1 failed"
    assert get_column(editor, "File")[-2:] == ["<b>x.jpg", "empty.jpg"]

    qtbot.mouseClick(editor.filter_bar.table_button, LEFT_BUTTON)
    header = editor.browser.table.horizontalHeader()
    age_heading_position = QPoint(header.sectionViewportPosition(HEADINGS.index("Age")) + 20, 8)
    for _ in range(2):
        qtbot.mouseClick(header.viewport(), LEFT_BUTTON, pos=age_heading_position)
    ages = [int(age) for age in get_column(editor, "Age")[:24]]
    assert ages == sorted(ages, reverse=True) != sorted(ages)
    assert editor.filter_bar.sort_combo.currentText() == "Oldest first"
    assert len(editor.browser.get_selected_entries()) == 1
    qt_wait_until(lambda: editor.browser.model.index(0, 0).data(Qt.ItemDataRole.DecorationRole))
    assert len(export_table(working_directory / "out.csv")) == 26

    click_button(editor.face_panel, "Open")
    qt_wait_until(lambda: has_two_faces(window))
    qtbot.mouseClick(window.viewer.back_button, LEFT_BUTTON)
    assert page.isVisible()


def test_videos_are_included_on_request(
    window, page, qt_wait_until, working_directory, video_path, export_table
):
    shutil.copy(video_path, "a.mp4")
    editor = page.editor
    window.open_source(str(working_directory))
    qt_wait_until(lambda: "no supported files" in get_banner_text(window))
    window.state.dismiss_notification()
    window.source_menu.include_videos_action.trigger()
    qt_wait_until(lambda: not page.is_busy)
    assert page.status_label.text() == "1 of 1 files \u00b7 2 faces \u00b7 0 failed"
    assert get_column(editor, "File") == ["a.mp4"] * 2
    qt_wait_until(lambda: get_current_thumbnail(editor))
    assert "cannot be corrected" in editor.face_panel.details_label.text()
    assert len(export_table(working_directory / "out.csv")) == 60
    click_button(editor.face_panel, "Open")
    qt_wait_until(lambda: has_two_faces(window) and window.viewer.playback_bar.isVisible())


@pytest.mark.parametrize("view_keys", ["", "g"], ids=["grid", "table"])
def test_keyboard_corrections_and_undo(window, editor, press_keys, view_keys):
    press_keys(*view_keys, "m", "3", "4", Qt.Key.Key_Return, "x", Qt.Key.Key_Right, "c")
    assert editor.browser.table.isVisible() == bool(view_keys)
    prediction = editor.browser.current_entry.prediction
    assert get_corrections(editor)[:3] == [
        Correction("male", 34),
        Correction(not_a_face=True),
        Correction(prediction.gender, prediction.age),
    ]
    assert get_column(editor, "Status")[:2] == ["gender and age corrected", "not a face"]
    assert get_model_id(window) == "mga-mobile"  # Digits did not trigger the model shortcuts.

    press_keys("z", "z", "z", modifier=CONTROL)  # The two digits are one undo step.
    assert get_corrections(editor) == [Correction("male")] + [Correction()] * 5
    assert editor.face_panel.position_label.text() == "1 of 6"
    assert editor.face_panel.caption_label.text().startswith("Male")
    press_keys("z", modifier=CONTROL | Qt.KeyboardModifier.ShiftModifier)
    assert editor.face_panel.caption_label.text() == "Male, 34"
    press_keys("r")
    assert not any(get_corrections(editor))


def test_mouse_corrections_with_multiple_selection(editor, press_keys):
    press_keys("a", modifier=CONTROL)
    click_button(editor.face_panel, "Uncertain (U)")
    assert get_corrections(editor) == [Correction("uncertain")] * 6
    click_button(editor.face_panel, "Undo")
    click_button(editor.face_panel, "\u2192")
    editor.face_panel.age_spin_box.stepUp()
    expected_age = editor.browser.current_entry.prediction.age + 1
    assert get_corrections(editor)[:3] == [Correction(), Correction(age=expected_age), Correction()]


def test_bulk_correction_does_not_block_window(
    page, editor, press_keys, qt_wait_until, monkeypatch
):
    write_edits = CorrectionDatabase.write_edits
    may_write = threading.Event()

    def write_edits_when_allowed(database, edits):
        assert may_write.wait(TIMEOUT_MS / 1000)
        write_edits(database, edits)

    monkeypatch.setattr(CorrectionDatabase, "write_edits", write_edits_when_allowed)
    add_synthetic_files(editor, 997)
    press_keys("a", modifier=CONTROL)
    press_keys("u", Qt.Key.Key_Right, "m")  # All are handled while the first write is blocked.
    assert page.status_label.text() == "Updating corrections\u2026"
    assert editor.face_panel.position_label.text() == "2 of 2,000"
    may_write.set()
    qt_wait_until(lambda: not page.is_busy)
    assert page.summary_panel.corrected_count_label.text() == "2,000"
    assert [correction.gender for correction in get_corrections(editor)[:2]] == [
        "uncertain",
        "male",
    ]


def test_closing_saves_queued_corrections(window, editor, press_keys):
    add_synthetic_files(editor, 200)
    press_keys("a", modifier=CONTROL)
    press_keys("u", "7")
    window.close()
    window.join()
    store = CorrectionStore()
    store.refresh()
    assert list(store.get_corrections("hash200").values()) == [Correction("uncertain", 7)] * 2


def test_filters_and_summary_follow_corrections(window, page, editor, press_keys):
    window.window_actions.panels["audience"].trigger()
    summary_panel = page.summary_panel
    assert summary_panel.isVisible()
    assert not window.audience_panel.isVisible()
    press_keys("u", "7", Qt.Key.Key_Right, "x")
    assert summary_panel.face_count_label.text() == "5"
    assert summary_panel.corrected_count_label.text() == "1"
    assert [summary_panel.table.item(0, column).text() for column in (3, 4)] == ["1", "1"]

    choose_item(editor.filter_bar.gender_combo, "Uncertain")
    choose_item(editor.filter_bar.age_combo, "0\u201312")
    assert get_column(editor, "Age") == ["7"]
    press_keys("f")
    assert get_column(editor, "Gender") == ["female"]  # It stays listed until the next query.
    choose_item(editor.filter_bar.status_combo, "Low confidence")
    assert editor.face_panel.position_label.text() == "No matches"
    press_keys("m", "5", "x", "c", "o", Qt.Key.Key_Right)
    assert get_corrections(editor)[0] == Correction("female", 7)


def test_preview_highlights_clicked_face(editor, qtbot, qt_wait_until):
    preview = editor.face_panel.preview
    first_entry, second_entry = editor.browser.model.entries[:2]

    def measure_lightness(entry):
        center = preview.get_face_rect(entry).center() * preview.devicePixelRatio()
        return preview.grab().toImage().pixelColor(center.toPoint()).lightness()

    qt_wait_until(lambda: preview.pixmap)
    first_lightness = measure_lightness(first_entry)
    second_lightness = measure_lightness(second_entry)
    second_center = preview.get_face_rect(second_entry).center().toPoint()
    qtbot.mouseClick(preview, LEFT_BUTTON, pos=second_center)
    assert editor.browser.current_entry is second_entry
    assert measure_lightness(first_entry) < first_lightness
    assert measure_lightness(second_entry) > second_lightness


def test_model_switch_keeps_corrections_and_replaces_rows(
    run_cli, window, page, editor, press_keys, qt_wait_until, album, export_table
):
    press_keys("m")
    window.state.session.use_model("tiny")
    qt_wait_until(lambda: get_model_id(window) == "tiny")
    assert {file.result.model for file in editor.library.files} <= {"tiny"}
    qt_wait_until(lambda: not page.is_busy)
    window_table_path = album.with_name("window.csv")
    cli_table_path = album.with_name("cli.csv")
    assert export_table(window_table_path)[0]["corrected"] == "gender"
    run_cli("analyze", album, "--model", "tiny", "--out", cli_table_path)
    assert window_table_path.read_bytes() == cli_table_path.read_bytes()
    press_keys("z", modifier=CONTROL)
    assert not any(get_corrections(editor))


def test_windows_share_corrections(
    window, editor, press_keys, open_collection, qt_wait_until, album
):
    press_keys("m")
    with closing_window(open_window()) as second_window:
        assert get_corrections(open_collection(second_window, album))[0] == Correction("male")
        press_keys("9")
    window.activateWindow()
    qt_wait_until(lambda: editor.face_panel.caption_label.text() == "Male, 9")


def test_save_failure_is_reported(window, editor, press_keys, qt_wait_until):
    get_database_path().mkdir(parents=True)
    press_keys("m")
    qt_wait_until(lambda: "corrections.sqlite3" in get_banner_text(window))
    assert not any(get_corrections(editor))


def test_sidecar_export_prompts_and_reports_errors(
    window, page, editor, press_keys, qt_wait_until, album
):
    (album / "01.xmp").write_text("invalid")
    press_keys("m")
    page.export_button.sidecars_action.trigger()
    assert len(list(album.glob("*.xmp"))) == 1
    click_button(window.findChild(QMessageBox), "Lightroom: a.xmp")
    qt_wait_until(lambda: get_banner_text(window))
    assert "Sidecars saved: 2. " in get_banner_text(window)
    assert "01.xmp was not updated" in get_banner_text(window)
    assert "<agecam:Corrected>gender<" in (album / "00.xmp").read_text("utf-8")
    assert (album / "01.xmp").read_text() == "invalid"


def test_thumbnails_are_lazy_and_never_stored(
    window, open_collection, qt_wait_until, working_directory, home_directory, monkeypatch
):
    def measure_home_size():
        return sum(path.stat().st_size for path in home_directory.rglob("*") if path.is_file())

    write_image(working_directory / "a.jpg", make_frame((COLLINS, 170, 130, 90)))
    editor = open_collection(window, working_directory)
    qt_wait_until(lambda: get_current_thumbnail(editor))
    home_size = measure_home_size()
    crop_thumbnail = thumbnails.crop_thumbnail
    cropped_boxes = []

    def record_crop(frame, box):
        cropped_boxes.append(box)
        return crop_thumbnail(frame, box)

    monkeypatch.setattr(thumbnails, "crop_thumbnail", record_crop)
    add_synthetic_files(editor, 49_999)
    editor.browser.select_row(49_999)
    qt_wait_until(lambda: get_current_thumbnail(editor))
    assert 0 < len(cropped_boxes) < 200
    assert measure_home_size() == home_size < 64_000
    assert [path.name for path in working_directory.iterdir()] == ["a.jpg"]


def test_deleted_image_can_be_corrected(editor, press_keys, qt_wait_until, album):
    qt_wait_until(lambda: get_current_thumbnail(editor) and not editor.findChildren(Worker))
    shutil.rmtree(album)
    editor.image_provider.clear()
    press_keys(Qt.Key.Key_End, "m")
    qt_wait_until(lambda: get_current_thumbnail(editor) is not None)
    assert get_current_thumbnail(editor).isNull()
    assert get_corrections(editor)[-1] == Correction("male")


def test_closing_does_not_wait_for_inference(window, page, qt_wait_until, album, monkeypatch):
    process_stills = Pipeline.process_stills
    has_started = threading.Event()
    may_continue = threading.Event()

    def process_when_allowed(pipeline, frames, **options):
        has_started.set()
        may_continue.wait(TIMEOUT_MS / 1000)
        return process_stills(pipeline, frames, **options)

    monkeypatch.setattr(Pipeline, "process_stills", process_when_allowed)
    window.open_source(str(album))
    qt_wait_until(has_started.is_set)
    window.close()
    (scan_worker,) = (worker for worker in page.findChildren(Worker) if worker.is_running)
    assert scan_worker.is_canceled
    may_continue.set()
