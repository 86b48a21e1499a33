"""Writing the visit log and its uptime file."""

import sys
from datetime import timedelta

import pytest

from agecam.analytics.uptime import UptimeInterval
from agecam.analytics.visits import VISIT_COLUMNS
from agecam.core.errors import PreflightError
from agecam.sinks.visit_log import VisitLogFiles, VisitLogSink
from tests.helpers.cli import read_rows
from tests.helpers.visit_logs import (
    CLEAN_LOG,
    NOON,
    RESAVED_LOG,
    append_to_log,
    make_face,
    make_visit,
    run_json_report,
    write_camera_frames,
)


def open_sink(path):
    sink = VisitLogSink()
    sink.open_files(path, "append")
    return sink


@pytest.mark.parametrize("name", ["visits.csv", "visits.jsonl"])
def test_uptime_excludes_outage_and_sleep(run_cli, tmp_path, name):
    sink = open_sink(tmp_path / name)
    write_camera_frames(sink, 0, 100)
    for second in range(103, 400):
        sink.record_outage("camera:0", NOON + timedelta(seconds=second))
    write_camera_frames(sink, 400, 100)
    write_camera_frames(sink, 4000, 200)
    (camera,) = run_json_report(run_cli, tmp_path / name)["cameras"]  # As after a crash.
    sink.close()
    assert 400 - 60 <= camera["watched_seconds"] <= 400
    assert [(gap["from"][11:], gap["seconds"], gap["cause"]) for gap in camera["gaps"]] == [
        ("12:01:40", 300, "no picture"),
        ("12:08:20", 3500, "not logging"),
    ]


@pytest.mark.parametrize("extra_header", ["", ",notes", ",notes,seen_seconds,looked_seconds"])
def test_old_columns_are_migrated(run_cli, tmp_path, extra_header):
    path = tmp_path / "visits.csv"
    header, first_row, second_row = CLEAN_LOG.splitlines()
    note_cell = ',"two,\nlines"' if extra_header else ""
    path.write_text(f"{header}{extra_header}\n{first_row}{note_cell}\n{second_row}\n")
    old_rows = read_rows(path)
    sink = open_sink(path)
    write_camera_frames(sink, 86_400, 2, make_face(1))
    sink.close()

    *migrated_rows, new_row = read_rows(path)
    assert list(new_row) == [*VISIT_COLUMNS, *(["notes"] if extra_header else [])]
    assert (new_row["seen_seconds"], new_row["looked_seconds"]) == ("2.0", "2.0")
    for old_row, migrated_row in zip(old_rows, migrated_rows, strict=True):
        assert all((migrated_row[name] or "") == (cell or "") for name, cell in old_row.items())
    report = run_json_report(run_cli, path)
    assert report["visits"] == 3
    assert report["watched_by_day"] == {"2027-01-13": None, "2027-01-14": 2}


@pytest.mark.skipif(sys.platform == "win32", reason="an open file cannot be moved")
@pytest.mark.parametrize(
    ("replacement", "expected_name"),
    [(None, "visits.csv"), (CLEAN_LOG, "visits.csv"), (RESAVED_LOG, "visits-2.csv")],
)
def test_logging_continues_after_move(tmp_path, replacement, expected_name):
    path = tmp_path / "visits.csv"
    sink = open_sink(path)
    write_camera_frames(sink, 0, 2, make_face(1))
    path.rename(tmp_path / "moved.csv")
    if replacement:
        path.write_text(replacement, "utf-8")
    sink.close()
    assert read_rows(tmp_path / expected_name)[-1]["seconds"] == "2.0"


def test_open_log_resaved_with_semicolons(run_cli, tmp_path):
    path = tmp_path / "visits.csv"
    files = VisitLogFiles(path, "append")
    files.write([make_visit(NOON, 1)], [])
    path.write_bytes(path.read_bytes().replace(b",", b";").replace(b".", b",").rstrip())
    files.write([make_visit(NOON, 2)], [])
    files.close()
    append_to_log(path, [make_visit(NOON, 3)])
    assert path.read_text("utf-8").splitlines()[-1].startswith("Door;3;0,0;4,0;4,0;female;0,9;")
    report = run_json_report(run_cli, path)
    assert (report["visits"], report["left_out"]["damaged_rows"]) == (3, [])


@pytest.mark.parametrize(
    "content", [RESAVED_LOG.encode(), CLEAN_LOG.replace("camera:0", "Café").encode("cp1252")]
)
def test_open_log_resaved_in_other_format(tmp_path, content):
    path = tmp_path / "visits.csv"
    files = VisitLogFiles(path, "append")
    path.write_bytes(content)
    files.write([make_visit(NOON, source="Café")], [])
    files.close()
    assert path.read_bytes() == content
    assert [row["source"] for row in read_rows(tmp_path / "visits-2.csv")] == ["Café"]


@pytest.mark.parametrize("name", ["visits.csv", "visits.jsonl"])
@pytest.mark.parametrize("visit_count", [0, 1])
def test_dated_files_are_never_replaced(tmp_path, name, visit_count):
    intervals = [UptimeInterval("Door", "watched", 60, NOON)]
    append_to_log(tmp_path / name, [make_visit(NOON)] * visit_count, intervals)
    expected = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(PreflightError, match="dated rows"):
        VisitLogFiles(tmp_path / name, "replace")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == expected
