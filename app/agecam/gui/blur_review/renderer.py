"""Decode and blur single frames of a reviewed video, exactly as the export will."""

import threading
from dataclasses import dataclass

import cv2
import numpy as np

from agecam.annotators.blur import apply_blur
from agecam.annotators.blur_selection import BlurSelection
from agecam.core.errors import SourceError
from agecam.core.types import Frame
from agecam.gui.blur_review.video import ReviewedVideo
from agecam.sources.video import VideoReader

_MAX_FORWARD_DECODE_COUNT = 30  # frames; seeking is usually faster for a longer distance
_SEEK_MARGIN_FRAME_COUNT = 3  # Deinterlacing a frame requires its predecessors.
_TIME_TOLERANCE_SECONDS = 1e-4
_MAX_PREVIEW_SIZE = 2560  # pixels on the longer side


@dataclass(frozen=True)
class RenderRequest:
    """What to render: an index into `BlurReview.results`, with or without the blur."""

    frame_index: int
    selection: BlurSelection
    shows_original: bool = False


class ReviewRenderer:
    """Gives random access to the frames of an analyzed video. Any thread may call it."""

    def __init__(self, video: ReviewedVideo) -> None:
        """Prepare to read `video`, which is opened on first use."""
        self._video = video
        self._lock = threading.Lock()
        self._reader: VideoReader | None = None
        self._frame: Frame | None = None
        self._frame_index = -1

    def render_frame(self, request: RenderRequest) -> np.ndarray:
        """Return the frame as contiguous uint8 BGR, downscaled if it is very large.

        Raises:
            SourceError: The video can no longer be read.
        """
        with self._lock:
            image = self._read_frame(request.frame_index).pixels
        if not request.shows_original:
            regions = self._video.review.plan_frame_regions(request.selection, request.frame_index)
            image = apply_blur(image, regions)
        scale = _MAX_PREVIEW_SIZE / max(image.shape[:2])
        if scale < 1:
            image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        return np.ascontiguousarray(image)

    def close(self) -> None:
        """Close the video, after any frame that is being rendered."""
        with self._lock:
            self._close_reader()

    def _read_frame(self, index: int) -> Frame:
        distance = index - self._frame_index
        if not 0 <= distance <= _MAX_FORWARD_DECODE_COUNT and not self._seek_frame(index):
            self._close_reader()  # The timestamps are unreliable, so count frames from the start.
        while self._frame is None or self._frame_index < index:
            self._frame = self._open_reader().read_frame()
            self._frame_index += 1
            if self._frame is None:
                self._close_reader()
                raise SourceError(f"Cannot decode frame {index} of {self._video.source.name}.")
        return self._frame

    def _seek_frame(self, index: int) -> bool:
        """Seek by timestamp, and return whether that reached exactly the analyzed frame."""
        results = self._video.review.results
        expected_time = results[index].time or 0.0
        reader = self._open_reader()
        reader.seek(results[max(index - _SEEK_MARGIN_FRAME_COUNT, 0)].time or 0.0)
        while frame := reader.read_frame():
            time_error = (frame.time or 0.0) - expected_time
            if time_error >= -_TIME_TOLERANCE_SECONDS:
                self._frame = frame
                self._frame_index = index
                # Timestamps can repeat in concatenated files, so compare the pixels too.
                is_on_time = time_error <= _TIME_TOLERANCE_SECONDS
                return is_on_time and self._video.is_same_image(index, frame)
        return False

    def _open_reader(self) -> VideoReader:
        if self._reader is None:
            self._reader = VideoReader(self._video.source)
        return self._reader

    def _close_reader(self) -> None:
        if self._reader is not None:
            self._reader.close()
        self._reader = None
        self._frame = None
        self._frame_index = -1
