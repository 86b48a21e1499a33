"""Synthetic results for the tests of selective blur."""

from agecam.core.geometry import FaceBox
from agecam.core.types import Face, Frame, Label, Result
from tests.helpers.scenes import make_frame

RESULT_FPS = 10
FACE_SIZE = 60
FACE_Y = 180
EMPTY_FRAME = Frame(make_frame())
LABEL = Label("female", 0.9, 30, 25, 35)


def make_result(index, x_by_track, untracked_xs=(), uncertain_track_ids=()):
    """Return the result of frame `index`, with a face at each x position."""
    faces = tuple(
        Face.from_label(
            EMPTY_FRAME, track_id, LABEL, FaceBox(x, FACE_Y, FACE_SIZE, score=2.0), settled=True
        )
        for track_id, x in x_by_track.items()
    )
    regions = [
        FaceBox(x, FACE_Y, FACE_SIZE, score=2.0) for x in (*x_by_track.values(), *untracked_xs)
    ]
    return Result(
        "clip",
        index,
        index / RESULT_FPS,
        "tiny",
        faces,
        EMPTY_FRAME.size_wh,
        uncertain_track_ids=frozenset(uncertain_track_ids),
        blur_regions=tuple(regions),
    )
