"""The dialog that selects a report's logs, period, opening hours and title."""

from collections.abc import Iterable
from datetime import date
from pathlib import Path
from typing import cast, override

from PySide6.QtCore import QDate
from PySide6.QtWidgets import (
    QComboBox,
    QDateEdit,
    QDialog,
    QFileDialog,
    QFormLayout,
    QHBoxLayout,
    QLineEdit,
    QListWidget,
    QWidget,
)

from agecam.analytics.opening_hours import OPENING_HOURS_EXAMPLE, OpeningHours
from agecam.analytics.report_options import RELATIVE_PERIODS, ReportOptions, parse_period
from agecam.gui.widgets.factories import create_button, create_hbox, create_label, create_vbox

_ALL_DAYS = "all"
_CUSTOM_DAYS = "custom"
_LOG_FILE_FILTER = "Visit logs (*.csv *.jsonl);;All files (*)"
_LOG_LIST_HEIGHT = 110


class ReportDialog(QDialog):
    """Collects the input of `save_report`."""

    def __init__(
        self, parent: QWidget, log_paths: Iterable[Path], directory: str, opening_hours: str = ""
    ) -> None:
        """Create the dialog, with all days selected.

        Args:
            parent: The window.
            log_paths: The logs that are listed initially.
            directory: Where the file dialog for more logs starts.
            opening_hours: The initial text of the opening hours.
        """
        super().__init__(parent)
        self.setWindowTitle("Save report")
        self._directory = directory
        self.title_edit = QLineEdit(placeholderText="Audience report")
        self.opening_hours_edit = QLineEdit(
            opening_hours, placeholderText=f"Optional, e.g. {OPENING_HOURS_EXAMPLE}"
        )
        self.error_label = create_label(wrap=True)
        self.error_label.hide()

        self.log_list = QListWidget()
        self.log_list.setSelectionMode(QListWidget.SelectionMode.ExtendedSelection)
        self.log_list.setFixedHeight(_LOG_LIST_HEIGHT)
        self._add_logs(log_paths)

        today = QDate.currentDate()
        self.first_day_edit = _create_date_edit(today.addDays(-6), "First day")
        self.last_day_edit = _create_date_edit(today, "Last day")
        self.period_combo = QComboBox()
        self.period_combo.addItem("All days", _ALL_DAYS)
        for period in RELATIVE_PERIODS:
            self.period_combo.addItem(period.replace("-", " ").capitalize(), period)
        self.period_combo.addItem("Custom", _CUSTOM_DAYS)
        self.period_combo.currentIndexChanged.connect(self._update_dates)
        self.setLayout(create_vbox(self._create_form(), self._create_button_row()))
        self._update_dates()

    def get_log_paths(self) -> list[Path]:
        """Return the listed logs."""
        return [Path(self.log_list.item(row).text()) for row in range(self.log_list.count())]

    def get_options(self) -> ReportOptions:
        """Return the entered options.

        Raises:
            ValueError: The opening hours are invalid, which is impossible after `accepted`.
        """
        title = self.title_edit.text().strip()
        schedule = self.opening_hours_edit.text().strip()
        opening_hours = OpeningHours.parse(schedule) if schedule else None
        if self.period_combo.currentData() == _ALL_DAYS:
            return ReportOptions(title, opening_hours=opening_hours)
        date_edits = (self.first_day_edit, self.last_day_edit)
        first_day, last_day = sorted(cast(date, edit.date().toPython()) for edit in date_edits)
        return ReportOptions(title, first_day, last_day, opening_hours)

    @override
    def accept(self) -> None:
        """Close the dialog, or show why the opening hours are invalid."""
        try:
            self.get_options()
        except ValueError as error:
            self.error_label.setText(f"Opening hours: {error}.")
            self.error_label.show()
            self.opening_hours_edit.setFocus()
            return
        super().accept()

    def _create_form(self) -> QFormLayout:
        add_button = create_button("Add\u2026", self._prompt_for_logs)
        remove_button = create_button("Remove", self._remove_selected_logs)
        hint = "Without a log, the report shows what the Audience panel has counted."
        form = QFormLayout()
        form.addRow("&Title", self.title_edit)
        form.addRow("&Logs", self.log_list)
        form.addRow("", create_hbox(add_button, remove_button, None))
        form.addRow("", create_label(hint, "muted"))
        form.addRow("&Period", self.period_combo)
        form.addRow(
            "", create_hbox(self.first_day_edit, create_label("to"), self.last_day_edit, None)
        )
        form.addRow("&Opening hours", self.opening_hours_edit)
        form.addRow("", self.error_label)
        return form

    def _create_button_row(self) -> QHBoxLayout:
        save_button = create_button("Save\u2026", self.accept, primary=True)
        save_button.setDefault(True)
        return create_hbox(None, create_button("Cancel", self.reject), save_button)

    def _update_dates(self) -> None:
        period = self.period_combo.currentData()
        date_edits = (self.first_day_edit, self.last_day_edit)
        for edit in date_edits:
            edit.setEnabled(period == _CUSTOM_DAYS)
        if period in RELATIVE_PERIODS:
            for edit, day in zip(date_edits, parse_period(period, date.today()), strict=True):
                edit.setDate(QDate(day.year, day.month, day.day))

    def _prompt_for_logs(self) -> None:
        names, _ = QFileDialog.getOpenFileNames(self, "Add logs", self._directory, _LOG_FILE_FILTER)
        self._add_logs(map(Path, names))

    def _add_logs(self, paths: Iterable[Path]) -> None:
        for path in paths:
            if path not in self.get_log_paths():
                self.log_list.addItem(str(path))

    def _remove_selected_logs(self) -> None:
        for item in self.log_list.selectedItems():
            self.log_list.takeItem(self.log_list.row(item))


def _create_date_edit(day: QDate, accessible_name: str) -> QDateEdit:
    edit = QDateEdit(day)
    edit.setCalendarPopup(True)
    edit.setDisplayFormat("yyyy-MM-dd")
    edit.setAccessibleName(accessible_name)
    return edit
