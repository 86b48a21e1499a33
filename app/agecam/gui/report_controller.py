"""The window's commands for the visit log and the report."""

from pathlib import Path

from PySide6.QtCore import QObject, QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QWidget

from agecam.analytics.report_options import ReportOptions
from agecam.analytics.visit_statistics import ReportStatistics
from agecam.gui.dialogs.files import HTML_FILE_TYPES, TABLE_FILE_TYPES, prompt_output_path
from agecam.gui.dialogs.report import ReportDialog
from agecam.gui.prompts import ActionPrompt
from agecam.gui.state import WindowState
from agecam.gui.visit_logging import list_remembered_logs
from agecam.gui.workers import Worker
from agecam.runners.messages import Notification


class ReportController(QObject):
    """Starts and stops the visit log, and writes reports in the background."""

    def __init__(self, window: QWidget, state: WindowState) -> None:
        """Create a controller whose dialogs and workers belong to `window`."""
        super().__init__(window)
        self._window = window
        self._state = state

    def toggle_visit_log(self) -> None:
        """Stop the open visit log, or ask for a file and start one."""
        if self._state.outputs.visit_log_path:
            self._state.visit_logging.stop()
        elif path := prompt_output_path(
            self._window, self._state, "Log visits to", TABLE_FILE_TYPES, "visits", append=True
        ):
            self._state.start_log(path)

    def open_dialog(self) -> None:
        """Ask for a report's logs and options, and then write it."""
        settings = self._state.settings
        dialog = ReportDialog(
            self._window, self._get_default_logs(), settings.last_directory, settings.opening_hours
        )
        dialog.accepted.connect(
            lambda: self._start_report(dialog.get_log_paths(), dialog.get_options())
        )
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()

    def _get_default_logs(self) -> list[Path]:
        """Return the logs of all cameras, unless the window shows an unrelated source."""
        remembered_logs = list_remembered_logs()
        open_log = self._state.outputs.visit_log_path
        if not self._state.source or open_log in remembered_logs:
            return remembered_logs
        return [open_log] if open_log else []

    def _start_report(self, log_paths: list[Path], options: ReportOptions) -> None:
        from agecam.runners.reporting import save_report  # Keeps Jinja out of the startup time.

        state = self._state
        state.settings.opening_hours = options.opening_hours.text if options.opening_hours else ""
        page_path = prompt_output_path(self._window, state, "Save report", HTML_FILE_TYPES)
        if page_path is None:
            return
        snapshot = state.session.request_count_snapshot()
        worker = Worker(
            lambda _context: save_report(page_path, log_paths, options, snapshot.result()), self
        )
        worker.succeeded.connect(lambda statistics: self._show_saved(page_path, statistics))
        worker.failed.connect(lambda message: state.show_notification(Notification(message)))
        worker.start()

    def _show_saved(self, page_path: Path, statistics: ReportStatistics) -> None:
        text = f"Saved {page_path}"
        if damaged_rows := statistics["left_out"]["damaged_rows"]:
            text += f", without {len(damaged_rows)} damaged row(s), which it lists"
        url = QUrl.fromLocalFile(page_path)
        self._state.show_notification(
            ActionPrompt(text, "Open", lambda: QDesktopServices.openUrl(url))
        )
