"""The Compare panel: the choice of models, their labels for one face, and their disagreement."""

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QRegularExpressionValidator
from PySide6.QtWidgets import QCheckBox, QGridLayout, QLineEdit, QWidget

from agecam.annotators.label_text import format_label
from agecam.gui.classifiers import get_track_boxes
from agecam.gui.comparison import (
    AGE_HISTORY_SECONDS,
    MAX_AGREEING_AGE_SPREAD,
    MAX_MODEL_COUNT,
    MIN_MODEL_COUNT,
    ComparedModel,
    KnownAttributes,
    ModelComparison,
)
from agecam.gui.comparison_controller import ComparisonController
from agecam.gui.model_names import sort_models
from agecam.gui.state import WindowState
from agecam.gui.widgets.factories import (
    NO_VALUE,
    create_card,
    create_combo_box,
    create_container,
    create_hbox,
    create_label,
    create_stat_card,
    create_table,
    create_vbox,
    escape_mnemonics,
    fill_table,
)
from agecam.gui.widgets.plots import NEUTRAL_COLOR, SERIES_COLORS, PlotView, create_swatch_pixmap

_GENDER_NAMES = {"": "Not set", "female": "Female", "male": "Male"}
_AGE_PATTERN = "1?[0-9]{0,2}"
_CHECKBOX_COLUMN_COUNT = 2
_MIN_PLOT_HEIGHT = 96
_AGE_AXIS_STEP = 5


class ComparePanel(QWidget):
    """Displays the `ComparisonController`'s statistics for the selected face, or the first one."""

    def __init__(self, state: WindowState, controller: ComparisonController) -> None:
        """Create the panel."""
        super().__init__()
        self._state = state
        self._controller = controller
        self._track_id: int | None = None
        self._source_serial = state.source_serial
        self._known_attributes: dict[int, KnownAttributes] = {}  # Never stored.
        self.model_checkboxes: dict[str, QCheckBox] = {}
        self._checkbox_grid = QGridLayout()

        self.face_combo = create_combo_box("Face")
        self.age_input = QLineEdit(placeholderText="Not set")
        self.age_input.setValidator(QRegularExpressionValidator(_AGE_PATTERN, self))
        self.age_input.setAccessibleName("Real age")
        self.gender_combo = create_combo_box("Real gender", _GENDER_NAMES)
        self.table = create_table("Model", "Label", "ms", "Error")
        self._age_plot = PlotView("Graph of each model's age over time", _MIN_PLOT_HEIGHT)
        self.gender_disagreement_label = create_label(NO_VALUE, "figure")
        self.age_disagreement_label = create_label(NO_VALUE, "figure")
        self.message_label = create_label(style="muted", wrap=True)
        self._create_layout()

        self.face_combo.activated.connect(lambda: state.select_track(self.face_combo.currentData()))
        self.age_input.textChanged.connect(self._store_known_attributes)
        self.gender_combo.currentIndexChanged.connect(self._store_known_attributes)
        controller.updated.connect(self._update_results)

    def update_from_state(self) -> None:
        """Update from the window's state, if the panel is open."""
        if self._source_serial != self._state.source_serial:
            self._source_serial = self._state.source_serial
            self._known_attributes.clear()
        if self._state.panel == "compare":
            self._update_checkboxes()
            self._update_results()

    def _create_layout(self) -> None:
        input_row = create_hbox()
        for field in (self.face_combo, self.age_input, self.gender_combo):
            field_layout = create_vbox(create_label(field.accessibleName(), "caption"), field)
            field_layout.setSpacing(2)
            input_row.addLayout(field_layout, stretch=1)
        plot_layout = create_vbox(create_label("Age over time", "heading"), self._age_plot)
        plot_layout.setStretchFactor(self._age_plot, 1)
        plot_layout.setContentsMargins(10, 8, 10, 4)
        age_caption = f"Ages differ by over {MAX_AGREEING_AGE_SPREAD} years"
        stat_row = create_hbox(
            create_stat_card(self.gender_disagreement_label, "Genders differ"),
            create_stat_card(self.age_disagreement_label, age_caption),
        )
        self._results = create_container(input_row, self.table, create_card(plot_layout), stat_row)
        layout = create_vbox(self._checkbox_grid, self.message_label, self._results, None)
        layout.setStretchFactor(self._results, 1)
        layout.setSpacing(10)
        self.setLayout(layout)

    def _update_checkboxes(self) -> None:
        model_ids = [model.id for model in sort_models(self._state.catalog.models)]
        if model_ids != list(self.model_checkboxes):
            for checkbox in self.model_checkboxes.values():
                checkbox.deleteLater()
            self.model_checkboxes = {}
            for index, model_id in enumerate(model_ids):
                checkbox = QCheckBox(escape_mnemonics(model_id))
                checkbox.setMinimumWidth(1)  # A long ID must not widen the panel.
                checkbox.clicked.connect(self._store_model_selection)
                self._checkbox_grid.addWidget(checkbox, *divmod(index, _CHECKBOX_COLUMN_COUNT))
                self.model_checkboxes[model_id] = checkbox

        selected_ids = {model.id for model in self._controller.list_selected_models()}
        for model_id, checkbox in self.model_checkboxes.items():
            is_selected = model_id in selected_ids
            checkbox.setChecked(is_selected)
            limit = MIN_MODEL_COUNT if is_selected else MAX_MODEL_COUNT
            checkbox.setEnabled(len(selected_ids) != limit)

    def _store_model_selection(self) -> None:
        checkboxes = self.model_checkboxes.items()
        model_ids = [model_id for model_id, checkbox in checkboxes if checkbox.isChecked()]
        self._state.update_settings(compared_models=model_ids)

    def _store_known_attributes(self) -> None:
        if self._track_id is not None:
            age_text = self.age_input.text()
            self._known_attributes[self._track_id] = KnownAttributes(
                int(age_text) if age_text else None, self.gender_combo.currentData() or None
            )
            self._update_results()

    def _update_results(self) -> None:
        comparison = self._controller.comparison
        self._results.setVisible(comparison is not None)
        if comparison is None:
            self._show_message("Open a camera, a video or an image to compare models.")
            return
        models = list(comparison.models.values())
        self._show_message("\n".join(model.error for model in models if model.error))
        known_attributes = self._update_face_inputs()
        fill_table(self.table, [self._format_row(model, known_attributes) for model in models])
        for row, color in zip(range(len(models)), SERIES_COLORS, strict=False):
            if item := self.table.item(row, 0):
                # The table is the plot's legend.
                item.setData(Qt.ItemDataRole.DecorationRole, create_swatch_pixmap(color))
        self._update_age_plot(models, known_attributes.age)
        self._update_disagreement(comparison)

    def _show_message(self, text: str) -> None:
        self.message_label.setText(text)
        self.message_label.setVisible(bool(text))

    def _update_face_inputs(self) -> KnownAttributes:
        """Choose the face to display, and return what the user has entered for it."""
        preview = self._state.preview
        track_ids = sorted(get_track_boxes(preview.result)) if preview else []
        candidates = (self._state.selected_track_id, self._track_id, *track_ids)
        track_id = next((candidate for candidate in candidates if candidate in track_ids), None)
        has_changed = track_id != self._track_id
        self._track_id = track_id

        combo = self.face_combo
        if track_ids != [combo.itemData(index) for index in range(combo.count())]:
            combo.clear()
            for item_id in track_ids:
                combo.addItem(f"Face {item_id}", item_id)
            has_changed = True
        known_attributes = KnownAttributes()
        if track_id is not None:
            known_attributes = self._known_attributes.get(track_id, known_attributes)
        if has_changed:
            combo.setCurrentIndex(combo.findData(track_id))
            self._display_known_attributes(known_attributes)
        return known_attributes

    def _display_known_attributes(self, attributes: KnownAttributes) -> None:
        with QSignalBlocker(self.age_input), QSignalBlocker(self.gender_combo):
            self.age_input.setText("" if attributes.age is None else str(attributes.age))
            self.gender_combo.setCurrentIndex(self.gender_combo.findData(attributes.gender or ""))

    def _format_row(self, model: ComparedModel, attributes: KnownAttributes) -> tuple[str, ...]:
        label = None if self._track_id is None else model.labels.get(self._track_id)
        error_text = attributes.format_error(label) if label else ""
        return (
            model.info.id,
            format_label(label) if label else NO_VALUE,
            NO_VALUE if model.ms_per_face is None else f"{model.ms_per_face:.1f}",
            error_text or NO_VALUE,
        )

    def _update_age_plot(self, models: list[ComparedModel], known_age: int | None) -> None:
        preview = self._state.preview
        now = (preview.result.time or 0.0) if preview else 0.0
        lines: dict[str, list[tuple[float, float]]] = {}
        if self._track_id is not None:
            for color, model in zip(SERIES_COLORS, models, strict=False):
                series = model.get_age_series(self._track_id)
                lines[color] = [(time - now, age) for time, age in series]
        oldest_time = min((points[0][0] for points in lines.values() if points), default=0)
        duration = self._age_plot.fit_time_axis(oldest_time, AGE_HISTORY_SECONDS)
        if known_age is not None:
            lines[NEUTRAL_COLOR] = [(-duration, known_age), (0, known_age)]
        ages = [age for points in lines.values() for _, age in points] or [0]
        self._age_plot.set_lines(lines)
        axis_start = int(min(ages)) // _AGE_AXIS_STEP * _AGE_AXIS_STEP
        self._age_plot.set_y_axis(axis_start, max(*ages, axis_start + _AGE_AXIS_STEP))

    def _update_disagreement(self, comparison: ModelComparison) -> None:
        sample_count = comparison.sample_count
        for label, count in (
            (self.gender_disagreement_label, comparison.gender_disagreement_count),
            (self.age_disagreement_label, comparison.age_disagreement_count),
        ):
            label.setText(f"{count / sample_count:.0%}" if sample_count else NO_VALUE)
            label.setToolTip(f"{count} of {sample_count} samples, over all faces")
