"""The analyzed files of a directory, with their corrections and the undo history."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from agecam.collection.corrections import Correction, correct_result
from agecam.collection.database import CorrectionEdit
from agecam.collection.edits import EditFunction
from agecam.collection.entries import AnalyzedFile, Entry, create_entries
from agecam.collection.store import CorrectionStore
from agecam.collection.summary import CollectionSummary
from agecam.core.types import Result


@dataclass(frozen=True)
class _HistoryStep:
    """One undoable action. `source` is the path of the file that `edits[0]` was made in."""

    edits: Sequence[CorrectionEdit]
    inverse_edits: Sequence[CorrectionEdit]
    source: str
    edit_id: int | None


class Library:
    """The entries of a collection, kept consistent with the corrections database.

    Call the methods from one thread at a time. While `refresh`, `correct_entries`, `undo` or `redo`
    runs, other threads may read `files`, `summary` and the entries, and see partial updates.

    Those four methods raise `SourceError` if the database cannot be read, and `OutputError` if an
    edit cannot be saved. The entries and the history are then unchanged.

    Attributes:
        files: The entries of each file, in the order in which the files were added.
        summary: Counts over all entries.
    """

    def __init__(self) -> None:
        self.files: dict[AnalyzedFile, list[Entry]] = {}
        self.summary = CollectionSummary()
        self._files_by_hash: dict[str, list[AnalyzedFile]] = defaultdict(list)
        self._store = CorrectionStore()
        self._undo_stack: list[_HistoryStep] = []
        self._redo_stack: list[_HistoryStep] = []

    @property
    def undo_size(self) -> int:
        """The number of edits that `undo` would revert; 0 if there is nothing to undo."""
        return len(self._undo_stack[-1].edits) if self._undo_stack else 0

    @property
    def redo_size(self) -> int:
        """The number of edits that `redo` would repeat; 0 if there is nothing to redo."""
        return len(self._redo_stack[-1].edits) if self._redo_stack else 0

    def clear_files(self) -> None:
        """Remove all files. The history remains valid, since it does not depend on the model."""
        self.files = {}
        self.summary = CollectionSummary()
        self._files_by_hash.clear()

    def clear_history(self) -> None:
        """Discard the undo and redo steps."""
        self._undo_stack.clear()
        self._redo_stack.clear()

    def add_files(self, files: Sequence[AnalyzedFile]) -> list[Entry]:
        """Add `files` with the corrections loaded so far, and return their entries."""
        self._update_images(self._store.link_legacy_images(files))
        new_entries: list[Entry] = []
        for file in files:
            entries = create_entries(file)
            self.files[file] = entries
            new_entries.extend(entries)
            for entry in entries:
                self.summary.add_entry(entry)
            if file.hashes:
                self._files_by_hash[file.hashes.content].append(file)
                if self._store.has_corrections(file.hashes.content):
                    self._update_entries(file, file.hashes.content)
        return new_entries

    def iterate_entries(self) -> Iterator[Entry]:
        """Yield the entries of all files."""
        for entries in self.files.values():
            yield from entries

    def capture_results(self) -> Iterator[tuple[AnalyzedFile, Result]]:
        """Return the corrected results in file order, with one result per frame of a video.

        Later changes do not affect the iterator, so another thread may consume it.
        """
        corrections_by_file = {
            file: [entry.correction for entry in entries] for file, entries in self.files.items()
        }
        return _iterate_results(corrections_by_file)

    def is_stale(self) -> bool:
        """Return whether the stored corrections have changed since the last `refresh`."""
        return self._store.is_stale()

    def refresh(self) -> None:
        """Load changes from other windows, and from a restored backup."""
        if self.is_stale():
            changed_hashes = self._store.refresh()
            self._update_images(changed_hashes | self._store.link_legacy_images(self.files))

    def correct_entries(
        self, entries: Iterable[Entry], edit_function: EditFunction, edit_id: int | None = None
    ) -> None:
        """Apply an edit to `entries` and save it as one undo step.

        Args:
            entries: Those that cannot be corrected, or would not change, are skipped.
            edit_function: Returns the fields to change for an entry.
            edit_id: If equal to that of the previous call, both calls form one undo step.
        """
        self.refresh()
        step = self._create_step(entries, edit_function, edit_id)
        if step is None:
            return
        self._update_images(self._store.save_edits(step.edits))
        if edit_id is not None and self._undo_stack and self._undo_stack[-1].edit_id == edit_id:
            previous = self._undo_stack.pop()
            edits = [*previous.edits, *step.edits]
            inverse_edits = [*step.inverse_edits, *previous.inverse_edits]
            step = _HistoryStep(edits, inverse_edits, previous.source, edit_id)
        self._undo_stack.append(step)
        self._redo_stack.clear()

    def undo(self) -> Entry | None:
        """Revert the last step, and return its first entry if that is in the library."""
        if not self._undo_stack:
            return None
        step = self._undo_stack[-1]
        self._update_images(self._store.save_edits(step.inverse_edits))
        self._redo_stack.append(self._undo_stack.pop())
        return self._find_first_entry(step)

    def redo(self) -> Entry | None:
        """Repeat the last undone step, and return its first entry if that is in the library."""
        if not self._redo_stack:
            return None
        step = self._redo_stack[-1]
        self._update_images(self._store.save_edits(step.edits))
        self._undo_stack.append(self._redo_stack.pop())
        return self._find_first_entry(step)

    def _create_step(
        self, entries: Iterable[Entry], edit_function: EditFunction, edit_id: int | None
    ) -> _HistoryStep | None:
        edits = []
        inverse_edits = []
        source = ""
        stored_boxes = {}
        for entry in entries:
            file = entry.file
            if entry.prediction is None or file.hashes is None or file not in self.files:
                continue
            changes = edit_function(entry)
            old_values = {name: getattr(entry.correction, name) for name in changes}
            if changes == old_values:
                continue
            if entry not in stored_boxes:
                matches = self._store.match_boxes(file.hashes.content, file.compute_boxes())
                for sibling, (box, _) in zip(self.files[file], matches, strict=True):
                    stored_boxes[sibling] = box
            edits.append(CorrectionEdit(file.hashes.content, stored_boxes[entry], changes))
            inverse_edits.append(
                CorrectionEdit(file.hashes.content, stored_boxes[entry], old_values)
            )
            source = source or entry.source
        return _HistoryStep(edits, inverse_edits, source, edit_id) if edits else None

    def _update_images(self, content_hashes: Iterable[str]) -> None:
        for content_hash in content_hashes:
            for file in self._files_by_hash.get(content_hash, ()):
                self._update_entries(file, content_hash)

    def _update_entries(self, file: AnalyzedFile, content_hash: str) -> None:
        matches = self._store.match_boxes(content_hash, file.compute_boxes())
        for entry, (_, correction) in zip(self.files[file], matches, strict=True):
            self.summary.remove_entry(entry)
            entry.set_correction(correction)
            self.summary.add_entry(entry)

    def _find_first_entry(self, step: _HistoryStep) -> Entry | None:
        edit = step.edits[0]
        for file in self._files_by_hash.get(edit.content_hash, ()):
            if file.result.source == step.source:
                ious = [edit.box.compute_iou(box) for box in file.compute_boxes()]
                return self.files[file][ious.index(max(ious))]
        return None


def _iterate_results(
    corrections_by_file: Mapping[AnalyzedFile, Sequence[Correction]],
) -> Iterator[tuple[AnalyzedFile, Result]]:
    for file in sorted(corrections_by_file, key=lambda file: file.index):
        if file.video:
            for result in file.video.results:
                yield file, result
        elif file.result.faces:
            yield file, correct_result(file.result, corrections_by_file[file])
        else:
            yield file, file.result
