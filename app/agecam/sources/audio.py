"""Select a video's audio streams, and queue their decoded frames for the encoder of a copy."""

from collections import deque
from dataclasses import dataclass, field

import av
from av.container import InputContainer
from av.stream import Disposition

_STEREO_CHANNEL_NAMES = ("FL", "FR")


@dataclass(eq=False)
class AudioTrack:
    """A queue from the reader's thread to the encoder's.

    Attributes:
        channel_count: Number of channels in the source stream.
        frames: Decoded frames, with timestamps on the same timeline as `Frame.time`.
        is_finished: Whether the reader has added the last frame.
    """

    channel_count: int
    frames: deque[av.AudioFrame] = field(default_factory=deque)
    is_finished: bool = False


def select_audio_streams(container: InputContainer) -> list[av.AudioStream]:
    """Return the main audio: one stream, a left and a right mono stream, or nothing.

    Professional cameras record each channel as its own mono stream. Unmarked mono streams are
    usually alternative languages, except in MXF, where they are always channels.
    """
    streams = [
        stream for stream in container.streams.audio if stream.cctx and stream.cctx.sample_rate
    ]
    streams.sort(key=lambda stream: not stream.disposition & Disposition.default)
    if not streams or streams[0].cctx.channels > 1:
        return streams[:1]

    mono_streams = [stream for stream in streams if stream.cctx.channels == 1]
    streams_by_channel = {
        stream.cctx.layout.channels[0].name: stream for stream in reversed(mono_streams)
    }
    if all(name in streams_by_channel for name in _STEREO_CHANNEL_NAMES):
        return [streams_by_channel[name] for name in _STEREO_CHANNEL_NAMES]
    return mono_streams[:2] if container.format.name == "mxf" else streams[:1]
