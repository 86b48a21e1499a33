"""Decide from a container's metadata which video stream to read, and how."""

from fractions import Fraction

import av
from av.container import InputContainer
from av.stream import Disposition

from agecam.core.errors import SourceError

MAX_FRAME_SIDE = 8192
_MAX_FPS = 240  # A higher declared rate is a time base, and not a frame rate.
_DEFAULT_FPS = Fraction(30)
_DURATION_TOLERANCE_SECONDS = 0.2  # An intact file may be this much shorter than it declares.
_AVI_UNKNOWN_FRAME_COUNT = 1 << 30  # Written by a muxer that could not seek back to the header.
# Up to 720p at 2 Mbit/s and 30 FPS, an H.264 frame takes about 2 ms of one core.
_MAX_CHEAP_FRAME_PIXELS = 1280 * 720
_MAX_CHEAP_FRAME_BITS = 70_000


def get_format_name(container: InputContainer) -> str:
    """Return the demuxer's first name, such as "mov" for MP4 or "matroska" for WebM."""
    return container.format.name.partition(",")[0]


def has_format_flag(container: InputContainer, flag: av.format.Flags) -> bool:
    """Return whether the container's format has `flag`."""
    return flag in av.format.Flags(container.format.flags)


def select_video_stream(container: InputContainer) -> av.VideoStream:
    """Return the largest decodable video stream, ignoring cover art.

    Raises:
        SourceError: There is none, or it exceeds the size limit.
    """
    streams = [
        stream
        for stream in container.streams.video
        if stream.cctx and not stream.disposition & Disposition.attached_pic
    ]
    if not streams:
        raise SourceError("the input has no video stream that can be decoded")
    largest = max(streams, key=lambda stream: stream.cctx.width * stream.cctx.height)
    validate_frame_size(largest.cctx.width, largest.cctx.height)
    return largest


def validate_frame_size(width: int, height: int) -> None:
    """Raise `SourceError` if a side exceeds `MAX_FRAME_SIDE`."""
    if max(width, height) > MAX_FRAME_SIDE:
        raise SourceError(
            f"the video is {width} x {height}, and the limit is {MAX_FRAME_SIDE} pixels per side"
        )


def estimate_fps(container: InputContainer, stream: av.VideoStream) -> Fraction:
    """Return the most reliable frame rate that the stream declares, or a default."""
    rates = [stream.average_rate, stream.guessed_rate]
    if has_format_flag(container, av.format.Flags.no_timestamps):
        rates.insert(0, stream.cctx.framerate)
    for rate in rates:
        if rate and 0 < rate <= _MAX_FPS:
            return Fraction(rate.numerator, rate.denominator)
    return _DEFAULT_FPS


def is_live_stream(container: InputContainer, stream: av.VideoStream) -> bool:
    """Return whether a URL is live, and not a file. In doubt it is live, which erases no output."""
    match get_format_name(container):
        case "hls" | "rtsp":
            return not container.duration
        case "mpjpeg":
            return True
        case "mov" if not container.size:
            # A fragmented MP4 stream declares the duration of the fragments received so far.
            return not stream.frames or "iso6" in container.metadata.get("compatible_brands", "")
    return not (container.size or container.duration)


def is_truncated(container: InputContainer, stream: av.VideoStream, demuxed_seconds: float) -> bool:
    """Return whether a fully demuxed container is shorter than it declares.

    The frame count alone is not evidence, because intact files declare it incorrectly.

    Args:
        container: The container, still open.
        stream: Its video stream.
        demuxed_seconds: The end time of the latest packet of any stream.
    """
    format_name = get_format_name(container)
    frame_interval = float(1 / estimate_fps(container, stream))
    tolerated_seconds = demuxed_seconds + _DURATION_TOLERANCE_SECONDS + 2 * frame_interval
    entry_count = len(stream.index_entries)
    if format_name == "mov" and container.size and entry_count:
        last_entry = stream.index_entries[entry_count - 1]
        return last_entry.pos + last_entry.size > container.size
    if format_name == "avi" and stream.frames < _AVI_UNKNOWN_FRAME_COUNT:
        return tolerated_seconds < stream.frames * float(stream.time_base)
    if format_name in ("mov", "matroska", "hls"):
        return tolerated_seconds < (container.duration or 0) / av.time_base
    return False  # The other formats declare no length.


def is_cheap_to_decode(container: InputContainer, stream: av.VideoStream) -> bool:
    """Return whether a frame is known to decode in less time than its analysis takes."""
    bits_per_frame = (container.bit_rate or 0) / estimate_fps(container, stream)
    pixel_count = stream.cctx.width * stream.cctx.height
    return 0 < bits_per_frame <= _MAX_CHEAP_FRAME_BITS and pixel_count <= _MAX_CHEAP_FRAME_PIXELS
