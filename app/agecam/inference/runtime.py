"""Device selection, and networks that run on CUDA where it works and on the CPU otherwise."""

from __future__ import annotations

import logging
import os
import timeit
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from agecam.core.errors import DeviceError
from agecam.inference import cuda, registry
from agecam.inference.cuda_network import CudaNetwork
from agecam.inference.session import create_session, format_error, select_cpu_model_path

DEVICES = ("auto", "cpu", "cuda")

_PROBE_INPUT_SHAPE = (1, 448, 768, 3)  # The detector's input for a 1080p video.
_PROBE_RUN_COUNT = 3

logger = logging.getLogger(__name__)


def get_cpu_count() -> int:
    """Return the number of CPUs that this process may use."""
    # GPU hosts with Python 3.12 import this module, and lack `os.process_cpu_count`.
    return getattr(os, "process_cpu_count", os.cpu_count)() or 1


class InferenceRuntime:
    """The device and thread count that a group of networks shares.

    Args:
        device: One of `DEVICES`. "auto" selects CUDA if the face detector runs on it, and runs
            faster than on the CPU.
        thread_count: Intra-operator threads of each CPU session.

    Attributes:
        cuda_unavailable_reason: Why the networks run on the CPU, or None if they run on CUDA.
        is_live: Whether latency matters more than reproducibility. If True, a network runs on the
            CPU while a CUDA graph is being captured, instead of waiting for it.

    Raises:
        DeviceError: `device` is unknown, or is "cuda" and CUDA does not work.
    """

    def __init__(self, device: str = "auto", thread_count: int = 1) -> None:
        if device not in DEVICES:
            raise DeviceError(f"device must be one of {', '.join(DEVICES)}; got {device!r}.")
        self.requested_device = device
        self.thread_count = thread_count
        self.is_live = False
        self.cuda_unavailable_reason: str | None = "the CPU was selected"
        if device != "cpu":
            self.cuda_unavailable_reason = cuda.get_cuda_unavailable_reason() or self._probe_cuda()
        if device == "cuda" and self.cuda_unavailable_reason:
            raise DeviceError(
                f"Cannot use CUDA: {self.cuda_unavailable_reason}. Select the device auto or cpu."
            )

    @property
    def device(self) -> str:
        """The device in use: "cuda" or "cpu"."""
        return "cpu" if self.cuda_unavailable_reason else "cuda"

    def load_network(self, path: Path) -> Network:
        """Load an ONNX file.

        Raises:
            ModelError: The file is unreadable or invalid.
        """
        return Network(self, path)

    def disable_cuda(self, error: Exception) -> None:
        """Move every network to the CPU after `error`, even if CUDA was requested explicitly."""
        self.cuda_unavailable_reason = f"CUDA failed while running ({format_error(error)})"
        logger.warning("%s. Continuing on the CPU.", self.cuda_unavailable_reason)

    def _probe_cuda(self) -> str | None:
        """Run the face detector on CUDA, and return why CUDA should not be used, or None."""
        inputs = {"bgr": np.zeros(_PROBE_INPUT_SHAPE, np.uint8)}
        cpu_session = create_session(registry.YUNET_PATH, self.thread_count)
        output_names = [output.name for output in cpu_session.get_outputs()]
        run_on_cpu = partial(cpu_session.run, output_names, inputs)
        run_on_cuda = partial(cuda.load_cuda_network(registry.YUNET_PATH).run, output_names, inputs)
        try:
            run_on_cuda()  # cuDNN is loaded only at the first convolution.
        except DeviceError as error:
            return str(error)
        except Exception as error:  # ONNX Runtime's exceptions have no common base class.
            return f"a test convolution failed, as it does without cuDNN 9 ({format_error(error)})"
        if self.requested_device == "cuda":
            return None

        cuda_ms = 1000 * min(timeit.repeat(run_on_cuda, number=1, repeat=_PROBE_RUN_COUNT))
        cpu_ms = 1000 * min(timeit.repeat(run_on_cpu, number=1, repeat=_PROBE_RUN_COUNT))
        if cuda_ms >= cpu_ms:
            return f"face detection takes {cuda_ms:.1f} ms on CUDA and {cpu_ms:.1f} ms on the CPU"
        return None


class Network:
    """One ONNX file, whose inputs and outputs have the batch on axis 0. Any thread may run it.

    Attributes:
        onnx_properties: The file's `metadata_props`.
        output_names: Names of all outputs, in the graph's order.
    """

    def __init__(self, runtime: InferenceRuntime, path: Path) -> None:
        self._runtime = runtime
        # The CPU session is the fallback. It also validates the file, so that an invalid model is
        # never reported as a CUDA failure.
        self._session = create_session(select_cpu_model_path(path), runtime.thread_count)
        self._cuda_network: CudaNetwork | None = None
        if runtime.device == "cuda":
            self._cuda_network = cuda.load_cuda_network(path)
        self.onnx_properties: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        self.output_names: list[str] = [output.name for output in self._session.get_outputs()]

    def run(
        self, output_names: Sequence[str] | None = None, **inputs: np.ndarray
    ) -> Sequence[np.ndarray]:
        """Run a batch.

        Args:
            output_names: Outputs to return, or None for all of them.
            **inputs: Input arrays by name.
        """
        cuda_error = None
        if self._cuda_network and self._runtime.device == "cuda":
            try:
                cuda_outputs = self._cuda_network.run(
                    output_names or self.output_names, inputs, blocking=not self._runtime.is_live
                )
            except Exception as error:  # ONNX Runtime's exceptions have no common base class.
                cuda_error = error
            else:
                if cuda_outputs is not None:
                    return cuda_outputs

        outputs: Sequence[np.ndarray] = self._session.run(output_names, inputs)
        if cuda_error:  # If the CPU fails too, the model or the inputs are at fault, not CUDA.
            self._runtime.disable_cuda(cuda_error)
        return outputs
