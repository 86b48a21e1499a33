"""Browse and correct a library: the filter bar, the grid or table, and the face panel."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QSplitter, QWidget

from agecam.analytics.categories import GENDERS
from agecam.collection import edits
from agecam.collection.entries import AnalyzedFile, Entry
from agecam.collection.library import Library
from agecam.collection.query import Query
from agecam.gui.collection.browser import EntryBrowser
from agecam.gui.collection.face_panel import FacePanel
from agecam.gui.collection.filter_bar import FilterBar
from agecam.gui.collection.image_provider import ImageProvider
from agecam.gui.collection.key_filter import KeyFilter
from agecam.gui.collection.operation_queue import OperationQueue
from agecam.gui.widgets.factories import create_vbox

# Saving takes about 0.1 ms per face, so a larger edit would delay a repaint noticeably.
_MAX_SYNCHRONOUS_EDIT_COUNT = 200


class CollectionEditor(QWidget):
    """Connects a `Library` to its views. Use it only on the GUI thread.

    A corrected entry stays in its row until the next query, so the list never moves by itself.

    Attributes:
        library: Read it freely, but modify it only through `operations`.
    """

    open_requested = Signal(str)  # the path of a file
    library_changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.library = Library()
        self.query = Query()
        self.operations = OperationQueue(self)
        self.image_provider = ImageProvider(self)
        self.filter_bar = FilterBar()
        self.browser = EntryBrowser(self.image_provider)
        self.face_panel = FacePanel(self.image_provider)
        self._age_input = edits.AgeInput()
        self._commands = self._create_commands()

        splitter = QSplitter(childrenCollapsible=False, handleWidth=10)
        splitter.addWidget(self.browser)
        splitter.addWidget(self.face_panel)
        splitter.setSizes([6000, 4000])  # proportions
        layout = create_vbox(self.filter_bar, splitter)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setStretchFactor(splitter, 1)
        self.setLayout(layout)
        self.setFocusProxy(self.browser)
        self._connect_signals()
        self.set_query(self.query)

    def reset_directory(self, directory: str) -> None:
        """Remove all entries. The query and the undo history remain if `directory` is unchanged."""
        self.operations.submit_operation(partial(self._clear_library, directory))
        self.refresh_corrections()

    def add_files(self, files: list[AnalyzedFile]) -> None:
        """Add `files`, listing their entries at the end until `sort_entries` is called."""
        self.operations.submit_operation(partial(self._append_files, files))

    def sort_entries(self) -> None:
        """Put the listed entries in the query's order."""
        self.operations.submit_operation(self._sort_listed_entries)

    def set_query(self, query: Query) -> None:
        """List the entries that match `query`."""
        self.query = query
        self.filter_bar.show_query(query)
        self.browser.show_sort_order(query)
        matches = query.filter_entries(self.library.iterate_entries())
        self.browser.set_entries(query.sort_entries(matches))

    def refresh_corrections(self) -> None:
        """Load the corrections that other windows have saved."""
        self.operations.submit_operation(self.library.refresh, self.library.is_stale)

    def _create_commands(self) -> dict[str, Callable[[], object]]:
        browser = self.browser
        library = self.library
        commands: dict[str, Callable[[], object]] = {
            "confirm": partial(self._correct_selection, edits.confirm_labels),
            "reset": partial(self._correct_selection, edits.reset_labels),
            "not_a_face": self._toggle_not_a_face,
            "undo": partial(self._step_history, library.undo, lambda: library.undo_size),
            "redo": partial(self._step_history, library.redo, lambda: library.redo_size),
            "previous": lambda: browser.select_row(browser.current_row - 1),
            "next": lambda: browser.select_row(browser.current_row + 1),
            "switch_view": self.filter_bar.toggle_view,
            "open": self._open_current_file,
        }
        for gender in GENDERS:
            commands[gender] = partial(self._correct_selection, edits.set_gender(gender))
        return commands

    def _connect_signals(self) -> None:
        key_filter = KeyFilter(self)
        for widget in (self, self.browser.grid, self.browser.table):
            widget.installEventFilter(key_filter)
        key_filter.command_triggered.connect(self._run_command)
        key_filter.digit_typed.connect(self._on_digit_typed)
        self.face_panel.command_triggered.connect(self._run_command)
        self.face_panel.age_changed.connect(self._on_age_changed)
        self.face_panel.preview.face_clicked.connect(self._reveal_entry)
        self.filter_bar.query_changed.connect(self._on_query_changed)
        self.filter_bar.table_toggled.connect(self.browser.set_table_visible)
        self.browser.sort_requested.connect(self._on_sort_requested)
        self.browser.selection_changed.connect(self._on_selection_changed)
        self.browser.double_clicked.connect(self._open_current_file)
        self.operations.succeeded.connect(self._on_operation_finished)
        self.operations.failed.connect(lambda _: self._on_operation_finished(None))

    def _clear_library(self, directory: str) -> None:
        self.library.clear_files()
        self.image_provider.clear()
        if directory != self.browser.model.directory:
            self.library.clear_history()
            self.browser.model.directory = directory
            self.query = Query()
        self.set_query(self.query)

    def _append_files(self, files: list[AnalyzedFile]) -> None:
        self.browser.append_entries(self.query.filter_entries(self.library.add_files(files)))

    def _sort_listed_entries(self) -> None:
        entries = self.query.sort_entries(self.browser.model.entries)
        if entries != self.browser.model.entries:
            has_user_started = self.browser.current_row > 0 or self.library.undo_size > 0
            current_entry = self.browser.current_entry if has_user_started else None
            self.browser.set_entries(entries, current_entry)

    def _run_command(self, command: str) -> None:
        self.setFocus()
        self._age_input.reset()
        self._commands[command]()

    def _correct_selection(
        self, edit_function: edits.EditFunction, edit_id: int | None = None
    ) -> None:
        entries = self.browser.get_selected_entries()
        self.operations.submit_operation(
            partial(self.library.correct_entries, entries, edit_function, edit_id),
            lambda: self._is_slow_edit(len(entries)),
        )

    def _toggle_not_a_face(self) -> None:
        self._correct_selection(edits.toggle_not_a_face(self.browser.get_selected_entries()))

    def _step_history(self, step: Callable[[], Entry | None], get_size: Callable[[], int]) -> None:
        self.operations.submit_operation(step, lambda: self._is_slow_edit(get_size()))

    def _is_slow_edit(self, edit_count: int) -> bool:
        # An edit first loads external changes, of which there can be any number.
        return edit_count > _MAX_SYNCHRONOUS_EDIT_COUNT or self.library.is_stale()

    def _reveal_entry(self, entry: Entry) -> None:
        """Select `entry`. If the filters hide it, insert it after the current row."""
        if not self.browser.select_entry(entry):
            entries = list(self.browser.model.entries)
            entries.insert(self.browser.current_row + 1, entry)
            self.browser.set_entries(entries, entry)
        self.setFocus()

    def _open_current_file(self) -> None:
        if entry := self.browser.current_entry:
            self.open_requested.emit(entry.source)

    def _show_current_entry(self) -> None:
        browser = self.browser
        entry = browser.current_entry
        path = browser.model.get_display_path(entry) if entry else ""
        file_entries = self.library.files.get(entry.file, []) if entry else []
        self.face_panel.preview.show_entry(entry, file_entries)
        self.face_panel.show_entry(entry, path, len(browser.get_selected_entries()))
        self.face_panel.show_position(browser.current_row, len(browser.model.entries))
        self.face_panel.show_history(self.library.undo_size > 0, self.library.redo_size > 0)

    def _on_operation_finished(self, changed_entry: Entry | None) -> None:
        """Update the views. Undo and redo return an entry, which becomes the current one."""
        if changed_entry and changed_entry not in self.browser.get_selected_entries():
            self._reveal_entry(changed_entry)
        self.browser.repaint_entries()
        self._show_current_entry()
        self.library_changed.emit()

    def _on_age_changed(self, age: int) -> None:
        self._age_input.reset()
        self._correct_selection(edits.set_age(age))

    def _on_digit_typed(self, digit: int, time_ms: int) -> None:
        age = self._age_input.add_digit(digit, time_ms)
        self._correct_selection(edits.set_age(age), self._age_input.edit_id)

    def _on_query_changed(self, query: Query) -> None:
        self.set_query(query)
        self.setFocus()

    def _on_sort_requested(self, sort_key: str, descending: bool) -> None:
        self._on_query_changed(replace(self.query, sort_key=sort_key, descending=descending))

    def _on_selection_changed(self) -> None:
        self._age_input.reset()
        self._show_current_entry()
