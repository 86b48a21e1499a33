"""The steps between the pipeline and the sinks, shared by the API, batch runs and the window."""

import itertools
from collections.abc import Iterable, Iterator

from agecam.analytics.zones import Zone
from agecam.annotators.blur_planner import BlurPlanner
from agecam.annotators.blur_selection import BlurSelection
from agecam.collection.store import CorrectionStore
from agecam.core.types import Frame, Result
from agecam.runners.analyzer import FrameResult


class FrameProcessor:
    """Applies the user's corrections, the zone, and the blur exemptions to pipeline results.

    Call it from one thread, with each source's frames in order.

    Args:
        zone: The faces to keep. The others lose their rows and labels, but are still blurred.
        apply_corrections: Replace the model's labels with those that the user has corrected.
        blur_selection: The exceptions to blurring every face.

    Attributes:
        zone: May be replaced between frames.
        blur_planner: The state of `plan_live_blur`, through which faces are kept visible.
    """

    def __init__(
        self,
        zone: Zone,
        *,
        apply_corrections: bool = False,
        blur_selection: BlurSelection | None = None,
    ) -> None:
        self.zone = zone
        self._apply_corrections = apply_corrections
        self._blur_selection = blur_selection
        self._correction_store: CorrectionStore | None = None
        self.reset_blur()

    def load_corrections(self) -> CorrectionStore:
        """Open the correction store, unless it is open. `process_result` does so on demand.

        Raises:
            SourceError: The store cannot be read.
        """
        if self._correction_store is None:
            store = CorrectionStore()
            store.refresh()
            self._correction_store = store
        return self._correction_store

    def process_result(self, frame: Frame | None, result: Result) -> Result:
        """Return `result` with the corrections of its image file, and with the zone applied."""
        if self._apply_corrections and frame and frame.image_info and frame.image_info.path:
            result = self.load_corrections().apply_corrections(frame, result)
        return self.zone.filter_result(result)

    def plan_live_blur(self, frame: Frame, result: Result) -> Result:
        """Return `result` with its final blur regions, computed from past frames only."""
        _, planned_result = self.blur_planner.add_frame(frame, result)[-1]
        return planned_result

    def plan_buffered_blur(self, frame_results: Iterable[FrameResult]) -> Iterator[FrameResult]:
        """Yield results with the blur regions that a blurred video copy would have.

        A face is also blurred shortly before it is detected, so the output lags by a few frames.
        """
        for _, group in itertools.groupby(frame_results, lambda item: item[1].source):
            planner = BlurPlanner[Frame](self._blur_selection)
            for frame, result in group:
                if frame and frame.time is not None:
                    yield from planner.add_frame(frame, result)
                else:
                    yield from planner.flush()
                    yield frame, result
            yield from planner.flush()

    def reset_blur(self) -> None:
        """Forget past frames, and revoke the exemptions made through `blur_planner`."""
        self.blur_planner = BlurPlanner[Frame](self._blur_selection, lookahead=False)
