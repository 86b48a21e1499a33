"""Tests of frames and results."""

import json
from datetime import UTC, datetime

import numpy as np
import pytest

from agecam.core.types import Frame
from tests.helpers.scenes import make_two_face_frame


@pytest.mark.parametrize(
    ("shape", "dtype"), [((9, 9), np.uint8), ((9, 9, 3), np.float64), ((0, 9, 3), np.uint8)]
)
def test_invalid_array_is_rejected(pipeline, shape, dtype):
    with pytest.raises(ValueError, match="uint8 BGR") as raised:
        pipeline.process(np.zeros(shape, dtype))
    assert f"dtype={np.dtype(dtype)}, shape={shape}" in str(raised.value)


def test_lazy_pixels_are_converted_once():
    conversions = []

    def convert_frame():
        conversions.append(np.zeros((4, 6, 3), np.uint8))
        return conversions[-1]

    frame = Frame(convert_frame, luma=np.zeros((4, 6), np.uint8))
    assert frame.size_wh == (6, 4)
    assert not conversions
    assert frame.pixels is frame.pixels
    assert len(conversions) == 1


@pytest.mark.parametrize("time", [None, 0.5])
def test_result_dict_round_trips_through_json(pipeline, time):
    clock = datetime(2027, 1, 2, 3, 4, tzinfo=UTC)
    result = pipeline.process(Frame(make_two_face_frame(), time=time, clock=clock), landmarks=True)
    values = result.to_dict()
    assert json.loads(json.dumps(values, allow_nan=False)) == values
    assert (values["status"], values["clock"]) == ("ok", "2027-01-02T03:04:00+00:00")
    assert [face["age"] for face in values["faces"]] == [face.age for face in result.faces]
    assert np.shape(values["faces"][0]["landmarks"]) == (68, 2)
