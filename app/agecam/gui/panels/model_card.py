"""A compact card for one model: accuracy and speed as bars, its license, and details."""

import contextlib
import math
from typing import override

from PySide6.QtCore import Qt
from PySide6.QtGui import QMouseEvent
from PySide6.QtWidgets import QFrame, QProgressBar, QRadioButton, QSizePolicy, QWidget

from agecam.gui.model_names import format_model_name, get_model_title
from agecam.gui.widgets.factories import (
    NO_VALUE,
    create_disclosure_button,
    create_hbox,
    create_label,
    create_vbox,
    escape_mnemonics,
    set_style_property,
)
from agecam.inference.registry import ModelInfo

# The values at which a bar is empty and full. A longer bar is always better.
_GENDER_ACCURACY_RANGE = (75.0, 100.0)
_AGE_ERROR_RANGE = (8.0, 3.0)
_LOG_MS_RANGE = (math.log(1000), math.log(0.2))
_METER_STEPS = 100
_RADIO_INDICATOR_WIDTH = 23


class Meter(QWidget):
    """A caption and a value above a thin bar."""

    def __init__(self, caption: str, description: str) -> None:
        """Create an empty meter whose tooltip and accessible name are `description`."""
        super().__init__()
        self.setToolTip(description)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.value_label = create_label(NO_VALUE)
        self._bar = QProgressBar(maximum=_METER_STEPS, value=0, textVisible=False)
        self._bar.setObjectName("meter")
        self._bar.setAccessibleName(description)
        layout = create_vbox(create_label(caption, "caption"), self.value_label, self._bar)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(2)
        self.setLayout(layout)

    def set_value(self, text: str, value: float, value_range: tuple[float, float]) -> None:
        """Display `text`, and fill the bar by the position of `value` in (empty, full)."""
        empty_value, full_value = value_range
        fraction = (value - empty_value) / (full_value - empty_value)
        self.value_label.setText(text)
        self._bar.setValue(round(_METER_STEPS * min(max(fraction, 0), 1)))


class ModelCard(QFrame):
    """Describes one model. A click anywhere on the card clicks its radio button."""

    def __init__(self, model: ModelInfo, footer: QWidget | None = None) -> None:
        """Create a card, with `footer` below the bars."""
        super().__init__()
        self.setObjectName("card")
        metadata = model.metadata
        self.radio_button = QRadioButton(escape_mnemonics(get_model_title(model)))
        self.radio_button.setObjectName("heading")
        self.radio_button.setAccessibleName(format_model_name(model))
        self.radio_button.setAutoExclusive(False)  # `set_selected` reflects the running model.
        self.radio_button.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        if metadata.commercial_use:
            self.license_badge = create_label("Commercial use", "successBadge")
        else:
            self.license_badge = create_label("Research only", "warningBadge")
        self.license_badge.setToolTip("The details include the license terms")

        gender_meter = Meter("Gender accuracy", "Gender accuracy on FairFace")
        age_meter = Meter("Age error", "Mean absolute age error on UTKFace")
        self.speed_meter = Meter("Time per face", "Inference time per face on this computer")
        if (accuracy := metadata.gender_accuracy) is not None:
            gender_meter.set_value(f"{accuracy:.1f}%", accuracy, _GENDER_ACCURACY_RANGE)
        if (age_error := metadata.age_mae) is not None:
            age_meter.set_value(f"{age_error:.1f} years", age_error, _AGE_ERROR_RANGE)

        self.details_label = create_label(_format_details(model), "muted", wrap=True)
        self.details_label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.details_button = create_disclosure_button("", self.details_label)
        self.details_button.setToolTip("Details")
        self.details_button.setAccessibleName(f"Details of {model.id}")
        id_label = create_label(model.id, "caption")
        id_label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)

        id_label.setIndent(_RADIO_INDICATOR_WIDTH)
        title_column = create_vbox(self.radio_button, id_label)
        title_column.setSpacing(0)
        title_row = create_hbox()
        title_row.addLayout(title_column, stretch=1)
        for widget in (self.license_badge, self.details_button):
            title_row.addWidget(widget, alignment=Qt.AlignmentFlag.AlignVCenter)
        meter_row = create_hbox(gender_meter, age_meter, self.speed_meter)
        meter_row.setSpacing(12)
        layout = create_vbox(title_row, meter_row, self.details_label)
        if footer:
            layout.addWidget(footer)
        layout.setContentsMargins(11, 7, 11, 9)
        layout.setSpacing(4)
        self.setLayout(layout)

    def set_selected(self, is_selected: bool) -> None:
        """Mark the card as the running model."""
        self.radio_button.setChecked(is_selected)
        set_style_property(self, "selected", is_selected)

    def set_speed(self, ms_per_face: float) -> None:
        """Display the measured time per face, on a logarithmic bar."""
        self.speed_meter.set_value(f"{ms_per_face:.1f} ms", math.log(ms_per_face), _LOG_MS_RANGE)

    @override
    def mousePressEvent(self, event: QMouseEvent) -> None:
        """Select the model."""
        if event.button() == Qt.MouseButton.LeftButton:
            self.radio_button.click()


def _format_details(model: ModelInfo) -> str:
    metadata = model.metadata
    lines = [metadata.title]
    with contextlib.suppress(OSError):  # The file may have been deleted since it was listed.
        lines.append(f"Size: {model.format_size()}")
    lines.append(f"Accuracy: {metadata.format_accuracy()}")
    lines.append(f"Training data: {metadata.training_data}")
    lines.append(f"License: {metadata.license}")
    return "\n".join(lines)
