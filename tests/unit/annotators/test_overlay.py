"""The pixels that `OverlayAnnotator` draws."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import agecam
from agecam.annotators.boxes import draw_box
from agecam.annotators.label_layout import Rect
from agecam.annotators.overlay import OverlayAnnotator, OverlayStyle
from tests.helpers.environment import SHARED_DIRECTORY, requires_shared
from tests.helpers.scenes import COLLINS, HOPPER, make_frame, make_two_face_frame


@pytest.fixture
def result(pipeline):
    """One face, with space for a label above it."""
    return pipeline.process(make_frame((COLLINS, 170, 150, 90)))


def render_overlay(result, style=None, **options):
    """Return the overlay on a black image."""
    canvas = np.zeros((*result.size_wh[::-1], 3), np.uint8)
    OverlayAnnotator(style).draw(canvas, result, **options)
    return canvas


def render_mask(result, style=None, **options):
    return render_overlay(result, style, **options).any(axis=2)


def replace_face(result, **changes):
    return replace(result, faces=(replace(result.faces[0], **changes),))


def test_label_size_follows_face_size(pipeline):
    image = make_frame((HOPPER, 200, 300, 60), (HOPPER, 800, 300, 200), size_wh=(1280, 720))
    result = pipeline.process(image)
    mask = render_mask(result)
    small, large = (mask[: face.y - 3, face.x + face.width // 2].sum() for face in result.faces)
    assert large > 1.8 * small > 20


def test_bgr_and_bgra_images_match(pipeline):
    result = pipeline.process(make_two_face_frame(), landmarks=True)
    bgr_image = make_two_face_frame()
    bgra_image = cv2.cvtColor(bgr_image, cv2.COLOR_BGR2BGRA)
    for image in (bgr_image, bgra_image):
        OverlayAnnotator(OverlayStyle(show_landmarks=True)).draw(image, result)
    assert np.array_equal(bgra_image[..., :3], bgr_image)
    assert (bgra_image[..., 3] == 255).all()


def test_mirrored_view_mirrors_boxes(result):
    box_rows = np.s_[result.faces[0].y - 3 :]
    mirrored_mask = render_mask(result, mirrored=True)[:, ::-1]
    assert np.array_equal(mirrored_mask[box_rows], render_mask(result)[box_rows])


def test_selected_box_is_thicker(result):
    selected_mask = render_mask(result, selected_track_id=result.faces[0].track)
    assert selected_mask.sum() > render_mask(result).sum()


def test_corner_style_omits_edges(result):
    face = result.faces[0]
    edge_point = (face.y + face.height // 2, face.x)
    assert render_mask(result)[edge_point]
    corner_mask = render_mask(result, OverlayStyle(box_style="corners"))
    assert not corner_mask[edge_point]
    assert corner_mask[face.y + face.height // 8, face.x]


def test_box_corners_are_antialiased():
    image = np.zeros((100, 100, 3), np.uint8)
    draw_box(image, Rect(10, 10, 90, 90), "rounded", "#ffffff", "#000000", 3)
    assert not image[10, 10].any()
    assert len(np.unique(image[10:22, 10:22])) > 5
    assert set(np.unique(image[50])) == {0, 255}  # Straight edges stay sharp.


@given(
    st.integers(-30, 60),
    st.integers(-30, 60),
    st.integers(0, 80),
    st.integers(0, 80),
    st.integers(1, 8),
    st.sampled_from(["rounded", "corners"]),
)
def test_any_box_is_drawn_within_its_outline(left, top, width, height, line_width, style):
    image = np.zeros((50, 50, 3), np.uint8)
    box = Rect(left, top, left + width, top + height)
    draw_box(image, box, style, "#ffffff", "#ffffff", line_width)
    image[box.expand_by(line_width).slices] = 0
    assert not image.any()


def test_age_range_is_optional(result):
    def measure_label_width(style):
        return render_mask(result, style)[: result.faces[0].y - 3].any(axis=0).sum()

    short_width = measure_label_width(OverlayStyle(show_age_range=False))
    assert 0 < short_width < measure_label_width(OverlayStyle())


def test_confidence_meter_grows_with_probability(result):
    brightness = [
        render_overlay(replace_face(result, gender="female", p_female=p_female)).sum()
        for p_female in (0.8, 0.9, 1.0)
    ]
    assert brightness[0] > brightness[1] > brightness[2]  # The meter is dark.


def test_provisional_label_is_hollow(result):
    def measure_label_brightness(image):
        label_area = image[: result.faces[0].y - 3]
        return np.median(label_area[label_area.any(axis=2)].max(axis=1))

    pending = replace(result, faces=(), unlabelled=(result.faces[0].box,))
    provisional_image = render_overlay(pending, provisional_faces=result.faces)
    assert measure_label_brightness(provisional_image) < 100
    assert measure_label_brightness(render_overlay(result)) > 180


def test_font_size_ignores_small_box_changes(pipeline):
    still = pipeline.process(make_frame((HOPPER, 640, 300, 120), size_wh=(1280, 720)))
    (face,) = still.faces
    annotator = OverlayAnnotator()
    label_heights = set()
    for index, factor in enumerate([1, 1.08, 0.92, 1.08]):
        result = replace_face(still, box=replace(face.box, size=factor * face.box.size))
        canvas = np.zeros((720, 1280, 3), np.uint8)
        annotator.draw(canvas, replace(result, time=index / 30))
        label_heights.add(canvas[: face.y, 640].any(axis=1).sum())
    assert len(label_heights) == 1


@requires_shared
@pytest.mark.parametrize("view_height", [400, 1545])
def test_no_face_is_covered_in_group_photo(view_height):
    (result,) = agecam.analyze(SHARED_DIRECTORY / "photos" / "groups" / "bald_guys.jpg")
    scale = view_height / result.size_wh[1]
    canvas = np.zeros((view_height, round(scale * result.size_wh[0]), 3), np.uint8)
    OverlayAnnotator().draw(canvas, result)
    assert len(result.faces) >= 24
    for face in result.faces:
        corners = (face.x, face.y, face.x + face.width, face.y + face.height)
        box = Rect(*(round(scale * value) for value in corners))
        if box.width > 20:  # A smaller box is mostly outline.
            assert not canvas[box.expand_by(-round(0.2 * box.width)).slices].any()
