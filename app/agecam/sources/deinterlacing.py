"""Deinterlace decoded frames with FFmpeg's bwdif filter, one output frame per input frame."""

import contextlib
from collections import deque
from collections.abc import Generator, Iterable, Iterator

import av
import av.filter

_MIN_FRAME_SIDE = 8  # bwdif rejects a frame whose chroma planes have fewer than 4 rows.


def deinterlace_frames[T](
    frames: Iterable[tuple[av.VideoFrame, T]],
) -> Generator[tuple[av.VideoFrame, T]]:
    """Yield each frame, deinterlaced if it is flagged as interlaced, with its attached value.

    Progressive video passes through at no cost. From the first interlaced frame on, the output
    lags by one frame, because the filter also reads the next one.
    """
    deinterlacer: _Deinterlacer[T] | None = None
    for frame, value in frames:
        if deinterlacer and not deinterlacer.matches_format(frame):
            yield from deinterlacer.flush()
            deinterlacer = None
        is_filterable = min(frame.width, frame.height) >= _MIN_FRAME_SIDE
        if not deinterlacer and frame.interlaced_frame and is_filterable:
            deinterlacer = _Deinterlacer(frame)
        if deinterlacer:
            yield from deinterlacer.filter_frame(frame, value)
        else:
            yield frame, value
    if deinterlacer:
        yield from deinterlacer.flush()


class _Deinterlacer[T]:
    """A filter graph for frames of one size and pixel format."""

    def __init__(self, template: av.VideoFrame) -> None:
        self._layout = (template.width, template.height, template.format.name)
        self._pending_values: deque[T] = deque()
        self._graph = av.filter.Graph()
        self._graph.threads = 1
        source = self._graph.add(
            "buffer",
            video_size=f"{template.width}x{template.height}",
            pix_fmt=template.format.name,
            time_base="1/1000",  # Required, but the output's timestamps are unused.
            colorspace=str(template.colorspace),
            range=str(template.color_range),
        )
        bwdif = self._graph.add("bwdif", "mode=send_frame:deint=interlaced")
        self._graph.link_nodes(source, bwdif, self._graph.add("buffersink")).configure()

    def matches_format(self, frame: av.VideoFrame) -> bool:
        """Return whether `frame` has the size and pixel format of this graph."""
        return (frame.width, frame.height, frame.format.name) == self._layout

    def filter_frame(self, frame: av.VideoFrame, value: T) -> Iterator[tuple[av.VideoFrame, T]]:
        """Add a frame, and return the frames that are now complete."""
        self._pending_values.append(value)
        self._graph.vpush(frame)
        return self._pull_frames()

    def flush(self) -> Iterator[tuple[av.VideoFrame, T]]:
        """End the input, and return the remaining frames."""
        self._graph.vpush(None)
        return self._pull_frames()

    def _pull_frames(self) -> Iterator[tuple[av.VideoFrame, T]]:
        with contextlib.suppress(av.BlockingIOError, av.EOFError):  # No further output is ready.
            while self._pending_values:
                yield self._graph.vpull(), self._pending_values.popleft()
