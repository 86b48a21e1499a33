"""The page for a directory: scan progress, the editor, and the exports."""

from functools import partial
from pathlib import Path
from typing import override

from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QProgressBar, QSizePolicy, QWidget

from agecam.collection.entries import AnalyzedFile
from agecam.gui.collection.editor import CollectionEditor
from agecam.gui.collection.export_button import ExportButton
from agecam.gui.collection.export_tasks import write_sidecars, write_table
from agecam.gui.collection.scan import list_sources, scan_sources
from agecam.gui.collection.summary_panel import SummaryPanel
from agecam.gui.widgets.factories import create_button, create_hbox, create_label, create_vbox
from agecam.gui.workers import Worker, WorkerContext
from agecam.runners.batch_config import BatchConfig
from agecam.runners.messages import Notification
from agecam.sinks.xmp.naming import SidecarNaming

_PROGRESS_BAR_WIDTH = 180  # pixels


class CollectionPage(QWidget):
    """Scans a directory in the background and hosts its editor. Use it only on the GUI thread.

    Attributes:
        summary_panel: Not a child of this page; the sidebar displays it.
    """

    notification_posted = Signal(object)  # Notification
    open_requested = Signal(str)  # the path of a file

    def __init__(self) -> None:
        super().__init__()
        self._config: BatchConfig | None = None
        self._scan_worker: Worker | None = None
        self._total_file_count: int | None = None  # None until the directory has been listed
        self._sidecar_worker: Worker | None = None
        self._sidecar_progress = (0, 0)

        self.editor = CollectionEditor()
        self.summary_panel = SummaryPanel()
        self.export_button = ExportButton()
        self.status_label = create_label()
        self.status_label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.stop_button = create_button("Stop", self._stop_or_resume)
        self.stop_button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self._progress_bar = QProgressBar()
        self._progress_bar.setAccessibleName("Progress")
        self._progress_bar.setMaximumWidth(_PROGRESS_BAR_WIDTH)

        header = create_hbox(
            self.status_label, self._progress_bar, self.stop_button, self.export_button
        )
        header.setStretchFactor(self.status_label, 1)
        layout = create_vbox(header, self.editor)
        layout.setStretchFactor(self.editor, 1)
        self.setLayout(layout)
        self.setFocusProxy(self.editor)

        self.editor.open_requested.connect(self.open_requested)
        self.editor.library_changed.connect(self._update_status)
        self.editor.operations.busy_changed.connect(self._update_status)
        self.editor.operations.failed.connect(self._post_error)
        self.export_button.table_requested.connect(self.export_table)
        self.export_button.sidecars_requested.connect(self.export_sidecars)
        self._update_status()

    @property
    def is_busy(self) -> bool:
        """Whether a scan, a sidecar export or an operation on the corrections is running."""
        return bool(self._scan_worker or self._sidecar_worker or self.editor.operations.is_busy)

    def open_directory(self, config: BatchConfig) -> None:
        """Discard the current results, and scan the directory `config.sources[0]`."""
        self._config = config
        self._total_file_count = None
        self.export_button.default_directory = Path(config.sources[0].address)
        self.editor.reset_directory(config.sources[0].name)
        self._start_scan(config, completed_names=set())
        self.setFocus()

    def export_table(self, path: Path) -> None:
        """Write all analyzed files, regardless of the filters, replacing any file at `path`."""
        self.editor.refresh_corrections()
        self.editor.operations.submit_operation(partial(self._start_table_export, path))

    def export_sidecars(self, naming: SidecarNaming) -> None:
        """Write a sidecar for each analyzed image, regardless of the filters."""
        self.editor.refresh_corrections()
        self.editor.operations.submit_operation(partial(self._start_sidecar_export, naming))

    def shut_down(self) -> None:
        """Save pending edits and cancel the workers, which exit after their current file."""
        self.editor.operations.flush()
        self._abandon_scan()
        if self._sidecar_worker:
            self._sidecar_worker.cancel()
        self.editor.image_provider.clear()

    @override
    def showEvent(self, event: QShowEvent) -> None:
        """Take the keyboard focus."""
        self.setFocus()

    @override
    def event(self, event: QEvent) -> bool:
        """Load other windows' corrections when the user returns to this one."""
        if event.type() == QEvent.Type.WindowActivate and self._config:
            self.editor.refresh_corrections()
        return super().event(event)

    def _start_scan(self, config: BatchConfig, completed_names: set[str]) -> None:
        def run_scan(context: WorkerContext) -> None:
            sources = list_sources(config, context.stop_event)
            if sources:
                context.report_progress(0, len(sources))
                for files in scan_sources(config, sources, context.stop_event, completed_names):
                    context.publish(files)

        self._abandon_scan()
        self._scan_worker = Worker(run_scan, self)
        self._scan_worker.progressed.connect(self._on_directory_listed)
        self._scan_worker.published.connect(self._on_files_analyzed)
        self._scan_worker.failed.connect(self._on_scan_failed)
        self._scan_worker.finished.connect(self._on_scan_finished)
        self._scan_worker.start()
        self._update_status()

    def _abandon_scan(self) -> None:
        if self._scan_worker:
            self._scan_worker.cancel()
            self._scan_worker = None

    def _is_current_scan(self) -> bool:
        """Return whether the signal being handled is not from an abandoned scan."""
        return self._scan_worker is not None and self.sender() is self._scan_worker

    def _on_directory_listed(self, _completed_count: int, total_count: int) -> None:
        if self._is_current_scan():
            self._total_file_count = total_count
            self._update_status()

    def _on_files_analyzed(self, files: list[AnalyzedFile]) -> None:
        if self._is_current_scan():
            self.editor.add_files(files)

    def _on_scan_failed(self, message: str) -> None:
        if self._is_current_scan():
            self._total_file_count = self._total_file_count or 0
            self._post_error(message)

    def _on_scan_finished(self) -> None:
        if self._is_current_scan():
            self._scan_worker = None
            self.editor.sort_entries()

    def _start_table_export(self, path: Path) -> None:
        results = self.editor.library.capture_results()
        file_count = len(self.editor.library.files)
        message = f"Saved {path}"
        if file_count < (self._total_file_count or 0):
            message += f", with {file_count:,} of {self._total_file_count:,} files"

        def run_export(_: WorkerContext) -> Notification:
            write_table(path, results)
            return Notification(message, is_error=False)

        self._start_export(Worker(run_export, self))

    def _start_sidecar_export(self, naming: SidecarNaming) -> None:
        results = self.editor.library.capture_results()

        def run_export(context: WorkerContext) -> Notification:
            return write_sidecars(results, naming, context.stop_event, context.report_progress)

        self._sidecar_progress = (0, 0)
        self._sidecar_worker = Worker(run_export, self)
        self._sidecar_worker.progressed.connect(self._on_sidecars_progressed)
        self._sidecar_worker.finished.connect(self._on_sidecars_finished)
        self._start_export(self._sidecar_worker)

    def _start_export(self, worker: Worker) -> None:
        worker.succeeded.connect(self.notification_posted)
        worker.failed.connect(self._post_error)
        worker.start()

    def _on_sidecars_progressed(self, completed_count: int, total_count: int) -> None:
        self._sidecar_progress = (completed_count, total_count)
        self._update_status()

    def _on_sidecars_finished(self) -> None:
        self._sidecar_worker = None
        self._update_status()

    def _post_error(self, message: str) -> None:
        self.notification_posted.emit(Notification(message))

    def _stop_or_resume(self) -> None:
        if worker := self._sidecar_worker or self._scan_worker:
            worker.cancel()
        elif self._config:
            completed_names = {file.result.source for file in self.editor.library.files}
            self._start_scan(self._config, completed_names)

    def _update_status(self) -> None:
        library = self.editor.library
        file_count = len(library.files)
        model_id = next((file.result.model for file in library.files), "")
        self.summary_panel.show_summary(library.summary, file_count, model_id)
        self.export_button.table_action.setEnabled(file_count > 0)
        self.export_button.sidecars_action.setEnabled(file_count > 0 and not self._sidecar_worker)

        can_stop = bool(self._scan_worker or self._sidecar_worker)
        is_incomplete = self._total_file_count is None or file_count < self._total_file_count
        can_resume = is_incomplete and self._config is not None and not self.is_busy
        self.stop_button.setText("Stop" if can_stop else "Resume")
        self.stop_button.setVisible(can_stop or can_resume)

        text, completed_count, total_count = self._describe_progress()
        self.status_label.setText(text)
        # An empty range shows a busy indicator.
        self._progress_bar.setRange(0, total_count or (0 if self.is_busy else 1))
        self._progress_bar.setValue(completed_count)
        self._progress_bar.setVisible(self.is_busy or can_resume)

    def _describe_progress(self) -> tuple[str, int, int]:
        """Return the status text, and the completed and total counts for the progress bar."""
        if self.editor.operations.is_busy:
            return "Updating corrections\u2026", 0, 0
        if self._sidecar_worker:
            completed_count, total_count = self._sidecar_progress
            text = f"Writing sidecars: {completed_count:,} of {total_count:,} images"
            return text, completed_count, total_count
        if not self._total_file_count:
            return "Listing files\u2026" if self._scan_worker else "", 0, 0
        library = self.editor.library
        unit = "files" if self._config and self._config.include_videos else "images"
        parts = (
            f"{len(library.files):,} of {self._total_file_count:,} {unit}",
            f"{library.summary.face_count:,} faces",
            f"{library.summary.failed_file_count:,} failed",
        )
        return " \u00b7 ".join(parts), len(library.files), self._total_file_count
