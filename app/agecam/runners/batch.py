"""Run every frame of a set of sources through the pipeline and into the configured sinks."""

import functools
import itertools
import logging
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from agecam.analytics.today import TodayCounter
from agecam.core.errors import PreflightError, SourceError
from agecam.core.types import Frame, Result
from agecam.inference.registry import COMMERCIAL_MODEL_ID
from agecam.runners.analyzer import Analyzer, FrameResult
from agecam.runners.batch_config import BatchConfig
from agecam.runners.journal import JournalWriter
from agecam.runners.network_outputs import NetworkOutputs
from agecam.runners.preflight import (
    OverwritePolicy,
    create_plan,
    has_live_history,
    select_overwrite_policy,
)
from agecam.runners.processor import FrameProcessor
from agecam.runners.progress import BatchProgress
from agecam.runners.resume import ResumeState, format_fixed_options
from agecam.sinks.base import Sink
from agecam.sinks.face_table import FaceTableSink
from agecam.sinks.media import MediaSink
from agecam.sinks.visit_log import LogEvent, VisitLogSink
from agecam.sources.playback_clock import PlaybackClock

if TYPE_CHECKING:
    from agecam.sinks.xmp.sidecars import SidecarSink

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _RunSinks:
    """The sinks that stay open for all inputs."""

    visit_log: VisitLogSink
    network: NetworkOutputs
    table: FaceTableSink | None
    journal: JournalWriter | None


class BatchRunner:
    """Executes a `BatchConfig` once, on the calling thread.

    The constructor validates the configuration and loads the model. Nothing is written before
    `iterate_results` is iterated.

    Args:
        config: The inputs and outputs.
        stop_event: Ends the run cleanly when set, from any thread.

    Attributes:
        files: The inputs that remain to be analyzed.
        is_live: Whether the source is live. For a URL it is known only after the first frame.
        sidecars: The XMP sink, which collects its own errors, or None.

    Raises:
        PreflightError: An output cannot be written, or would destroy data.
        ModelError: The model cannot be loaded.
        DeviceError: The device cannot be used.
    """

    def __init__(self, config: BatchConfig, stop_event: threading.Event) -> None:
        self._config = config
        self._stop_event = stop_event
        plan = create_plan(config)
        self.files = plan.files
        self._media_paths = plan.media_paths
        has_images = any(file.source_type == "image" for file in self.files)
        self._processor = _create_processor(config, has_images)
        self.sidecars = _create_sidecar_sink(config, has_images)

        options = replace(
            config.options,
            for_blurring=config.blur,
            decode_full_size=bool(config.media_path or config.network.server),
            decode_audio=bool(config.media_path) and not config.mute,
            require_live=has_live_history(config),
        )
        self.analyzer = Analyzer(options, stop_event)
        self._fixed_options = format_fixed_options(config, self.analyzer.pipeline.model.id)
        self._resume_state: ResumeState | None = None

        source_types = [source.source_type for source in config.sources]
        is_single_url = source_types == ["stream"]
        self.is_live = "camera" in source_types or (is_single_url and options.require_live)
        # Any other URL may be a file or a live stream, which only its first frame shows.
        is_undecided = is_single_url and not self.is_live
        self._policy = None if is_undecided else self._check_existing_outputs()

    def iterate_results(
        self,
        rows_to_stdout: bool = False,
        on_event: Callable[[LogEvent], None] | None = None,
        on_server_start: Callable[[str], None] | None = None,
    ) -> Generator[FrameResult]:
        """Analyze the inputs, and yield each frame and result after the sinks have received it.

        However the iteration ends, the open visits are written and the recording is finished.

        Args:
            rows_to_stdout: Print the rows as CSV if the configuration has no `table_path`.
            on_event: Receives each event of the visit log.
            on_server_start: Receives the URL of the live page once the server is listening.

        Raises:
            OutputError: An output cannot be written.
        """
        config = self._config
        with ExitStack() as stack:
            network, visit_log = self._start_network_and_log(stack, on_event)
            if network.server_url and on_server_start:
                on_server_start(network.server_url)

            on_outage = functools.partial(visit_log.record_outage, config.sources[0].name)
            allow_live = len(config.sources) == 1
            frame_results: Iterator[FrameResult] = stack.enter_context(
                closing(self.analyzer.analyze_sources(self.files, on_outage, allow_live))
            )
            policy = self._policy
            if policy is None:
                first_results = list(itertools.islice(frame_results, 1))
                self.is_live = not any(frame and not frame.clock for frame, _ in first_results)
                policy = self._check_existing_outputs()
                frame_results = itertools.chain(first_results, frame_results)
                if not self.files:  # An interrupted run has finished this URL already.
                    frame_results = iter(())

            table, journal = self._open_tables(stack, visit_log, policy, rows_to_stdout)
            sinks = _RunSinks(visit_log, network, table, journal)
            for name, group in itertools.groupby(frame_results, lambda item: item[1].source):
                yield from self._write_source(name, group, sinks, policy)

    def create_progress(self) -> BatchProgress:
        """Return a progress counter for the remaining inputs."""
        has_directory = any(source.source_type == "directory" for source in self._config.sources)
        return BatchProgress(self.files, has_directory)

    def _check_existing_outputs(self) -> OverwritePolicy:
        """Narrow `files` to those that a resumed run lacks, and decide about existing outputs."""
        config = self._config
        if config.resume and config.table_path and config.table_path.exists() and not self.is_live:
            self._resume_state = ResumeState(config.table_path, self._fixed_options, self.files)
            self.files = self._resume_state.pending_files
        state = self._resume_state
        new_media_paths = [
            self._media_paths[file.name]
            for file in self.files
            if file.name in self._media_paths and not (state and state.has_started(file))
        ]
        return select_overwrite_policy(
            config, new_media_paths, is_live=self.is_live, is_resuming=state is not None
        )

    def _start_network_and_log(
        self, stack: ExitStack, on_event: Callable[[LogEvent], None] | None
    ) -> tuple[NetworkOutputs, VisitLogSink]:
        config = self._config
        today_counter = TodayCounter()
        network = stack.enter_context(closing(NetworkOutputs(today_counter)))
        if config.network.server:
            network.start_server(config.network.server, config.render_options)
        if config.network.broker:
            network.start_mqtt(config.network.broker, config.sources[0].name)

        if not (network.server_url or network.is_publishing):
            return network, VisitLogSink(on_event)

        def dispatch_event(event: LogEvent) -> None:
            network.handle_event(event)
            if on_event:
                on_event(event)

        return network, VisitLogSink(dispatch_event, today_counter)

    def _open_tables(
        self,
        stack: ExitStack,
        visit_log: VisitLogSink,
        policy: OverwritePolicy,
        rows_to_stdout: bool,
    ) -> tuple[FaceTableSink | None, JournalWriter | None]:
        config = self._config
        state = self._resume_state
        table = None
        journal = None
        if state:
            state.remove_stale_rows(config.visit_log_path)
        if config.table_path or rows_to_stdout:
            select_rows = state.select_missing_faces if state else None
            table = FaceTableSink(config.table_path, policy.tables, select_rows)
            stack.callback(table.close)
        if config.table_path and not self.is_live:
            journal = JournalWriter(config.table_path, is_resuming=state is not None)
            stack.callback(journal.close)
            journal.record_options(self._fixed_options)

        stack.callback(visit_log.close)
        if config.visit_log_path:
            visit_log.open_files(config.visit_log_path, policy.tables)
            model = self.analyzer.pipeline.model
            if self.is_live and not model.metadata.commercial_use:
                logger.warning(
                    "%s is for non-commercial research only. A business should add --model %s.",
                    model.id,
                    COMMERCIAL_MODEL_ID,
                )
        return table, journal

    def _write_source(
        self,
        name: str,
        frame_results: Iterable[FrameResult],
        run_sinks: _RunSinks,
        policy: OverwritePolicy,
    ) -> Iterator[FrameResult]:
        """Pass the frames of the input `name` to the sinks."""
        visit_log = run_sinks.visit_log
        journal = run_sinks.journal
        if journal:
            journal.record_start(name)
        has_visits = self._resume_state and self._resume_state.has_visits(name)
        media_sink = None
        if name in self._media_paths:
            render_options = self._config.render_options
            media_sink = MediaSink(self._media_paths[name], render_options, policy.media)
        # The table comes last, because its rows mark an image as done.
        optional_sinks: list[Sink | None] = [
            journal,
            visit_log if visit_log.is_enabled and not has_visits else None,
            media_sink,
            self.sidecars,
            run_sinks.table,
        ]
        sinks = [sink for sink in optional_sinks if sink]

        self._processor.reset_blur()
        playback_clock = PlaybackClock()
        try:
            for frame, raw_result in frame_results:
                result = self._processor.process_result(frame, raw_result)
                if result.error and self.is_live:
                    visit_log.record_outage(name)
                for sink in sinks:
                    sink.write(frame, result)
                self._publish_frame(frame, result, run_sinks.network, playback_clock)
                yield frame, result
        finally:
            if media_sink:
                media_sink.close()
        visit_log.end_source()
        is_complete = not result.error and not self._stop_event.is_set()
        if journal and result.time is not None and is_complete:
            journal.record_finish(name)

    def _publish_frame(
        self, frame: Frame | None, result: Result, network: NetworkOutputs, clock: PlaybackClock
    ) -> None:
        if frame and network.server_url:
            if frame.time is not None and not frame.clock:
                # A served video file plays in real time, since somebody is watching it.
                self._stop_event.wait(clock.compute_delay(frame.time))
            if self._config.blur:
                result = self._processor.plan_live_blur(frame, result)
        network.write(frame, result)


def _create_processor(config: BatchConfig, has_images: bool) -> FrameProcessor:
    processor = FrameProcessor(
        config.zone,
        apply_corrections=config.apply_corrections,
        blur_selection=config.render_options.blur_selection,
    )
    if config.apply_corrections and has_images:
        try:
            processor.load_corrections()
        except SourceError as error:
            raise PreflightError(f"{error} Add --no-corrections to run without them.") from error
    return processor


def _create_sidecar_sink(config: BatchConfig, has_images: bool) -> SidecarSink | None:
    if not config.xmp_naming:
        return None
    from agecam.sinks.xmp.sidecars import SidecarSink  # Deferred: few runs need lxml.

    if not has_images:
        logger.warning("Only images get sidecars, and there are none among the inputs.")
    return SidecarSink(config.xmp_naming)
