"""ONNX Runtime sessions. Only this module imports the library, with its telemetry disabled."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

# ONNX Runtime reads this variable at import. Without it, the library writes a device id to disk
# and sends usage data to Microsoft.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import cv2
import onnxruntime as ort

from agecam.core.errors import ModelError

__all__ = ["create_session", "format_error", "get_quantized_path", "ort", "select_cpu_model_path"]

MAX_MODEL_BYTES = 500_000_000
MAX_ERROR_LENGTH = 300  # ONNX Runtime's messages can include a whole C++ signature.

_CPU_PROVIDERS = ("CPUExecutionProvider",)
_FATAL_LOG_SEVERITY = 4  # Failures reach the user as exceptions, not as log lines.
_CV_CPU_AVX_512VNNI = 23  # OpenCV's Python bindings do not export this constant.

ort.disable_telemetry_events()  # Windows reports through ETW, which ignores the variable.
ort.set_default_logger_severity(_FATAL_LOG_SEVERITY)


def get_quantized_path(path: Path) -> Path:
    """Return the path at which the INT8 variant of the model file `path` is stored, if any."""
    return path.with_suffix(".int8")


def select_cpu_model_path(path: Path) -> Path:
    """Return the INT8 variant of `path`, which is faster on a CPU, or `path` if it has none."""
    quantized_path = get_quantized_path(path)
    return quantized_path if quantized_path.is_file() else path


def format_error(error: BaseException) -> str:
    """Return the message of an ONNX Runtime exception as one line of bounded length."""
    return " ".join(str(error).split())[:MAX_ERROR_LENGTH]


def create_session(
    path: Path,
    thread_count: int = 1,
    providers: Sequence[Any] = _CPU_PROVIDERS,
    optimize: bool = True,
    transform: Callable[[bytes], bytes] | None = None,
) -> ort.InferenceSession:
    """Load an ONNX file.

    Args:
        path: Self-contained ONNX file.
        thread_count: Number of intra-operator threads.
        providers: Execution providers, as names or (name, options) pairs.
        optimize: False skips graph optimization, for callers that only read metadata.
        transform: Rewrites the serialized model before it is loaded.

    Raises:
        ModelError: The file is unreadable, larger than `MAX_MODEL_BYTES`, invalid, or refers to
            external data.
    """
    model_bytes = _read_model_bytes(path)
    if transform:
        model_bytes = transform(model_bytes)
    options = _create_session_options(thread_count, optimize)
    if tuple(providers) == _CPU_PROVIDERS:
        # Each input shape would get its own memory plan, and the detector has hundreds of shapes.
        options.enable_mem_pattern = False
    # A model must not read other files. External weights are resolved below the model file
    # itself, which is not a directory, so every lookup fails.
    external_data_directory = str(path / "none")
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", external_data_directory
    )
    try:
        return ort.InferenceSession(model_bytes, options, list(providers), enable_fallback=False)
    except Exception as error:  # ONNX Runtime's exceptions have no common base class.
        if "external" in str(error).lower() or external_data_directory in str(error):
            raise ModelError(
                f"Invalid model {path}: expected a self-contained file, but it refers to "
                "external data."
            ) from error
        raise ModelError(
            f"Invalid model {path}: ONNX Runtime cannot load it ({format_error(error)}). "
            "Export or copy it again."
        ) from error


def _read_model_bytes(path: Path) -> bytes:
    try:
        byte_count = path.stat().st_size
        if byte_count > MAX_MODEL_BYTES:
            raise ModelError(
                f"Model {path} is too large: the limit is {MAX_MODEL_BYTES / 1e6:.0f} MB; "
                f"got {byte_count / 1e6:.0f} MB."
            )
        return path.read_bytes()
    except OSError as error:
        raise ModelError(f"Cannot read model {path}: {error.strerror}.") from error


def _create_session_options(thread_count: int, optimize: bool) -> ort.SessionOptions:
    options = ort.SessionOptions()
    options.log_severity_level = _FATAL_LOG_SEVERITY
    options.intra_op_num_threads = thread_count
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # INT8 products overflow on x86 CPUs without VNNI unless this option is set. It halves their
    # speed, and ONNX Runtime would also apply it to CPUs that have only AVX-512 VNNI.
    if not cv2.checkHardwareSupport(_CV_CPU_AVX_512VNNI):
        options.add_session_config_entry("session.x64quantprecision", "1")
    if not optimize:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return options
