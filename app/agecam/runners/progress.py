"""Progress of a batch run."""

from collections.abc import Sequence

from agecam.core.types import Frame, Result
from agecam.sources.source import Source


class BatchProgress:
    """Counts frames if the run has a single video, and files otherwise.

    Attributes:
        unit: "frame" or "file".
        total: The expected number of units, or 0 while it is unknown.
        completed: The number of units processed so far.
    """

    def __init__(self, files: Sequence[Source], has_directory: bool) -> None:
        is_single_video = len(files) == 1 and files[0].source_type != "image" and not has_directory
        self.unit = "frame" if is_single_video else "file"
        self.total = 0 if is_single_video else len(files)
        self.completed = 0
        self._current_source: str | None = None

    def record_result(self, frame: Frame | None, result: Result) -> None:
        """Update `completed` and `total` for one result."""
        if self.unit == "frame":
            self.completed += 1
            if frame and frame.video_info:
                self.total = frame.video_info.frame_count
        elif result.source != self._current_source:
            self.completed += 1
            self._current_source = result.source
