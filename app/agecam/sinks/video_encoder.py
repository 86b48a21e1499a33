"""Encode images and audio into a video file that remains playable if the process is killed."""

import contextlib
import io
from collections.abc import Generator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import cast

import av
import cv2
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, ColorTrc

from agecam.core.errors import make_write_error
from agecam.core.types import VideoInfo
from agecam.sinks.audio_encoder import AudioEncoder

LIVE_FPS = Fraction(30)  # The nominal rate of a recording. Frames keep their actual timestamps.
_TIME_BASE = Fraction(1, 90_000)
_MAX_AVI_RATE_DENOMINATOR = 1001  # As in the NTSC rates.
_KEY_FRAME_INTERVAL_SECONDS = 4
_COLORSPACE_BT601 = 6  # AVCOL_SPC_SMPTE170M, the matrix of OpenCV's conversion to YUV.


@dataclass(frozen=True, kw_only=True)
class VideoFormat:
    """FFmpeg's names and options for one output format.

    `live_options` disable the encoder's frame buffer, whose content a killed process would lose.
    """

    container: str
    container_options: Mapping[str, str]
    video_codec: str
    video_options: Mapping[str, str]
    live_options: Mapping[str, str]
    audio_codec: str
    pixel_format: str = "yuv420p"


VIDEO_FORMATS = {
    # Written as 1 s fragments, and converted to a regular MP4 file on closing. The delayed header
    # holds the edit list, without which the AAC encoder's delay would desynchronize the audio.
    ".mp4": VideoFormat(
        container="mp4",
        container_options={
            "movflags": "hybrid_fragmented+delay_moov",
            "frag_duration": "1000000",
            "use_editlist": "1",
        },
        video_codec="libx264",
        # No B-frames, which make the duration of variable-rate video incorrect.
        video_options={"preset": "veryfast", "crf": "20", "bf": "0"},
        live_options={"tune": "zerolatency"},
        audio_codec="aac",
    ),
    ".webm": VideoFormat(
        container="webm",
        container_options={"cluster_time_limit": "1000"},
        video_codec="libvpx-vp9",
        video_options={
            "deadline": "realtime",
            "cpu-used": "8",
            "row-mt": "1",
            "crf": "28",
            "b": "0",
        },
        live_options={"lag-in-frames": "0"},
        audio_codec="libopus",
    ),
    ".avi": VideoFormat(
        container="avi",
        container_options={},
        video_codec="mjpeg",
        video_options={"qmin": "3", "qmax": "3"},
        live_options={},
        audio_codec="pcm_s16le",
        pixel_format="yuvj420p",
    ),
}


class VideoEncoder:
    """Writes one video. `write_image` and `close` raise `OutputError` if the file fails."""

    def __init__(
        self, file: io.FileIO, path: Path, size_wh: tuple[int, int], video_info: VideoInfo | None
    ) -> None:
        """Prepare the output. Nothing is written before the first image.

        Args:
            file: The open destination, which the caller closes after `close`.
            path: The output's name: its suffix selects the format, and errors mention it.
            size_wh: The video's size. Images of another size are scaled and letterboxed.
            video_info: The source file's rate, colors and audio, or None for a live recording.
        """
        self._path = path
        self._format = VIDEO_FORMATS[path.suffix.lower()]
        self._is_live = video_info is None
        self._is_closed = False
        self._last_pts = -1

        fps = video_info.fps if video_info else LIVE_FPS
        self._frame_interval = float(1 / fps)
        self._time_base = _TIME_BASE
        if self._format.container == "avi":  # AVI has no timestamps, only one slot per frame.
            self._time_base = 1 / fps.limit_denominator(_MAX_AVI_RATE_DENOMINATOR)

        options = {**self._format.container_options, "flush_packets": "1"}
        self._container = av.open(file, "w", self._format.container, container_options=options)
        # Untagged sources stay untagged, so that players guess the same colors for both files.
        tag_colors = video_info is None or video_info.has_color_metadata
        self._stream = self._add_video_stream(size_wh, fps, tag_colors)
        self._audio: AudioEncoder | None = None
        if video_info and video_info.audio_tracks:
            codec_name = self._format.audio_codec
            self._audio = AudioEncoder(self._container, codec_name, video_info.audio_tracks)

    def write_image(self, image: np.ndarray, seconds: float) -> None:
        """Encode a uint8 BGR image at time `seconds`, and the audio up to its end."""
        pts = round(seconds / self._time_base)
        if self._is_live and pts <= self._last_pts:
            return  # The source is faster than the format's time base.
        self._last_pts = max(pts, self._last_pts + 1)

        codec = self._stream.cctx
        image = _fit_image(image, codec.width, codec.height)
        planes: np.ndarray = cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420)
        frame = av.VideoFrame.from_numpy_buffer(planes, "yuv420p")
        frame.pts = self._last_pts
        frame.time_base = self._time_base
        frame.color_range = ColorRange.MPEG
        if self._format.pixel_format != "yuv420p":
            frame = frame.reformat(
                format=self._format.pixel_format, dst_color_range=ColorRange.JPEG
            )
        with self._close_on_error():
            self._encode_frame(frame)
            if self._audio:
                self._audio.write_until(seconds + self._frame_interval)

    def close(self) -> None:
        """Flush the encoders and write the index. Does nothing after an error."""
        if self._is_closed:
            return
        self._is_closed = True
        with self._close_on_error():
            self._encode_frame(None)
            if self._audio:
                self._audio.finish()
            self._container.close()

    def _add_video_stream(
        self, size_wh: tuple[int, int], fps: Fraction, tag_colors: bool
    ) -> av.VideoStream:
        options = {**self._format.video_options}
        if self._is_live:
            options |= self._format.live_options
        stream = cast(
            av.VideoStream, self._container.add_stream(self._format.video_codec, fps, options)
        )
        stream.time_base = self._time_base
        codec = stream.cctx
        codec.width, codec.height = (side + side % 2 for side in size_wh)  # 4:2:0 needs even sides.
        codec.pix_fmt = self._format.pixel_format
        codec.thread_type = "AUTO"
        codec.gop_size = max(round(_KEY_FRAME_INTERVAL_SECONDS * fps), 1)
        codec.time_base = self._time_base
        if tag_colors:
            codec.colorspace = _COLORSPACE_BT601
            codec.color_primaries = ColorPrimaries.BT709
            codec.color_trc = ColorTrc.BT709
        return stream

    def _encode_frame(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            # Muxers use only the last packet's duration; without it, that frame is never shown.
            packet.duration = round(self._frame_interval / self._time_base)
            self._container.mux(packet)

    @contextlib.contextmanager
    def _close_on_error(self) -> Generator[None]:
        try:
            yield
        except (OSError, av.FFmpegError) as error:
            self._is_closed = True
            with contextlib.suppress(OSError, av.FFmpegError):
                self._container.close()
            raise make_write_error(self._path, error) from error


def _fit_image(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """Pad an image to even sides, then scale and letterbox it to `width` x `height` if needed."""
    odd_rows = image.shape[0] % 2
    odd_columns = image.shape[1] % 2
    if odd_rows or odd_columns:
        image = cv2.copyMakeBorder(image, 0, odd_rows, 0, odd_columns, cv2.BORDER_REPLICATE)
    if image.shape[:2] == (height, width):
        return image

    scale = min(width / image.shape[1], height / image.shape[0])
    scaled_width = max(round(scale * image.shape[1]), 1)
    scaled_height = max(round(scale * image.shape[0]), 1)
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    left = (width - scaled_width) // 2
    top = (height - scaled_height) // 2
    canvas = np.zeros((height, width, 3), np.uint8)
    canvas[top : top + scaled_height, left : left + scaled_width] = cv2.resize(
        image, (scaled_width, scaled_height), interpolation=interpolation
    )
    return canvas
