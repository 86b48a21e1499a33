"""Look up and save the corrections of an image."""

import logging
import math
import sqlite3
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import platformdirs

from agecam.collection import legacy
from agecam.collection.content_hash import ImageHashes, compute_image_hashes
from agecam.collection.corrections import LABEL_FIELDS, NO_CORRECTION, Correction, correct_result
from agecam.collection.database import (
    ChangeSet,
    CorrectionDatabase,
    CorrectionEdit,
    CorrectionRow,
    LegacyImage,
    Revision,
)
from agecam.collection.entries import AnalyzedFile
from agecam.collection.file_signature import get_file_signature
from agecam.collection.normalized_box import NormalizedBox, match_by_iou
from agecam.core.errors import OutputError, SourceError
from agecam.core.types import Frame, Result

logger = logging.getLogger(__name__)


def get_database_path() -> Path:
    """Return the path of the corrections database in the user's data directory."""
    return platformdirs.user_data_path("agecam", appauthor=False) / "corrections.sqlite3"


class CorrectionStore:
    """An in-memory copy of the corrections database. It is empty until `refresh` is called.

    Use an instance from one thread at a time. Any number of instances and processes can share the
    database. An instance without corrections is falsy.
    """

    def __init__(self) -> None:
        self._database = CorrectionDatabase(get_database_path())
        self._legacy_path = self._database.path.with_name(legacy.LEGACY_FILE_NAME)
        self._legacy_signature = ""
        self._revision = Revision()
        self._rows_by_hash: dict[str, dict[tuple[NormalizedBox, str], CorrectionRow]] = {}
        self._legacy_images: dict[str, LegacyImage] = {}
        self._legacy_hashes_by_content: dict[str | None, set[str]] = defaultdict(set)
        self._legacy_hashes_by_file_name: dict[str, set[str]] = defaultdict(set)

    def __bool__(self) -> bool:
        return bool(self._rows_by_hash)

    def is_stale(self) -> bool:
        """Return whether `refresh` has anything to load or an error to report. This is quick."""
        if get_file_signature(self._legacy_path) != self._legacy_signature:
            return True
        try:
            return self._database.read_revision() != self._revision
        except sqlite3.Error, OSError:
            return True

    def refresh(self) -> set[str]:
        """Load changes from the database, after importing a new or changed `corrections.jsonl`.

        Returns:
            The content hashes of the images whose corrections may have changed.

        Raises:
            SourceError: The database or `corrections.jsonl` cannot be read.
        """
        with self._translate_read_errors():
            self._import_legacy_file()
            return self._load_changes(self._database.read_changes(self._revision))

    def save_edits(self, edits: Iterable[CorrectionEdit]) -> set[str]:
        """Write `edits` to disk in one transaction, then return the result of `refresh`.

        Raises:
            OutputError: The database cannot be written. No edit has been saved.
        """
        try:
            self._database.write_edits(edits)
        except (sqlite3.Error, OSError) as error:
            message = f"The correction was not saved. Cannot write {self._database.path}: {error}."
            raise OutputError(message) from error
        return self.refresh()

    def has_corrections(self, content_hash: str) -> bool:
        """Return whether anything is stored for an image."""
        is_linked = bool(self._legacy_hashes_by_content.get(content_hash))
        return is_linked or content_hash in self._rows_by_hash

    def get_corrections(self, content_hash: str) -> dict[NormalizedBox, Correction]:
        """Return the corrections of an image by face box, including those that were reset."""
        legacy_hashes = self._legacy_hashes_by_content.get(content_hash, set()) - {content_hash}
        rows_by_box: dict[NormalizedBox, list[CorrectionRow]] = defaultdict(list)
        for image_hash in (content_hash, *sorted(legacy_hashes)):
            rows = self._rows_by_hash.get(image_hash, {}).values()
            boxes = list(dict.fromkeys(row.box for row in rows))
            # Another version's detector may have stored the same face under a different box.
            known_boxes = list(rows_by_box)
            matches = match_by_iou(boxes, known_boxes)
            aliases = {boxes[index]: known_boxes[known] for index, known in matches.items()}
            for row in rows:
                rows_by_box[aliases.get(row.box, row.box)].append(row)
        return {box: _merge_rows(box_rows) for box, box_rows in rows_by_box.items()}

    def match_boxes(
        self, content_hash: str, boxes: Sequence[NormalizedBox]
    ) -> list[tuple[NormalizedBox, Correction]]:
        """Match detected boxes to stored ones by IoU, since boxes differ between detectors.

        Returns:
            For each of `boxes`, the box under which to save its next edit, and its correction.
        """
        corrections = self.get_corrections(content_hash)
        stored_boxes = list(corrections)
        results = [(box, NO_CORRECTION) for box in boxes]
        for index, stored_index in match_by_iou(boxes, stored_boxes).items():
            stored_box = stored_boxes[stored_index]
            results[index] = (stored_box, corrections[stored_box])
        return results

    def apply_corrections(self, frame: Frame | None, result: Result) -> Result:
        """Return `result` with the stored corrections, if `frame` was read from an image file."""
        if not (self and result.faces and frame and frame.image_info):
            return result
        path = frame.image_info.path
        hashes = compute_image_hashes(path)
        if hashes is None:
            return result
        file_result = replace(result, source=str(path))
        file = AnalyzedFile(0, file_result, hashes, frame.image_info.orientation)
        self.link_legacy_images([file])
        matches = self.match_boxes(hashes.content, file.compute_boxes())
        return correct_result(result, [correction for _, correction in matches])

    def identify_image(self, path: Path) -> str:
        """Return the content hash of an image that has not been analyzed, or "" if unreadable.

        Corrections from version 0.2.0 are attached if the file has not changed since then.
        """
        hashes = compute_image_hashes(path)
        if hashes is None:
            return ""
        self._save_links(list(self._iterate_exact_links(hashes)))
        return hashes.content

    def link_legacy_images(self, files: Iterable[AnalyzedFile]) -> set[str]:
        """Attach corrections from version 0.2.0 to the content hashes of `files`, permanently.

        Returns:
            The content hashes of the images whose corrections may have changed.
        """
        if not self._legacy_images:
            return set()
        links: dict[str, LegacyImage] = {}
        for file in files:
            if file.hashes is None:
                continue
            for link in self._iterate_retagged_links(file, file.hashes):
                links.setdefault(link.legacy_hash, link)
            for link in self._iterate_exact_links(file.hashes):
                links[link.legacy_hash] = link  # An equal hash outranks circumstantial evidence.
        return self._save_links(list(links.values()))

    def _iterate_exact_links(self, hashes: ImageHashes) -> Iterator[LegacyImage]:
        image = self._legacy_images.get(hashes.legacy)
        if image and hashes.content not in (image.content_hash, image.legacy_hash):
            yield image._replace(content_hash=hashes.content)

    def _iterate_retagged_links(
        self, file: AnalyzedFile, hashes: ImageHashes
    ) -> Iterator[LegacyImage]:
        file_name = legacy.get_file_name(file.result.source)
        for legacy_hash in self._legacy_hashes_by_file_name.get(file_name, ()):
            image = self._legacy_images[legacy_hash]
            if image.content_hash or legacy_hash == hashes.legacy:
                continue
            if legacy.is_retagged_image(file, image.path, self.get_corrections(legacy_hash)):
                yield image._replace(content_hash=hashes.content)

    def _save_links(self, images: list[LegacyImage]) -> set[str]:
        if not images:
            return set()
        try:
            self._database.write_legacy_images(images)
        except (sqlite3.Error, OSError) as error:
            # The links still apply in memory, and the next run finds them again.
            logger.warning("Cannot update %s: %s.", self._database.path, error)
        return self._index_legacy_images(images)

    def _import_legacy_file(self) -> None:
        """Import `corrections.jsonl`. The file stays in place, so version 0.2.0 keeps working."""
        signature = get_file_signature(self._legacy_path)
        if signature and not self._database.has_imported(signature):
            edits = list(legacy.read_legacy_edits(self._legacy_path))
            paths = {edit.legacy_hash: edit.path for edit in edits}
            images = [_locate_legacy_image(*item) for item in paths.items()]
            self._database.import_legacy_edits(edits, images, signature)
        self._legacy_signature = signature

    def _load_changes(self, changes: ChangeSet) -> set[str]:
        changed_hashes: set[str] = set()
        if changes.is_complete:
            changed_hashes.update(self._rows_by_hash, filter(None, self._legacy_hashes_by_content))
            self._rows_by_hash.clear()
            self._legacy_images.clear()
            self._legacy_hashes_by_content.clear()
            self._legacy_hashes_by_file_name.clear()
        for row in changes.corrections:
            self._rows_by_hash.setdefault(row.image_hash, {})[row.box, row.field] = row
            changed_hashes.add(row.image_hash)
        self._revision = changes.revision
        return changed_hashes | self._index_legacy_images(changes.legacy_images)

    def _index_legacy_images(self, images: Iterable[LegacyImage]) -> set[str]:
        """Add `images` to the lookup tables, and return the affected content hashes."""
        changed_hashes: set[str] = set()
        for image in images:
            previous = self._legacy_images.get(image.legacy_hash, image)
            self._legacy_hashes_by_content[previous.content_hash].discard(image.legacy_hash)
            self._legacy_hashes_by_content[image.content_hash].add(image.legacy_hash)
            file_name = legacy.get_file_name(image.path)
            self._legacy_hashes_by_file_name[file_name].add(image.legacy_hash)
            self._legacy_images[image.legacy_hash] = image
            changed_hashes.update(filter(None, (previous.content_hash, image.content_hash)))
        return changed_hashes

    @contextmanager
    def _translate_read_errors(self) -> Generator[None]:
        try:
            yield
        except sqlite3.Error as error:
            message = f"Cannot load corrections from {self._database.path}: {error}."
            raise SourceError(message) from error
        except OSError as error:
            message = f"Cannot load corrections from {error.filename}: {error.strerror}."
            raise SourceError(message) from error


def _merge_rows(rows: Sequence[CorrectionRow]) -> Correction:
    """Combine the rows of one face."""
    # Later rows override earlier ones: imported rows by line number, then all others.
    rows = sorted(rows, key=lambda row: row.legacy_line_number or math.inf)
    values = {row.field: row.value for row in rows}
    withdrawn_labels = frozenset(
        (row.field, value)
        for row in rows
        for value in (*row.past_values, row.value)
        if row.field in LABEL_FIELDS and value not in (None, values[row.field])
    )
    return Correction(**values, withdrawn_labels=withdrawn_labels)


def _locate_legacy_image(legacy_hash: str, path: str) -> LegacyImage:
    """Hash the file at its recorded path now, before the user can change its metadata."""
    if legacy.is_metadata_hashed(Path(path)):
        hashes = compute_image_hashes(Path(path))
        if hashes and hashes.legacy == legacy_hash:
            return LegacyImage(legacy_hash, path, hashes.content)
    return LegacyImage(legacy_hash, path, None)
