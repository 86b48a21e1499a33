"""Selective blur: which regions remain after the user's exceptions."""

import math
from dataclasses import replace

import pytest

from agecam.annotators.blur_planner import BlurPlanner
from agecam.annotators.blur_selection import BlurSelection, SegmentId, TimedBox
from agecam.core.geometry import FaceBox
from tests.helpers.blur_results import FACE_SIZE, FACE_Y, make_result

KEEP_TRACK_1 = BlurSelection.from_track_ids([1])


def plan_blur(selection, results):
    """Return the x positions of the blurred regions in each frame."""
    planner = BlurPlanner(selection)
    planned = [pair for result in results for pair in planner.add_frame(None, result)]
    planned += planner.flush()
    return [{region.x for region in result.blur_regions} for _, result in planned]


def make_results(count, x_by_track):
    return [make_result(index, x_by_track) for index in range(count)]


def test_only_kept_track_is_visible():
    assert plan_blur(KEEP_TRACK_1, make_results(5, {1: 100, 2: 400})) == [{400}] * 5


def test_new_track_at_same_position_is_blurred():
    results = [make_result(index, {1 if index < 6 else 2: 100}) for index in range(12)]
    assert plan_blur(KEEP_TRACK_1, results) == [set()] * 4 + [{100}] * 8


@pytest.mark.parametrize(
    "ambiguous_result",
    [
        make_result(6, {1: 100, 2: 145}),
        make_result(6, {1: 100}, untracked_xs=[145]),
        make_result(6, {1: 100}, uncertain_track_ids=[1]),
        make_result(6, {1: 160}),
    ],
    ids=["tracked overlap", "untracked overlap", "uncertain track", "jump"],
)
def test_ambiguous_identity_ends_exemption_permanently(ambiguous_result):
    results = make_results(20, {1: 100})
    results[6] = ambiguous_result
    blurred = plan_blur(KEEP_TRACK_1, results)
    assert blurred[:4] == [set()] * 4
    assert {region.x for region in ambiguous_result.blur_regions} <= blurred[6]
    assert all(100 in positions for positions in blurred[7:])


def test_small_face_in_front_of_kept_face_is_blurred():
    result = make_result(0, {1: 100})
    small_face = FaceBox(110, FACE_Y, FACE_SIZE / 3, score=2.0)
    result = replace(result, blur_regions=(small_face, *result.blur_regions))
    assert plan_blur(KEEP_TRACK_1, [result]) == [{100, 110}]


@pytest.mark.parametrize(
    "region",
    [FaceBox(140, FACE_Y, FACE_SIZE, score=0.0), FaceBox(130, FACE_Y, FACE_SIZE, score=2.0)],
    ids=["weak detection", "own detection ahead of track"],
)
def test_incidental_region_is_blurred_without_ending_exemption(region):
    results = make_results(12, {1: 100})
    results[4] = replace(results[4], blur_regions=(*results[4].blur_regions, region))
    assert plan_blur(KEEP_TRACK_1, results) == [set()] * 2 + [{region.x}] * 5 + [set()] * 5


def test_overlapping_kept_faces_are_both_blurred():
    selection = BlurSelection.from_track_ids([1, 2])
    assert plan_blur(selection, make_results(1, {1: 100, 2: 145})) == [{100, 145}]


@pytest.mark.parametrize(("gap_frames", "expected"), [(1, set()), (5, {100}), (700, {100})])
def test_long_absence_ends_exemption(gap_frames, expected):
    results = make_results(gap_frames + 10, {1: 100})
    results[3 : 3 + gap_frames] = [make_result(3 + index, {}) for index in range(gap_frames)]
    assert plan_blur(KEEP_TRACK_1, results)[-1] == expected


def test_later_segment_can_be_kept():
    results = make_results(20, {1: 100})
    results[6] = make_result(6, {1: 100}, uncertain_track_ids=[1])
    blurred = plan_blur(BlurSelection(frozenset({SegmentId(1, 1)})), results)
    assert blurred == [{100}] * 9 + [set()] * 11


def test_live_track_is_kept_and_released():
    planner = BlurPlanner(lookahead=False)

    def count_regions(indices):
        planned = [planner.add_frame(None, make_result(index, {1: 100})) for index in indices]
        return len(planned[-1][0][1].blur_regions)

    assert not planner.keep_track(1)  # It has not been seen yet.
    assert count_regions(range(5)) == 1
    assert planner.keep_track(1)
    assert count_regions([4]) == 0  # The same frame again, as while paused.
    assert count_regions(range(5, 10)) == 0
    assert planner.visible_track_ids == {1}
    planner.release_track(1)
    assert count_regions([10]) == 1


def test_manual_boxes_apply_only_within_their_time_range():
    selection = BlurSelection(
        added_boxes=(TimedBox(480, 10, 40, 20, start_time=0.1, end_time=0.2),),
        removed_boxes=(TimedBox(50, 130, 100, 100, start_time=0.2, end_time=0.3),),
    )
    blurred = plan_blur(selection, make_results(5, {1: 100}))
    assert blurred == [{100}, {100, 500}, {500}, set(), {100}]


@pytest.mark.parametrize(
    "fields", [(0, 0, 0, 5, 0, 1), (0, 0, 5, 5, 2, 1), (0, 0, 5, 5, 0, math.inf)]
)
def test_invalid_timed_box_is_rejected(fields):
    with pytest.raises(ValueError, match="got"):
        TimedBox(*fields)
