"""Durability and concurrency of the corrections database."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from agecam.collection.corrections import Correction
from agecam.collection.database import CorrectionEdit
from agecam.collection.normalized_box import NormalizedBox
from agecam.collection.store import CorrectionStore, get_database_path
from agecam.core.errors import SourceError

BOX = NormalizedBox(0.5, 0.5, 0.1, 0.1)

WRITER_SCRIPT = """
import os, sys
from agecam.collection.database import CorrectionEdit
from agecam.collection.normalized_box import NormalizedBox
from agecam.collection.store import CorrectionStore, get_database_path

store = CorrectionStore()
for age in range(40):
    box = NormalizedBox(age / 40, 0.5, 0.01, 0.01)
    store.save_edits([CorrectionEdit(sys.argv[1], box, {"age": age})])
print(get_database_path(), flush=True)
os._exit(1)
"""

CRASHING_WRITER_SCRIPT = """
import os, pathlib, sys
from agecam.collection.database import CorrectionDatabase, CorrectionEdit
from agecam.collection.normalized_box import NormalizedBox

def iterate_edits():
    yield CorrectionEdit("a", NormalizedBox(0.5, 0.5, 0.1, 0.1), {"age": 99})
    os._exit(9)

CorrectionDatabase(pathlib.Path(sys.argv[1])).write_edits(iterate_edits())
"""


def load_store():
    store = CorrectionStore()
    store.refresh()
    return store


def save_age(store, content_hash, age):
    store.save_edits([CorrectionEdit(content_hash, BOX, {"age": age})])


def test_reading_creates_no_file():
    assert not load_store()
    assert not get_database_path().parent.exists()


def test_concurrent_processes_lose_no_edit():
    processes = [
        subprocess.Popen([sys.executable, "-c", WRITER_SCRIPT, name], stdout=subprocess.PIPE)
        for name in "ab"
    ]
    (path,) = {process.communicate()[0].decode().strip() for process in processes}
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("SELECT count(*) FROM corrections").fetchone() == (80,)


def test_crash_during_transaction_keeps_earlier_edits():
    save_age(CorrectionStore(), "a", 7)
    command = [sys.executable, "-c", CRASHING_WRITER_SCRIPT, get_database_path()]
    assert subprocess.run(command).returncode == 9
    store = load_store()
    save_age(store, "b", 8)
    assert store.get_corrections("a") == {BOX: Correction(age=7)}
    assert store.get_corrections("b") == {BOX: Correction(age=8)}


def test_restored_database_replaces_loaded_corrections(tmp_path):
    store = CorrectionStore()
    save_age(store, "a", 7)
    backup_path = shutil.copy(get_database_path(), tmp_path)
    save_age(store, "b", 8)
    shutil.copy(backup_path, get_database_path())
    save_age(CorrectionStore(), "c", 9)  # The file now has as many revisions as `store` has seen.
    assert store.is_stale()
    assert store.refresh() == {"a", "b", "c"}
    assert [store.has_corrections(name) for name in "abc"] == [True, False, True]


def test_deleted_database_clears_loaded_corrections():
    store = CorrectionStore()
    save_age(store, "a", 7)
    get_database_path().unlink()
    assert store.refresh() == {"a"}
    assert not store


def test_corrupt_database_is_reported_and_preserved():
    get_database_path().parent.mkdir(parents=True)
    get_database_path().write_text("not a database " * 100)
    with pytest.raises(SourceError, match=r"corrections\.sqlite3: file is not a database"):
        load_store()
    assert get_database_path().read_text() == "not a database " * 100


def test_newer_schema_is_rejected():
    save_age(CorrectionStore(), "a", 7)
    with closing(sqlite3.connect(get_database_path())) as connection:
        connection.execute("PRAGMA user_version = 2")
    with pytest.raises(SourceError, match="expected schema version 1, got 2"):
        load_store()
