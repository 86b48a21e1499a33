"""Run the compared models on the live preview while the Compare panel is open."""

import functools

from PySide6.QtCore import QObject, Signal

from agecam.gui.classifiers import ModelLabels, TrackLabeler, get_track_boxes
from agecam.gui.comparison import MAX_MODEL_COUNT, MIN_MODEL_COUNT, ModelComparison
from agecam.gui.model_names import sort_models
from agecam.gui.state import WindowState
from agecam.gui.workers import CoalescingWorker
from agecam.inference.registry import ModelInfo
from agecam.runners.messages import Preview

_MIN_INTERVAL_MS = 250
# Four tiles form a 2 x 2 grid.
_DEFAULT_MODEL_COUNT = 4


class ComparisonController(QObject):
    """Owns the current `ModelComparison` and its workers.

    Small models share a worker, so that they do not compete for a core while they are timed.
    Each large model has its own, so that it delays no other model.

    Signals:
        updated(): `comparison` has new outputs, or was replaced.
    """

    updated = Signal()

    def __init__(self, parent: QObject, state: WindowState) -> None:
        """Create an idle controller."""
        super().__init__(parent)
        self._state = state
        self.comparison: ModelComparison | None = None
        self._configuration: object = None
        self._labeler_by_worker: dict[CoalescingWorker, TrackLabeler] = {}

    def list_selected_models(self) -> list[ModelInfo]:
        """Return the models that the user has chosen to compare, or a default selection."""
        models = sort_models(self._state.catalog.models)
        selected = [model for model in models if model.id in self._state.settings.compared_models]
        if len(selected) < MIN_MODEL_COUNT:
            return models[:_DEFAULT_MODEL_COUNT]
        return selected[:MAX_MODEL_COUNT]

    def update_from_state(self) -> None:
        """Start, restart or stop the comparison to match the window's state."""
        state = self._state
        is_active = state.panel == "compare" and state.playback is not None
        models = self.list_selected_models() if is_active else []
        device = state.active_model.device if state.active_model else "cpu"
        configuration = (models, device, state.source_serial) if models else None
        if configuration == self._configuration:
            return
        self._configuration = configuration

        for worker in self._labeler_by_worker:
            worker.discard()
        self._labeler_by_worker = {}
        self.comparison = ModelComparison(models) if models else None
        small_models = [model for model in models if not model.metadata.is_large]
        large_model_groups = [[model] for model in models if model.metadata.is_large]
        for group in filter(None, (small_models, *large_model_groups)):
            worker = CoalescingWorker(self, _MIN_INTERVAL_MS)
            worker.succeeded.connect(self._add_outputs)
            self._labeler_by_worker[worker] = TrackLabeler([model.path for model in group], device)
        if state.preview:
            self.submit_preview(state.preview)
        self.updated.emit()

    def submit_preview(self, preview: Preview) -> None:
        """Offer a frame to each worker. A busy worker skips to the newest frame."""
        for worker, labeler in self._labeler_by_worker.items():
            worker.submit(functools.partial(_label_preview, labeler, preview))

    def _add_outputs(self, timed_outputs: tuple[list[ModelLabels], float]) -> None:
        if self.comparison:
            self.comparison.add_outputs(*timed_outputs)
            self.updated.emit()


def _label_preview(labeler: TrackLabeler, preview: Preview) -> tuple[list[ModelLabels], float]:
    result = preview.result
    boxes = get_track_boxes(result)
    return labeler.label_tracks(preview.frame, boxes), result.time or 0.0
