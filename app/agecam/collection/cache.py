"""A SQLite cache of analysis results, so that reopening a directory analyzes only changed images.

It stores paths, boxes and labels, but no pixels. It can be deleted at any time.
"""

import hashlib
import json
import logging
import os
import sqlite3
import time
from collections.abc import Generator
from contextlib import contextmanager, suppress
from dataclasses import astuple
from pathlib import Path
from typing import Any

import platformdirs

from agecam.collection.content_hash import ImageHashes
from agecam.collection.entries import AnalyzedFile
from agecam.core.geometry import FaceBox
from agecam.core.types import Face, Result

_MAX_SCAN_COUNT = 20  # combinations of directory and model; the least recently used are evicted
_FACE_FIELDS = (
    "gender", "p_female", "age", "age_low", "age_high", "track", "x", "y", "width", "height",
)  # fmt: skip
_CORRUPTION_ERROR_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)

_SETUP_SCRIPT = """
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA foreign_keys = ON;
CREATE TABLE IF NOT EXISTS scans (key TEXT PRIMARY KEY, last_used REAL NOT NULL);
CREATE TABLE IF NOT EXISTS results (
    scan_key TEXT REFERENCES scans ON DELETE CASCADE,
    path BLOB,
    file_signature TEXT NOT NULL,
    json_result TEXT NOT NULL,
    PRIMARY KEY (scan_key, path)
);
"""

logger = logging.getLogger(__name__)


def get_cache_path() -> Path:
    """Return the path of the cache database in the user's cache directory."""
    return (
        platformdirs.user_cache_path("agecam", appauthor=False) / "collections" / "results.sqlite3"
    )


class ResultCache:
    """The cached results of one directory and model. Use it only on the thread that created it.

    No method raises: after a database error the cache logs a warning and acts as if it were empty.

    Args:
        scan_key: Must differ between any two configurations that can give different results.
    """

    def __init__(self, scan_key: str) -> None:
        self._scan_key = hashlib.sha256(ascii(scan_key).encode()).hexdigest()[:32]
        self._path = get_cache_path()
        self._connection: sqlite3.Connection | None = None
        with self._disable_on_error():
            self._open_database()

    def get_file(self, source: str, file_signature: str, index: int) -> AnalyzedFile | None:
        """Return the cached analysis of the image at `source`, or None if it has changed.

        Args:
            source: The image's path, as it should appear in the result.
            file_signature: The current value of `get_file_signature`.
            index: The image's index in the directory listing.
        """
        if self._connection is None:
            return None
        with self._disable_on_error():
            row = self._connection.execute(
                """SELECT json_result FROM results
                WHERE scan_key = ? AND path = ? AND file_signature = ?""",
                (self._scan_key, _encode_path(source), file_signature),
            ).fetchone()
            if row:
                return _deserialize_file(row[0], source, index)
        return None

    def put_file(self, file: AnalyzedFile, file_signature: str) -> None:
        """Store an image's analysis under the signature that it had before it was read."""
        if self._connection is None:
            return
        path = _encode_path(file.result.source)
        with self._disable_on_error():
            self._connection.execute(
                "REPLACE INTO results VALUES (?, ?, ?, ?)",
                (self._scan_key, path, file_signature, _serialize_file(file)),
            )

    def close(self) -> None:
        """Close the database."""
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _open_database(self) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        for legacy_cache_path in self._path.parent.glob("*.cache"):  # written by version 0.2.0
            legacy_cache_path.unlink(missing_ok=True)
        self._connection = sqlite3.connect(self._path, autocommit=True)
        self._connection.executescript(_SETUP_SCRIPT)
        self._connection.execute(
            """INSERT INTO scans VALUES (?, ?)
            ON CONFLICT DO UPDATE SET last_used = excluded.last_used""",
            (self._scan_key, time.time()),
        )
        self._connection.execute(
            """DELETE FROM scans
            WHERE key NOT IN (SELECT key FROM scans ORDER BY last_used DESC LIMIT ?)""",
            (_MAX_SCAN_COUNT,),
        )

    @contextmanager
    def _disable_on_error(self) -> Generator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            logger.warning("Cannot use the result cache %s: %s.", self._path, error)
            self.close()
            if getattr(error, "sqlite_errorcode", None) in _CORRUPTION_ERROR_CODES:
                with suppress(OSError):
                    self._path.unlink()  # The next scan recreates it.


def _encode_path(source: str) -> bytes:
    return os.fsencode(os.path.abspath(source))


def _serialize_file(file: AnalyzedFile) -> str:
    record = {
        "model": file.result.model,
        "size_wh": file.result.size_wh,
        "orientation": file.orientation,
        "hashes": astuple(file.hashes) if file.hashes else None,
        "faces": [_serialize_face(face) for face in file.result.faces],
    }
    return json.dumps(record, default=float)  # `default` converts NumPy scalars


def _deserialize_file(json_result: str, source: str, index: int) -> AnalyzedFile | None:
    try:
        record = json.loads(json_result)
        faces = tuple(_deserialize_face(values) for values in record["faces"])
        result = Result(source, 0, None, record["model"], faces, tuple(record["size_wh"]))
        hashes = ImageHashes(*record["hashes"]) if record["hashes"] else None
        return AnalyzedFile(index, result, hashes, record["orientation"])
    except KeyError, ValueError, TypeError:
        return None


def _serialize_face(face: Face) -> list[Any]:
    return [*(getattr(face, name) for name in _FACE_FIELDS), astuple(face.box)]


def _deserialize_face(values: list[Any]) -> Face:
    *field_values, box_values = values
    fields = dict(zip(_FACE_FIELDS, field_values, strict=True))
    return Face(**fields, settled=True, box=FaceBox(*box_values))
