"""CUDA availability checks and session creation."""

import contextlib
import ctypes
import functools
import io
import sys
from collections.abc import Callable
from pathlib import Path

from agecam.core.errors import DeviceError, ModelError
from agecam.inference import registry
from agecam.inference.cuda_network import CudaNetwork
from agecam.inference.session import create_session, format_error, ort

PROVIDER = "CUDAExecutionProvider"
_OUTDATED_DRIVER_REASON = "the NVIDIA driver is too old for CUDA 13"
_NO_CUDA_BUILD_REASON = "this build has no CUDA support"
_NO_DRIVER_REASON = "no NVIDIA driver is installed"
_NO_GPU_REASON = "the NVIDIA driver finds no GPU"

_MIN_DRIVER_VERSION = 13000  # As cuDriverGetVersion encodes it: 1000 * major + 10 * minor.
_MIN_COMPUTE_CAPABILITY = (7, 5)
# ONNX Runtime's wheel has kernels for these major versions, and no PTX to compile for others.
_SUPPORTED_CAPABILITY_MAJORS = (7, 8, 12) if sys.platform == "win32" else (7, 8, 9, 12)
_CAPABILITY_MAJOR_ATTRIBUTE = 75  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
_CAPABILITY_MINOR_ATTRIBUTE = 76

_PROVIDER_OPTIONS = {
    # The default, EXHAUSTIVE, benchmarks every convolution algorithm for each input shape.
    "cudnn_conv_algo_search": "HEURISTIC",
    # Full float32 precision keeps the results equal to the CPU's.
    "use_tf32": "0",
}


@functools.cache
def get_cuda_unavailable_reason() -> str | None:
    """Return why this machine cannot use CUDA, or None if its driver and GPU are supported.

    This queries only the driver, which is fast. On success it preloads NVIDIA's libraries.
    """
    if PROVIDER not in ort.get_available_providers():
        return _NO_CUDA_BUILD_REASON
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return _NO_DRIVER_REASON

    reason = check_driver(driver)
    if reason is None:
        # The function prints its failures, and standard output may be carrying a table.
        with contextlib.redirect_stdout(io.StringIO()):
            ort.preload_dlls()
    return reason


def has_nvidia_gpu() -> bool:
    """Return whether this build found an NVIDIA GPU, usable or not."""
    absence_reasons = (_NO_CUDA_BUILD_REASON, _NO_DRIVER_REASON, _NO_GPU_REASON)
    return get_cuda_unavailable_reason() not in absence_reasons


def check_driver(driver: ctypes.CDLL) -> str | None:
    """Return why the CUDA driver or its first GPU is unsupported, or None if both are usable."""
    device = ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGet(ctypes.pointer(device), 0):
        return _NO_GPU_REASON

    # The GPU is checked before the driver version, since no update helps an unsupported GPU.
    major = ctypes.c_int()
    minor = ctypes.c_int()
    driver.cuDeviceGetAttribute(ctypes.pointer(major), _CAPABILITY_MAJOR_ATTRIBUTE, device)
    driver.cuDeviceGetAttribute(ctypes.pointer(minor), _CAPABILITY_MINOR_ATTRIBUTE, device)
    capability = (major.value, minor.value)
    if capability < _MIN_COMPUTE_CAPABILITY or major.value not in _SUPPORTED_CAPABILITY_MAJORS:
        return (
            f"the GPU has compute capability {major.value}.{minor.value}, "
            "for which ONNX Runtime has no kernels"
        )

    version = ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.pointer(version))
    return _OUTDATED_DRIVER_REASON if version.value < _MIN_DRIVER_VERSION else None


def load_cuda_network(path: Path) -> CudaNetwork:
    """Return the GPU network for a valid ONNX file. The file is read at the first run."""
    from agecam.inference.masking import add_padding_mask  # Deferred: onnx is slow to import.

    is_detector = path in registry.DETECTOR_PATHS
    transform = add_padding_mask if is_detector else None
    return CudaNetwork(functools.partial(_create_cuda_session, path, transform), is_detector)


def _create_cuda_session(
    path: Path, transform: Callable[[bytes], bytes] | None
) -> ort.InferenceSession:
    """Create a session on the GPU, with CUDA graphs enabled if the model allows them."""
    graph_options = _PROVIDER_OPTIONS | {"enable_cuda_graph": "1"}
    try:
        session = create_session(path, providers=[(PROVIDER, graph_options)], transform=transform)
    except ModelError:
        # ONNX Runtime rejects CUDA graphs for a model with a node that must run on the CPU.
        try:
            providers = [(PROVIDER, _PROVIDER_OPTIONS)]
            session = create_session(path, providers=providers, transform=transform)
        except ModelError as error:
            cause = format_error(error.__cause__ or error)
            raise DeviceError(f"CUDA failed to initialize ({cause})") from error
    if PROVIDER not in session.get_providers():  # ONNX Runtime falls back to the CPU silently.
        raise DeviceError("NVIDIA's CUDA 13 and cuDNN 9 libraries are missing")
    return session
