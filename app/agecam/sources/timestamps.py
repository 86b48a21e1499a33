"""Turn a container's timestamps into a timeline that starts at 0 and always increases."""

import math
from collections import defaultdict
from typing import Any

import av

# The same threshold as FFmpeg's command line uses (`-dts_delta_threshold`).
_MIN_JUMP_SECONDS = 10.0


class JumpRemover:
    """Removes forward timestamp jumps from the packets of formats that allow them, like MPEG-TS.

    Such jumps come from concatenated files and restarted encoders. A gap in one stream while
    another continues is real, and is preserved.
    """

    def __init__(self, frame_interval: float) -> None:
        """Create a remover. `frame_interval`, in seconds, protects the gaps of a time-lapse."""
        self._max_gap_seconds = max(_MIN_JUMP_SECONDS, 2 * frame_interval)
        self._end_time = -math.inf  # The latest corrected time in any stream.
        self._latest_offset = 0.0
        # Each stream has its own offset, because the streams reach a jump at different packets.
        self._stream_offsets: defaultdict[int, float] = defaultdict(float)

    def correct_packet(self, packet: av.Packet[Any]) -> None:
        """Shift the timestamps of the next packet, in place."""
        if packet.dts is None or not packet.time_base:
            return
        tick_seconds = float(packet.time_base)
        time = packet.dts * tick_seconds
        offset = self._stream_offsets[packet.stream_index]
        max_time = self._end_time + self._max_gap_seconds
        if math.isfinite(max_time) and time - offset > max_time:
            if time - self._latest_offset > max_time:  # This stream is the first to jump.
                self._latest_offset = time - self._end_time
            offset = self._stream_offsets[packet.stream_index] = self._latest_offset

        end_time = time - offset + (packet.duration or 0) * tick_seconds
        self._end_time = max(self._end_time, end_time)
        if offset_ticks := round(offset / tick_seconds):
            packet.dts -= offset_ticks
            if packet.pts is not None:
                packet.pts -= offset_ticks


class FrameTimeline:
    """Assigns a time to each decoded frame, filling in missing and decreasing timestamps."""

    def __init__(self, frame_interval: float, origin: float | None) -> None:
        """Create a timeline.

        Args:
            frame_interval: The duration to assume for a frame that declares none, in seconds.
            origin: The timestamp that corresponds to time 0, or None to use the first frame's.
        """
        self.origin = origin
        self._frame_interval = frame_interval
        self._previous_time = -math.inf
        self._next_time = 0.0
        self._restart_offset = 0.0

    @property
    def offset(self) -> float:
        """The seconds to add to a container timestamp, at the current position."""
        return self._restart_offset - (self.origin or 0.0)

    def assign_time(self, timestamp: float | None, duration: float) -> float:
        """Return the time of the next frame. All values are in seconds; `duration` may be 0."""
        if self.origin is None:
            self.origin = timestamp or 0.0
        time = self._next_time if timestamp is None else timestamp + self.offset
        if time <= self._previous_time:  # The timestamps of a concatenated file start again.
            self._restart_offset += self._next_time - time
            time = self._next_time
        self._previous_time = time
        self._next_time = time + (duration or self._frame_interval)
        return time
