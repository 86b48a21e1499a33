"""Save labeled or blurred copies of images and videos, and recordings of live sources.

An image keeps its color profile. No other metadata is copied, since it may name or locate people.
"""

import contextlib
import io
import logging
from collections.abc import Generator
from pathlib import Path
from typing import Any

import cv2
from PIL import Image

from agecam.annotators.blur_planner import BlurPlanner
from agecam.annotators.renderer import FrameRenderer, RenderOptions
from agecam.core.errors import OutputError, make_write_error
from agecam.core.types import Frame, Result
from agecam.sinks.files import (
    IfExists,
    create_parent_directory,
    open_output,
    validate_writable,
    write_file,
)
from agecam.sinks.video_encoder import LIVE_FPS, VIDEO_FORMATS, VideoEncoder
from agecam.utils.atomic import replace_atomically
from agecam.utils.images import convert_to_srgb

# Arguments of `PIL.Image.save` for each suffix.
_IMAGE_SAVE_OPTIONS: dict[str, dict[str, Any]] = {
    ".jpg": {"format": "JPEG", "quality": 95},
    ".jpeg": {"format": "JPEG", "quality": 95},
    ".png": {"format": "PNG", "compress_level": 1},
    ".webp": {"format": "WEBP", "lossless": True},
    ".bmp": {"format": "BMP"},
    ".tif": {"format": "TIFF", "compression": "tiff_lzw"},
    ".tiff": {"format": "TIFF", "compression": "tiff_lzw"},
}
IMAGE_OUTPUT_SUFFIXES = tuple(_IMAGE_SAVE_OPTIONS)
VIDEO_OUTPUT_SUFFIXES = tuple(VIDEO_FORMATS)
_MAX_LIVE_GAP_SECONDS = 1.0  # A longer pause, seek or outage is omitted from a recording.

logger = logging.getLogger(__name__)


def save_image(
    path: Path, frame: Frame, result: Result, options: RenderOptions, if_exists: IfExists
) -> None:
    """Render a frame and write it atomically, in the format that the suffix of `path` selects.

    Raises:
        OutputError: The image cannot be encoded or written.
    """
    rendered = FrameRenderer(options).render(frame, result)
    image = Image.fromarray(cv2.cvtColor(rendered, cv2.COLOR_BGR2RGB))
    save_options = _IMAGE_SAVE_OPTIONS[path.suffix.lower()]
    icc_profile = frame.image_info.icc_profile if frame.image_info else None
    if icc_profile and save_options["format"] == "BMP":  # BMP cannot store a profile.
        image = convert_to_srgb(image, icc_profile)
        icc_profile = None

    buffer = io.BytesIO()
    try:
        image.save(buffer, icc_profile=icc_profile, **save_options)
    except (OSError, ValueError) as error:
        raise OutputError(
            f"{path} cannot be written: {image.width} x {image.height} is too large for "
            f"{save_options['format']}."
        ) from error
    create_parent_directory(path)
    write_file(path, buffer.getvalue(), if_exists)


class VideoSink:
    """Writes one video. Call it from one thread; `write` and `close` may raise `OutputError`.

    A copy of a file keeps its timestamps and audio, and is deleted if it cannot be completed
    because of a write error. A live recording has no audio and omits long gaps; it cannot be made
    again, so what was written is always kept.

    Attributes:
        path: The output. With `if_exists="rename"`, it is final after the first frame.
        options: How frames are rendered.
        frame_count: Number of frames encoded so far.
        has_failed: Whether a write error has occurred.
    """

    def __init__(
        self, path: Path, options: RenderOptions, if_exists: IfExists, is_live: bool
    ) -> None:
        """Prepare the sink. The file is created at the first frame, so it is never empty."""
        self.path = path
        self.options = options
        self.frame_count = 0
        self.has_failed = False
        self._if_exists = if_exists
        self._is_live = is_live
        self._renderer = FrameRenderer(options)
        self._blur_planner = BlurPlanner[Frame](options.blur_selection) if options.blur else None
        kept_segments = options.blur_selection.kept_segments
        self._unreported_track_ids = {track_id for track_id, number in kept_segments if number == 0}
        self._encoder: VideoEncoder | None = None
        self._file_stack = contextlib.ExitStack()
        self._source_time = 0.0
        self._output_time = 0.0

    def write(self, frame: Frame | None, result: Result) -> None:
        """Add a frame. With blur, it is encoded once the following frames are known."""
        if frame is None or self.has_failed:
            return
        planner = self._blur_planner
        with self._roll_back_on_error():
            self._encode_frames(planner.add_frame(frame, result) if planner else [(frame, result)])
        if planner:
            self._report_ended_exemptions(result, planner.visible_track_ids)

    def close(self) -> None:
        """Encode the buffered frames, and finish the file."""
        if self.has_failed:
            return
        with self._roll_back_on_error():
            if self._blur_planner:
                self._encode_frames(self._blur_planner.flush())
            if self._encoder:
                self._encoder.close()
            self._file_stack.close()

    def _report_ended_exemptions(self, result: Result, visible_track_ids: frozenset[int]) -> None:
        """Warn, once per track, if a face that the user chose to keep is blurred."""
        for face in result.faces:
            if face.track in self._unreported_track_ids and face.track not in visible_track_ids:
                self._unreported_track_ids.remove(face.track)
                logger.warning(
                    "Track %d is blurred at %.1f s, because it may have passed to another person.",
                    face.track,
                    result.time,
                )

    def _encode_frames(self, frames: list[tuple[Frame, Result]]) -> None:
        for frame, result in frames:
            interval = (frame.time or 0.0) - self._source_time
            self._source_time = frame.time or 0.0
            if self._encoder is None:
                file = self._file_stack.enter_context(self._open_file())
                video_info = None if self._is_live else frame.video_info
                self._encoder = VideoEncoder(file, self.path, frame.size_wh, video_info)
            elif self._is_live and not 0 <= interval <= _MAX_LIVE_GAP_SECONDS:
                self._output_time += float(1 / LIVE_FPS)
            else:
                self._output_time += interval
            self._encoder.write_image(self._renderer.render(frame, result), self._output_time)
            self.frame_count += 1

    @contextlib.contextmanager
    def _open_file(self) -> Generator[io.FileIO]:
        create_parent_directory(self.path)
        if self._if_exists == "replace" and self.path.is_file() and not self._is_live:
            # The previous copy is replaced only on closing, so a write error cannot destroy it.
            validate_writable(self.path)
            with (
                replace_atomically(self.path) as temporary_path,
                io.FileIO(temporary_path, "x") as file,
            ):
                yield file
            return

        file = open_output(self.path, self._if_exists)
        self.path = Path(file.name)
        try:
            with file:
                yield file
        except OutputError, OSError:
            if not self._is_live:
                self.path.unlink(missing_ok=True)
            raise

    @contextlib.contextmanager
    def _roll_back_on_error(self) -> Generator[None]:
        """Pass a write error to `_open_file`, which then removes the incomplete output."""
        try:
            yield
        except (OutputError, OSError) as error:
            self.has_failed = True
            with self._file_stack:
                if isinstance(error, OSError):
                    raise make_write_error(self.path, error) from error
                raise


class MediaSink:
    """Writes the copy of one input: an image or a video, depending on its first frame."""

    def __init__(self, path: Path, options: RenderOptions, if_exists: IfExists) -> None:
        """Prepare the sink. Nothing is written before the first frame."""
        self._path = path
        self._options = options
        self._if_exists = if_exists
        self._video_sink: VideoSink | None = None

    def write(self, frame: Frame | None, result: Result) -> None:
        """Save a still image, or add a frame to the video. Raises `OutputError` on failure."""
        if frame is None:
            return
        if frame.time is None:
            save_image(self._path, frame, result, self._options, self._if_exists)
            return
        if self._video_sink is None:
            is_live = frame.clock is not None
            self._video_sink = VideoSink(self._path, self._options, self._if_exists, is_live)
        self._video_sink.write(frame, result)

    def close(self) -> None:
        """Finish the video, if there is one. Raises `OutputError` on failure."""
        if self._video_sink is None:
            return
        self._video_sink.close()
        if self._video_sink.frame_count and not self._video_sink.has_failed:
            logger.info("Saved %s", self._video_sink.path)
