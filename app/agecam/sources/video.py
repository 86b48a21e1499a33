"""Decode a video from a file, a pipe or a URL: every frame, upright, with its own timestamp."""

import contextlib
import functools
import os
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple, Self

import av

from agecam.core.errors import SourceError
from agecam.core.types import Frame, VideoInfo
from agecam.sources import probing
from agecam.sources.audio import AudioTrack, select_audio_streams
from agecam.sources.container import open_file
from agecam.sources.conversion import FrameConverter
from agecam.sources.deinterlacing import deinterlace_frames
from agecam.sources.source import Source
from agecam.sources.timestamps import FrameTimeline, JumpRemover

# In these formats a seek may land after the key frame, so it aims this much earlier.
_UNINDEXED_FORMATS = ("mpeg", "mpegts", "hls")
_MAX_KEY_FRAME_INTERVAL_SECONDS = 5.0
_COLORSPACE_UNSPECIFIED = 2  # AVCOL_SPC_UNSPECIFIED
_BYTES_PER_PIXEL = 1.5  # 8-bit YUV 4:2:0
_MIN_BUFFER_SIZE = 2
_MAX_BUFFER_SIZE = 16


class _Presentation(NamedTuple):
    """How a decoded frame is to be shown: its time in seconds, and the shape of its pixels."""

    time: float
    pixel_aspect: float


class VideoReader:
    """An open video. Use it from one thread at a time; with a URL or a pipe, calls can block.

    Attributes:
        is_live: Whether the source is a stream without an end.
        is_segmented: Whether frames arrive a second or more at a time, as with HLS.
        fps: The nominal frame rate.
        duration_seconds: The declared duration, or 0 if it is unknown.
    """

    def __init__(self, source: Source, thread_count: int = 1, decode_audio: bool = False) -> None:
        """Open a video.

        Args:
            source: A file, a pipe or a URL.
            thread_count: Maximum number of decoder threads. A live stream always uses one.
            decode_audio: Whether to fill `VideoInfo.audio_tracks`, which the caller must drain.

        Raises:
            SourceError: The source cannot be opened, or has no video within the size limit.
        """
        self._source = source
        self._thread_count = thread_count
        self._stack = ExitStack()
        self._open_container()

        is_url = source.source_type == "stream"
        self.is_live = is_url and probing.is_live_stream(self._container, self._stream)
        self.is_segmented = self._format_name in ("hls", "mov")
        if self.is_live:
            self._stream.cctx.thread_count = 1  # Each further thread adds a frame of latency.
        fps = probing.estimate_fps(self._container, self._stream)
        self.fps = float(fps)
        self.duration_seconds = (self._container.duration or 0) / av.time_base

        has_audio = decode_audio and not self.is_live
        audio_streams = select_audio_streams(self._container) if has_audio else []
        self._audio_tracks: dict[int | None, AudioTrack] = {
            stream.index: AudioTrack(stream.cctx.channels) for stream in audio_streams
        }
        self._info = VideoInfo(
            fps=fps,
            frame_count=self._stream.frames or round(self.duration_seconds * self.fps),
            has_color_metadata=self._stream.cctx.colorspace != _COLORSPACE_UNSPECIFIED,
            audio_tracks=tuple(self._audio_tracks.values()),
        )

        self._converter: FrameConverter | None = None
        self._initial_codec_aspect: float | None = None
        self._timeline = FrameTimeline(1 / self.fps, origin=None)
        self._has_damaged_frames = False
        self._has_read_error = False
        self._demuxed_seconds = 0.0
        self._next_index = 0
        self._last_time = 0.0
        self._frames = self._iterate_frames(start_time=0.0)

    def __enter__(self) -> Self:
        """Return the reader."""
        return self

    def __exit__(self, *_exception: object) -> None:
        """Close the reader."""
        self.close()

    def __iter__(self) -> Iterator[Frame]:
        """Yield the remaining frames, and then call `validate_complete`."""
        yield from self._frames
        self.validate_complete()

    @property
    def can_seek(self) -> bool:
        """Whether the source is a regular file, local or remote."""
        is_remote_file = self._source.source_type == "stream" and not self.is_live
        return is_remote_file or os.path.isfile(self._source.address)

    def close(self) -> None:
        """Release the file or the connection."""
        self._frames.close()
        self._stack.close()

    def iterate_and_close(self) -> Generator[Frame]:
        """Yield the remaining frames, and close the reader on the thread that read them."""
        with self:
            yield from self

    def read_frame(self) -> Frame | None:
        """Return the next frame, or None after the last."""
        return next(self._frames, None)

    def seek(self, seconds: float) -> None:
        """Make the frame that is shown at `seconds` the next one."""
        seconds = min(max(seconds, 0), max(self.duration_seconds - 2 / self.fps, 0))
        self._frames.close()
        seek_time = seconds
        if self._format_name in _UNINDEXED_FORMATS:
            seek_time -= _MAX_KEY_FRAME_INTERVAL_SECONDS
        origin = self._timeline.origin
        if seek_time > 0:
            with contextlib.suppress(av.FFmpegError):  # Decoding then continues from here.
                self._container.seek(round((seek_time + (origin or 0)) * av.time_base))
        else:  # Reopening also rewinds a raw stream, which has no timestamps to seek by.
            self._stack.close()
            self._open_container()
        self._timeline = FrameTimeline(1 / self.fps, origin)
        self._next_index = round(seconds * self.fps)
        self._frames = self._iterate_frames(start_time=seconds)

    def validate_complete(self) -> None:
        """Check, after the last frame, that the whole video was decoded.

        Raises:
            SourceError: The video is truncated, has no frames, or has damaged frames.
        """
        if self._has_read_error or probing.is_truncated(
            self._container, self._stream, self._demuxed_seconds
        ):
            is_file = self._source.source_type == "video"
            cause = "the file is truncated" if is_file else "the connection was lost"
            raise SourceError(
                f"the video ended early, after {self._next_index} frames, "
                f"at {self._last_time:.1f} s: {cause}"
            )
        if self._timeline.origin is None:
            raise SourceError("the video has no frame that can be decoded")
        if self._has_damaged_frames:
            raise SourceError("some frames of the video are damaged and were skipped")

    def compute_buffer_size(self, byte_count: int) -> int:
        """Return how many decoded frames fit in `byte_count` bytes, limited to 2 through 16."""
        codec = self._stream.cctx
        frame_bytes = max(_BYTES_PER_PIXEL * codec.width * codec.height, 1)
        return min(max(int(byte_count / frame_bytes), _MIN_BUFFER_SIZE), _MAX_BUFFER_SIZE)

    def _open_container(self) -> None:
        with ExitStack() as stack:
            if self._source.source_type == "stream":
                from agecam.sources.network import open_url  # Deferred: saves 16 ms at startup.

                self._container = stack.enter_context(open_url(self._source.address))
            else:
                self._container = open_file(self._source.address, stack)
            self._format_name = probing.get_format_name(self._container)
            self._stream = probing.select_video_stream(self._container)
            self._stream.cctx.thread_type = "AUTO"
            thread_count = self._thread_count
            if probing.is_cheap_to_decode(self._container, self._stream):
                # The analysis costs more than decoding, and the extra thread would delay it.
                thread_count = max(thread_count - 1, 1)
            self._stream.cctx.thread_count = thread_count
            if self._format_name == "hls":  # Otherwise every variant would be downloaded.
                for stream in self._container.streams.video:
                    if stream is not self._stream:
                        stream.discard = av.stream.Discard.all
            self._stack = stack.pop_all()

    def _iterate_frames(self, start_time: float) -> Generator[Frame]:
        """Demux, decode, time, deinterlace and wrap the frames from `start_time` on."""
        for frame, presentation in deinterlace_frames(self._iterate_timed_frames(start_time)):
            self._converter = self._converter or FrameConverter(frame)
            index = self._next_index
            self._next_index += 1
            self._last_time = presentation.time
            yield Frame(
                functools.partial(self._converter.convert_to_bgr, frame, presentation.pixel_aspect),
                index,
                presentation.time,
                self._source.name,
                luma=self._converter.extract_luma(frame, presentation.pixel_aspect),
                video_info=self._info,
            )

    def _iterate_timed_frames(
        self, start_time: float
    ) -> Iterator[tuple[av.VideoFrame, _Presentation]]:
        tick_seconds = float(self._stream.time_base)
        # FFmpeg invents timestamps for a raw stream, not always correctly.
        is_raw = probing.has_format_flag(self._container, av.format.Flags.no_timestamps)
        # Audio waits for the next video frame, which determines the timeline's offset.
        pending_audio: list[tuple[AudioTrack, av.AudioFrame]] = []
        for frame in self._decode_frames(pending_audio):
            probing.validate_frame_size(frame.width, frame.height)
            ticks = frame.dts if frame.pts is None or self._format_name == "avi" else frame.pts
            timestamp = None if is_raw or ticks is None else ticks * tick_seconds
            time = self._timeline.assign_time(timestamp, frame.duration * tick_seconds)
            self._enqueue_audio(pending_audio)
            if time >= start_time - 0.5 / self.fps:
                yield frame, _Presentation(round(max(time, 0), 6), self._get_pixel_aspect())
        self._enqueue_audio(pending_audio)
        for track in self._audio_tracks.values():
            track.is_finished = True

    def _decode_frames(
        self, pending_audio: list[tuple[AudioTrack, av.AudioFrame]]
    ) -> Iterator[av.VideoFrame]:
        """Yield the video frames, and append the audio frames to `pending_audio`."""
        try:
            for packet in self._demux_packets():
                # Not `packet.stream_index`, which is 0 in the final packets that flush decoders.
                stream_index = packet.stream.index if packet.stream else None
                try:
                    if stream_index == self._stream.index:
                        yield from self._stream.decode(packet)
                    elif track := self._audio_tracks.get(stream_index):
                        pending_audio += [(track, frame) for frame in packet.decode()]
                except av.FFmpegError:
                    # Errors before the first frame are normal if a capture starts mid-GOP.
                    if stream_index == self._stream.index and self._timeline.origin is not None:
                        self._has_damaged_frames = True
        except av.FFmpegError, OSError, SourceError:
            self._has_read_error = True
            with contextlib.suppress(av.FFmpegError):
                yield from self._stream.decode(None)

    def _demux_packets(self) -> Iterator[av.Packet[Any]]:
        allows_jumps = probing.has_format_flag(self._container, av.format.Flags.ts_discont)
        jump_remover = JumpRemover(1 / self.fps) if allows_jumps else None
        tick_seconds = [float(stream.time_base or 0) for stream in self._container.streams]
        streams = self._container.streams
        media_indices = {stream.index for stream in (*streams.video, *streams.audio)}
        for packet in self._container.demux():
            if (ticks := packet.pts or packet.dts) is not None:
                end_time = (ticks + (packet.duration or 0)) * tick_seconds[packet.stream_index]
                self._demuxed_seconds = max(self._demuxed_seconds, end_time)
            if jump_remover and packet.stream_index in media_indices:
                jump_remover.correct_packet(packet)
            yield packet

    def _enqueue_audio(self, pending_audio: list[tuple[AudioTrack, av.AudioFrame]]) -> None:
        """Move `pending_audio` to its tracks, with timestamps on the video's timeline."""
        for track, frame in pending_audio:
            if frame.pts is not None and frame.time_base:
                frame.pts += round(self._timeline.offset / float(frame.time_base))
            track.frames.append(frame)
        pending_audio.clear()

    def _get_pixel_aspect(self) -> float:
        """Return the container's pixel aspect ratio, or the codec's after it changes mid-stream."""
        codec_aspect = float(self._stream.cctx.sample_aspect_ratio or 0)
        if self._initial_codec_aspect is None:
            self._initial_codec_aspect = codec_aspect
        if codec_aspect != self._initial_codec_aspect:
            return codec_aspect
        return float(self._stream.sample_aspect_ratio or 0)
