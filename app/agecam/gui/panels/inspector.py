"""The Inspect panel: one face as the model sees it, and every model's answer for that frame."""

import functools

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QPixmap
from PySide6.QtWidgets import QLabel, QVBoxLayout, QWidget

from agecam.annotators.label_text import format_age_range, format_label
from agecam.classification.model import ModelDiagnostics
from agecam.gui.actions import WindowActions
from agecam.gui.classifiers import ClassifierCache, FaceInspection, inspect_face
from agecam.gui.diagnostic_images import render_activation_map, render_crop, render_landmarks
from agecam.gui.model_names import sort_models
from agecam.gui.state import WindowState
from agecam.gui.widgets.factories import (
    convert_to_qimage,
    create_action_checkbox,
    create_card,
    create_container,
    create_disclosure_button,
    create_hbox,
    create_label,
    create_table,
    create_vbox,
    fill_table,
)
from agecam.gui.widgets.plots import PlotView
from agecam.gui.workers import CoalescingWorker
from agecam.runners.messages import Notification, Preview

_MIN_INTERVAL_MS = 500
_IMAGE_SIZE = 128
_PLOT_HEIGHT = 84
_AGE_TICKS: dict[float, str] = {age: str(age) for age in range(0, 101, 20)}
_EXPERT_NAMES = ("Young (under 20)", "Adult", "Elder (50 and over)")
_PROMPT = "Click a face, or press N."
_DIRECTORY_PROMPT = "Press Open under a face, and then click the face in its image."


class InspectorPanel(QWidget):
    """Runs every model on the selected face in the background, twice a second.

    Attributes:
        inspection: The result on display.
    """

    def __init__(self, state: WindowState, actions: WindowActions) -> None:
        """Create the panel."""
        super().__init__()
        self._state = state
        self.inspection: FaceInspection | None = None
        self._cache: ClassifierCache | None = None
        self._reported_errors: set[str] = set()
        self._worker = CoalescingWorker(self, _MIN_INTERVAL_MS)
        self._worker.succeeded.connect(self._show_inspection)
        self._worker.failed.connect(self._report_error)

        self._title_label = create_label(_PROMPT, "heading", wrap=True)
        self._crop_label = QLabel()
        self._activation_label = QLabel()
        self._activation_label.setToolTip("Evidence for female (orange) or male (blue)")
        self._landmark_label = QLabel()
        self._landmark_caption = create_label(style="caption")
        self._face_images = create_container(
            create_hbox(
                _stack_image(self._crop_label, create_label("Aligned crop", "caption")),
                _stack_image(self._activation_label, create_label("Activation map", "caption")),
                None,
            )
        )
        self._landmark_image = create_container(
            _stack_image(self._landmark_label, self._landmark_caption)
        )
        self.blur_hint = create_label("Face images are hidden while blur is on.", "muted", True)
        self.keep_checkbox = create_action_checkbox(actions.keep_visible)
        self._age_plot = PlotView("Graph of the probability of each age", _PLOT_HEIGHT)
        self.model_table = create_table("Model", "Label", "Female", "ms")
        self.expert_table = create_table("Expert", "Gate", "Female")
        advanced = create_container(self.expert_table, self._landmark_image)
        self.advanced_button = create_disclosure_button("Advanced", advanced)

        plot_layout = create_vbox(
            create_label("Age, with its 80% range", "heading"), self._age_plot
        )
        plot_layout.setContentsMargins(10, 8, 10, 4)
        self._details = create_container(
            self._face_images,
            self.keep_checkbox,
            self.blur_hint,
            create_card(plot_layout),
            create_label("Every model, on this frame alone", "heading"),
            self.model_table,
            self.advanced_button,
            advanced,
        )
        self._details.hide()
        self.setLayout(create_vbox(self._title_label, self._details, None))

    def update_from_state(self) -> None:
        """Update from the window's state."""
        state = self._state
        is_blurring = state.settings.blur
        self._face_images.setVisible(not is_blurring)
        self._landmark_image.setVisible(not is_blurring)
        self.keep_checkbox.setVisible(is_blurring)
        self.blur_hint.setVisible(is_blurring)
        if state.panel != "inspect":
            self._cache = None  # Releases the models.
        if not self.inspection or self.inspection.track_id != state.selected_track_id:
            self.inspection = None
            self._title_label.setText(_DIRECTORY_PROMPT if state.is_directory else _PROMPT)
            self._details.hide()
        if state.preview:
            self.submit_preview(state.preview)

    def submit_preview(self, preview: Preview) -> None:
        """Inspect the selected face in this frame, if the panel is open."""
        state = self._state
        active_model = state.active_model
        if state.panel != "inspect" or state.full_screen or active_model is None:
            return
        faces = preview.result.faces
        face = next((face for face in faces if face.track == state.selected_track_id), None)
        if face is None:
            return
        if self._cache is None or self._cache.device != active_model.device:
            self._cache = ClassifierCache(active_model.device)
        models = (active_model.model, *sort_models(state.catalog.models))
        paths = dict.fromkeys(model.path for model in models)
        self._worker.submit(
            functools.partial(inspect_face, self._cache, paths, preview.frame, face)
        )

    def _show_inspection(self, inspection: FaceInspection) -> None:
        for error_message in inspection.error_messages:
            self._report_error(error_message)
        if inspection.track_id != self._state.selected_track_id or not inspection.diagnostics:
            return
        self.inspection = inspection
        diagnostics = inspection.diagnostics[0]
        outputs = diagnostics.outputs
        self._title_label.setText(f"Face {inspection.track_id}, as {diagnostics.model.id} sees it")
        self._set_image(self._crop_label, render_crop(diagnostics))
        self._set_image(self._activation_label, render_activation_map(diagnostics))
        self._set_image(self._landmark_label, render_landmarks(diagnostics))
        uses_landmarks = "used_landmarks" in outputs
        self._landmark_caption.setText(
            "DGN's half face" if uses_landmarks else "Landmarks (unused)"
        )

        label = diagnostics.label
        self._age_plot.set_distribution(outputs["ages"], label.age_low, label.age_high)
        self._age_plot.set_x_axis(0, max(_AGE_TICKS), _AGE_TICKS)
        fill_table(self.model_table, list(map(_format_model_row, inspection.diagnostics)))
        experts = zip(
            _EXPERT_NAMES, outputs.get("gate", ()), outputs.get("experts", ()), strict=False
        )
        expert_rows = [(name, f"{gate:.0%}", f"{p_female:.0%}") for name, gate, p_female in experts]
        fill_table(self.expert_table, expert_rows)
        self.expert_table.setVisible(bool(expert_rows))
        self._details.show()

    def _report_error(self, error_message: str) -> None:
        if error_message not in self._reported_errors:
            self._reported_errors.add(error_message)
            self._state.show_notification(Notification(error_message))

    def _set_image(self, label: QLabel, bgr: np.ndarray) -> None:
        pixel_ratio = self.devicePixelRatioF()
        image = convert_to_qimage(bgr).scaledToWidth(
            round(_IMAGE_SIZE * pixel_ratio), Qt.TransformationMode.SmoothTransformation
        )
        image.setDevicePixelRatio(pixel_ratio)
        label.setPixmap(QPixmap.fromImage(image))


def _stack_image(image_label: QLabel, caption_label: QLabel) -> QVBoxLayout:
    layout = create_vbox(image_label, caption_label)
    layout.setSpacing(2)
    return layout


def _format_model_row(diagnostics: ModelDiagnostics) -> tuple[str, ...]:
    label = diagnostics.label
    return (
        diagnostics.model.id,
        f"{format_label(label)} ({format_age_range(label)})",
        f"{label.p_female:.0%}",
        f"{diagnostics.inference_ms:.1f}",
    )
