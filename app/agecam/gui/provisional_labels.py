"""Label faces with a fast model until the selected, slower model has answered."""

import functools
from collections.abc import Mapping

from PySide6.QtCore import QObject

from agecam.core.types import Face, Label
from agecam.gui.classifiers import ModelLabels, TrackLabeler, create_faces
from agecam.gui.state import WindowState
from agecam.gui.workers import CoalescingWorker
from agecam.inference import registry
from agecam.runners.messages import Preview

_MIN_INTERVAL_MS = 100


class ProvisionalLabeler(QObject):
    """Runs the default model on the faces that the pipeline has not labeled yet.

    Provisional labels exist only in the window. They never enter a `Result`, so no table, visit
    log or recording can contain one.
    """

    def __init__(self, parent: QObject, state: WindowState) -> None:
        """Create a labeler. The fast model is loaded when it is first needed."""
        super().__init__(parent)
        self._state = state
        self._source_serial: int | None = None
        self._worker: CoalescingWorker | None = None
        self._labels: Mapping[int, Label] = {}

    def get_faces(self, preview: Preview) -> list[Face]:
        """Return the available provisional faces for a frame, and request the missing ones."""
        result = preview.result
        if not result.unlabelled or result.model == registry.DEFAULT_MODEL:
            return []
        if self._worker is None or self._source_serial != self._state.source_serial:
            self._worker = self._restart_worker()

        boxes = dict(zip(result.unlabelled_track_ids, result.unlabelled, strict=True))
        if boxes.keys() - self._labels.keys():
            self._worker.submit(functools.partial(self._labeler.label_tracks, preview.frame, boxes))
        return create_faces(preview.frame, boxes, self._labels)

    def _restart_worker(self) -> CoalescingWorker:
        if self._worker:
            self._worker.discard()
        self._source_serial = self._state.source_serial
        self._labels = {}
        model_path = registry.resolve_model_path(registry.DEFAULT_MODEL)
        self._labeler = TrackLabeler([model_path], "cpu")
        worker = CoalescingWorker(self, _MIN_INTERVAL_MS)
        worker.succeeded.connect(self._store_labels)
        return worker

    def _store_labels(self, outputs: list[ModelLabels]) -> None:
        self._labels = outputs[0].labels
