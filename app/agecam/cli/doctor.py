"""The `agecam doctor` command."""

import argparse
import itertools
import platform

import cv2

import agecam
from agecam.cli.qt_support import get_gui_unavailable_reason
from agecam.collection.store import get_database_path
from agecam.inference import registry
from agecam.inference.runtime import InferenceRuntime, get_cpu_count
from agecam.inference.session import ort
from agecam.sources.cameras import list_cameras
from agecam.utils.logs import get_log_path

_TEST_FRAME_COUNT = 3


def run_doctor_command(_arguments: argparse.Namespace) -> int:
    """Describe the installation and test every model.

    Returns:
        1 if a model fails, and otherwise 0. A missing camera, display or GPU is not a failure,
        since a server needs none of them.
    """
    model_statuses = {
        f"Model {model_id}": _test_model(model_id) for model_id in registry.list_model_paths()
    }
    for name, value in (_describe_installation() | model_statuses).items():
        print(f"{name + ':':22} {value}")
    return 0 if set(model_statuses.values()) == {"ok"} else 1


def _describe_installation() -> dict[str, object]:
    from agecam.gui.settings import get_settings_path  # Deferred, so other commands start faster.

    cuda_unavailable_reason = InferenceRuntime().cuda_unavailable_reason
    return {
        "agecam": agecam.__version__,
        "System": f"{platform.platform()}, {get_cpu_count()} cores",
        "Libraries": (
            f"Python {platform.python_version()}, ONNX Runtime {ort.__version__}, "
            f"OpenCV {cv2.__version__}"
        ),
        "Device": f"CPU, because {cuda_unavailable_reason}" if cuda_unavailable_reason else "CUDA",
        "Window": get_gui_unavailable_reason() or "ok",
        "Cameras": ", ".join(camera.name for camera in list_cameras()) or "none found",
        "Settings": get_settings_path(),
        "Log": get_log_path(),
        "Your models": registry.get_user_model_directory(),
        "Your corrections": get_database_path(),
    }


def _test_model(model_id: str) -> str:
    """Run a model on the first frames of the demo, and return "ok" or the failure."""
    try:
        *_, last_result = itertools.islice(agecam.analyze("demo", model_id), _TEST_FRAME_COUNT)
    except agecam.AgecamError as error:
        return str(error)
    return last_result.status
