"""The controls that download and build a model whose largest weights are not bundled."""

import functools
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFileDialog, QProgressBar, QWidget

from agecam.gui.widgets.factories import create_button, create_hbox, create_label, create_vbox
from agecam.gui.workers import Worker, WorkerContext
from agecam.inference import download

_BYTES_PER_MEGABYTE = 10**6
_DOWNLOAD_MEGABYTES = round(download.DOWNLOAD_BYTES / _BYTES_PER_MEGABYTE)


class ModelDownloadWidget(QWidget):
    """States the download's size, and then shows its progress. A canceled download resumes.

    Signals:
        model_built(path): The model is ready at `path`.
    """

    model_built = Signal(str)

    def __init__(self, model_id: str, is_update: bool) -> None:
        """Create the controls. `is_update` means that an outdated build is installed."""
        super().__init__()
        self._model_id = model_id
        self._worker: Worker | None = None
        verb = "Update" if is_update else "Download"
        self.download_button = create_button(
            f"{verb} {_DOWNLOAD_MEGABYTES} MB", lambda: self._start_build(None), primary=True
        )
        self.directory_button = create_button("From directory\u2026", self._prompt_directory)
        self.cancel_button = create_button("Cancel", self._cancel_build)
        self._progress_bar = QProgressBar(maximum=_DOWNLOAD_MEGABYTES, format="%v of %m MB")
        self._progress_bar.setAccessibleName("Download progress")
        self.message_label = create_label(
            f"Requires Google's SigLIP 2 weights from {download.HUB_HOST}.", "caption", wrap=True
        )
        button_row = create_hbox(
            self.download_button, self.directory_button, self._progress_bar, self.cancel_button
        )
        layout = create_vbox(self.message_label, button_row)
        layout.setContentsMargins(0, 3, 0, 0)
        self.setLayout(layout)
        self._set_running(False)

    def _prompt_directory(self) -> None:
        title = f"Directory that contains {download.WEIGHTS_FILE_NAME}"
        if directory := QFileDialog.getExistingDirectory(self, title):
            self._start_build(Path(directory))

    def _start_build(self, weights_directory: Path | None) -> None:
        worker = Worker(functools.partial(_build_model, self._model_id, weights_directory), self)
        worker.progressed.connect(lambda megabytes, _total: self._progress_bar.setValue(megabytes))
        worker.succeeded.connect(lambda path: self.model_built.emit(str(path)))
        worker.failed.connect(self.message_label.setText)
        worker.finished.connect(lambda: self._set_running(False))
        self._worker = worker
        self._set_running(True)
        worker.start()

    def _cancel_build(self) -> None:
        if self._worker:
            self._worker.cancel()

    def _set_running(self, is_running: bool) -> None:
        self.download_button.setVisible(not is_running)
        self.directory_button.setVisible(not is_running)
        self._progress_bar.setVisible(is_running)
        self.cancel_button.setVisible(is_running)


def _build_model(model_id: str, weights_directory: Path | None, context: WorkerContext) -> Path:
    from agecam.inference import assembly  # Deferred, because onnx is slow to import.

    def report_progress(byte_count: int) -> None:
        context.report_progress(byte_count // _BYTES_PER_MEGABYTE, _DOWNLOAD_MEGABYTES)

    return assembly.build_model(model_id, weights_directory, report_progress, context.stop_event)
