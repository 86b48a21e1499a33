"""The blur review's list of manual boxes, and the editor for the current one."""

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QGridLayout, QListWidget, QSpinBox, QWidget

from agecam.gui.blur_review.state import ReviewState, format_time_range
from agecam.gui.widgets.factories import (
    create_button,
    create_combo_box,
    create_hbox,
    create_label,
    create_vbox,
)

_EFFECT_LABELS = {"add": "Add blur", "remove": "Remove blur"}  # indexed by `removes_blur`
_GEOMETRY_NAMES = {"x": "Left", "y": "Top", "width": "Width", "height": "Height"}
_MAX_COORDINATE = 32_768  # pixels
_COORDINATE_STEP = 10  # pixels
_DEFAULT_BOX_FRACTION = 0.25  # of the frame's shorter side


class BoxPanel(QWidget):
    """Adds, edits and deletes boxes. Everything that the mouse can do has a control here."""

    def __init__(self, state: ReviewState) -> None:
        """Create the panel for `state.boxes`."""
        super().__init__()
        self._state = state
        self.box_list = QListWidget()
        self.box_list.setAccessibleName("Boxes")
        self.box_list.setSpacing(2)
        self.add_button = create_button("Add box (B)", self.add_box)
        self.delete_button = create_button("Delete (Del)", state.delete_box)

        self.effect_combo = create_combo_box("Effect", _EFFECT_LABELS)
        self.start_spin_box = self._create_frame_spin_box("First frame", "start_time")
        self.end_spin_box = self._create_frame_spin_box("Last frame", "end_time")
        self.geometry_spin_boxes = {
            field: self._create_geometry_spin_box(field) for field in _GEOMETRY_NAMES
        }
        self._editor = QWidget()
        self._editor.setLayout(self._create_form())
        button_row = create_hbox(self.add_button, self.delete_button)
        layout = create_vbox(self.box_list, button_row, self._editor)
        layout.setContentsMargins(0, 0, 0, 0)
        self.setLayout(layout)

        self.box_list.currentRowChanged.connect(self._on_row_selected)
        self.effect_combo.activated.connect(lambda index: state.set_box_effect(bool(index)))
        state.selection_changed.connect(self._show_boxes)
        state.current_box_changed.connect(self._show_boxes)
        self._show_boxes()

    def add_box(self) -> None:
        """Add a box on the face of this frame's doubtful moment, or else in the center."""
        state = self._state
        frame_width, frame_height = state.current_result.size_wh
        center_x = frame_width / 2
        center_y = frame_height / 2
        size = _DEFAULT_BOX_FRACTION * min(frame_width, frame_height)
        for moment in state.review.doubtful_moments:
            if moment.frame_index == state.frame_index:
                center_x = moment.box.x
                center_y = moment.box.y
                size = moment.box.size
        left = round(center_x - size / 2)
        top = round(center_y - size / 2)
        state.add_box(left, top, round(size), round(size))

    def start_box_here(self) -> None:
        """Make the current frame the first one of the current box."""
        self._state.update_box(start_time=self._state.get_frame_time(self._state.frame_index))

    def end_box_here(self) -> None:
        """Make the current frame the last one of the current box."""
        self._state.update_box(end_time=self._state.get_frame_time(self._state.frame_index))

    def _create_form(self) -> QGridLayout:
        geometry = self.geometry_spin_boxes
        start_button = create_button("Start here (S)", self.start_box_here)
        end_button = create_button("End here (E)", self.end_box_here)
        rows = (
            ("First frame", self.start_spin_box, start_button),
            ("Last frame", self.end_spin_box, end_button),
            ("Left, top", geometry["x"], geometry["y"]),
            ("Size", geometry["width"], geometry["height"]),
        )
        form = QGridLayout()
        form.setContentsMargins(0, 0, 0, 0)
        form.addWidget(create_label("Effect"), 0, 0)
        form.addWidget(self.effect_combo, 0, 1, 1, 2)
        for row, (text, first_widget, second_widget) in enumerate(rows, start=1):
            form.addWidget(create_label(text), row, 0)
            form.addWidget(first_widget, row, 1)
            form.addWidget(second_widget, row, 2)
        return form

    def _create_frame_spin_box(self, name: str, field: str) -> QSpinBox:
        state = self._state
        spin_box = _create_spin_box(name, 0, state.frame_count - 1)
        spin_box.valueChanged.connect(
            lambda frame_index: state.update_box(**{field: state.get_frame_time(frame_index)})
        )
        return spin_box

    def _create_geometry_spin_box(self, field: str) -> QSpinBox:
        minimum = 1 if field in ("width", "height") else -_MAX_COORDINATE
        spin_box = _create_spin_box(_GEOMETRY_NAMES[field], minimum, _MAX_COORDINATE)
        spin_box.setSingleStep(_COORDINATE_STEP)
        spin_box.valueChanged.connect(lambda value: self._state.update_box(**{field: value}))
        return spin_box

    def _show_boxes(self) -> None:
        state = self._state
        with QSignalBlocker(self.box_list):
            # Reuse the items: this can run while the list is handling a click on one of them.
            while self.box_list.count() > len(state.boxes):
                self.box_list.takeItem(0)
            self.box_list.addItems([""] * (len(state.boxes) - self.box_list.count()))
            for row, item in enumerate(state.boxes):
                effect = self.effect_combo.itemText(int(item.removes_blur))
                time_range = format_time_range(item.box.start_time, item.box.end_time)
                self.box_list.item(row).setText(f"Box {row + 1}   {effect}   {time_range}")
            self.box_list.setCurrentRow(state.current_box_index)

        current = state.current_box
        self._editor.setEnabled(current is not None)
        self.delete_button.setEnabled(current is not None)
        if current is None:
            return
        self.effect_combo.setCurrentIndex(int(current.removes_blur))
        _set_value_silently(self.start_spin_box, state.find_frame_index(current.box.start_time))
        _set_value_silently(self.end_spin_box, state.find_frame_index(current.box.end_time))
        for field, spin_box in self.geometry_spin_boxes.items():
            _set_value_silently(spin_box, round(getattr(current.box, field)))

    def _on_row_selected(self, row: int) -> None:
        self._state.select_box(row)
        if item := self._state.current_box:
            self._state.seek_time_range(item.box.start_time, item.box.end_time)


def _create_spin_box(name: str, minimum: int, maximum: int) -> QSpinBox:
    spin_box = QSpinBox(minimum=minimum, maximum=maximum)
    spin_box.setAccessibleName(name)
    spin_box.setKeyboardTracking(False)  # A half-typed number must not move the other end.
    return spin_box


def _set_value_silently(spin_box: QSpinBox, value: int) -> None:
    with QSignalBlocker(spin_box):
        spin_box.setValue(value)
