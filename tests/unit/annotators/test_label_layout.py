"""The position, variant and stability of labels in a group of faces."""

import itertools
import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agecam.annotators.label_layout import GROW_DELAY_SECONDS, LabelLayout, LabelRequest, Rect

FRAME_SIZE_WH = (640, 360)
VARIANT_SIZES_WH = [(18, 14), (30, 14), (38, 18), (70, 18), (120, 18)]
WIDEST_INDEX = len(VARIANT_SIZES_WH) - 1

# Each box is (left, top, size).
boxes = st.tuples(st.integers(0, 620), st.integers(0, 340), st.sampled_from([12, 30, 60, 150, 350]))
crowds = st.lists(boxes, max_size=25)


def make_requests(*squares):
    return [
        LabelRequest(track_id, Rect(left, top, left + size, top + size), VARIANT_SIZES_WH)
        for track_id, (left, top, size) in enumerate(squares)
    ]


def has_overlap(first, second):
    intersection = first.intersect_with(second)
    return intersection.width > 0 and intersection.height > 0


def get_choices(placements):
    return [
        placement and (placement.side, placement.variant_index) for placement in placements.values()
    ]


@given(st.lists(crowds, min_size=1, max_size=3))
def test_labels_are_adjacent_in_bounds_and_disjoint(frames):
    layout = LabelLayout(FRAME_SIZE_WH)
    for time, crowd in enumerate(frames):
        requests = make_requests(*crowd)
        placements = layout.compute_placements(requests, time)
        for track_id, placement in placements.items():
            if placement is None:
                continue
            rect = placement.rect
            assert Rect(0, 0, *FRAME_SIZE_WH).contains(rect)
            assert (rect.width, rect.height) == VARIANT_SIZES_WH[placement.variant_index]
            assert has_overlap(rect.expand_by(1), requests[track_id].box)
            covered_ids = [
                request.track_id for request in requests if has_overlap(request.box, rect)
            ]
            assert covered_ids == ([track_id] if placement.side == "inside" else [])
        for first, second in itertools.combinations(filter(None, placements.values()), 2):
            assert not has_overlap(first.rect, second.rect)


@given(crowds)
def test_stationary_faces_have_stationary_labels(crowd):
    layout = LabelLayout(FRAME_SIZE_WH)
    expected = layout.compute_placements(make_requests(*crowd), 0)
    assert (
        layout.compute_placements(make_requests(*crowd)[::-1], GROW_DELAY_SECONDS / 2) == expected
    )


@given(boxes)
def test_single_face_gets_widest_label(box):
    placements = LabelLayout(FRAME_SIZE_WH).compute_placements(make_requests(box))
    assert placements[0].variant_index == WIDEST_INDEX


@pytest.mark.parametrize(
    ("top", "expected_side", "expected_top"), [(100, "above", 42), (50, "below", 150)]
)
def test_label_avoids_hair(top, expected_side, expected_top):
    request = replace(make_requests((200, top, 100))[0], hair_height=40)
    placement = LabelLayout(FRAME_SIZE_WH).compute_placements([request])[0]
    assert (placement.side, placement.rect.top) == (expected_side, expected_top)


def test_frame_filling_face_has_label_inside():
    placements = LabelLayout((200, 200)).compute_placements(make_requests((2, 2, 196)))
    assert get_choices(placements) == [("inside", WIDEST_INDEX)]


def test_dense_crowd_gets_abbreviated_labels():
    grid = [(5 + 50 * column, 20 + 60 * row, 40) for row in range(20) for column in range(25)]
    placements = LabelLayout((1250, 1200)).compute_placements(make_requests(*grid)).values()
    assert all(placements)
    assert {placement.variant_index for placement in placements} <= {1, 2, 3}


@pytest.mark.parametrize("spacing", range(40, 130, 6))
def test_box_jitter_causes_no_flicker(spacing):
    generator = random.Random(spacing)
    layout = LabelLayout(FRAME_SIZE_WH)
    history = []
    for frame_index in range(150):
        squares = [
            (100 + spacing * index + generator.randint(-2, 2), 100 + generator.randint(-2, 2), 36)
            for index in range(4)
        ]
        history.append(
            get_choices(layout.compute_placements(make_requests(*squares), frame_index / 30))
        )
    for label_history in zip(*history, strict=True):
        choices = [choice for choice, _ in itertools.groupby(label_history)]
        assert None not in choices
        assert len(choices) == len(set(choices)) <= 3  # No label returns to an earlier choice.


def test_label_shrinks_immediately_and_grows_after_delay():
    layout = LabelLayout(FRAME_SIZE_WH)
    single = make_requests((100, 100, 40))
    crowded = make_requests((100, 100, 40), (145, 70, 40))
    frames = [(0, single), (1, crowded), (1.1, single), (1 + GROW_DELAY_SECONDS, single)]
    indices = [
        layout.compute_placements(requests, time)[0].variant_index for time, requests in frames
    ]
    assert indices == [WIDEST_INDEX, 2, 2, WIDEST_INDEX]
