"""Build the live session's `Preview` messages without a session."""

from agecam.core.types import Frame, Result
from agecam.runners.messages import Preview
from tests.helpers.scenes import make_frame


def make_preview(image=None, result=None, captured_at=0.0, fps=30.0):
    image = make_frame() if image is None else image
    result = result or Result("camera", 0, 0.0, "model")
    return Preview(image, result, captured_at, fps, fps, is_blurred=False, frame=Frame(image))
