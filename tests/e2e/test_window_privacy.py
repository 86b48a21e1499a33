"""While blur is on, the window reveals only the faces that the user keeps visible."""

import numpy as np
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QContextMenuEvent
from PySide6.QtWidgets import QLabel, QMenu

from agecam.core.transforms import downscale_image
from agecam.gui.dialogs.export import ExportDialog
from tests.helpers.face_visibility import FACE_CENTERS, find_visible_faces
from tests.helpers.media import read_frames, write_image
from tests.helpers.scenes import make_frame, make_two_face_frame
from tests.helpers.window import (
    LEFT_BUTTON,
    click_button,
    get_banner_text,
    has_two_faces,
    map_frame_to_view,
    open_two_face_image,
    stub_save_dialog,
    wait_for_session,
)


def find_visible_images(panel):
    labels = panel.findChildren(QLabel)
    return [label for label in labels if label.isVisible() and not label.pixmap().isNull()]


def test_blur_hides_inspector_images(window, qt_wait_until, tmp_path):
    panel = window.inspector_panel
    open_two_face_image(window, qt_wait_until, tmp_path)
    window.window_actions.next_face.trigger()
    panel.advanced_button.click()
    qt_wait_until(lambda: len(find_visible_images(panel)) == 3)
    window.window_actions.blur.trigger()
    assert find_visible_images(panel) == []

    qt_wait_until(lambda: has_two_faces(window))
    window.window_actions.next_face.trigger()
    qt_wait_until(lambda: panel.inspection)
    assert panel.model_table.isVisible()
    assert find_visible_images(panel) == []


def test_blur_discards_frame_of_disconnected_stream(window, qt_wait_until, mjpeg_server):
    window.open_source(mjpeg_server.url)
    window.window_actions.panels["compare"].trigger()
    qt_wait_until(lambda: has_two_faces(window))
    mjpeg_server.mode = 500
    qt_wait_until(lambda: window.state.phase == "reconnecting")
    unblurred_preview = window.state.preview
    window.window_actions.blur.trigger()
    views = (window.viewer.video_view, *window.viewer.comparison_grid.tiles)
    assert [view.preview for view in views] == [None] * 5
    assert not window.state.accept_preview(unblurred_preview)


def test_blur_and_keep_menu_apply_to_comparison_tiles(window, qt_wait_until, tmp_path):
    window.window_actions.blur.trigger()
    open_two_face_image(window, qt_wait_until, tmp_path)
    window.window_actions.panels["compare"].trigger()
    tiles = window.viewer.comparison_grid.tiles
    assert len(tiles) == 4
    for tile in tiles:
        tile_size_wh = tile.preview.image.shape[1::-1]
        blurred_image = downscale_image(window.state.preview.image, tile_size_wh)
        assert np.array_equal(tile.preview.image, blurred_image)
    assert find_visible_faces(window.state.preview.image) == []

    qt_wait_until(lambda: len(tiles[1].preview.result.faces) == 2)
    face_position = tiles[1].get_frame_transform().map(QPoint(*FACE_CENTERS["right"]))
    tiles[1].contextMenuEvent(
        QContextMenuEvent(QContextMenuEvent.Reason.Mouse, face_position, face_position)
    )
    menu = window.viewer.findChild(QMenu, options=Qt.FindChildOption.FindDirectChildrenOnly)
    next(action for action in menu.actions() if action.text().startswith("Keep")).trigger()
    menu.close()
    qt_wait_until(lambda: find_visible_faces(window.state.preview.image) == ["right"])


def test_blur_hides_collection(window, tmp_path):
    write_image(tmp_path / "a.jpg", make_two_face_frame())
    window.window_actions.blur.trigger()
    window.open_source(str(tmp_path))
    assert not window.viewer.collection_page.isVisible()
    click_button(window.viewer.blur_cover, "Turn blur off")
    assert window.viewer.collection_page.isVisible()


def test_blur_hides_landmarks_and_applies_to_export(window, video_path):
    window.open_source(str(video_path))
    window.window_actions.landmarks.trigger()
    window.window_actions.blur.trigger()
    assert not window.state.settings.overlay_style.show_landmarks
    window.window_actions.export_video.trigger()
    blur_checkbox = window.findChild(ExportDialog).blur_checkbox
    assert blur_checkbox.isChecked()
    assert not blur_checkbox.isEnabled()


def test_only_keep_action_unblurs_face(
    window, qtbot, qt_wait_until, mjpeg_server, monkeypatch, tmp_path
):
    view = window.viewer.video_view
    window.window_actions.blur.trigger()
    window.open_source(mjpeg_server.url)
    qt_wait_until(lambda: has_two_faces(window))
    qtbot.mouseClick(view, LEFT_BUTTON, pos=map_frame_to_view(window, *FACE_CENTERS["left"]))
    qt_wait_until(lambda: window.inspector_panel.inspection)
    assert find_visible_faces(view.preview.image) == []

    window.inspector_panel.keep_checkbox.click()
    qt_wait_until(lambda: find_visible_faces(view.preview.image) == ["left"])
    assert window.inspector_panel.keep_checkbox.isChecked()
    assert "kept visible: 1" in window.viewer.output_badge.text()
    snapshot_path = stub_save_dialog(monkeypatch, tmp_path / "a.png")
    window.window_actions.snapshot.trigger()
    qt_wait_until(lambda: "Saved" in get_banner_text(window))
    assert find_visible_faces(read_frames(snapshot_path)[0]) == ["left"]

    window.window_actions.keep_visible.trigger()
    qt_wait_until(lambda: find_visible_faces(view.preview.image) == [])


def test_exemption_ends_when_face_leaves(window, qt_wait_until, mjpeg_server):
    view = window.viewer.video_view
    window.window_actions.blur.trigger()
    window.open_source(mjpeg_server.url)
    qt_wait_until(lambda: has_two_faces(window))
    window.window_actions.next_face.trigger()
    window.window_actions.keep_visible.trigger()
    qt_wait_until(lambda: window.state.kept_track_ids)

    mjpeg_server.set_image(make_frame())
    qt_wait_until(lambda: not view.preview.result.faces)
    mjpeg_server.set_image(make_two_face_frame())
    qt_wait_until(lambda: has_two_faces(window))
    wait_for_session(window, qt_wait_until)
    assert find_visible_faces(view.preview.image) == []
    assert not window.window_actions.keep_visible.isChecked()
