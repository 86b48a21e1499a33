"""Migrating and repairing existing tables."""

import subprocess
import sys

from agecam.analytics.visits import VISIT_COLUMNS
from agecam.sinks.table_files import migrate_columns, remove_rows
from tests.helpers.environment import linux_only
from tests.helpers.visit_logs import CLEAN_LOG


def test_migration_preserves_bytes_and_partial_rows(tmp_path):
    path = tmp_path / "table.csv"
    path.write_bytes(b'a;b;notes\n1\n"cut off\n1;2;caf\xe9;extra\n1;2\n')
    migrate_columns(path, ["a", "b", "c"])
    assert path.read_bytes().splitlines() == [
        b"a;b;c;notes",
        b"1",
        b'"cut off',
        b"1;2;;caf\xe9;extra",
        b"1;2;;",
    ]


def test_migration_runs_once(tmp_path):
    path = tmp_path / "table.jsonl"
    path.write_text('{"a": 1, "notes": "x"}\n')
    migrate_columns(path, ["a", "b"])
    assert path.read_text() == '{"a": 1, "b": null, "notes": "x"}\n'
    inode = path.stat().st_ino
    migrate_columns(path, ["a", "b"])
    assert path.stat().st_ino == inode


@linux_only
def test_migration_on_full_disk_changes_nothing(tmp_path):
    path = tmp_path / "visits.csv"
    path.write_text(CLEAN_LOG)
    script = f"""
import pathlib, resource
from agecam.sinks.table_files import migrate_columns
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
migrate_columns(pathlib.Path({str(path)!r}), {VISIT_COLUMNS!r})
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "cannot be written" in process.stderr
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == CLEAN_LOG


def test_remove_rows_keeps_dated_rows(tmp_path):
    path = tmp_path / "visits.csv"
    path.write_text(CLEAN_LOG + "camera:0,3,0,1,1,male,0.1,30,25,35,tiny,\n")
    remove_rows(path, lambda row: True)
    assert path.read_text() == CLEAN_LOG
