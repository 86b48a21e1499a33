"""The window's count across seeks, loops and log changes."""

from dataclasses import replace

from agecam.runners.counting import AudienceCounter
from tests.helpers.cli import read_rows
from tests.helpers.visit_logs import make_face, make_result, write_camera_frames


def test_seek_continues_only_matching_visits():
    counter = AudienceCounter()
    other_person = replace(make_face(4, x=400), gender="female")
    for index in range(20):
        counter.write(None, make_result(index / 10, make_face(1), make_face(2, x=400)))
    for index in range(70, 90):
        counter.write(None, make_result(index / 10, make_face(3, x=40), other_person))
    times_by_track = {
        visit.track: (visit.start, visit.end, visit.seen_seconds)
        for visit in counter.visit_log.get_active_visits()
    }
    assert times_by_track == {1: (0, 8.9, 3.8), 2: (0, 1.9, 1.9), 4: (7, 8.9, 1.9)}


def test_reopened_log_has_visit_once(tmp_path):
    counter = AudienceCounter()
    path = tmp_path / "visits.csv"
    for start in (0, 2, 4):
        counter.visit_log.close_files()
        counter.visit_log.open_files(path, "append")
        counter.reset_counts()
        write_camera_frames(counter, start, 1, make_face(1))
    counter.visit_log.close()
    assert len(read_rows(path)) == counter.get_summary().visit_count == 1


def test_looping_video_logs_visit_once(tmp_path):
    counter = AudienceCounter()
    path = tmp_path / "visits.csv"
    for loop_index in range(4):
        if loop_index:
            counter.open_log(path, "")
        for index in range(20):
            counter.write(None, make_result(index / 10, make_face(loop_index + 1)))
        counter.visit_log.close_files()
    assert len(read_rows(path)) == counter.get_summary().visit_count == 1
