"""The dialog in which the user reviews a video's blur before exporting it."""

from collections.abc import Callable
from typing import override

import numpy as np
from PySide6.QtCore import QSize, Qt, QTimer, Signal
from PySide6.QtGui import QAction, QKeySequence, QPixmap
from PySide6.QtWidgets import (
    QCheckBox,
    QDialog,
    QHBoxLayout,
    QPushButton,
    QSlider,
    QTabWidget,
    QToolButton,
    QWidget,
)

from agecam.annotators.blur_review import ReviewSegment
from agecam.core.errors import OutputError
from agecam.gui.blur_review.box_panel import BoxPanel
from agecam.gui.blur_review.frame_view import ReviewFrameView
from agecam.gui.blur_review.lists import MomentList, SegmentList
from agecam.gui.blur_review.renderer import RenderRequest, ReviewRenderer
from agecam.gui.blur_review.state import ReviewState, format_time
from agecam.gui.blur_review.video import ReviewedVideo
from agecam.gui.theme import set_icon
from agecam.gui.widgets.factories import (
    convert_to_qimage,
    create_button,
    create_hbox,
    create_label,
    create_tool_button,
    create_vbox,
)
from agecam.gui.workers import Worker

_PREFERRED_SIZE = QSize(1280, 720)
_MAX_SCREEN_FRACTION = 0.9
_TAB_WIDTH = 360  # pixels
_FACES_TAB_INDEX = 0
_BOXES_TAB_INDEX = 2

_FACES_HINT = (
    "Check the faces to keep visible. A track is split into parts wherever it could have passed "
    "to another person."
)
_MOMENTS_HINT = (
    "A face may be uncovered around these moments. Step through the frames, and add a box "
    "where the blur is missing."
)
_BOXES_HINT = (
    "Drag on the frame to blur a missed face. Choose Remove blur for something that is not a face."
)


class BlurReviewDialog(QDialog):
    """Previews the export frame by frame, and saves each choice as it is made.

    Attributes:
        state: The current frame and the choices.
    """

    export_requested = Signal()

    def __init__(self, parent: QWidget, video: ReviewedVideo) -> None:
        """Resume the saved review of `video`, which must have at least one frame."""
        super().__init__(parent)
        self.setWindowTitle("Review blur")
        self.state = ReviewState(video.review, video.review.load_selection(), self)
        self._renderer = ReviewRenderer(video)
        self._render_worker: Worker | None = None
        self._playback_timer = QTimer(self, timerType=Qt.TimerType.PreciseTimer)
        self._play_action = self._add_action("Play or pause", "Shift+Space", self._toggle_playback)

        self.frame_view = ReviewFrameView(self.state)
        self.segment_list = SegmentList(self.state)
        self.moment_list = MomentList(self.state)
        self.box_panel = BoxPanel(self.state)
        self.tabs = self._create_tabs()
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setMaximum(self.state.frame_count - 1)
        self.slider.setAccessibleName("Frame")
        self.position_label = create_label(style="muted")
        self.original_checkbox = QCheckBox("Show original (O)")
        self.status_label = create_label(style="muted", wrap=True)
        self.export_button = create_button("Export\u2026", self.export_requested.emit, primary=True)

        self._create_layout()
        self._add_shortcuts()
        self._connect_signals()
        self.resize(_PREFERRED_SIZE.boundedTo(self.screen().availableSize() * _MAX_SCREEN_FRACTION))
        self.segment_list.setFocus()
        self._show_position()
        self._show_selection_summary()

    @property
    def is_rendering(self) -> bool:
        """Whether the displayed frame is not yet up to date."""
        return self._render_worker is not None

    @override
    def done(self, result: int) -> None:
        """Close the dialog and the video file."""
        super().done(result)
        self._playback_timer.stop()
        if self._render_worker is not None:
            self._render_worker.finished.disconnect()  # It must not start another frame.
            self._render_worker.wait()
        self._renderer.close()

    def _create_tabs(self) -> QTabWidget:
        tabs = QTabWidget()
        tabs.setAccessibleName("Review lists")
        tabs.setFixedWidth(_TAB_WIDTH)
        for title, hint, content in (
            (f"&Faces ({self.segment_list.count()})", _FACES_HINT, self.segment_list),
            (f"&Moments ({self.moment_list.count()})", _MOMENTS_HINT, self.moment_list),
            ("&Boxes", _BOXES_HINT, self.box_panel),
        ):
            page = QWidget()
            page.setLayout(create_vbox(create_label(hint, "muted", wrap=True), content))
            tabs.addTab(page, title)
        return tabs

    def _create_layout(self) -> None:
        video_column = create_vbox(self.frame_view, self.slider, self._create_navigation_row())
        video_column.setStretchFactor(self.frame_view, 1)
        content_row = create_hbox(video_column, self.tabs)
        close_button = create_button("Close", self.reject)
        button_row = create_hbox(self.status_label, close_button, self.export_button)
        button_row.setStretchFactor(self.status_label, 1)
        layout = create_vbox(content_row, button_row)
        layout.setStretchFactor(content_row, 1)
        self.setLayout(layout)
        for button in self.findChildren(QPushButton):
            button.setAutoDefault(False)  # Enter confirms a spin box, and must do nothing else.

    def _create_navigation_row(self) -> QHBoxLayout:
        state = self.state

        def create_step_button(
            name: str, key: str, icon_name: str, on_trigger: Callable[[], object]
        ) -> QToolButton:
            action = self._add_action(name, key, on_trigger)
            set_icon(action, icon_name)
            return create_tool_button(action)

        def step_frames(count: int) -> None:
            state.seek_frame(state.frame_index + count)

        moments = self.moment_list
        set_icon(self._play_action, "play")
        return create_hbox(
            create_tool_button(self._play_action),
            create_step_button("Previous moment", "P", "skip-back", moments.seek_previous_moment),
            create_step_button("Previous frame", ",", "chevron-left", lambda: step_frames(-1)),
            create_step_button("Next frame", ".", "chevron-right", lambda: step_frames(1)),
            create_step_button("Next moment", "N", "skip-forward", moments.seek_next_moment),
            self.position_label,
            None,
            self.original_checkbox,
        )

    def _add_shortcuts(self) -> None:
        self._add_action("Show original", "O", self.original_checkbox.toggle)
        self._add_action("Add box", "B", self.box_panel.add_box)
        self._add_action("Start box here", "S", self.box_panel.start_box_here)
        self._add_action("End box here", "E", self.box_panel.end_box_here)
        self._add_action("Delete box", "Del", self._delete_listed_box)
        self._add_action("Export", "Ctrl+E", self.export_button.click)

    def _add_action(self, name: str, key: str, on_trigger: Callable[[], object]) -> QAction:
        action = QAction(name, self)
        action.setShortcut(QKeySequence(key))
        action.setToolTip(f"{name} ({key})")
        action.triggered.connect(lambda: on_trigger())
        self.addAction(action)
        return action

    def _connect_signals(self) -> None:
        self._playback_timer.timeout.connect(self._advance_playback)
        self.slider.valueChanged.connect(self.state.seek_frame)
        self.original_checkbox.toggled.connect(self._start_rendering)
        self.frame_view.face_clicked.connect(self._show_segment)
        self.state.frame_changed.connect(self._show_position)
        self.state.selection_changed.connect(self._save_selection)
        self.state.selection_changed.connect(self._start_rendering)
        self.state.current_box_changed.connect(self._show_box_tab)

    def _toggle_playback(self) -> None:
        state = self.state
        if self._playback_timer.isActive():
            self._playback_timer.stop()
        else:
            last_index = state.frame_count - 1
            if state.frame_index == last_index:
                state.seek_frame(0)
            mean_interval = state.get_frame_time(last_index) / max(last_index, 1)
            self._playback_timer.start(round(1000 * mean_interval))
        set_icon(self._play_action, "pause" if self._playback_timer.isActive() else "play")

    def _advance_playback(self) -> None:
        if self.state.frame_index == self.state.frame_count - 1:
            self._toggle_playback()
        elif not self.is_rendering:  # Slow down rather than skip a frame that needs checking.
            self.state.seek_frame(self.state.frame_index + 1)

    def _show_position(self) -> None:
        state = self.state
        self.slider.setValue(state.frame_index)
        time = format_time(state.get_frame_time(state.frame_index))
        duration = format_time(state.get_frame_time(state.frame_count - 1))
        self.position_label.setText(f"{time} / {duration} \u00b7 frame {state.frame_index}")
        self._start_rendering()

    def _show_segment(self, segment: ReviewSegment) -> None:
        self.tabs.setCurrentIndex(_FACES_TAB_INDEX)
        self.segment_list.select_segment(segment)

    def _show_box_tab(self) -> None:
        self.tabs.setCurrentIndex(_BOXES_TAB_INDEX)

    def _delete_listed_box(self) -> None:
        if self.box_panel.isVisible():  # From another tab, the deletion could go unnoticed.
            self.state.delete_box()

    def _save_selection(self) -> None:
        try:
            self.state.review.save_selection(self.state.selection)
        except OutputError as error:
            self.status_label.setText(f"Your choices apply to this export only. {error}")
        else:
            self._show_selection_summary()

    def _show_selection_summary(self) -> None:
        state = self.state
        self.status_label.setText(
            f"Kept visible: {len(state.kept_segments)} of {self.segment_list.count()} \u00b7 "
            f"Boxes: {len(state.boxes)} \u00b7 Your choices are saved automatically."
        )

    def _create_render_request(self) -> RenderRequest:
        shows_original = self.original_checkbox.isChecked()
        return RenderRequest(self.state.frame_index, self.state.selection, shows_original)

    def _start_rendering(self) -> None:
        """Render the current state. Changes made meanwhile are merged into one further request."""
        if self._render_worker is not None:
            return
        request = self._create_render_request()
        renderer = self._renderer

        def show_image(image: np.ndarray) -> None:
            pixmap = QPixmap.fromImage(convert_to_qimage(image))
            self.frame_view.show_frame(pixmap, request.frame_index)

        def render_newer_state() -> None:
            self._render_worker = None
            if request != self._create_render_request():
                self._start_rendering()

        self._render_worker = Worker(lambda _: renderer.render_frame(request), self)
        self._render_worker.succeeded.connect(show_image)
        self._render_worker.failed.connect(self.status_label.setText)
        self._render_worker.finished.connect(render_newer_state)
        self._render_worker.start()
