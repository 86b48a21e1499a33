"""The grid and the table of a collection: two views with one model and one selection."""

from PySide6.QtCore import QItemSelectionModel, QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QAbstractItemView, QHeaderView, QStackedWidget, QTableView

from agecam.collection.entries import Entry
from agecam.collection.query import Query
from agecam.gui.collection.grid import FaceGrid
from agecam.gui.collection.image_provider import ImageProvider
from agecam.gui.collection.model import ENTRY_COLUMNS, TABLE_THUMBNAIL_SIZE, EntryModel

_COLUMN_SORT_KEYS = [column.sort_key for column in ENTRY_COLUMNS]
_SELECT_SINGLE_ROW = (
    QItemSelectionModel.SelectionFlag.ClearAndSelect | QItemSelectionModel.SelectionFlag.Rows
)


class EntryBrowser(QStackedWidget):
    """Lists entries as a grid or a table, and tracks the selection."""

    selection_changed = Signal()
    sort_requested = Signal(str, bool)  # the sort key, and whether descending
    double_clicked = Signal()

    def __init__(self, image_provider: ImageProvider) -> None:
        super().__init__()
        self.model = EntryModel(self, image_provider)
        self.grid = FaceGrid(self.model, image_provider)
        self.table = _create_table_view(self.model)
        self._selection_model = self.grid.selectionModel()
        self.table.setSelectionModel(self._selection_model)
        for view in (self.grid, self.table):
            view.setAccessibleName("Faces")
            view.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
            view.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
            view.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
            view.doubleClicked.connect(self.double_clicked)
            self.addWidget(view)
        self.setFocusProxy(self.grid)
        self._selection_model.selectionChanged.connect(self.selection_changed)
        self._selection_model.currentChanged.connect(self.selection_changed)
        self.table.horizontalHeader().sortIndicatorChanged.connect(self._on_header_clicked)
        image_provider.thumbnails_loaded.connect(self.repaint_entries)

    @property
    def current_view(self) -> QAbstractItemView:
        """The visible view."""
        return self.grid if self.currentWidget() is self.grid else self.table

    @property
    def current_row(self) -> int:
        """The row of the current entry, or -1 if there is none."""
        return self._selection_model.currentIndex().row()

    @property
    def current_entry(self) -> Entry | None:
        """The entry that has the keyboard focus."""
        return self.model.entries[self.current_row] if self.current_row >= 0 else None

    def get_selected_entries(self) -> list[Entry]:
        """Return the selected entries, or the current entry if none is selected."""
        # Read the ranges: `selectedRows` would call back into Python for every cell.
        selection = self._selection_model.selection()
        entries: list[Entry] = []
        for index in range(selection.count()):
            row_range = selection.at(index)
            entries.extend(self.model.entries[row_range.top() : row_range.bottom() + 1])
        if not entries and self.current_entry:
            return [self.current_entry]
        return list(dict.fromkeys(entries))

    def set_table_visible(self, is_visible: bool) -> None:
        """Switch to the table, or back to the grid."""
        self.setCurrentWidget(self.table if is_visible else self.grid)
        self.setFocusProxy(self.current_view)
        self.current_view.scrollTo(self.model.index(self.current_row, 0))
        self.setFocus()

    def set_entries(self, entries: list[Entry], current_entry: Entry | None = None) -> None:
        """List `entries`, and select `current_entry` or else the first one."""
        self.model.set_entries(entries)
        if not self.select_entry(current_entry):
            self.select_row(0)
        self.selection_changed.emit()

    def append_entries(self, entries: list[Entry]) -> None:
        """Add `entries` at the end of the list."""
        self.model.append_entries(entries)
        if self.current_row < 0:
            self.select_row(0)

    def show_sort_order(self, query: Query) -> None:
        """Update the table's sort indicator without emitting `sort_requested`."""
        has_column = query.sort_key in _COLUMN_SORT_KEYS
        column = _COLUMN_SORT_KEYS.index(query.sort_key) if has_column else -1
        order = Qt.SortOrder.DescendingOrder if query.descending else Qt.SortOrder.AscendingOrder
        header = self.table.horizontalHeader()
        with QSignalBlocker(header):
            header.setSortIndicator(column, order)

    def select_row(self, row: int) -> None:
        """Select only `row` and scroll to it. A row that is out of range is ignored."""
        if 0 <= row < len(self.model.entries):
            index = self.model.index(row, 0)
            self._selection_model.setCurrentIndex(index, _SELECT_SINGLE_ROW)
            self.current_view.scrollTo(index)

    def select_entry(self, entry: Entry | None) -> bool:
        """Select only `entry`, and return whether it is listed."""
        if entry is None or entry not in self.model.entries:
            return False
        self.select_row(self.model.entries.index(entry))
        return True

    def repaint_entries(self) -> None:
        """Schedule a repaint of the visible entries."""
        self.current_view.viewport().update()

    def _on_header_clicked(self, column: int, order: Qt.SortOrder) -> None:
        self.sort_requested.emit(_COLUMN_SORT_KEYS[column], order == Qt.SortOrder.DescendingOrder)


def _create_table_view(model: EntryModel) -> QTableView:
    table = QTableView(showGrid=False, wordWrap=False)
    table.setModel(model)
    table.setAlternatingRowColors(True)
    table.setTabKeyNavigation(False)
    table.setTextElideMode(Qt.TextElideMode.ElideMiddle)
    table.verticalHeader().hide()
    table.verticalHeader().setDefaultSectionSize(TABLE_THUMBNAIL_SIZE + 4)
    header = table.horizontalHeader()
    header.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
    header.setHighlightSections(False)
    header.setSortIndicatorShown(True)
    header.setStretchLastSection(True)
    header.setSectionResizeMode(QHeaderView.ResizeMode.Interactive)
    header.sectionPressed.disconnect()  # By default, clicking a heading selects every row.
    for index, column in enumerate(ENTRY_COLUMNS):
        header.resizeSection(index, column.width)
    # The last section gets the remaining width.
    header.moveSection(_COLUMN_SORT_KEYS.index("file"), len(ENTRY_COLUMNS) - 1)
    return table
