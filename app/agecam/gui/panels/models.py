"""The Models panel: one card for each model, and the choice of device."""

import contextlib
import functools
from collections.abc import Sequence
from pathlib import Path

from PySide6.QtWidgets import QWidget

from agecam.core.errors import ModelError
from agecam.gui.actions import WindowActions
from agecam.gui.classifiers import measure_ms_per_face
from agecam.gui.model_names import DEVICE_NAMES, sort_models
from agecam.gui.panels.model_card import ModelCard
from agecam.gui.panels.model_download import ModelDownloadWidget
from agecam.gui.state import WindowState
from agecam.gui.widgets.factories import (
    create_action_button,
    create_combo_box,
    create_hbox,
    create_label,
    create_vbox,
)
from agecam.gui.workers import Worker, WorkerContext
from agecam.inference.registry import ModelInfo
from agecam.runners.messages import ModelListing


class ModelsPanel(QWidget):
    """Lists the installed and downloadable models, and measures their speed when it opens.

    Attributes:
        cards: The card of each model, by path.
        download_widgets: The controls of the models that can be downloaded.
    """

    def __init__(self, state: WindowState, actions: WindowActions) -> None:
        """Create the panel."""
        super().__init__()
        self._state = state
        self._catalog = ModelListing()
        self.cards: dict[Path, ModelCard] = {}
        self._measured_paths: set[Path] = set()
        self._measured_device = ""
        self._card_layout = create_vbox()

        self.device_combo = create_combo_box("Device", DEVICE_NAMES)
        self.device_combo.activated.connect(
            lambda index: state.session.use_device(self.device_combo.itemData(index))
        )
        self.device_hint = create_label(style="muted", wrap=True)
        add_button = create_action_button(actions.add_model)
        device_row = create_hbox(create_label("Device"), self.device_combo, None, add_button)
        self.setLayout(create_vbox(device_row, self.device_hint, self._card_layout, None))

    @property
    def download_widgets(self) -> list[ModelDownloadWidget]:
        """The download controls of all cards."""
        widgets = (card.findChild(ModelDownloadWidget) for card in self.cards.values())
        return [widget for widget in widgets if widget]

    def update_from_state(self) -> None:
        """Update from the window's state."""
        state = self._state
        active_model = state.active_model
        if state.catalog is not self._catalog:
            self._catalog = state.catalog
            self._update_cards()
        for path, card in self.cards.items():
            card.set_selected(bool(active_model and active_model.model.path == path))
        self.device_combo.setCurrentIndex(self.device_combo.findData(state.settings.device))
        reason = active_model.cuda_unavailable_reason if active_model else None
        self.device_hint.setText(f"The GPU is not used: {reason}." if reason else "")
        self.device_hint.setVisible(bool(reason))
        if state.panel == "models" and active_model:
            self._start_speed_measurement(active_model.device)

    def _update_cards(self) -> None:
        """Match the catalog. Existing cards are kept, since one may be running a download."""
        catalog = self._catalog
        previous_cards = self.cards
        self.cards = {}
        for model in sort_models([*catalog.downloadable_models, *catalog.models]):
            card = previous_cards.pop(model.path, None) or self._create_card(model)
            self.cards[model.path] = card
            self._card_layout.addWidget(card)  # This moves an existing card to the end.
        for card in previous_cards.values():
            card.hide()
            card.deleteLater()

    def _create_card(self, model: ModelInfo) -> ModelCard:
        use_model = self._state.session.use_model
        if model not in self._catalog.downloadable_models:
            card = ModelCard(model)
            card.radio_button.clicked.connect(lambda: use_model(str(model.path)))
            return card
        is_update = any(installed.id == model.id for installed in self._catalog.models)
        download_widget = ModelDownloadWidget(model.id, is_update)
        download_widget.model_built.connect(use_model)
        card = ModelCard(model, download_widget)
        card.radio_button.setEnabled(False)
        return card

    def _start_speed_measurement(self, device: str) -> None:
        if device != self._measured_device:
            self._measured_device = device
            self._measured_paths.clear()
        models = [model for model in self._catalog.models if model.path not in self._measured_paths]
        if not models:
            return
        self._measured_paths.update(model.path for model in models)
        models.sort(key=lambda model: model.metadata.is_large)
        worker = Worker(functools.partial(_measure_models, models, device), self)
        worker.published.connect(self._show_speed)
        worker.start()

    def _show_speed(self, measurement: tuple[Path, str, float]) -> None:
        path, device, ms_per_face = measurement
        if device == self._measured_device and path in self.cards:
            self.cards[path].set_speed(ms_per_face)


def _measure_models(models: Sequence[ModelInfo], device: str, context: WorkerContext) -> None:
    for model in models:
        if context.stop_event.is_set():
            return
        with contextlib.suppress(ModelError):  # Selecting the model reports that error.
            context.publish((model.path, device, measure_ms_per_face(model.path, device)))
