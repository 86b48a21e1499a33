"""The capture thread, which keeps only the latest frame so that latency cannot accumulate."""

import functools
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Generator
from pathlib import Path

from agecam.core.errors import SourceError
from agecam.core.types import Frame
from agecam.inference.runtime import get_cpu_count
from agecam.runners.messages import SourcePhase, SourceState
from agecam.sources.cameras import DEFAULT_RESOLUTION
from agecam.sources.live import WaitCallback, iterate_live_frames, open_video
from agecam.sources.playback_clock import PlaybackClock
from agecam.sources.source import Source
from agecam.sources.video import VideoReader
from agecam.tracking.config import LOST_TRACK_TIMEOUT_SECONDS
from agecam.utils.concurrency import start_thread
from agecam.utils.fps_meter import FpsMeter
from agecam.utils.images import read_image

_MAX_DECODER_THREAD_COUNT = 4  # Each holds back a frame after a seek, and has its own buffers.
# Looping a shorter video would only flicker.
_MIN_LOOP_SECONDS = 0.2
# The longest delay before `iterate_latest_frames` notices its stop event.
_POLL_INTERVAL_SECONDS = 0.1

logger = logging.getLogger(__name__)


class CaptureThread:
    """Reads a source in real time on a background thread. Any thread may call its methods.

    Args:
        source: A camera, stream, video or image.
        update_event: Set after each frame and each state change.
        on_state_change: Called on the capture thread with each new state.
        size_wh: The resolution to request from a camera.
        loop: Restart a video when it ends.
        reader: An already opened reader of `source`. The thread closes it.
        wait: Retry a live source that is unavailable at the start, instead of failing.
        require_live: Treat a URL that serves a finite video as unavailable.

    Attributes:
        state: The current state of the source.
        position: The timestamp of the latest frame, in seconds.
        is_live: Whether the source is live. A URL counts as live until it proves to be a file.
    """

    def __init__(
        self,
        source: Source,
        update_event: threading.Event,
        on_state_change: Callable[[SourceState], None],
        size_wh: tuple[int, int] = DEFAULT_RESOLUTION,
        loop: bool = False,
        *,
        reader: VideoReader | None = None,
        wait: bool = True,
        require_live: bool = False,
    ) -> None:
        self.source = source
        self.loop = loop
        self.fps_meter = FpsMeter()
        self.is_live = source.may_be_live
        self.state = SourceState(source, "opening", is_live=self.is_live)
        self.position = 0.0

        self._update_event = update_event
        self._on_state_change = on_state_change
        self._size_wh = size_wh
        self._reader = reader
        self._on_wait = functools.partial(self._set_phase, "waiting") if wait else None
        self._require_live = require_live
        # A deque of length 1 is a thread-safe slot in which a new value replaces the old one.
        self._latest_frame: deque[tuple[Frame, float]] = deque(maxlen=1)
        self._pending_seek: deque[float] = deque(maxlen=1)
        self._is_paused = False
        self._duration_seconds = 0.0
        self._stop_event = threading.Event()
        self._command_event = threading.Event()
        self.thread = start_thread("capture", self._run_thread, self.stop)

    def take_frame(self) -> tuple[Frame, float] | None:
        """Remove and return the latest frame. Only one thread may consume frames.

        Returns:
            The frame and its capture time by `time.perf_counter`, or None if there is no new one.
        """
        return self._latest_frame.pop() if self._latest_frame else None

    def set_paused(self, is_paused: bool) -> None:
        """Pause or resume a video. Resuming a video that has ended restarts it."""
        if not is_paused and self.state.phase == "ended":
            self._pending_seek.append(0.0)
        self._is_paused = is_paused
        self._command_event.set()

    def seek(self, seconds: float) -> None:
        """Jump to the timestamp `seconds`, if the video is seekable."""
        self._pending_seek.append(seconds)
        self._command_event.set()

    def stop(self) -> None:
        """Ask the thread to exit, without waiting for it."""
        self._stop_event.set()
        self._command_event.set()

    def _run_thread(self) -> None:
        self._on_state_change(self.state)
        try:
            self._read_source()
        except SourceError as error:
            self._set_phase("failed", str(error))
        except Exception as error:
            logger.exception("The capture thread failed")
            self._set_phase("failed", f"an unexpected error stopped it ({type(error).__name__})")

    def _read_source(self) -> None:
        if self.source.source_type == "image":
            self._publish_frame(read_image(Path(self.source.address), self.source.name), "ended")
            return
        if self.source.source_type == "camera":
            self._read_live_source(None)
            return

        reader = self._reader or open_video(
            self.source,
            self._stop_event,
            self._on_wait,
            thread_count=min(get_cpu_count(), _MAX_DECODER_THREAD_COUNT),
            require_live=self._require_live,
        )
        self._reader = None
        if not reader:
            return
        self.is_live = reader.is_live
        if reader.is_live:
            self._read_live_source(reader)
            return
        with reader:
            self._duration_seconds = reader.duration_seconds
            self._play_video(reader)

    def _read_live_source(self, reader: VideoReader | None) -> None:
        on_disconnect = functools.partial(self._set_phase, "reconnecting")
        frames = iterate_live_frames(
            self.source, self._stop_event, on_disconnect, self._on_wait, self._size_wh, reader
        )
        for frame in frames:
            self._publish_frame(frame, "playing")
        self._set_phase("ended")

    def _play_video(self, reader: VideoReader) -> None:
        clock = PlaybackClock()
        while True:
            # Cleared before the checks, so that a command sent after them is not lost.
            self._command_event.clear()
            if self._stop_event.is_set():
                return
            if self._pending_seek:
                seconds = self._pending_seek.pop()
                if reader.can_seek:
                    reader.seek(seconds)
                clock = PlaybackClock()
            elif self._is_paused:
                if self.state.phase != "ended":
                    self._set_phase("paused")
                clock = PlaybackClock()
                self._command_event.wait()
                continue

            frame = reader.read_frame()
            if frame is None:
                self._handle_end_of_video(reader)
                continue
            self._command_event.wait(clock.compute_delay(frame.time or 0.0))
            self._publish_frame(frame, "paused" if self._is_paused else "playing")

    def _handle_end_of_video(self, reader: VideoReader) -> None:
        cause = ""
        try:
            reader.validate_complete()
        except SourceError as error:
            if self.state.phase in ("opening", "waiting"):  # Not even one frame was decoded.
                raise
            cause = str(error)
        can_loop = reader.can_seek and self.position > _MIN_LOOP_SECONDS and not cause
        if self.loop and self.state.phase == "playing" and can_loop:
            self._pending_seek.append(0.0)
        else:
            self._is_paused = True
            self._set_phase("ended", cause)

    def _publish_frame(self, frame: Frame, phase: SourcePhase) -> None:
        self.fps_meter.record_frame()
        self._latest_frame.append((frame, time.perf_counter()))
        self.position = frame.time or 0.0
        self._set_phase(phase)
        self._update_event.set()

    def _set_phase(self, phase: SourcePhase, cause: str = "") -> None:
        is_unchanged = phase == self.state.phase and cause == self.state.cause
        if is_unchanged or self._stop_event.is_set():
            return
        self.state = SourceState(self.source, phase, cause, self._duration_seconds, self.is_live)
        self._on_state_change(self.state)
        self._update_event.set()


def make_wait_logger(source: Source) -> WaitCallback:
    """Return a callback that logs each distinct cause of waiting for `source` once."""

    @functools.cache
    def log_cause(cause: str) -> None:
        logger.warning("Waiting for %s: %s.", source.name, cause)

    return log_cause


def iterate_latest_frames(
    source: Source,
    stop_event: threading.Event,
    on_outage: Callable[[], None],
    on_wait: WaitCallback | None = None,
    reader: VideoReader | None = None,
) -> Generator[Frame]:
    """Yield the frames of a live source, dropping those that the consumer is too slow for.

    Args:
        source: A camera or a live stream.
        stop_event: Ends the iteration when set.
        on_outage: Called repeatedly on the consumer's thread while no frames arrive.
        on_wait: Receives the cause while the source is unavailable at the start. If it is None,
            an unavailable source is an error.
        reader: An already opened reader of `source`.

    Raises:
        SourceError: The source cannot be opened.
    """

    def log_state(state: SourceState) -> None:
        if state.phase == "reconnecting":
            logger.warning("%s: %s. Reconnecting.", source.name, state.cause)
        elif state.phase == "waiting" and on_wait:
            on_wait(state.cause)

    update_event = threading.Event()
    capture = CaptureThread(source, update_event, log_state, reader=reader, wait=bool(on_wait))
    last_frame_at = time.monotonic()
    try:
        while not stop_event.is_set():
            update_event.wait(_POLL_INTERVAL_SECONDS)
            update_event.clear()
            if captured := capture.take_frame():
                frame, _ = captured
                yield frame
                last_frame_at = time.monotonic()
            elif capture.state.phase == "failed":
                raise SourceError(capture.state.cause)
            elif capture.state.phase == "ended":
                return
            elif time.monotonic() - last_frame_at > LOST_TRACK_TIMEOUT_SECONDS:
                on_outage()
    finally:
        capture.stop()
