"""Open a local file or a pipe with FFmpeg, so that it reads that input and nothing else."""

import io
import os
import shutil
import tempfile
from contextlib import ExitStack
from typing import IO

import av
from av.container import InputContainer

from agecam.core.errors import SourceError

STANDARD_INPUT = "-"
_READ_BUFFER_BYTES = 1 << 16
_MP4_HEADER_BYTES = 4096  # An MP4 file that can be streamed has its index within this prefix.


class NoVideoError(SourceError):
    """A server answered with something other than a video, such as a web page."""


def open_file(address: str, stack: ExitStack) -> InputContainer:
    """Open a path, or `STANDARD_INPUT`, and register its cleanup with `stack`.

    FFmpeg receives a file object and never the path, which it could interpret as a protocol or as
    an image sequence pattern.

    Raises:
        SourceError: The file is unreadable, empty, truncated or in an unknown format.
    """
    try:
        file, is_mp4 = _open_binary(address, stack)
    except OSError as error:
        raise SourceError(error.strerror or "the file cannot be read") from error
    try:
        # With no protocol allowed, a playlist can open neither a connection nor another file.
        container = av.open(file, "r", container_options={"protocol_whitelist": "none"})
    except (av.FFmpegError, OSError) as error:
        if is_mp4:
            message = "the video ended early, before its index: the file is truncated"
        else:
            message = "not a video or an image in a supported format; playlists are not followed"
        raise SourceError(message) from error
    return stack.enter_context(container)


def contains_video(path: os.PathLike[str]) -> bool:
    """Return whether FFmpeg finds more than one frame in a file, regardless of its extension."""
    with ExitStack() as stack:
        try:
            container = open_file(os.fspath(path), stack)
        except SourceError:
            return False
        is_still_image = container.format.name.endswith("_pipe")
        return not is_still_image and any(
            stream.frames > 1 or container.duration for stream in container.streams.video
        )


def _open_binary(address: str, stack: ExitStack) -> tuple[IO[bytes], bool]:
    """Return a file object that FFmpeg can demux, and whether it has an MP4 signature."""
    raw_file = io.FileIO(0, closefd=False) if address == STANDARD_INPUT else io.FileIO(address)
    raw_file.name = ""  # PyAV would pass the name on to FFmpeg.
    reader = stack.enter_context(io.BufferedReader(raw_file, _READ_BUFFER_BYTES))
    header = reader.peek()
    if not header:
        raise SourceError("the file is empty")

    is_mp4 = header[4:8] == b"ftyp"
    if is_mp4 and b"moov" not in header[:_MP4_HEADER_BYTES] and not reader.seekable():
        # The index is at the end, so the content of the pipe must be made seekable.
        seekable_copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(reader, seekable_copy)
        seekable_copy.seek(0)
        return seekable_copy, is_mp4
    return reader, is_mp4
