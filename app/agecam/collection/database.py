"""The SQLite file that stores corrections.

Each connection lasts for one transaction and uses a rollback journal. Between transactions the
database is therefore one closed file, which the user can back up or replace while agecam runs.
"""

import json
import secrets
import sqlite3
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from agecam.collection.corrections import FieldValues
from agecam.collection.legacy import LegacyEdit
from agecam.collection.normalized_box import NormalizedBox

_SCHEMA_VERSION = 1
_BUSY_TIMEOUT_SECONDS = 30.0

_SCHEMA = (
    # One row per write transaction. The random token distinguishes a restored backup from the
    # database that a reader has already loaded, even if both have reached the same ID.
    "CREATE TABLE revisions (id INTEGER PRIMARY KEY, token TEXT NOT NULL)",
    # One row per field, so that concurrent edits of a face's gender and age both take effect.
    # A row imported from corrections.jsonl has its line number, and a legacy hash.
    """CREATE TABLE corrections (
        image_hash TEXT, center_x REAL, center_y REAL, width REAL, height REAL, field TEXT,
        json_value TEXT NOT NULL,
        json_past_values TEXT NOT NULL,
        legacy_line_number INTEGER,
        revision INTEGER NOT NULL,
        PRIMARY KEY (image_hash, center_x, center_y, width, height, field)
    ) WITHOUT ROWID""",
    "CREATE INDEX corrections_by_revision ON corrections (revision)",
    # content_hash is NULL until the image has been found.
    """CREATE TABLE legacy_images (
        legacy_hash TEXT PRIMARY KEY,
        json_path TEXT NOT NULL,
        content_hash TEXT,
        revision INTEGER NOT NULL
    ) WITHOUT ROWID""",
    # The versions of corrections.jsonl that have been imported.
    "CREATE TABLE legacy_imports (file_signature TEXT PRIMARY KEY)",
)

# An imported row overrides only an imported row from an earlier line.
_UPSERT_CORRECTION = """
    INSERT INTO corrections VALUES (?, ?, ?, ?, ?, ?, ?, '[]', ?, ?)
    ON CONFLICT DO UPDATE SET
        json_value = excluded.json_value,
        json_past_values = iif(
            json_value = excluded.json_value,
            json_past_values,
            json_insert(json_past_values, '$[#]', json(json_value))
        ),
        legacy_line_number = excluded.legacy_line_number,
        revision = excluded.revision
    WHERE excluded.legacy_line_number IS NULL OR excluded.legacy_line_number > legacy_line_number
"""


class Revision(NamedTuple):
    """Identifies the state of the database after a write transaction."""

    id: int = 0
    token: str = ""


@dataclass(frozen=True, slots=True)
class CorrectionEdit:
    """A change to some fields of one face's correction."""

    content_hash: str
    box: NormalizedBox
    changes: FieldValues


class CorrectionRow(NamedTuple):
    """One field of one face's correction: its value, and the values that it has replaced."""

    image_hash: str
    box: NormalizedBox
    field: str
    value: Any
    past_values: list[Any]
    legacy_line_number: int | None


class LegacyImage(NamedTuple):
    """An image that version 0.2.0 stored corrections for."""

    legacy_hash: str
    path: str
    content_hash: str | None


@dataclass(frozen=True)
class ChangeSet:
    """The rows written since a given revision.

    Attributes:
        revision: The current revision.
        is_complete: Whether these are all rows, so that the reader must discard what it has.
    """

    revision: Revision = field(default_factory=Revision)
    is_complete: bool = True
    corrections: list[CorrectionRow] = field(default_factory=list)
    legacy_images: list[LegacyImage] = field(default_factory=list)


class CorrectionDatabase:
    """SQL access to the corrections file, which the first write creates.

    Any thread or process may call any method. All may raise `sqlite3.Error` or `OSError`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def read_revision(self) -> Revision:
        """Return the current revision."""
        with self._begin_read_transaction() as connection:
            return _select_latest_revision(connection) if connection else Revision()

    def read_changes(self, since: Revision) -> ChangeSet:
        """Return the rows written after `since`, or all rows if the file has been replaced."""
        with self._begin_read_transaction() as connection:
            if connection is None:
                return ChangeSet()
            query = "SELECT 1 FROM revisions WHERE id = ? AND token = ?"
            is_incremental = connection.execute(query, since).fetchone() is not None
            after_id = since.id if is_incremental else 0
            return ChangeSet(
                revision=_select_latest_revision(connection),
                is_complete=not is_incremental,
                corrections=list(_select_corrections(connection, after_id)),
                legacy_images=list(_select_legacy_images(connection, after_id)),
            )

    def has_imported(self, file_signature: str) -> bool:
        """Return whether the `corrections.jsonl` with this signature has been imported."""
        with self._begin_read_transaction() as connection:
            query = "SELECT 1 FROM legacy_imports WHERE file_signature = ?"
            return bool(connection and connection.execute(query, [file_signature]).fetchone())

    def write_edits(self, edits: Iterable[CorrectionEdit]) -> None:
        """Store all `edits` durably, or none of them."""
        with self._begin_write_transaction() as (connection, revision_id):
            rows = (
                (edit.content_hash, *edit.box, name, json.dumps(value), None, revision_id)
                for edit in edits
                for name, value in edit.changes.items()
            )
            connection.executemany(_UPSERT_CORRECTION, rows)

    def import_legacy_edits(
        self, edits: Iterable[LegacyEdit], images: Iterable[LegacyImage], file_signature: str
    ) -> None:
        """Merge the content of a `corrections.jsonl`, all or nothing.

        An edit never overrides one made in this database, or one from a later line. Importing an
        older backup thus adds what is missing and reverts nothing.
        """
        with self._begin_write_transaction() as (connection, revision_id):
            rows = (
                (
                    edit.legacy_hash,
                    *edit.box,
                    name,
                    json.dumps(value),
                    edit.line_number,
                    revision_id,
                )
                for edit in edits
                for name, value in edit.changes.items()
            )
            connection.executemany(_UPSERT_CORRECTION, rows)
            _upsert_legacy_images(connection, images, revision_id)
            connection.execute("REPLACE INTO legacy_imports VALUES (?)", [file_signature])

    def write_legacy_images(self, images: Iterable[LegacyImage]) -> None:
        """Store the content hashes that have been found for `images`."""
        with self._begin_write_transaction() as (connection, revision_id):
            _upsert_legacy_images(connection, images, revision_id)

    def _open_connection(self) -> closing[sqlite3.Connection]:
        # Closing a connection rolls back a transaction that has not been committed.
        return closing(sqlite3.connect(self.path, timeout=_BUSY_TIMEOUT_SECONDS, autocommit=True))

    @contextmanager
    def _begin_read_transaction(self) -> Generator[sqlite3.Connection | None]:
        """Yield a connection with a consistent snapshot, or None if nothing has been stored."""
        if not self.path.exists():
            yield None
            return
        with self._open_connection() as connection:
            connection.execute("BEGIN")
            yield connection if _has_schema(connection) else None

    @contextmanager
    def _begin_write_transaction(self) -> Generator[tuple[sqlite3.Connection, int]]:
        """Yield a connection in a write transaction, and the ID of the new revision."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self._open_connection() as connection:
            # Spilling pages would lock readers out for the whole of a large transaction.
            connection.execute("PRAGMA cache_spill = OFF")
            connection.execute("BEGIN IMMEDIATE")
            if not _has_schema(connection):
                for statement in _SCHEMA:
                    connection.execute(statement)
                connection.execute(f"PRAGMA user_version = {_SCHEMA_VERSION}")
            connection.execute("INSERT INTO revisions (token) VALUES (?)", [secrets.token_hex(8)])
            yield connection, _select_latest_revision(connection).id
            connection.execute("COMMIT")


def _has_schema(connection: sqlite3.Connection) -> bool:
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version > _SCHEMA_VERSION:
        raise sqlite3.DatabaseError(
            f"expected schema version {_SCHEMA_VERSION}, got {version} from a newer agecam"
        )
    return bool(version)


def _select_latest_revision(connection: sqlite3.Connection) -> Revision:
    row = connection.execute("SELECT id, token FROM revisions ORDER BY id DESC LIMIT 1").fetchone()
    return Revision(*row) if row else Revision()


def _select_corrections(connection: sqlite3.Connection, after_id: int) -> Iterator[CorrectionRow]:
    query = """SELECT image_hash, center_x, center_y, width, height, field, json_value,
        json_past_values, legacy_line_number FROM corrections WHERE revision > ?"""
    for row in connection.execute(query, [after_id]):
        image_hash, *box, name, json_value, json_past_values, line_number = row
        value = json.loads(json_value)
        past_values = json.loads(json_past_values)
        yield CorrectionRow(image_hash, NormalizedBox(*box), name, value, past_values, line_number)


def _select_legacy_images(connection: sqlite3.Connection, after_id: int) -> Iterator[LegacyImage]:
    query = "SELECT legacy_hash, json_path, content_hash FROM legacy_images WHERE revision > ?"
    for legacy_hash, json_path, content_hash in connection.execute(query, [after_id]):
        yield LegacyImage(legacy_hash, json.loads(json_path), content_hash)


def _upsert_legacy_images(
    connection: sqlite3.Connection, images: Iterable[LegacyImage], revision_id: int
) -> None:
    # JSON escapes the surrogates that stand for undecodable bytes in a path; SQLite rejects them.
    rows = (
        (image.legacy_hash, json.dumps(image.path), image.content_hash, revision_id)
        for image in images
    )
    connection.executemany(
        """INSERT INTO legacy_images VALUES (?, ?, ?, ?)
        ON CONFLICT DO UPDATE SET
            content_hash = coalesce(excluded.content_hash, content_hash),
            revision = excluded.revision""",
        rows,
    )
