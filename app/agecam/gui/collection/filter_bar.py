"""Controls for a collection's view mode, filters and sort order."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QButtonGroup, QComboBox, QPushButton, QWidget

from agecam.analytics.categories import AGE_BANDS, GENDERS
from agecam.collection.query import STATUS_FILTERS, Query
from agecam.gui.widgets.factories import create_combo_box, create_hbox

type _QueryOptions = Mapping[str, Mapping[str, Any]]
"""For each item of a combo box, the `Query` fields that it sets."""

_GENDER_OPTIONS: _QueryOptions = {
    "Any gender": {"gender": None},
    **{gender.capitalize(): {"gender": gender} for gender in GENDERS},
}
_AGE_OPTIONS: _QueryOptions = {
    "Any age": {"age_band_index": None},
    **{band: {"age_band_index": index} for index, band in enumerate(AGE_BANDS)},
}
_STATUS_OPTIONS: _QueryOptions = {name: {"status_filter": name} for name in STATUS_FILTERS}
_SORT_OPTIONS: _QueryOptions = {
    "By file": {"sort_key": "file", "descending": False},
    "Lowest confidence first": {"sort_key": "confidence", "descending": False},
    "Youngest first": {"sort_key": "age", "descending": False},
    "Oldest first": {"sort_key": "age", "descending": True},
    "Smallest first": {"sort_key": "size", "descending": False},
    "Largest first": {"sort_key": "size", "descending": True},
}
_MIN_COMBO_WIDTH = 90  # pixels


class FilterBar(QWidget):
    """Displays a `Query`, and emits a new one when the user changes a control."""

    query_changed = Signal(object)  # Query
    table_toggled = Signal(bool)

    def __init__(self) -> None:
        super().__init__()
        self._query = Query()
        self._options_by_combo: dict[QComboBox, _QueryOptions] = {}

        self.grid_button = QPushButton("Grid")
        self.table_button = QPushButton("Table")
        button_group = QButtonGroup(self)
        for button in (self.grid_button, self.table_button):
            button.setCheckable(True)
            button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
            button.setToolTip("Switch between grid and table (G)")
            button_group.addButton(button)
        self.grid_button.setChecked(True)
        self.table_button.toggled.connect(self.table_toggled)

        self.gender_combo = self._create_combo("Gender filter", _GENDER_OPTIONS)
        self.age_combo = self._create_combo("Age filter", _AGE_OPTIONS)
        self.status_combo = self._create_combo("Status filter", _STATUS_OPTIONS)
        self.sort_combo = self._create_combo("Sort order", _SORT_OPTIONS)
        self.sort_combo.setPlaceholderText("By column")

        layout = create_hbox(self.grid_button, self.table_button, None, *self._options_by_combo)
        layout.setContentsMargins(0, 0, 0, 0)
        self.setLayout(layout)

    def show_query(self, query: Query) -> None:
        """Update the controls without emitting `query_changed`."""
        self._query = query
        for combo, options in self._options_by_combo.items():
            matches = [replace(query, **fields) == query for fields in options.values()]
            combo.setCurrentIndex(matches.index(True) if any(matches) else -1)

    def toggle_view(self) -> None:
        """Switch between the grid and the table."""
        button = self.grid_button if self.table_button.isChecked() else self.table_button
        button.setChecked(True)

    def _create_combo(self, accessible_name: str, options: _QueryOptions) -> QComboBox:
        combo = create_combo_box(accessible_name)
        combo.addItems(list(options))
        combo.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        combo.setMinimumWidth(_MIN_COMBO_WIDTH)
        combo.textActivated.connect(lambda text: self._update_query(options[text]))
        self._options_by_combo[combo] = options
        return combo

    def _update_query(self, fields: Mapping[str, Any]) -> None:
        self.query_changed.emit(replace(self._query, **fields))
