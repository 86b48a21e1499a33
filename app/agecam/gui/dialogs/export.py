"""Dialogs for the options and the progress of a video export."""

from dataclasses import replace

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QCheckBox, QDialog, QProgressDialog, QWidget

from agecam.gui.widgets.factories import create_button, create_hbox, create_label, create_vbox
from agecam.gui.workers import Worker
from agecam.runners.batch_config import BatchConfig

_MIN_HINT_WIDTH = 380  # pixels


class ExportDialog(QDialog):
    """Asks what an exported video contains. Accepting it exports without a blur review."""

    review_requested = Signal()

    def __init__(self, parent: QWidget, draws_labels: bool, is_blur_required: bool) -> None:
        """Create the dialog. With `is_blur_required`, blur is on and cannot be turned off."""
        super().__init__(parent)
        self.setWindowTitle("Export video")
        self.labels_checkbox = QCheckBox("Draw boxes and &labels")
        self.labels_checkbox.setChecked(draws_labels)
        self.blur_checkbox = QCheckBox("&Blur faces")
        self.blur_checkbox.setChecked(is_blur_required)
        self.blur_checkbox.setEnabled(not is_blur_required)
        self.audio_checkbox = QCheckBox("Include &audio")
        self.audio_checkbox.setChecked(True)
        self._hint_label = create_label(style="muted", wrap=True)
        self._hint_label.setMinimumSize(_MIN_HINT_WIDTH, 3 * self.fontMetrics().lineSpacing())
        self.skip_review_button = create_button("Skip review", self.accept)
        self.continue_button = create_button("", self._continue_export, primary=True)
        self.continue_button.setDefault(True)

        cancel_button = create_button("Cancel", self.reject)
        checkboxes = (self.labels_checkbox, self.blur_checkbox, self.audio_checkbox)
        button_row = create_hbox(None, cancel_button, self.skip_review_button, self.continue_button)
        self.setLayout(create_vbox(*checkboxes, self._hint_label, button_row))
        for checkbox in checkboxes:
            checkbox.toggled.connect(self._update_controls)
        self._update_controls()

    def apply_options(self, config: BatchConfig) -> BatchConfig:
        """Return `config` with the selected options."""
        return replace(
            config,
            force_labels=self.labels_checkbox.isChecked(),
            blur=self.blur_checkbox.isChecked(),
            mute=not self.audio_checkbox.isChecked(),
        )

    def _continue_export(self) -> None:
        if self.blur_checkbox.isChecked():
            self.reject()
            self.review_requested.emit()
        else:
            self.accept()

    def _update_controls(self) -> None:
        is_blurring = self.blur_checkbox.isChecked()
        has_effect = is_blurring or self.labels_checkbox.isChecked()
        self.skip_review_button.setVisible(is_blurring)
        self.continue_button.setText("Review blur\u2026" if is_blurring else "Export\u2026")
        self.continue_button.setEnabled(has_effect)
        if is_blurring:
            hint = (
                "In the review you can keep faces visible and cover any that were missed. "
                "Skipping it blurs every detected face, and any boxes that you have added before."
            )
        elif has_effect:
            hint = "The original file is not modified."
        else:
            hint = "Select labels, blur or both."
        self._hint_label.setText(hint)


class ExportProgressDialog(QProgressDialog):
    """Displays the progress of a worker, and deletes itself when the worker finishes."""

    def __init__(self, parent: QWidget, worker: Worker, text: str) -> None:
        """Connect to `worker`, which must not have started. `text` describes its work."""
        super().__init__(text, "Cancel", 0, 0, parent)
        self._worker = worker
        self.setWindowTitle("Export")
        self.setWindowModality(Qt.WindowModality.WindowModal)
        self.setAutoReset(False)
        self.canceled.connect(self._cancel_worker)
        self.rejected.connect(self._cancel_worker)  # Escape would only hide the dialog.
        # Queued, because `setValue` processes events, which could delete the emitting worker.
        worker.progressed.connect(self._show_progress, Qt.ConnectionType.QueuedConnection)
        worker.finished.connect(self.hide)
        worker.finished.connect(self.deleteLater)

    def _cancel_worker(self) -> None:
        self._worker.cancel()

    def _show_progress(self, completed_count: int, total_count: int) -> None:
        # Setting a value would show a hidden dialog again.
        if self._worker.is_running and not self._worker.is_canceled:
            self.setMaximum(total_count)
            self.setValue(min(completed_count, total_count))
