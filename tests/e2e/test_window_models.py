"""Switching, inspecting and comparing models in the real window."""

import shutil
import threading

import pytest
from PySide6.QtWidgets import QMenu

from agecam.annotators.label_text import format_label
from agecam.classification import track_classifier
from agecam.classification.model import AgeGenderModel
from agecam.gui.application import open_window
from agecam.gui.settings import Settings
from agecam.gui.widgets.factories import NO_VALUE
from agecam.inference import cuda, registry
from agecam.inference.runtime import InferenceRuntime
from tests.helpers.cli import read_rows
from tests.helpers.waiting import TIMEOUT_MS
from tests.helpers.window import (
    LEFT_BUTTON,
    close_window,
    closing_window,
    get_banner_text,
    get_displayed_result,
    get_model_id,
    has_two_faces,
    map_frame_to_view,
    open_two_face_image,
    read_table,
    wait_for_session,
)


def has_all_labels(compare_panel, model_count):
    rows = read_table(compare_panel.table)
    return len(rows) == model_count and all(row[1] != NO_VALUE for row in rows)


@pytest.mark.parametrize("has_gpu", [False, True])
def test_cuda_hint_appears_only_with_gpu(qt_wait_until, monkeypatch, has_gpu):
    driver_error = None if has_gpu else "no NVIDIA driver is installed"
    monkeypatch.setattr(cuda, "get_cuda_unavailable_reason", lambda: driver_error)
    monkeypatch.setattr(InferenceRuntime, "_probe_cuda", lambda _: "its libraries are missing")
    with closing_window(open_window()) as window:
        qt_wait_until(lambda: window.state.active_model)
        expected_hint = "The GPU is not used: its libraries are missing." if has_gpu else ""
        assert window.models_panel.device_hint.text() == expected_hint
        assert window.status_bar.summary_label.text() == "CPU"
        assert get_banner_text(window) == ""


def test_model_picker_lists_purposes_and_user_titles(window, qt_wait_until, tmp_path):
    picker = window.toolbar.model_picker
    user_model_path = shutil.copy(registry.resolve_model_path("tiny"), tmp_path / "mine.onnx")
    window.state.session.add_model(user_model_path)
    wait_for_session(window, qt_wait_until)
    assert [picker.itemText(index) for index in range(picker.count())] == [
        "Most accurate (mga-large): download\u2026",
        "Balanced (mga-mobile)",
        "Free for business (mga-mobile-open)",
        "Smallest (tiny)",
        "As published (mga)",
        f"{window.state.active_model.model.metadata.title} (mine)",
    ]

    picker.setCurrentIndex(0)
    picker.activated.emit(0)
    assert window.models_panel.download_widgets[0].download_button.isVisible()
    assert picker.currentText().endswith("(mine)")


def test_model_cards_show_license_speed_and_details(window, qtbot, qt_wait_until):
    window.window_actions.panels["models"].trigger()
    cards = window.models_panel.cards
    tiny_card = cards[registry.resolve_model_path("tiny")]
    commercial_card = cards[registry.resolve_model_path(registry.COMMERCIAL_MODEL_ID)]
    assert tiny_card.license_badge.text() == "Research only"
    assert commercial_card.license_badge.text() == "Commercial use"
    qt_wait_until(lambda: tiny_card.speed_meter.value_label.text().endswith(" ms"))

    assert not tiny_card.details_label.isVisible()
    tiny_card.details_button.click()
    assert tiny_card.details_label.isVisible()

    qtbot.mouseClick(tiny_card, LEFT_BUTTON)
    qt_wait_until(lambda: window.toolbar.model_picker.currentText() == "Smallest (tiny)")
    assert [card for card in cards.values() if card.radio_button.isChecked()] == [tiny_card]


def test_model_menu_switches_model(window, qt_wait_until):
    (menu,) = (menu for menu in window.findChildren(QMenu) if menu.title() == "&Model")
    menu.aboutToShow.emit()
    next(action for action in menu.actions() if action.text() == "Smallest (tiny)").trigger()
    qt_wait_until(lambda: get_model_id(window) == "tiny")


def test_model_switches_during_playback_and_persists(window, qt_wait_until):
    window.open_source("demo")
    for _ in registry.list_model_paths():
        previous_id = get_model_id(window)
        window.window_actions.next_model.trigger()
        qt_wait_until(lambda previous_id=previous_id: get_model_id(window) != previous_id)
        qt_wait_until(
            lambda: (
                has_two_faces(window) and get_displayed_result(window).model == get_model_id(window)
            )
        )
    window.state.session.use_model("tiny")
    qt_wait_until(lambda: get_model_id(window) == "tiny")
    close_window(window)
    assert Settings.load()[0].model == "tiny"


def test_invalid_model_is_reported_and_playback_continues(window, qt_wait_until, tmp_path):
    (tmp_path / "bad.onnx").write_bytes(b"x")
    window.open_source("demo")
    window.state.session.add_model(tmp_path / "bad.onnx")
    qt_wait_until(lambda: "bad.onnx" in get_banner_text(window) and has_two_faces(window))
    assert get_displayed_result(window).model == get_model_id(window) == registry.DEFAULT_MODEL


def test_inspect_clicked_face_with_added_model(window, qtbot, qt_wait_until, tmp_path):
    window.state.session.add_model(registry.resolve_model_path("mga"))
    qt_wait_until(lambda: get_model_id(window) == "mga-2")
    open_two_face_image(window, qt_wait_until, tmp_path)
    qtbot.mouseClick(window.viewer.video_view, LEFT_BUTTON, pos=map_frame_to_view(window, 460, 140))
    panel = window.inspector_panel
    qt_wait_until(lambda: panel.inspection)

    diagnostics = panel.inspection.diagnostics[0]
    assert diagnostics.label.age == get_displayed_result(window).faces[1].age
    assert diagnostics.outputs["used_landmarks"].sum() == 39
    assert panel.model_table.rowCount() == len(registry.list_model_paths())
    assert not panel.expert_table.isVisible()
    panel.advanced_button.click()
    assert panel.expert_table.isVisible()
    assert panel.expert_table.rowCount() == 3


@pytest.mark.parametrize("is_deleted", [True, False], ids=["deleted", "damaged"])
def test_inspect_skips_unusable_model_file(window, qt_wait_until, mjpeg_server, is_deleted):
    bundled_model_count = len(registry.list_model_paths())
    window.state.session.add_model(registry.resolve_model_path("tiny"))
    window.state.session.use_model(registry.DEFAULT_MODEL)
    wait_for_session(window, qt_wait_until)
    added_path = registry.resolve_model_path("tiny-2")
    if is_deleted:
        added_path.unlink()
    else:
        added_path.write_bytes(b"x")

    window.open_source(mjpeg_server.url)
    qt_wait_until(lambda: has_two_faces(window))
    window.window_actions.next_face.trigger()
    qt_wait_until(lambda: window.inspector_panel.inspection)
    frame_index = get_displayed_result(window).frame
    qt_wait_until(lambda: get_displayed_result(window).frame > frame_index)
    assert len(window.inspector_panel.inspection.diagnostics) == bundled_model_count
    if is_deleted:
        assert get_banner_text(window) == ""
        window.state.session.use_model("tiny")
        qt_wait_until(lambda: window.toolbar.model_picker.findData(str(added_path)) == -1)
    else:
        assert "tiny-2" in get_banner_text(window)


def test_compare_shows_each_model_on_same_tracks(window, qt_wait_until, mjpeg_server):
    window.open_source(mjpeg_server.url)
    window.window_actions.panels["compare"].trigger()
    panel = window.compare_panel
    tiles = window.viewer.comparison_grid.tiles
    qt_wait_until(lambda: has_all_labels(panel, 4))
    qt_wait_until(lambda: all(len(tile.preview.result.faces) == 2 for tile in tiles))

    qt_wait_until(lambda: has_two_faces(window))
    expected_track_ids = {face.track for face in get_displayed_result(window).faces}
    for tile, (model_id, _, ms_per_face, _) in zip(tiles, read_table(panel.table), strict=True):
        assert tile.isVisible()
        assert tile.preview.result.model == model_id
        assert {face.track for face in tile.preview.result.faces} == expected_track_ids
        assert float(ms_per_face) > 0
    assert panel.gender_disagreement_label.text().endswith("%")

    window.window_actions.panels["compare"].trigger()
    assert window.viewer.video_view.isVisible()
    assert window.comparison_controller.comparison is None


def test_compare_reports_error_against_entered_age(window, qtbot, qt_wait_until, tmp_path):
    open_two_face_image(window, qt_wait_until, tmp_path)
    window.window_actions.panels["compare"].trigger()
    panel = window.compare_panel
    qt_wait_until(lambda: has_all_labels(panel, 4))
    qtbot.keyClicks(panel.age_input, "40")
    panel.gender_combo.setCurrentText("Female")
    face = get_displayed_result(window).faces[0]
    model_id, label_text, _, error_text = read_table(panel.table)[0]
    assert model_id == get_model_id(window)
    assert label_text == format_label(face)
    assert error_text.startswith(f"{face.age - 40:+d} y ")

    window.state.select_track(face.track + 1)
    assert window.state.panel == "compare"
    assert read_table(panel.table)[0][3] == NO_VALUE
    window.state.select_track(face.track)
    assert panel.age_input.text() == "40"


def test_compare_requires_two_models(window, qt_wait_until, tmp_path):
    open_two_face_image(window, qt_wait_until, tmp_path)
    window.window_actions.panels["compare"].trigger()
    for checkbox in window.compare_panel.model_checkboxes.values():
        checkbox.click()
    qt_wait_until(lambda: has_all_labels(window.compare_panel, 2))
    assert len(window.viewer.comparison_grid.tiles) == 2
    assert Settings.load()[0].compared_models == ["tiny", "mga"]


def test_provisional_labels_are_displayed_but_not_logged(
    window, qt_wait_until, mjpeg_server, monkeypatch, tmp_path
):
    original_predict = AgeGenderModel.predict
    release_event = threading.Event()

    def block_selected_model(self, *arguments, **keywords):
        if self.info.id == "mga":
            release_event.wait(TIMEOUT_MS / 1000)
        return original_predict(self, *arguments, **keywords)

    window.state.session.use_model("mga")
    qt_wait_until(lambda: get_model_id(window) == "mga")
    monkeypatch.setattr(AgeGenderModel, "predict", block_selected_model)
    monkeypatch.setattr(track_classifier, "_MAX_FOREGROUND_MS", 0)
    view = window.viewer.video_view
    log_path = tmp_path / "visits.csv"
    try:
        window.open_source(mjpeg_server.url)
        window.state.start_log(log_path)
        qt_wait_until(lambda: len(view.provisional_faces) == 2 and view.preview.result.time > 2)
        assert view.preview.result.faces == ()
        window.state.visit_logging.stop()
        wait_for_session(window, qt_wait_until)
        assert read_rows(log_path) == []

        # A comparison of other models does not wait for the blocked one either.
        window.state.update_settings(compared_models=["tiny", registry.DEFAULT_MODEL])
        window.state.show_panel("compare")
        qt_wait_until(lambda: has_all_labels(window.compare_panel, 2))
    finally:
        release_event.set()
    qt_wait_until(lambda: has_two_faces(window) and not view.provisional_faces)
