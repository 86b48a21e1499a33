"""Padding of inputs to fixed shapes."""

from hypothesis import given
from hypothesis import strategies as st

from agecam.inference import input_shapes
from agecam.inference.cuda_network import MAX_GRAPH_COUNT
from agecam.inference.input_shapes import InputShape, select_padded_shape

DETECTOR_SIZES = st.integers(1, 32).map(lambda multiple: 32 * multiple)


@given(st.integers(1, 100), DETECTOR_SIZES, DETECTOR_SIZES)
def test_every_detector_input_fits_fixed_shape(batch_size, height, width):
    padded = select_padded_shape(InputShape(batch_size, height, width), is_detector=True)
    assert padded in input_shapes.DETECTOR_INPUT_SHAPES
    assert padded.height >= height
    assert padded.width >= width


def test_detector_shape_count_is_within_graph_limit():
    assert len(input_shapes.DETECTOR_INPUT_SHAPES) <= MAX_GRAPH_COUNT == 12


def test_classifier_pads_only_batch_size():
    shapes = [InputShape(batch_size, 160, 160) for batch_size in (1, 2, 4, 5, 40)]
    padded_shapes = [select_padded_shape(shape, is_detector=False) for shape in shapes]
    assert padded_shapes == [(batch_size, 160, 160) for batch_size in (1, 4, 4, 16, 16)]


def test_oversized_detector_input_has_no_shape():
    assert select_padded_shape(InputShape(1, 32, 2048), is_detector=True) is None
