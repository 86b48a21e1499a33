"""The messages that a `LiveSession` posts to its listener. All are safe to pass between threads."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np

from agecam.analytics.summary import VisitSummary
from agecam.core.types import Frame, Result
from agecam.inference.registry import ModelInfo
from agecam.sources.source import Source

SourcePhase = Literal["opening", "waiting", "playing", "paused", "ended", "reconnecting", "failed"]


@dataclass(frozen=True)
class SourceState:
    """The state of the open source.

    Attributes:
        source: The source that this state describes.
        phase: What the source is doing.
        cause: Why it is waiting or reconnecting, has failed, or has ended early.
        duration_seconds: The length of a video, or 0.
        is_live: Whether the source is live. A URL counts as live until it proves to be a file.
    """

    source: Source
    phase: SourcePhase
    cause: str = ""
    duration_seconds: float = 0.0
    is_live: bool = False


@dataclass(frozen=True, eq=False)
class Preview:
    """An analyzed frame for display.

    Attributes:
        image: uint8 BGR with shape (height, width, 3), blurred if `is_blurred`, with no overlay.
        result: Its faces. If `is_blurred`, `result.blur_regions` are the regions that were blurred.
        captured_at: The capture time, by `time.perf_counter`.
        source_fps: The rate at which the source delivers frames.
        analysis_fps: The rate at which frames are analyzed.
        is_blurred: Whether blur was enabled for this frame.
        frame: The unblurred frame, for inference and snapshots. It must not be displayed.
        kept_track_ids: The tracks that are exempt from blur in this frame.
    """

    image: np.ndarray
    result: Result
    captured_at: float
    source_fps: float
    analysis_fps: float
    is_blurred: bool
    frame: Frame
    kept_track_ids: frozenset[int] = frozenset()


@dataclass(frozen=True)
class ActiveModel:
    """The model and the device that are in use.

    Attributes:
        model: The model.
        requested_device: "auto", "cpu" or "cuda".
        device: "cpu" or "cuda".
        cuda_unavailable_reason: Why CUDA is not used. Set only if there is an NVIDIA GPU.
    """

    model: ModelInfo
    requested_device: str
    device: str
    cuda_unavailable_reason: str | None


@dataclass(frozen=True)
class ModelListing:
    """The installed models, and those that can be downloaded."""

    models: tuple[ModelInfo, ...] = ()
    downloadable_models: tuple[ModelInfo, ...] = ()


@dataclass(frozen=True)
class AudienceUpdate:
    """The number of faces in view, and a summary of all visits, including those in progress."""

    face_count: int
    summary: VisitSummary


@dataclass(frozen=True)
class ActiveOutputs:
    """The outputs that are running.

    Attributes:
        recording_path: The video that is being recorded.
        visit_log_path: The visit log that is being appended to.
        server_url: The address of the live page, including its token.
        is_publishing: Whether the MQTT output is running.
    """

    recording_path: Path | None = None
    visit_log_path: Path | None = None
    server_url: str | None = None
    is_publishing: bool = False


@dataclass(frozen=True)
class Notification:
    """An error or a confirmation to show to the user."""

    text: str
    is_error: bool = True

    @classmethod
    def from_unexpected_error(cls, error: BaseException) -> Self:
        """Describe an unhandled exception. The caller logs its traceback."""
        return cls(f"Something went wrong ({type(error).__name__}). The log has the details.")


SessionMessage = (
    SourceState
    | Preview
    | ActiveModel
    | ModelListing
    | AudienceUpdate
    | ActiveOutputs
    | Notification
)
