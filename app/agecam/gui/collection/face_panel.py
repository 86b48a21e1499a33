"""The panel for the current face: preview, labels, and one button per keyboard command."""

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QPushButton, QSizePolicy, QSpinBox, QVBoxLayout, QWidget

from agecam.analytics.categories import GENDERS
from agecam.annotators.label_text import format_age_range
from agecam.collection.corrections import MAX_AGE
from agecam.collection.entries import Entry
from agecam.gui.collection.image_provider import ImageProvider
from agecam.gui.collection.preview import FacePreview
from agecam.gui.widgets.factories import create_button, create_hbox, create_label, create_vbox

_TEXT_AND_TOOLTIP_BY_COMMAND = {
    "female": ("Female (F)", ""),
    "male": ("Male (M)", ""),
    "uncertain": ("Uncertain (U)", ""),
    "confirm": ("Confirm (C)", "Save both labels as correct"),
    "not_a_face": ("Not a face (X)", ""),
    "reset": ("Reset (R)", "Restore the model's prediction"),
    "previous": ("\u2190", "Previous (Left)"),
    "next": ("\u2192", "Next (Right or Enter)"),
    "undo": ("Undo", "Ctrl+Z"),
    "redo": ("Redo", "Ctrl+Shift+Z"),
    "open": ("Open", "Show the file at full size, with the model's predictions (O)"),
}
_EDIT_COMMANDS = (*GENDERS, "confirm", "not_a_face", "reset")


class FacePanel(QWidget):
    """Displays the current entry. Its controls take no focus, so keys keep reaching the editor."""

    command_triggered = Signal(str)
    age_changed = Signal(int)

    def __init__(self, image_provider: ImageProvider) -> None:
        super().__init__()
        self.preview = FacePreview(image_provider)
        self.path_label = create_label(style="muted")
        self.caption_label = create_label(style="figure")
        self.position_label = create_label(style="muted")
        for label in (self.path_label, self.caption_label):  # Long text must not widen the panel.
            label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.details_label = create_label(wrap=True)
        self.details_label.setAlignment(Qt.AlignmentFlag.AlignTop)
        # Reserve two lines, so that the layout does not shift between entries.
        self.details_label.setMinimumHeight(2 * self.fontMetrics().lineSpacing())

        self.buttons = {name: self._create_button(name) for name in _TEXT_AND_TOOLTIP_BY_COMMAND}
        self.buttons["previous"].setAccessibleName("Previous")
        self.buttons["next"].setAccessibleName("Next")
        self.age_spin_box = QSpinBox(maximum=MAX_AGE)
        self.age_spin_box.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.age_spin_box.setAccessibleName("Age")
        self.age_spin_box.valueChanged.connect(self.age_changed)
        self.setLayout(self._create_layout())

    def show_entry(self, entry: Entry | None, path: str, selected_count: int) -> None:
        """Show the labels of `entry`, whose file is displayed as `path`."""
        elide_mode = Qt.TextElideMode.ElideMiddle
        self.path_label.setText(
            self.fontMetrics().elidedText(path, elide_mode, self.path_label.width())
        )
        self.caption_label.setText(entry.caption if entry else "")
        if selected_count > 1:
            details = f"{selected_count:,} selected. A correction applies to all of them."
        else:
            details = _format_details(entry) if entry else ""
        self.details_label.setText(details)

        is_editable = selected_count > 1 or bool(entry and entry.is_correctable)
        for command in _EDIT_COMMANDS:
            self.buttons[command].setEnabled(is_editable)
        self.buttons["open"].setEnabled(entry is not None)
        self.age_spin_box.setEnabled(is_editable)
        face = entry.face if entry else None
        with QSignalBlocker(self.age_spin_box):
            self.age_spin_box.setValue(face.age if face else 0)

    def show_position(self, row: int, row_count: int) -> None:
        """Show the zero-based `row` of the current entry."""
        self.position_label.setText(f"{row + 1:,} of {row_count:,}" if row_count else "No matches")
        self.buttons["previous"].setEnabled(row > 0)
        self.buttons["next"].setEnabled(row < row_count - 1)

    def show_history(self, can_undo: bool, can_redo: bool) -> None:
        """Enable or disable the Undo and Redo buttons."""
        self.buttons["undo"].setEnabled(can_undo)
        self.buttons["redo"].setEnabled(can_redo)

    def _create_button(self, command: str) -> QPushButton:
        text, tooltip = _TEXT_AND_TOOLTIP_BY_COMMAND[command]
        button = create_button(text, lambda: self.command_triggered.emit(command))
        button.setToolTip(tooltip)
        button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        return button

    def _create_layout(self) -> QVBoxLayout:
        buttons = self.buttons
        caption_row = create_hbox(self.caption_label, self.position_label)
        caption_row.setStretchFactor(self.caption_label, 1)
        age_hint = create_label("or type the digits", "muted")
        navigation_buttons = (buttons["previous"], buttons["next"])
        layout = create_vbox(
            self.preview,
            self.path_label,
            caption_row,
            self.details_label,
            create_hbox(*(buttons[gender] for gender in GENDERS)),
            create_hbox(create_label("Age"), self.age_spin_box, age_hint, None),
            create_hbox(buttons["confirm"], buttons["not_a_face"], buttons["reset"]),
            create_hbox(
                *navigation_buttons, None, buttons["undo"], buttons["redo"], buttons["open"]
            ),
        )
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setStretchFactor(self.preview, 1)
        return layout


def _format_details(entry: Entry) -> str:
    face = entry.prediction
    if face is None:
        error = entry.file.result.error
        return f"{error[0].upper()}{error[1:]}." if error else ""
    likely_gender = "female" if face.p_female > 0.5 else "male"
    confidence = f"{max(face.p_female, 1 - face.p_female):.0%}"
    if face.gender != likely_gender:
        confidence += f" {likely_gender}"
    text = f"Prediction: {face.gender} ({confidence}), {face.age} ({format_age_range(face)})."
    if entry.file.video:
        return f"{text} A face in a video cannot be corrected."
    if entry.face and entry.correction:
        return f"{entry.status.capitalize()}. {text}"
    return text
