"""The Qt item model shared by the collection's grid and table."""

from typing import Any, NamedTuple, override

from PySide6.QtCore import QModelIndex, QObject, QPersistentModelIndex, QSignalBlocker, Qt
from PySide6.QtGui import QPixmap, QStandardItemModel

from agecam.annotators.label_text import format_age_range
from agecam.collection.entries import Entry
from agecam.gui.collection.image_provider import ImageProvider
from agecam.utils.tables import escape_surrogates

type AnyModelIndex = QModelIndex | QPersistentModelIndex


class EntryColumn(NamedTuple):
    """A table column. `sort_key` is a key of `SORT_KEYS`, and `width` is in pixels."""

    heading: str
    sort_key: str
    width: int


TABLE_THUMBNAIL_SIZE = 48  # pixels
ENTRY_COLUMNS = (
    EntryColumn("Face", "size", TABLE_THUMBNAIL_SIZE + 10),
    EntryColumn("File", "file", 170),
    EntryColumn("Gender", "gender", 76),
    EntryColumn("Female", "p_female", 66),
    EntryColumn("Age", "age", 48),
    EntryColumn("Range", "range", 64),
    EntryColumn("Status", "status", 180),
)


class EntryModel(QStandardItemModel):
    """One row per listed entry.

    The base class holds no items and only provides `rowCount` in C++. A view calls that once per
    row during layout, which takes 0.3 s for 50,000 rows if it is implemented in Python.

    Attributes:
        entries: The listed entries, in row order.
        directory: The prefix that is removed from displayed paths.
    """

    def __init__(self, parent: QObject, image_provider: ImageProvider) -> None:
        super().__init__(parent)
        self.setHorizontalHeaderLabels([column.heading for column in ENTRY_COLUMNS])
        self.entries: list[Entry] = []
        self.directory = ""
        self._image_provider = image_provider

    def set_entries(self, entries: list[Entry]) -> None:
        """Replace all rows."""
        self.beginResetModel()
        self.entries = entries
        with QSignalBlocker(self):
            self.setRowCount(len(entries))
        self.endResetModel()

    def append_entries(self, entries: list[Entry]) -> None:
        """Add rows at the end."""
        self.entries.extend(entries)
        self.setRowCount(len(self.entries))

    def get_display_path(self, entry: Entry) -> str:
        """Return the path of the entry's file relative to `directory`."""
        return escape_surrogates(entry.source.removeprefix(self.directory).lstrip("/\\"))

    @override
    def data(self, index: AnyModelIndex, role: int = 0) -> Any:
        """Return a cell's text, or the thumbnail and accessible text of the first column."""
        if role == Qt.ItemDataRole.DisplayRole:
            return self._format_cells(self.entries[index.row()])[index.column()]
        if role == Qt.ItemDataRole.DecorationRole and index.column() == 0:
            return self._get_table_thumbnail(self.entries[index.row()])
        if role == Qt.ItemDataRole.AccessibleTextRole and index.column() == 0:
            return " ".join(self._format_cells(self.entries[index.row()]))
        return None

    def _get_table_thumbnail(self, entry: Entry) -> QPixmap | None:
        thumbnail = self._image_provider.get_thumbnail(entry)
        if not thumbnail:
            return None
        scaled = QPixmap(thumbnail)
        scaled.setDevicePixelRatio(scaled.width() / TABLE_THUMBNAIL_SIZE)
        return scaled

    def _format_cells(self, entry: Entry) -> tuple[str, ...]:
        face = entry.face
        path = self.get_display_path(entry)
        if face is None:
            return "", path, "", "", "", "", entry.status
        p_female = "" if entry.correction.gender else f"{face.p_female:.0%}"
        age_range = format_age_range(face) if entry.correction.age is None else ""
        return "", path, face.gender, p_female, str(face.age), age_range, entry.status
