"""Estimate the apparent gender and age of every face in a camera feed, video or image."""

import importlib
from typing import TYPE_CHECKING

from agecam.core.errors import AgecamError, DeviceError, ModelError, OutputError, SourceError
from agecam.core.types import Face, Frame, Result

if TYPE_CHECKING:
    from agecam.analytics.visits import Visit
    from agecam.annotators.overlay import OverlayAnnotator, OverlayStyle
    from agecam.api import analyze, blur, draw, iterate_rows, visits
    from agecam.pipeline import Pipeline

__version__ = "0.3.0"
__all__ = [
    "AgecamError",
    "DeviceError",
    "Face",
    "Frame",
    "ModelError",
    "OutputError",
    "OverlayAnnotator",
    "OverlayStyle",
    "Pipeline",
    "Result",
    "SourceError",
    "Visit",
    "analyze",
    "blur",
    "draw",
    "iterate_rows",
    "visits",
]

# These are imported on first use, so that the pipeline and the training code also run on GPU
# hosts, which have Python 3.12 and no PyAV.
_LAZY_EXPORTS = {
    "OverlayAnnotator": "agecam.annotators.overlay",
    "OverlayStyle": "agecam.annotators.overlay",
    "Pipeline": "agecam.pipeline",
    "Visit": "agecam.analytics.visits",
    "analyze": "agecam.api",
    "blur": "agecam.api",
    "draw": "agecam.api",
    "iterate_rows": "agecam.api",
    "visits": "agecam.api",
}


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if not TYPE_CHECKING:  # Type checkers would otherwise accept any attribute.

    def __getattr__(name: str) -> object:
        if name not in _LAZY_EXPORTS:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = getattr(importlib.import_module(_LAZY_EXPORTS[name]), name)
        globals()[name] = value
        return value
