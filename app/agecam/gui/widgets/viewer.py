"""The window's central area: the start page, the video, the comparison or a collection."""

from urllib.parse import urlsplit

from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QGridLayout, QMenu, QStackedWidget, QWidget

from agecam.gui.actions import WindowActions
from agecam.gui.collection.page import CollectionPage
from agecam.gui.comparison_controller import ComparisonController
from agecam.gui.provisional_labels import ProvisionalLabeler
from agecam.gui.state import STARTING_PHASES, WindowState
from agecam.gui.widgets.banner import NotificationBanner
from agecam.gui.widgets.comparison_grid import ComparisonGrid
from agecam.gui.widgets.factories import create_button, create_hbox, create_label, create_vbox
from agecam.gui.widgets.full_screen_controls import FullScreenControls
from agecam.gui.widgets.playback_bar import PlaybackBar
from agecam.gui.widgets.source_menu import SourceMenu
from agecam.gui.widgets.start_page import StartPage
from agecam.gui.widgets.video_view import VideoView
from agecam.runners.batch_config import BatchConfig
from agecam.runners.messages import Notification, Preview

_MIN_SIZE_WH = (320, 200)
_OVERLAY_MARGIN = 12
_AREA_SELECTION_HINT = (
    "Drag a rectangle, or move it with the arrow keys, resize it with Shift, and press Enter."
)


class Viewer(QWidget):
    """Stacks the pages, and floats badges and controls over them."""

    def __init__(
        self,
        state: WindowState,
        actions: WindowActions,
        source_menu: SourceMenu,
        comparison_controller: ComparisonController,
    ) -> None:
        """Create the pages."""
        super().__init__()
        self._state = state
        self._actions = actions
        self._directory_config: BatchConfig | None = None
        self._provisional_labeler = ProvisionalLabeler(self, state)

        self.start_page = StartPage(source_menu)
        self.video_view = VideoView(state)
        self.video_view.setMinimumSize(*_MIN_SIZE_WH)
        self.comparison_grid = ComparisonGrid(state, comparison_controller)
        self.collection_page = CollectionPage()
        self.blur_cover = _create_blur_cover(state)
        self._pages = QStackedWidget()
        for page in (
            self.start_page,
            self.video_view,
            self.comparison_grid,
            self.collection_page,
            self.blur_cover,
        ):
            self._pages.addWidget(page)

        self.banner = NotificationBanner(state)
        self.playback_bar = PlaybackBar(state, actions)
        self.output_badge = create_label(style="alert")
        self.fps_overlay = create_label(style="videoLabel")
        self.back_button = create_button("Cancel", state.close_source)
        self.full_screen_controls = FullScreenControls(state, actions)
        self._create_layout()

        self.video_view.painted.connect(state.performance.record_paint)
        self.video_view.context_menu_requested.connect(self._show_context_menu)
        self.comparison_grid.context_menu_requested.connect(self._show_context_menu)
        self.collection_page.notification_posted.connect(state.show_notification)
        self.collection_page.open_requested.connect(state.open_directory_file)

    def show_preview(self, preview: Preview) -> None:
        """Display the state's new preview."""
        self.video_view.show_preview(preview, self._provisional_labeler.get_faces(preview))
        self.comparison_grid.show_preview(preview)
        playback = self._state.playback
        if playback and self._state.source_type == "video":
            for bar in (self.playback_bar, self.full_screen_controls.playback_bar):
                bar.set_position(preview.result.time or 0.0, playback.duration_seconds)

    def start_area_selection(self) -> None:
        """Let the user mark the counting area on the video."""
        self._state.show_notification(Notification(_AREA_SELECTION_HINT, is_error=False))
        self.video_view.start_area_selection()

    def update_fps_overlay(self) -> None:
        """Display the latest performance sample over the video, if that is enabled."""
        state = self._state
        is_enabled = state.settings.show_fps_overlay and state.phase == "playing"
        self.fps_overlay.setText(state.performance.format_summary() if is_enabled else "")
        self.fps_overlay.setVisible(bool(self.fps_overlay.text()))

    def update_from_state(self) -> None:
        """Update from the window's state."""
        state = self._state
        self.banner.update_from_state()
        self.full_screen_controls.update_from_state()
        self._update_video()
        self._update_collection()
        self._show_page(self._select_page())
        self.update_fps_overlay()
        self.playback_bar.setVisible(state.source_type == "video" and not state.full_screen)
        self.output_badge.setText(_format_output_badge(state))
        self.output_badge.setVisible(bool(self.output_badge.text()))

        is_directory_file = state.directory_source is not None and not state.is_directory
        is_waiting = state.phase in (*STARTING_PHASES, "reconnecting")
        self.back_button.setText("Back to the directory" if is_directory_file else "Cancel")
        self.back_button.setVisible(is_waiting or is_directory_file)

    def _create_layout(self) -> None:
        top_row = create_hbox()
        top_row.addWidget(self.output_badge, alignment=Qt.AlignmentFlag.AlignTop)
        top_row.addStretch()
        top_row.addWidget(self.fps_overlay, alignment=Qt.AlignmentFlag.AlignTop)
        overlay_layout = create_vbox(
            top_row,
            None,
            create_hbox(None, self.back_button, None),
            create_hbox(None, self.full_screen_controls, None),
        )
        overlay_layout.setContentsMargins(*[_OVERLAY_MARGIN] * 4)
        overlay_layout.setSpacing(_OVERLAY_MARGIN)

        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(0)
        grid.addWidget(self.banner, 0, 0)
        grid.addWidget(self._pages, 1, 0)
        grid.addLayout(overlay_layout, 1, 0)  # Sharing a cell places these over the pages.
        grid.addWidget(self.playback_bar, 2, 0)
        grid.setRowStretch(1, 1)

    def _select_page(self) -> QWidget:
        state = self._state
        if state.is_directory:
            return self.blur_cover if state.settings.blur else self.collection_page
        if state.playback is None:
            return self.start_page
        return self.comparison_grid if self.comparison_grid.tiles else self.video_view

    def _show_page(self, page: QWidget) -> None:
        if page is not self._pages.currentWidget():
            self._pages.setCurrentWidget(page)
            if page is self.video_view:
                page.setFocus()  # Otherwise a focused button would receive the Space key.

    def _update_video(self) -> None:
        state = self._state
        if state.preview is None:
            self.video_view.show_preview(None)
            self.comparison_grid.show_preview(None)
        playback = state.playback
        expects_frames = bool(playback and playback.is_live and playback.phase == "playing")
        for view in (self.video_view, *self.comparison_grid.tiles):
            view.set_status(_format_caption(state), expects_frames)
            view.update()

    def _update_collection(self) -> None:
        config = self._state.directory_config
        if config is self._directory_config:
            return
        self._directory_config = config
        if config:
            self.collection_page.open_directory(config)
        else:
            self.collection_page.shut_down()

    def _show_context_menu(self, global_position: QPoint, track_id: int | None) -> None:
        actions = self._actions
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        if track_id is not None:
            menu.addAction(f"Select face {track_id}", lambda: self._state.select_track(track_id))
            keep_action = menu.addAction(
                f"Keep face {track_id} visible", lambda: self._state.toggle_track_kept(track_id)
            )
            keep_action.setCheckable(True)
            keep_action.setChecked(track_id in self._state.kept_track_ids)
            keep_action.setEnabled(self._state.settings.blur)
            menu.addSeparator()
        menu.addActions([actions.blur, actions.fps_overlay, actions.snapshot, actions.full_screen])
        menu.popup(global_position)


def _create_blur_cover(state: WindowState) -> QWidget:
    """Create the page that replaces a collection while blur is on."""
    message_label = create_label("A collection shows faces, so it is hidden while blur is on.")
    button = create_button("Turn blur off", lambda: state.update_settings(blur=False))
    cover = QWidget()
    rows = [create_hbox(None, widget, None) for widget in (message_label, button)]
    cover.setLayout(create_vbox(None, *rows, None))
    return cover


def _format_caption(state: WindowState) -> str:
    """Return the text that explains why the source delivers no frames, or ""."""
    cause = state.playback.cause if state.playback else ""
    cause = cause[:1].upper() + cause[1:]
    match state.phase:
        case "opening":
            return f"Opening {state.display_name}\u2026"
        case "waiting":
            return f"Waiting for {state.display_name}\u2026\n{cause}."
        case "reconnecting":
            return f"{cause}. Reconnecting\u2026"
        case "failed":
            return "Stopped"
    return ""


def _format_output_badge(state: WindowState) -> str:
    """Return one line for each output that is active."""
    outputs = state.outputs
    lines = []
    if outputs.recording_path:
        lines.append(f"Recording to {outputs.recording_path.name}")
    if outputs.visit_log_path:
        log = state.visit_logging.log
        prefix = f"{log.name}: logging" if log and log.name else "Logging"
        lines.append(f"{prefix} visits to {outputs.visit_log_path.name}")
    if outputs.server_url:
        lines.append(f"Serving on {urlsplit(outputs.server_url).netloc}")  # Without the token.
    if outputs.is_publishing:
        lines.append("Publishing to MQTT")
    if state.kept_track_ids:
        lines.append(f"Faces kept visible: {len(state.kept_track_ids)}")
    return "\n".join(f"\u25cf {line}" for line in lines)
