"""The window's commands that export a video file as a copy or as a table."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QWidget

from agecam.annotators.blur_review import load_added_boxes
from agecam.annotators.blur_selection import BlurSelection
from agecam.gui.blur_review.dialog import BlurReviewDialog
from agecam.gui.blur_review.video import ReviewedVideo
from agecam.gui.dialogs.export import ExportDialog, ExportProgressDialog
from agecam.gui.dialogs.files import TABLE_FILE_TYPES, VIDEO_FILE_TYPES, prompt_output_path
from agecam.gui.prompts import ActionPrompt
from agecam.gui.state import WindowState
from agecam.gui.video_export_tasks import ExportOutcome, analyze_for_review, write_export
from agecam.gui.workers import Worker, WorkerContext
from agecam.runners.batch_config import BatchConfig
from agecam.runners.messages import Notification


class VideoExportController(QObject):
    """Runs exports of the window's video in the background. Use it only on the GUI thread."""

    def __init__(self, window: QWidget, state: WindowState) -> None:
        """Create a controller whose dialogs and workers belong to `window`."""
        super().__init__(window)
        self._window = window
        self._state = state

    def export_video(self) -> None:
        """Ask for options, review the blur if there is any, and write a copy of the video."""
        settings = self._state.settings
        dialog = ExportDialog(self._window, settings.draws_labels, settings.blur)

        def create_config() -> BatchConfig:
            return dialog.apply_options(self._state.create_export_config())

        dialog.accepted.connect(lambda: self._export_unreviewed_copy(create_config()))
        dialog.review_requested.connect(lambda: self._start_review(create_config()))
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()

    def export_table(self) -> None:
        """Ask for a path, and write one row per face and frame."""
        state = self._state
        path = prompt_output_path(self._window, state, "Export table", TABLE_FILE_TYPES, "faces")
        if path:
            self._start_export(replace(state.create_export_config(), table_path=path), path)

    def _start_review(self, config: BatchConfig) -> None:
        def open_review(video: ReviewedVideo, is_canceled: bool) -> None:
            if is_canceled or not video.review.results:
                return
            dialog = BlurReviewDialog(self._window, video)
            dialog.export_requested.connect(
                lambda: self._export_reviewed_copy(config, video, dialog)
            )
            dialog.finished.connect(dialog.deleteLater)
            dialog.open()

        self._run_task(partial(analyze_for_review, config), "Finding faces\u2026", open_review)

    def _export_unreviewed_copy(self, config: BatchConfig) -> None:
        if config.blur:  # Of a saved review, only the choices that add blur apply unseen.
            added_boxes = load_added_boxes(config.sources[0].name)
            config = replace(config, blur_selection=BlurSelection(added_boxes=added_boxes))
        self._export_copy(config, self._window)

    def _export_reviewed_copy(
        self, config: BatchConfig, video: ReviewedVideo, dialog: BlurReviewDialog
    ) -> None:
        config = replace(config, blur_selection=dialog.state.selection)
        self._state.dismiss_notification()
        if self._export_copy(config, dialog, video):
            dialog.accept()
        elif self._state.banner:  # The path was rejected, and the dialog covers the banner.
            dialog.status_label.setText(self._state.banner.text)

    def _export_copy(
        self, config: BatchConfig, parent: QWidget, reviewed_video: ReviewedVideo | None = None
    ) -> bool:
        """Ask for a path, and return whether the export has started."""
        path = prompt_output_path(parent, self._state, "Export video", VIDEO_FILE_TYPES)
        if path:
            self._start_export(replace(config, media_path=path), path, reviewed_video)
        return path is not None

    def _start_export(
        self, config: BatchConfig, path: Path, reviewed_video: ReviewedVideo | None = None
    ) -> None:
        config = replace(config, overwrite=True)  # The file dialog has confirmed it.
        task = partial(write_export, config, reviewed_video)
        self._run_task(task, "Exporting\u2026", partial(self._show_outcome, path))

    def _run_task(
        self,
        task: Callable[[WorkerContext], object],
        progress_text: str,
        on_success: Callable[[Any, bool], None],
    ) -> None:
        """Run `task` with a progress dialog. `on_success` gets its value, and whether canceled."""
        state = self._state
        if state.phase == "playing":  # Playback would slow the task.
            state.toggle_pause()
        worker = Worker(task, self)
        worker.succeeded.connect(lambda value: on_success(value, worker.is_canceled))
        worker.failed.connect(lambda message: state.show_notification(Notification(message)))
        ExportProgressDialog(self._window, worker, progress_text).show()
        worker.start()

    def _show_outcome(self, path: Path, outcome: ExportOutcome, is_canceled: bool) -> None:
        message: Notification | ActionPrompt
        if outcome.read_error:
            message = Notification(f"Saved {path}, but {outcome.read_error}.")
        elif is_canceled and not outcome.frame_count:
            message = Notification("Stopped.", is_error=False)
        else:
            text = f"Stopped. The first part is in {path}" if is_canceled else f"Saved {path}"
            url = QUrl.fromLocalFile(path.absolute())
            message = ActionPrompt(text, "Open", lambda: QDesktopServices.openUrl(url))
        self._state.show_notification(message)
