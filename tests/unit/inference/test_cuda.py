"""CUDA availability checks, and agreement with the CPU on a real GPU."""

from unittest import mock

import pytest

import agecam
from agecam.inference import cuda, registry
from tests.helpers.models import requires_cuda
from tests.helpers.scenes import get_face_center, make_two_face_frame


def make_mock_driver(major, minor, version=13000):
    def get_attribute(value, attribute, _device):
        value.contents.value = {75: major, 76: minor}[attribute]

    def get_version(value):
        value.contents.value = version

    return mock.Mock(
        cuInit=lambda _: 0,
        cuDeviceGet=lambda *_: 0,
        cuDeviceGetAttribute=get_attribute,
        cuDriverGetVersion=get_version,
    )


@pytest.mark.parametrize(("major", "minor"), [(6, 1), (7, 0), (10, 0)])
@pytest.mark.parametrize("driver_version", [12040, 13000])
def test_unsupported_compute_capability_is_named(major, minor, driver_version):
    reason = cuda.check_driver(make_mock_driver(major, minor, driver_version))
    assert f"compute capability {major}.{minor}" in reason


@pytest.mark.parametrize(("major", "minor"), [(7, 5), (8, 6), (8, 9), (12, 0)])
def test_supported_gpu_needs_only_current_driver(major, minor):
    assert cuda.check_driver(make_mock_driver(major, minor)) is None
    assert "too old" in cuda.check_driver(make_mock_driver(major, minor, 12080))


@pytest.mark.cuda
@requires_cuda
@pytest.mark.parametrize("model", registry.list_model_paths())
def test_cuda_matches_cpu(model):
    cuda_pipeline = agecam.Pipeline(model, "cuda")
    cpu_pipeline = agecam.Pipeline(model, "cpu")
    image = make_two_face_frame()
    for frame in (image, image[:, ::-1].copy()) * 3:  # Repeats replay the captured graphs.
        actual_faces = cuda_pipeline.process(frame).faces
        expected_faces = cpu_pipeline.process(frame).faces
        assert len(expected_faces) == 2
        for actual, expected in zip(actual_faces, expected_faces, strict=True):
            assert get_face_center(actual) == pytest.approx(get_face_center(expected), abs=1.5)
            assert actual.p_female == pytest.approx(expected.p_female, abs=0.02)
            assert actual.age == pytest.approx(expected.age, abs=1)
    assert cuda_pipeline.device == "cuda"
