"""The window's live session: the analysis thread, and the commands that control it."""

import logging
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from pathlib import Path

from agecam.analytics.today import TodayCounter
from agecam.analytics.zones import Zone
from agecam.annotators.blur import apply_blur
from agecam.annotators.overlay import OverlayStyle
from agecam.annotators.renderer import RenderOptions
from agecam.core.errors import AgecamError
from agecam.core.types import Frame, Result
from agecam.pipeline import Pipeline
from agecam.runners.capture import CaptureThread
from agecam.runners.counting import CountSnapshot
from agecam.runners.live_models import ModelManager
from agecam.runners.live_outputs import LiveOutputs
from agecam.runners.messages import Notification, Preview, SessionMessage, SourceState
from agecam.runners.processor import FrameProcessor
from agecam.sinks.http.access import ServerOptions
from agecam.sinks.media import VideoSink, save_image
from agecam.sinks.mqtt_address import BrokerAddress
from agecam.sources.source import Source
from agecam.tracking.config import LOST_TRACK_TIMEOUT_SECONDS
from agecam.utils.fps_meter import FpsMeter

# How often a source that delivers no frames is checked for an outage.
_POLL_INTERVAL_SECONDS = 1.0
# After a longer interval between frames, a track may follow another person.
_MAX_FRAME_INTERVAL_SECONDS = 1.0

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ViewOptions:
    """The window's settings that affect analysis or the outputs.

    Attributes:
        zone: The faces that get labels and visits.
        landmarks: Compute landmarks for every face.
        blur: Blur faces in the preview and in every output.
        served_overlay: The overlay of the frames that the HTTP server sends, or None for none.
    """

    zone: Zone = field(default_factory=Zone)
    landmarks: bool = False
    blur: bool = False
    served_overlay: OverlayStyle | None = field(default_factory=OverlayStyle)


class LiveSession:
    """Analyzes the latest frame of one source at a time, on a background thread.

    Call the public methods from one thread. They queue a command for the analysis thread and
    return at once; only `join` blocks. A command that fails is reported as a `Notification`.

    Args:
        listener: Receives every message, on the analysis thread or the capture thread.
        model: A model id or path. If it cannot be loaded, the default model is used.
        device: "auto", "cpu" or "cuda".

    Attributes:
        capture: The capture thread of the open source, which controls playback.
        today_counter: Today's totals. Any thread may read them.
    """

    def __init__(self, listener: Callable[[SessionMessage], None], model: str, device: str) -> None:
        self.capture: CaptureThread | None = None
        self.today_counter = TodayCounter()
        self._listener = listener
        self._commands: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._wake_event = threading.Event()
        self._is_closing = False

        # Only the analysis thread uses these.
        self._models = ModelManager(self._post_message)
        self._outputs = LiveOutputs(self._post_message, self.today_counter)
        self._view = ViewOptions()
        self._processor = FrameProcessor(self._view.zone)
        self._fps_meter = FpsMeter()
        self._active_capture: CaptureThread | None = None
        self._last_frame: Frame | None = None
        self._last_frame_at = 0.0
        self._has_pending_labels = False

        self._enqueue_command(lambda: self._models.load_pipeline(model, device))
        self._enqueue_command(self._models.refresh_models)
        self._thread = threading.Thread(
            target=self._run_thread, name="agecam-analysis", daemon=True
        )
        self._thread.start()

    def open_source(
        self,
        source: Source | None,
        size_wh: tuple[int, int],
        loop: bool,
        require_live: bool = False,
    ) -> None:
        """Close the current source and open `source`, if any. See `CaptureThread` for the rest."""
        if self.capture:
            self.capture.stop()
        capture = None
        if source:
            capture = CaptureThread(
                source,
                self._wake_event,
                self._post_message,
                size_wh,
                loop,
                require_live=require_live,
            )
        self.capture = capture
        self._enqueue_command(lambda: self._switch_capture(capture))

    def use_model(self, model: str) -> None:
        """Switch to a model id or path. Tracks continue, and are labeled again."""
        self._enqueue_change(lambda: self._models.use_model(model))

    def use_device(self, device: str) -> None:
        """Switch to "auto", "cpu" or "cuda"."""
        self._enqueue_change(lambda: self._models.use_device(device))

    def add_model(self, path: Path) -> None:
        """Install the model file at `path`, and switch to it."""
        self._enqueue_change(lambda: self._models.add_model(path))

    def set_view_options(self, view: ViewOptions) -> None:
        """Apply `view`. Disabling blur revokes every exemption from it."""
        self._enqueue_change(lambda: self._apply_view_options(view))

    def set_track_kept(self, track_id: int, is_kept: bool) -> None:
        """Exempt a face from blur, or blur it again. See `Preview.kept_track_ids` for the effect.

        An exemption ends with its track, at any doubt about its identity, and at a seek.
        """
        self._enqueue_change(lambda: self._apply_exemption(track_id, is_kept))

    def save_snapshot(
        self, path: Path, frame_result: tuple[Frame, Result], options: RenderOptions
    ) -> None:
        """Save the `frame` and `result` of a `Preview` as an image, replacing `path`."""
        self._enqueue_command(lambda: self._write_snapshot(path, *frame_result, options))

    def set_recording(self, path: Path | None, options: RenderOptions) -> None:
        """Start recording to `path`, replacing it, or stop if `path` is None."""
        recording = VideoSink(path, options, "replace", is_live=True) if path else None
        self._enqueue_command(lambda: self._outputs.set_recording(recording))

    def set_visit_log(self, path: Path | None, camera_name: str = "") -> None:
        """Append visits to `path` until another source is opened, or stop if `path` is None."""
        self._enqueue_command(lambda: self._outputs.set_visit_log(path, camera_name))

    def start_server(self, options: ServerOptions) -> None:
        """Start the HTTP server. `ActiveOutputs.server_url` reports its address."""
        self._enqueue_change(lambda: self._outputs.set_server(options, self._get_served_options()))

    def stop_server(self) -> None:
        """Stop the HTTP server."""
        self._enqueue_command(lambda: self._outputs.set_server(None, self._get_served_options()))

    def set_mqtt(self, address: BrokerAddress | None, camera_name: str = "") -> None:
        """Publish as `camera_name` until another source is opened, or stop if `address` is None."""
        self._enqueue_command(lambda: self._outputs.set_mqtt(address, camera_name))

    def request_count_snapshot(self) -> Future[CountSnapshot]:
        """Return a future for a copy of the count, taken after all earlier commands."""
        future: Future[CountSnapshot] = Future()
        self._enqueue_command(lambda: future.set_result(self._outputs.take_count_snapshot()))
        return future

    def reset_counts(self) -> None:
        """Set the audience summary to zero. An open log is not affected."""
        self._enqueue_command(self._outputs.reset_counts)

    def close(self) -> None:
        """Ask the analysis thread to write the open visits, close the outputs, and exit."""
        if self.capture:
            self.capture.stop()
        self._is_closing = True
        self._wake_event.set()

    def join(self) -> None:
        """Block until the work that `close` requested is done."""
        self._thread.join()

    def _post_message(self, message: SessionMessage) -> None:
        if isinstance(message, Notification) and message.is_error:
            logger.warning("%s", message.text)
        elif isinstance(message, SourceState) and message.cause:
            logger.warning("%s: %s", message.source.name, message.cause)
        self._listener(message)

    def _enqueue_command(self, command: Callable[[], None]) -> None:
        self._commands.put(command)
        self._wake_event.set()

    def _enqueue_change(self, apply_change: Callable[[], None]) -> None:
        """Queue a command whose effect must also show on a paused video or a still image."""

        def run_command() -> None:
            try:
                apply_change()
            finally:
                # Also after a failure, so that the controls show what is really in use.
                self._models.post_active_model()
            self._refresh_paused_frame()

        self._enqueue_command(run_command)

    # The remaining methods run on the analysis thread.

    def _run_thread(self) -> None:
        while not (self._is_closing and self._commands.empty()):
            if self._commands.empty():
                self._wake_event.wait(_POLL_INTERVAL_SECONDS)
                self._wake_event.clear()
                self._run_guarded(self._poll_capture)
            else:
                self._run_guarded(self._commands.get())
        self._run_guarded(self._outputs.close)

    def _run_guarded(self, function: Callable[[], None]) -> None:
        try:
            function()
        except AgecamError as error:
            self._post_message(Notification(str(error)))
        except Exception as error:
            logger.exception("The analysis thread failed")
            self._post_message(Notification.from_unexpected_error(error))

    def _get_served_options(self) -> RenderOptions:
        return RenderOptions(self._view.served_overlay, self._view.blur)

    def _apply_view_options(self, view: ViewOptions) -> None:
        if view.blur != self._view.blur:
            self._processor.reset_blur()
        self._view = view
        self._processor.zone = view.zone
        self._outputs.network.set_render_options(self._get_served_options())

    def _apply_exemption(self, track_id: int, is_kept: bool) -> None:
        planner = self._processor.blur_planner
        if not is_kept:
            planner.release_track(track_id)
        elif not planner.keep_track(track_id):
            text = "That face stays blurred: it is out of view, or overlaps another face."
            self._post_message(Notification(text, is_error=False))

    def _write_snapshot(
        self, path: Path, frame: Frame, result: Result, options: RenderOptions
    ) -> None:
        options = replace(options, blur=options.blur or self._view.blur)
        if options.blur and not result.for_blurring and self._models.pipeline:
            # Blur was enabled after this frame was analyzed, so it must be searched now.
            still_result = self._models.pipeline.process(Frame(frame.pixels), for_blurring=True)
            regions = (*result.blur_regions, *still_result.blur_regions)
            result = replace(result, blur_regions=regions)
        save_image(path, frame, result, options, "replace")
        self._post_message(Notification(f"Saved {path}", is_error=False))

    def _switch_capture(self, capture: CaptureThread | None) -> None:
        previous_capture = self._active_capture
        self._outputs.set_recording(None)
        self._outputs.network.clear_frame()
        if capture and previous_capture and capture.source == previous_capture.source:
            self._outputs.end_visits()
        else:
            self._outputs.change_source()
        self._active_capture = capture
        self._last_frame = None
        self._last_frame_at = time.monotonic()
        self._fps_meter = FpsMeter()
        self._processor.reset_blur()
        if self._models.pipeline:
            self._models.pipeline.reset()
        self._wake_event.set()

    def _poll_capture(self) -> None:
        capture = self._active_capture
        pipeline = self._models.pipeline
        if capture is None or pipeline is None:
            return
        # Read before the frame is taken, so that the last frame of a video is not missed.
        phase = capture.state.phase
        self._outputs.network.set_paused(_is_paused(capture))
        if captured := capture.take_frame():
            try:
                self._fps_meter.record_frame()
                self._outputs.write_preview(self._analyze_frame(pipeline, capture, *captured))
            except Exception:
                self._abort_capture(capture)
                raise
            self._last_frame_at = time.monotonic()
        elif (
            capture.is_live and time.monotonic() - self._last_frame_at > LOST_TRACK_TIMEOUT_SECONDS
        ):
            self._outputs.record_outage(capture.source.name)
        if self._has_pending_labels:
            self._refresh_paused_frame()
        if phase in ("ended", "failed") and not capture.is_live:
            self._outputs.end_visits()

    def _abort_capture(self, capture: CaptureThread) -> None:
        """Stop the source after an analysis failure, so that a frozen frame does not look live."""
        capture.stop()
        self._active_capture = None
        self._post_message(SourceState(capture.source, "failed", "its analysis stopped"))
        self._outputs.network.clear_frame()
        self._outputs.end_visits()

    def _refresh_paused_frame(self) -> None:
        capture = self._active_capture
        pipeline = self._models.pipeline
        frame = self._last_frame
        if capture and pipeline and frame and _is_paused(capture):
            preview = self._analyze_frame(pipeline, capture, frame, time.perf_counter())
            self._outputs.network.write(frame, preview.result)

    def _analyze_frame(
        self, pipeline: Pipeline, capture: CaptureThread, frame: Frame, captured_at: float
    ) -> Preview:
        """Analyze `frame`, and post and return its preview."""
        view = self._view
        is_new_frame = frame is not self._last_frame
        if is_new_frame and self._last_frame and _is_time_jump(self._last_frame, frame):
            self._processor.reset_blur()
        self._last_frame = frame

        # No later frame would bring a paused frame's labels, so a slow model is waited for.
        is_playing = is_new_frame and not _is_paused(capture)
        result = pipeline.process(
            frame,
            landmarks=view.landmarks,
            for_blurring=view.blur or self._outputs.is_recording_blurred,
            live=is_playing,
        )
        self._has_pending_labels = is_playing and bool(result.unlabelled)
        result = self._processor.process_result(frame, result)
        image = frame.pixels
        if view.blur:
            result = self._processor.plan_live_blur(frame, result)
            image = apply_blur(image, result.blur_regions)
        preview = Preview(
            image=image,
            result=result,
            captured_at=captured_at,
            source_fps=capture.fps_meter.fps,
            analysis_fps=self._fps_meter.fps,
            is_blurred=view.blur,
            frame=frame,
            kept_track_ids=self._processor.blur_planner.visible_track_ids,
        )
        self._post_message(preview)
        self._models.report_device_fallback()
        return preview


def _is_paused(capture: CaptureThread) -> bool:
    return capture.state.phase in ("paused", "ended")


def _is_time_jump(previous_frame: Frame, frame: Frame) -> bool:
    """Return whether a seek, a loop or an outage lies between two consecutive frames."""
    interval = (frame.time or 0.0) - (previous_frame.time or 0.0)
    return not 0 <= interval <= _MAX_FRAME_INTERVAL_SECONDS
