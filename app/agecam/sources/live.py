"""Read a camera or a live stream indefinitely, reconnecting after every outage."""

import functools
import operator
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from datetime import datetime

from agecam.core.errors import AccessDeniedError, SourceError, UnavailableError
from agecam.core.types import Frame
from agecam.sources.camera_reader import CameraReader
from agecam.sources.cameras import DEFAULT_RESOLUTION
from agecam.sources.container import NoVideoError
from agecam.sources.playback_clock import PlaybackClock
from agecam.sources.source import Source
from agecam.sources.timeouts import (
    OPEN_TIMEOUT_SECONDS,
    SEGMENT_TIMEOUT_SECONDS,
    STALL_TIMEOUT_SECONDS,
)
from agecam.sources.video import VideoReader
from agecam.utils.concurrency import call_interruptibly, prefetch_items

RETRY_SECONDS = 0.5
# Delays after consecutive rejected logins. Cameras lock an account after a few in quick succession.
ACCESS_DENIED_RETRY_SECONDS = (5.0, 15.0, 60.0, 300.0, 900.0)
_PLAYBACK_SPEED = 1.005  # Slightly fast, so that a sender with a faster clock causes no lag.
_BUFFER_SIZE = 8
_OFFLINE_MESSAGE = "the stream is offline: its URL serves a still image or an ended broadcast"

type WaitCallback = Callable[[str], None]  # Receives the cause after each failed attempt.


def open_video(
    source: Source,
    stop: threading.Event,
    on_wait: WaitCallback | None = None,
    thread_count: int = 1,
    decode_audio: bool = False,
    require_live: bool = False,
) -> VideoReader | None:
    """Open a file, a pipe or a URL, without letting a silent server or pipe delay `stop`.

    Args:
        source: The input.
        stop: Cancels the attempt.
        on_wait: If given, an unavailable stream is retried until it opens.
        thread_count: Number of decoder threads.
        decode_audio: Whether to decode the audio too.
        require_live: Whether anything but a live stream, such as a camera's "offline" image,
            its boot page or an ended broadcast, counts as unavailable.

    Returns:
        The reader, which the caller closes, or None if `stop` was set first.

    Raises:
        SourceError: The source cannot be opened, and is not retried.
    """
    create_reader = functools.partial(
        _create_reader, source, thread_count, decode_audio, require_live
    )
    while not stop.is_set():
        try:
            return call_interruptibly(create_reader, stop)
        except UnavailableError as error:
            if not on_wait:
                raise
            on_wait(str(error))
        stop.wait(RETRY_SECONDS)
    return None


def iterate_live_frames(
    source: Source,
    stop: threading.Event,
    on_disconnect: Callable[[str], None],
    on_wait: WaitCallback | None = None,
    size_wh: tuple[int, int] = DEFAULT_RESOLUTION,
    opened: VideoReader | None = None,
) -> Generator[Frame]:
    """Yield frames until `stop` is set. After the first frame, no failure ends the iteration.

    `Frame.time` comes from a monotonic clock, so a change of the system time cannot affect
    durations. `Frame.clock` is the system time.

    Args:
        source: A camera or a live stream.
        stop: Ends the iteration.
        on_disconnect: Receives the cause of each failure after the first frame.
        on_wait: If given, a source that is unavailable before its first frame is retried.
        size_wh: The resolution to request from a camera.
        opened: A reader for `source` that is already open, for the first connection.

    Raises:
        SourceError: The source failed before its first frame, and is not retried.
    """
    connector = _Connector(source, stop, size_wh, opened)
    start_time = 0.0
    frame_count = 0
    while not stop.is_set():
        failure: SourceError = UnavailableError(f"the {source.source_type} sends no frames")
        try:
            with closing(connector.iterate_frames()) as frames:
                for frame in frames:
                    start_time = start_time or time.perf_counter()
                    yield _add_arrival_time(
                        frame, source, frame_count, time.perf_counter() - start_time
                    )
                    frame_count += 1
        except TimeoutError:
            failure = UnavailableError(
                f"the {source.source_type} did not respond within {OPEN_TIMEOUT_SECONDS:.0f} s"
            )
        except SourceError as error:
            failure = error

        if stop.is_set():
            return
        if frame_count and connector.is_denied:
            on_disconnect(str(failure))
        elif frame_count:
            on_disconnect(f"the {source.source_type} stopped sending frames")
        elif on_wait and isinstance(failure, UnavailableError):
            on_wait(str(failure))
        else:
            raise failure
        stop.wait(connector.retry_seconds)


def _create_reader(
    source: Source, thread_count: int, decode_audio: bool, require_live: bool
) -> VideoReader:
    try:
        reader = VideoReader(source, thread_count, decode_audio)
    except NoVideoError as error:
        if require_live:
            raise UnavailableError(str(error)) from error
        raise
    if require_live and not reader.is_live:
        reader.close()
        raise UnavailableError(_OFFLINE_MESSAGE)
    return reader


class _Connector:
    """Makes successive connections to one live source, and chooses the delay between them."""

    def __init__(
        self,
        source: Source,
        stop: threading.Event,
        size_wh: tuple[int, int],
        opened: VideoReader | None,
    ) -> None:
        self._source = source
        self._stop = stop
        self._opened = opened
        is_camera = source.source_type == "camera"
        self._camera = CameraReader(int(source.address), size_wh) if is_camera else None
        self._denial_count = 0  # Since the last successful connection.
        self.is_denied = False  # Whether the last attempt was rejected.

    @property
    def retry_seconds(self) -> float:
        if not self.is_denied:
            return RETRY_SECONDS
        delay_index = min(self._denial_count, len(ACCESS_DENIED_RETRY_SECONDS)) - 1
        return ACCESS_DENIED_RETRY_SECONDS[delay_index]

    def iterate_frames(self) -> Generator[Frame]:
        """Connect once, and yield frames until that connection ends."""
        if self._camera:
            yield from self._camera.iterate_frames(self._stop)
        elif reader := self._open_stream():
            with closing(_iterate_stream(reader, self._stop)) as frames:
                yield from _reject_single_frame(frames)

    def _open_stream(self) -> VideoReader | None:
        self.is_denied = False
        try:
            reader = self._opened or open_video(self._source, self._stop, require_live=True)
        except AccessDeniedError:
            self.is_denied = True
            self._denial_count += 1
            raise
        self._opened = None
        self._denial_count = 0
        return reader


def _reject_single_frame(frames: Iterator[Frame]) -> Iterator[Frame]:
    """Hold the first frame back until the second arrives.

    An "offline" image without a Content-Length opens as a live stream of one frame.
    """
    first_frame = next(frames, None)
    if first_frame is None:
        return
    try:
        second_frame = next(frames)
    except (StopIteration, SourceError) as error:
        raise UnavailableError(_OFFLINE_MESSAGE) from error
    yield first_frame
    yield second_frame
    yield from frames


def _iterate_stream(reader: VideoReader, stop: threading.Event) -> Generator[Frame]:
    """Yield the frames of one connection. Segmented streams are paced by their timestamps."""
    stall_timeout = SEGMENT_TIMEOUT_SECONDS if reader.is_segmented else STALL_TIMEOUT_SECONDS
    frames = prefetch_items(
        reader.iterate_and_close(), _BUFFER_SIZE, stop, OPEN_TIMEOUT_SECONDS, stall_timeout
    )
    clock = PlaybackClock(_PLAYBACK_SPEED)
    with closing(frames):
        for frame in frames:
            if reader.is_segmented:
                delay = clock.compute_delay(frame.time or 0.0)
                if delay > STALL_TIMEOUT_SECONDS:  # The timestamps jumped.
                    clock = PlaybackClock(_PLAYBACK_SPEED)
                else:
                    stop.wait(delay)
            yield frame


def _add_arrival_time(frame: Frame, source: Source, index: int, timestamp: float) -> Frame:
    """Return `frame` with its arrival time. `dataclasses.replace` would force a BGR conversion."""
    return Frame(
        functools.partial(operator.attrgetter("pixels"), frame),
        index,
        timestamp,
        source.name,
        clock=datetime.now().astimezone(),
        luma=frame.luma,
    )
