"""Buffer binding, padding and background capture, with CPU sessions in place of CUDA ones."""

import gc
import threading
import weakref

import numpy as np
import pytest

from agecam.inference import cuda_network, registry
from agecam.inference.cuda_network import CudaNetwork
from agecam.inference.masking import add_padding_mask
from agecam.inference.session import create_session
from tests.helpers.scenes import make_two_face_frame
from tests.helpers.waiting import wait_until


def create_blazeface_session():
    return create_session(registry.BLAZEFACE_PATH)


def create_network(session_factory=create_blazeface_session, is_detector=False):
    return CudaNetwork(session_factory, is_detector, device_type="cpu")


def make_inputs(batch_size=1, size=32, seed=0):
    rng = np.random.default_rng(seed)
    return {"bgr": rng.integers(0, 256, (batch_size, size, size, 3), np.uint8)}


@pytest.mark.parametrize("batch_size", [1, 2, 5, 16, 21])
def test_batch_padding_preserves_outputs(batch_size):
    network = create_network()
    batches = [make_inputs(batch_size, seed=seed) for seed in range(3)]
    outputs = [network.run(["logits"], batch) for batch in batches]
    session = create_blazeface_session()
    for batch, actual in zip(batches, outputs, strict=True):
        np.testing.assert_allclose(actual, session.run(["logits"], batch), atol=1e-4)


@pytest.mark.parametrize("path", registry.DETECTOR_PATHS, ids=lambda path: path.stem)
@pytest.mark.parametrize(("height", "width"), [(32, 32), (224, 160)])
def test_spatial_padding_preserves_outputs(path, height, width):
    image = make_two_face_frame()[:height, :width]
    inputs = {"bgr": np.array([image, image[::-1]])}
    session = create_session(path)
    names = [output.name for output in session.get_outputs()]
    network = create_network(
        lambda: create_session(path, transform=add_padding_mask), is_detector=True
    )
    for actual, expected in zip(
        network.run(names, inputs), session.run(names, inputs), strict=True
    ):
        np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_stale_replay_falls_back_to_plain_runs(monkeypatch):
    session = create_blazeface_session()
    blank_inputs = {"bgr": np.zeros((1, 32, 32, 3), np.uint8)}
    monkeypatch.setattr(
        cuda_network._CudaGraph,
        "_replay_graph",
        lambda _, names, __: session.run(names, blank_inputs),
    )
    network = create_network()
    network.run(["logits"], blank_inputs)
    expected = session.run(["logits"], make_inputs())
    assert np.array_equal(network.run(["logits"], make_inputs()), expected)


def test_shapes_beyond_graph_limit_are_declined(monkeypatch):
    monkeypatch.setattr(cuda_network, "MAX_GRAPH_COUNT", 1)
    network = create_network()
    assert network.run(["logits"], make_inputs(size=32))
    assert network.run(["logits"], make_inputs(size=64)) is None
    assert network.run(["logits"], make_inputs(size=32))


def test_nonblocking_runs_are_declined_during_capture():
    captured_network = create_network()
    captured_network.run(["logits"], make_inputs())
    resume_event = threading.Event()

    def create_session_after_resume():
        resume_event.wait()
        return create_blazeface_session()

    new_network = create_network(create_session_after_resume)
    try:
        assert new_network.run(["logits"], make_inputs(), blocking=False) is None
        assert captured_network.run(["logits"], make_inputs(), blocking=False) is None
    finally:
        resume_event.set()
    wait_until(lambda: new_network.run(["logits"], make_inputs(), blocking=False))
    assert captured_network.run(["logits"], make_inputs(), blocking=False)


def test_nonblocking_runs_are_declined_during_blocking_capture():
    live_network = create_network()
    live_network.run(["logits"], make_inputs())
    live_outputs = []

    def create_session_after_live_run():
        live_outputs.append(live_network.run(["logits"], make_inputs(), blocking=False))
        return create_blazeface_session()

    create_network(create_session_after_live_run).run(["logits"], make_inputs())
    assert live_outputs == [None]


def test_background_capture_error_reaches_caller():
    network = create_network(lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        wait_until(lambda: network.run(["logits"], make_inputs(), blocking=False))


def test_unused_session_is_released_on_cuda_thread():
    release_threads = []

    def create_tracked_session():
        session = create_blazeface_session()
        weakref.finalize(session, lambda: release_threads.append(threading.current_thread().name))
        return session

    create_network(create_tracked_session).run(["logits"], make_inputs())
    gc.collect()
    create_network().run(["logits"], make_inputs())
    assert release_threads == ["cuda_0"]
