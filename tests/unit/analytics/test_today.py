"""Today's totals across restarts, midnight and edits of the log."""

import json
from datetime import timedelta

import pytest

from agecam.analytics.today import TodayCounter
from agecam.sinks.visit_log import VisitLogSink
from tests.helpers.visit_logs import (
    CLEAN_LOG,
    NOON,
    RESAVED_LOG,
    append_to_log,
    make_face,
    make_visit,
    write_camera_frames,
)

ONE_DAY = timedelta(days=1)


def create_counter(*log_paths, get_date=NOON.date):
    counter = TodayCounter(get_date)
    counter.set_open_logs(log_paths[:1])
    counter.set_other_logs(log_paths[1:])
    return counter


def get_visit_count(counter):
    return counter.get_totals().combined.visit_count


@pytest.mark.parametrize("name", ["door.csv", "door.jsonl"])
def test_totals_follow_appended_rows(tmp_path, name):
    path = tmp_path / name
    counter = create_counter(path)
    assert get_visit_count(counter) == 0
    append_to_log(path, [make_visit(NOON - ONE_DAY), make_visit(NOON)])
    assert get_visit_count(counter) == 1
    append_to_log(path, [make_visit(NOON, 2)])
    assert get_visit_count(counter) == 2
    assert create_counter(path).get_totals() == counter.get_totals()


def test_totals_per_camera_and_combined(tmp_path):
    door_path = tmp_path / "door.csv"
    hall_path = tmp_path / "hall.csv"
    append_to_log(door_path, [make_visit(NOON, 1), make_visit(NOON, 2, looked_seconds=0)])
    append_to_log(hall_path, [make_visit(NOON, source="Hall")])
    totals = create_counter(door_path, hall_path, door_path).get_totals().to_dict()
    assert (totals["date"], totals["visits"], totals["looked"]) == ("2027-01-13", 3, 2)
    assert [camera["visits"] for camera in totals["cameras"].values()] == [2, 1]
    assert json.loads(json.dumps(totals)) == totals


def test_rollover_at_midnight(tmp_path):
    path = tmp_path / "door.csv"
    days = [NOON.date()]
    counter = create_counter(path, get_date=lambda: days[-1])
    append_to_log(path, [make_visit(NOON, 1), make_visit(NOON, 2)])
    assert get_visit_count(counter) == 2
    days.append(NOON.date() + ONE_DAY)
    assert get_visit_count(counter) == 0
    append_to_log(path, [make_visit(NOON, 3), make_visit(NOON + ONE_DAY, 4)])
    assert get_visit_count(counter) == 1
    days.append(NOON.date())
    assert get_visit_count(counter) == 3


def test_resaved_log_is_reread(tmp_path):
    path = tmp_path / "door.csv"
    path.write_text(CLEAN_LOG)
    counter = create_counter(path)
    expected = counter.get_totals()
    path.write_bytes(RESAVED_LOG.encode())
    assert counter.get_totals() == expected
    assert expected.combined.visit_count == 2


def test_partial_row_counts_once_complete(tmp_path):
    path = tmp_path / "door.csv"
    path.write_text(CLEAN_LOG[:-40])
    counter = create_counter(path)
    assert get_visit_count(counter) == 1
    with path.open("a") as file:
        file.write(CLEAN_LOG[-40:])
    assert get_visit_count(counter) == 2


def test_ambiguous_row_is_reported(tmp_path):
    path = tmp_path / "door.csv"
    path.write_text(CLEAN_LOG.replace("2027-01-13T09:00:00+01:00", "01/02/2027 09:00"))
    totals = create_counter(path).get_totals()
    assert totals.combined.visit_count == 1
    assert "day or its month first" in totals.error_messages[0]


def test_logged_visit_counts_once_after_it_ends(tmp_path):
    counter = TodayCounter(NOON.date)
    sink = VisitLogSink(today_counter=counter)
    sink.open_files(tmp_path / "door.csv", "append", "Door")
    write_camera_frames(sink, 0, 2, make_face(1))
    assert get_visit_count(counter) == 0
    sink.end_source()
    totals = counter.get_totals()
    assert (totals.current_camera, totals.get_camera_summary("Door").visit_count) == ("Door", 1)
    sink.close()
    assert get_visit_count(counter) == 1


def test_visits_without_log_count_in_memory():
    days = [NOON.date()]
    counter = TodayCounter(lambda: days[-1])
    sink = VisitLogSink(today_counter=counter)
    write_camera_frames(sink, 0, 2, make_face(1))
    assert get_visit_count(counter) == 1
    write_camera_frames(sink, 10, 2, make_face(2))
    assert get_visit_count(counter) == 2
    days.append(NOON.date() + ONE_DAY)
    assert get_visit_count(counter) == 0
