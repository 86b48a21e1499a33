"""Execution of a network on the GPU, with one CUDA graph for each padded input shape.

The networks are small, so their time goes to kernel launches and to cuDNN's planning. A CUDA graph
records the launches once and replays them with one call.

All CUDA calls are made on one thread. ONNX Runtime stores a graph with the thread that captured
it, and a CUDA call from any other thread during a capture would invalidate that capture.
"""

from __future__ import annotations

import threading
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

import numpy as np

from agecam.inference import input_shapes
from agecam.inference.input_shapes import InputShape
from agecam.inference.session import ort

MAX_GRAPH_COUNT = 12
"""Maximum number of input shapes for one network. Each holds GPU memory until it is released."""

_NO_GRAPH_ID = -1
_REPLAY_TOLERANCE = 1e-2  # Far above rounding error, and far below the error of a stale output.

Tensors = dict[str, np.ndarray]


class CudaNetwork:
    """One network on the GPU. Any thread may call it.

    The session is created at the first run. Its GPU memory is released before the next CUDA call
    after this object has been garbage collected.

    Args:
        session_factory: Creates the ONNX Runtime session. It is called on the CUDA thread.
        is_detector: Whether height and width are padded too. The session must then have the mask
            input that `masking.add_padding_mask` adds.
        device_type: Where the input and output buffers are allocated.
    """

    def __init__(
        self,
        session_factory: Callable[[], ort.InferenceSession],
        is_detector: bool = False,
        device_type: str = "cuda",
    ) -> None:
        self._is_detector = is_detector
        self._graphs = _GraphCache(session_factory, device_type)
        self._capture_future: Future[object] | None = None
        weakref.finalize(self, _CUDA_THREAD.schedule_release, self._graphs)

    def run(
        self, output_names: Sequence[str], inputs: Tensors, blocking: bool = True
    ) -> list[np.ndarray] | None:
        """Run a batch of any size.

        Args:
            output_names: Outputs to copy back from the GPU.
            inputs: Input arrays by name, with the batch on axis 0.
            blocking: Wait for graph capture. If False, a missing graph is captured in the
                background, and runs are declined until the CUDA thread is free again.

        Returns:
            The outputs, or None if the run was declined or no graph can serve its shape. The
            caller must then run the batch on the CPU.

        Raises:
            Exception: Any error of CUDA or ONNX Runtime, including that of a background capture.
        """
        if self._capture_future and self._capture_future.done():
            self._capture_future.result()
        shape = input_shapes.get_input_shape(inputs)
        padded_shape = input_shapes.select_padded_shape(shape, self._is_detector)
        if padded_shape is None or not self._graphs.has_capacity(padded_shape):
            return None
        if self._is_detector:
            inputs = inputs | {input_shapes.MASK_INPUT_NAME: np.ones((*shape, 1), np.uint8)}

        chunk_outputs = []
        for start in range(0, shape.batch_size, padded_shape.batch_size):
            stop = start + padded_shape.batch_size
            chunk = {name: array[start:stop] for name, array in inputs.items()}
            outputs = self._run_chunk(output_names, chunk, padded_shape, blocking)
            if outputs is None:
                return None
            chunk_outputs.append(outputs)
        if len(chunk_outputs) == 1:
            return chunk_outputs[0]
        return [np.concatenate(arrays) for arrays in zip(*chunk_outputs, strict=True)]

    def _run_chunk(
        self, output_names: Sequence[str], inputs: Tensors, padded_shape: InputShape, blocking: bool
    ) -> list[np.ndarray] | None:
        shape = input_shapes.get_input_shape(inputs)
        padded_inputs = {
            name: input_shapes.pad_input(array, shape, padded_shape)
            for name, array in inputs.items()
        }

        def run_graph() -> list[np.ndarray]:
            outputs = self._graphs.run(output_names, padded_inputs, padded_shape)
            return [input_shapes.crop_output(array, shape, padded_shape) for array in outputs]

        has_graph = padded_shape in self._graphs
        if blocking:
            return _CUDA_THREAD.submit_task(run_graph, is_capture=not has_graph).result()
        if has_graph:
            future = _CUDA_THREAD.submit_if_idle(run_graph)
            return future.result() if future else None

        # The caller may reuse its arrays while the capture runs.
        example_inputs = {name: array.copy() for name, array in padded_inputs.items()}
        capture = partial(self._graphs.capture_graph, example_inputs, padded_shape)
        self._capture_future = (
            _CUDA_THREAD.submit_if_idle(capture, is_capture=True) or self._capture_future
        )
        return None


class _GraphCache:
    """A session and its graphs. Other threads may only query which shapes it has."""

    def __init__(
        self, session_factory: Callable[[], ort.InferenceSession], device_type: str
    ) -> None:
        self._session_factory = session_factory
        self._device_type = device_type
        self._session: ort.InferenceSession | None = None
        self._graphs: dict[InputShape, _CudaGraph] = {}

    def __contains__(self, shape: InputShape) -> bool:
        return shape in self._graphs

    def has_capacity(self, shape: InputShape) -> bool:
        """Return whether `shape` has a graph, or may get one."""
        return shape in self._graphs or len(self._graphs) < MAX_GRAPH_COUNT

    def capture_graph(self, inputs: Tensors, shape: InputShape) -> None:
        """Create the session and the graph for `shape`, unless they exist."""
        if shape in self._graphs:
            return
        if self._session is None:
            self._session = self._session_factory()
        graph_id = len(self._graphs) + 1
        self._graphs[shape] = _CudaGraph(self._session, self._device_type, graph_id, inputs)

    def run(
        self, output_names: Sequence[str], inputs: Tensors, shape: InputShape
    ) -> list[np.ndarray]:
        """Run inputs that are already padded to `shape`."""
        self.capture_graph(inputs, shape)
        return self._graphs[shape].run(output_names, inputs)

    def release_memory(self) -> None:
        """Destroy the graphs, their buffers and the session."""
        self._graphs.clear()
        self._session = None


class _CudaGraph:
    """A graph for one input shape, and the fixed buffers that its replays read and write."""

    def __init__(
        self, session: ort.InferenceSession, device_type: str, graph_id: int, inputs: Tensors
    ) -> None:
        self._session = session
        self._run_options = _create_run_options(graph_id)
        output_names = [output.name for output in session.get_outputs()]
        outputs = self._run_without_graph(output_names, inputs)

        self._buffers = {
            name: ort.OrtValue.ortvalue_from_shape_and_type(
                array.shape, array.dtype.type, device_type
            )
            for name, array in (inputs | dict(zip(output_names, outputs, strict=True))).items()
        }
        self._binding = session.io_binding()
        for name in inputs:
            self._binding.bind_ortvalue_input(name, self._buffers[name])
        for name in output_names:
            self._binding.bind_ortvalue_output(name, self._buffers[name])
        self._is_valid = self._validate_replay(output_names, inputs)

    def run(self, output_names: Sequence[str], inputs: Tensors) -> list[np.ndarray]:
        """Return the outputs. They may be views of buffers that the next run overwrites."""
        if self._is_valid:
            return self._replay_graph(output_names, inputs)
        return self._run_without_graph(output_names, inputs)

    def _replay_graph(self, output_names: Sequence[str], inputs: Tensors) -> list[np.ndarray]:
        """Run on the bound buffers. ONNX Runtime captures the graph during the first call."""
        for name, array in inputs.items():
            self._buffers[name].update_inplace(array)
        self._session.run_with_iobinding(self._binding, self._run_options)
        return [self._buffers[name].numpy() for name in output_names]

    def _run_without_graph(self, output_names: Sequence[str], inputs: Tensors) -> list[np.ndarray]:
        return list(self._session.run(output_names, inputs, _create_run_options(_NO_GRAPH_ID)))

    def _validate_replay(self, output_names: Sequence[str], inputs: Tensors) -> bool:
        """Compare replays with plain runs, since some operators replay wrongly with no error."""
        rng = np.random.default_rng(0)
        noise_inputs = inputs | {
            name: rng.integers(0, 256, array.shape, np.uint8)
            for name, array in inputs.items()
            if array.dtype == np.uint8 and name != input_shapes.MASK_INPUT_NAME
        }
        for case in (inputs, noise_inputs, inputs):
            expected_outputs = self._run_without_graph(output_names, case)
            actual_outputs = self._replay_graph(output_names, case)
            for actual, expected in zip(actual_outputs, expected_outputs, strict=True):
                # The rows of a batch's padding may be NaN.
                if not np.allclose(
                    actual, expected, _REPLAY_TOLERANCE, _REPLAY_TOLERANCE, equal_nan=True
                ):
                    return False
        return True


class _CudaThread:
    """The task queue of the thread that makes all CUDA calls. It starts with the first task."""

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(max_workers=1, thread_name_prefix="cuda")
        self._lock = threading.RLock()
        self._pending_capture_count = 0
        self._unused_caches: deque[_GraphCache] = deque()

    def submit_task[T](self, task: Callable[[], T], is_capture: bool = False) -> Future[T]:
        """Queue `task` after all pending tasks. `is_capture` marks one that captures a graph."""
        with self._lock:
            self._pending_capture_count += is_capture
            return self._executor.submit(self._run_task, task, is_capture)

    def submit_if_idle[T](
        self, task: Callable[[], T], is_capture: bool = False
    ) -> Future[T] | None:
        """Queue `task`, unless it would have to wait for a capture."""
        with self._lock:
            return None if self._pending_capture_count else self.submit_task(task, is_capture)

    def schedule_release(self, cache: _GraphCache) -> None:
        """Release `cache` before the next task. This takes no lock, so a finalizer may call it."""
        self._unused_caches.append(cache)

    def _run_task[T](self, task: Callable[[], T], is_capture: bool) -> T:
        try:
            while self._unused_caches:
                self._unused_caches.pop().release_memory()
            return task()
        finally:
            with self._lock:
                self._pending_capture_count -= is_capture


def _create_run_options(graph_id: int) -> ort.RunOptions:
    options = ort.RunOptions()
    options.add_run_config_entry("gpu_graph_id", str(graph_id))
    return options


_CUDA_THREAD = _CudaThread()
