"""Tests for skipping repaints of static scenes."""

from agecam.gui.widgets.repaint_throttle import RepaintThrottle
from tests.helpers.previews import make_preview
from tests.helpers.scenes import make_frame, make_two_face_frame


def test_only_recent_static_faceless_frames_are_skipped(pipeline):
    throttle = RepaintThrottle()
    empty = make_frame()
    dark = make_frame(background_color=0)
    faces = make_two_face_frame()

    def is_skipped(image, captured_at):
        return throttle.can_skip(make_preview(image, pipeline.process(image), captured_at))

    images = [empty, empty, dark, faces, faces, dark, dark]
    skipped_indices = [index for index, image in enumerate(images) if is_skipped(image, index / 30)]
    assert skipped_indices == [1, 6]
    assert not is_skipped(dark, 1.0)
