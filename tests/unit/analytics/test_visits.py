"""Converting per-frame results into visits."""

import json
from dataclasses import replace

from agecam.analytics.summary import VisitSummary
from agecam.analytics.visits import VISIT_COLUMNS, VisitCounter, is_facing_camera
from tests.helpers.visit_logs import NOON, make_face, make_result, make_visit


def count_visits(results):
    counter = VisitCounter()
    events = [event for result in results for event in counter.update(result)] + counter.finish()
    return [event.visit for event in events if event.kind == "left"]


def test_seen_and_looked_seconds():
    frames = [[make_face(1)]] * 20 + [[]] * 15 + [[make_face(1, yaw=0.9)]] * 11
    (visit,) = count_visits(make_result(index / 10, *faces) for index, faces in enumerate(frames))
    assert (visit.seconds, visit.seen_seconds, visit.looked_seconds) == (4.5, 3.0, 2.0)


def test_bowed_head_is_not_facing_camera():
    face = make_face(1)
    assert is_facing_camera(face)
    assert not is_facing_camera(replace(face, box=replace(face.box, pitch=0.5)))


def test_seen_seconds_with_low_frame_rate():
    (visit,) = count_visits(make_result(2.0 * index, make_face(1)) for index in range(4))
    assert visit.seen_seconds == 6


def test_time_lapse_track_spans_timeout():
    results = [make_result(4.0 * index, make_face(1)) for index in range(10)]
    (visit,) = count_visits(replace(result, track_timeout=8.0) for result in results)
    assert visit.seen_seconds == 36


def test_seen_seconds_exclude_camera_stall():
    (visit,) = count_visits(
        make_result(time, make_face(1), clock=NOON) for time in (0, 0.5, 1, 3.5)
    )
    assert (visit.seconds, visit.seen_seconds) == (3.5, 2)


def test_duration_ignores_sleep_and_clock_change():
    before_sleep = [
        make_result(index / 10, make_face(1), clock=NOON.replace(hour=11 if index > 5 else 12))
        for index in range(11)
    ]
    after_sleep = [
        make_result(30_000 + index / 10, make_face(1), clock=NOON.replace(hour=21))
        for index in range(11)
    ]
    visits = count_visits(before_sleep + after_sleep)
    assert [(visit.seconds, visit.started_at.hour) for visit in visits] == [(1, 12), (1, 21)]


def test_state_stays_bounded_over_5000_tracks():
    counter = VisitCounter()
    summary = VisitSummary()
    for frame_index in range(100_000):
        events = counter.update(make_result(frame_index / 10, make_face(frame_index // 20)))
        summary = summary.add_visits(event.visit for event in events if event.kind == "left")
    active_count = len(counter.get_active_visits())
    assert active_count <= 3
    assert summary.visit_count + active_count == 5000
    assert len(summary.timeline._counts) <= 25
    assert sum(summary.timeline.get_counts()["male"]) == summary.visit_count


def test_to_dict_is_json_serializable():
    row = json.loads(json.dumps(make_visit(NOON).to_dict()))
    assert tuple(row) == VISIT_COLUMNS
    assert (row["age"], row["started_at"]) == (34, "2027-01-13T12:00:00+01:00")
    assert make_visit(None).to_dict()["started_at"] is None
