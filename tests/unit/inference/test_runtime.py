"""Device selection and fallback."""

import itertools
from functools import partial

import cv2
import pytest

import agecam
from agecam.inference import cuda, cuda_network, runtime
from agecam.inference.cuda_network import CudaNetwork
from agecam.inference.session import create_session
from tests.helpers.models import CUDA_UNAVAILABLE_REASON, requires_no_cuda
from tests.helpers.scenes import make_two_face_frame


@pytest.fixture
def simulated_cuda(monkeypatch):
    """Run the CUDA code path with CPU sessions and buffers."""
    monkeypatch.setattr(cuda, "get_cuda_unavailable_reason", lambda: None)
    monkeypatch.setattr(
        cuda,
        "_create_cuda_session",
        lambda path, transform: create_session(path, transform=transform),
    )
    monkeypatch.setattr(cuda, "CudaNetwork", partial(CudaNetwork, device_type="cpu"))


def make_cuda_runs_fail(monkeypatch):
    monkeypatch.setattr(cuda_network._CudaGraph, "run", lambda *_: 1 / 0)


def get_labels(result):
    return [(face.x, face.gender, face.age) for face in result.faces]


def test_unknown_device_is_rejected():
    with pytest.raises(agecam.DeviceError, match="auto, cpu, cuda; got 'gpu'"):
        runtime.InferenceRuntime("gpu")


@requires_no_cuda
def test_cli_reports_cuda_unavailable_reason(run_cli, video_path):
    assert f"on CPU ({CUDA_UNAVAILABLE_REASON})" in run_cli("analyze", video_path).stderr
    result = run_cli("analyze", video_path, "--device", "cuda")
    assert result.exit_code == 2
    assert result.stdout == ""
    assert CUDA_UNAVAILABLE_REASON in result.stderr


@requires_no_cuda
def test_silent_provider_fallback_is_detected(monkeypatch):
    monkeypatch.setattr(cuda, "get_cuda_unavailable_reason", lambda: None)
    assert agecam.Pipeline().device == "cpu"
    with pytest.raises(agecam.DeviceError):
        agecam.Pipeline(device="cuda")


def test_auto_selects_cpu_if_probe_fails(simulated_cuda, monkeypatch):
    make_cuda_runs_fail(monkeypatch)
    pipeline = agecam.Pipeline()
    assert pipeline.device == "cpu"
    assert "cuDNN" in pipeline.cuda_unavailable_reason
    with pytest.raises(agecam.DeviceError, match="cuDNN"):
        agecam.Pipeline(device="cuda")


@pytest.mark.parametrize(
    ("cuda_seconds", "requested_device", "expected_device"),
    [(0.001, "auto", "cuda"), (0.009, "auto", "cpu"), (0.009, "cuda", "cuda")],
)
def test_auto_selects_faster_device(
    simulated_cuda, monkeypatch, cuda_seconds, requested_device, expected_device
):
    durations = iter([cuda_seconds, 0.005])
    monkeypatch.setattr(runtime.timeit, "repeat", lambda *_, **__: [next(durations)])
    assert runtime.InferenceRuntime(requested_device).device == expected_device


def test_cuda_path_matches_cpu_on_video(simulated_cuda, video_path):
    *_, actual = agecam.analyze(video_path, device="cuda")
    *_, expected = agecam.analyze(video_path, device="cpu")
    assert get_labels(actual) == get_labels(expected)
    assert len(actual.faces) == 2


def test_mixed_image_sizes_use_at_most_12_shapes(simulated_cuda, monkeypatch):
    shapes_by_network = {}
    run_graph = cuda_network._GraphCache.run

    def record_shape(cache, output_names, inputs, shape):
        shapes_by_network.setdefault(cache, set()).add(shape)
        return run_graph(cache, output_names, inputs, shape)

    monkeypatch.setattr(cuda_network._GraphCache, "run", record_shape)
    monkeypatch.setattr(cuda_network, "MAX_GRAPH_COUNT", 1000)
    pipeline = agecam.Pipeline("tiny", "cuda")
    for size_wh in itertools.product((200, 330, 470, 600, 750), (130, 260, 400)):
        pipeline.process(cv2.resize(make_two_face_frame(), size_wh))
    assert pipeline.device == "cuda"
    assert 1 < max(map(len, shapes_by_network.values())) <= 12


def test_cuda_failure_falls_back_to_cpu(simulated_cuda, monkeypatch, caplog):
    pipeline = agecam.Pipeline(device="cuda")
    expected = pipeline.process(make_two_face_frame())
    assert pipeline.device == "cuda"
    make_cuda_runs_fail(monkeypatch)
    assert get_labels(pipeline.process(make_two_face_frame())) == get_labels(expected)
    assert pipeline.device == "cpu"
    assert "Continuing on the CPU" in caplog.text
