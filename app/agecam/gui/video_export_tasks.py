"""The background work of exporting a video. These functions run on a `Worker`."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from agecam.core.errors import SourceError
from agecam.core.types import Frame, Result
from agecam.gui.blur_review.video import ReviewedVideo
from agecam.gui.workers import WorkerContext
from agecam.runners.batch import BatchRunner
from agecam.runners.batch_config import BatchConfig


@dataclass(frozen=True)
class ExportOutcome:
    """The number of frames processed, and the first read error if the video is damaged."""

    frame_count: int
    read_error: str


class TrackMismatchError(SourceError):
    """The video's tracks differ from those that the user reviewed."""


def analyze_for_review(config: BatchConfig, context: WorkerContext) -> ReviewedVideo:
    """Analyze a video as its blurred export will. `config` must have `blur` and no outputs.

    Raises:
        SourceError: No frame can be decoded.
    """
    video = ReviewedVideo(config.sources[0])
    outcome = _run_batch(config, context, video.add_frame)
    if outcome.read_error and not video.review.results:
        raise SourceError(f"Cannot review {video.source.name}: {outcome.read_error}.")
    return video


def write_export(
    config: BatchConfig, reviewed_video: ReviewedVideo | None, context: WorkerContext
) -> ExportOutcome:
    """Write the outputs of `config`.

    The export analyzes the video again. If its tracks differed from those reviewed, the user's
    choices could uncover the wrong face, so that stops the export and deletes the copy.

    Raises:
        TrackMismatchError: The tracks differ from those reviewed.
        OutputError: An output cannot be written.
    """

    def verify_frame(_: Frame, result: Result) -> None:
        if reviewed_video is not None and not reviewed_video.has_same_tracks(result):
            raise TrackMismatchError(
                f"Nothing was exported, because the faces in frame {result.frame} differ from the "
                "reviewed ones. The video may have changed; review it again."
            )

    try:
        return _run_batch(config, context, verify_frame)
    except TrackMismatchError:
        if config.media_path:
            config.media_path.unlink(missing_ok=True)
        raise


def _run_batch(
    config: BatchConfig, context: WorkerContext, on_frame: Callable[[Frame, Result], None]
) -> ExportOutcome:
    runner = BatchRunner(config, context.stop_event)
    progress = runner.create_progress()
    read_error = ""
    with closing(runner.iterate_results()) as frame_results:
        for frame, result in frame_results:
            if frame is not None:
                on_frame(frame, result)
            progress.record_result(frame, result)
            context.report_progress(progress.completed, progress.total)
            read_error = read_error or result.error or ""
    return ExportOutcome(progress.completed, read_error)
