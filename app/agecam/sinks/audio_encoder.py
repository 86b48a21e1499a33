"""Encode a source's audio into a video file, with every sample at its original time."""

import contextlib
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import cast

import av
import av.filter
import numpy as np
from av.container import OutputContainer

from agecam.sources.audio import AudioTrack

_SAMPLE_RATE = 48_000
_BIT_RATE_PER_CHANNEL = 80_000
_LAYOUT_NAMES = {1: "mono", 2: "stereo"}
# FFmpeg's resampler allocates the silence for a whole gap at once, so longer gaps are filled here,
# in steps of this length.
_GAP_STEP_SECONDS = 1.0


class AudioEncoder:
    """Writes one mono or stereo stream. Gaps are filled with silence, and overlaps are dropped."""

    def __init__(
        self, container: OutputContainer, codec_name: str, tracks: Sequence[AudioTrack]
    ) -> None:
        """Add the stream to `container`.

        Args:
            container: The output, before its first packet is written.
            codec_name: FFmpeg's name of the encoder.
            tracks: One track, which is downmixed to at most stereo, or a left and a right track.
        """
        self._container = container
        self._tracks = tracks
        channels_per_track = min(tracks[0].channel_count, 2) if len(tracks) == 1 else 1
        self._resamplers = [_TrackResampler(track, channels_per_track) for track in tracks]
        channel_count = channels_per_track * len(tracks)
        self._layout = _LAYOUT_NAMES[channel_count]
        stream = container.add_stream(codec_name, _SAMPLE_RATE, layout=self._layout)
        self._stream = cast(av.AudioStream, stream)
        self._stream.cctx.bit_rate = _BIT_RATE_PER_CHANNEL * channel_count
        self._encoded_count = 0

    def write_until(self, seconds: float) -> None:
        """Encode the queued audio that starts before `seconds`."""
        while due_resamplers := [item for item in self._resamplers if item.is_due(seconds)]:
            for resampler in due_resamplers:
                resampler.buffer_next_chunk()
            self._encode_samples(min(resampler.buffered_count for resampler in self._resamplers))

    def finish(self) -> None:
        """Encode the remaining audio, and flush the encoder."""
        if all(track.is_finished for track in self._tracks):  # Audio may outlast the video.
            self.write_until(math.inf)
        for resampler in self._resamplers:
            resampler.flush()
        self._encode_samples(max(resampler.buffered_count for resampler in self._resamplers))
        self._container.mux(self._stream.encode(None))

    def _encode_samples(self, count: int) -> None:
        if not count:
            return
        samples = np.vstack([resampler.pop_samples(count) for resampler in self._resamplers])
        frame = av.AudioFrame.from_ndarray(samples, "fltp", self._layout)
        frame.sample_rate = _SAMPLE_RATE
        frame.time_base = Fraction(1, _SAMPLE_RATE)
        frame.pts = self._encoded_count
        self._encoded_count += count
        self._container.mux(self._stream.encode(frame))


class _TrackResampler:
    """Converts one track to contiguous float32 samples, with shape (channels, count)."""

    def __init__(self, track: AudioTrack, channel_count: int) -> None:
        self._frames = track.frames
        self._channel_count = channel_count
        self._graph: av.filter.Graph | None = None
        self._input_format: tuple[str, str, int] | None = None
        self._chunks: list[np.ndarray] = []
        self._produced_count = 0
        self.buffered_count = 0

    def is_due(self, seconds: float) -> bool:
        """Return whether the next queued frame starts before `seconds`."""
        return bool(self._frames) and (self._frames[0].time or 0.0) < seconds

    def buffer_next_chunk(self) -> None:
        """Buffer the next queued frame, or one step of the silence before it."""
        frame = self._frames[0]
        if (frame.time or 0.0) - self._produced_count / _SAMPLE_RATE > 2 * _GAP_STEP_SECONDS:
            self.flush()
            silence_count = round(_GAP_STEP_SECONDS * _SAMPLE_RATE)
            self._append_samples(np.zeros((self._channel_count, silence_count), np.float32))
            return

        # Broadcasts switch between stereo and surround in mid-stream.
        input_format = (frame.format.name, frame.layout.name, frame.rate)
        if self._graph is None or input_format != self._input_format:
            self.flush()
            self._graph = self._create_graph(frame)
            self._input_format = input_format
        self._filter_frame(self._graph, self._frames.popleft())

    def flush(self) -> None:
        """Buffer the samples that the filter graph still holds, and discard the graph."""
        if self._graph:
            self._filter_frame(self._graph, None)
        self._graph = None

    def pop_samples(self, count: int) -> np.ndarray:
        """Remove and return the first `count` buffered samples, padded with silence."""
        padding = np.zeros((self._channel_count, max(count - self.buffered_count, 0)), np.float32)
        samples = np.hstack([*self._chunks, padding])
        self._chunks = [samples[:, count:]]
        self.buffered_count = samples.shape[1] - count
        return samples[:, :count]

    def _create_graph(self, frame: av.AudioFrame) -> av.filter.Graph:
        first_pts = self._produced_count * frame.rate // _SAMPLE_RATE
        graph = av.filter.Graph()
        nodes = [
            graph.add_abuffer(
                None, frame.rate, frame.format, frame.layout, time_base=frame.time_base
            )
        ]
        if frame.layout.nb_channels == 1:  # A channel marked left or right would be attenuated.
            nodes.append(graph.add("channelmap", "0:mono"))
        layout = _LAYOUT_NAMES[self._channel_count]
        graph.link_nodes(
            *nodes,
            graph.add(
                "aresample", f"{_SAMPLE_RATE}:async=1:min_hard_comp=0.02:first_pts={first_pts}"
            ),
            graph.add("aformat", f"sample_fmts=fltp:channel_layouts={layout}"),
            graph.add("abuffersink"),
        ).configure()
        return graph

    def _filter_frame(self, graph: av.filter.Graph, frame: av.AudioFrame | None) -> None:
        graph.push(frame)
        with contextlib.suppress(av.BlockingIOError, av.EOFError):  # No further output is ready.
            while True:
                self._append_samples(cast(av.AudioFrame, graph.pull()).to_ndarray())

    def _append_samples(self, samples: np.ndarray) -> None:
        self._chunks.append(samples)
        self._produced_count += samples.shape[1]
        self.buffered_count += samples.shape[1]
