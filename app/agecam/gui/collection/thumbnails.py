"""Decode thumbnails and previews from the original files. Nothing is written to disk.

These functions do not use Qt, and may be called from any thread.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from agecam.collection.entries import AnalyzedFile, Entry
from agecam.core.errors import SourceError
from agecam.core.geometry import FaceBox
from agecam.core.transforms import warp_crop
from agecam.core.types import Frame
from agecam.utils.images import read_image

THUMBNAIL_SIZE = 96  # pixels
_THUMBNAIL_CROP_SCALE = 1.4  # relative to the face size
_MAX_PREVIEW_PIXEL_COUNT = 1_500_000


@dataclass(frozen=True)
class ImagePreview:
    """A downscaled uint8 BGR `image` of `file`, or None and an `error_message`."""

    file: AnalyzedFile
    image: np.ndarray | None
    error_message: str = ""


def crop_thumbnail(frame: Frame, box: FaceBox) -> np.ndarray:
    """Return an upright, square uint8 BGR crop of `box`, which is in full-resolution pixels."""
    scaled_box = box.scale_by(1 / frame.downscale_factor)
    return warp_crop(frame.pixels, scaled_box, THUMBNAIL_SIZE, _THUMBNAIL_CROP_SCALE, max_samples=4)


def load_preview(file: AnalyzedFile) -> ImagePreview:
    """Decode an image at preview resolution."""
    try:
        image = _read_frame(file, _MAX_PREVIEW_PIXEL_COUNT).pixels
    except SourceError as error:
        return ImagePreview(file, None, str(error))
    height, width = image.shape[:2]
    scale = math.sqrt(_MAX_PREVIEW_PIXEL_COUNT / (width * height))
    if scale < 1:
        size_wh = (max(round(width * scale), 1), max(round(height * scale), 1))
        image = cv2.resize(image, size_wh, interpolation=cv2.INTER_AREA)
    return ImagePreview(file, image)


def load_thumbnails(
    file: AnalyzedFile, entries: Collection[Entry]
) -> dict[Entry, np.ndarray | None]:
    """Return a thumbnail for each face among `entries`, or None if `file` is now unreadable."""
    faces = {entry: entry.prediction for entry in entries if entry.prediction}
    if file.video:
        jpegs = file.video.thumbnails
        return {entry: _decode_jpeg(jpegs[face.track]) for entry, face in faces.items()}
    smallest_crop_size = _THUMBNAIL_CROP_SCALE * min(face.box.size for face in faces.values())
    scale = THUMBNAIL_SIZE / smallest_crop_size
    try:
        frame = _read_frame(file, math.prod(file.result.size_wh) * scale**2)
    except SourceError:
        return dict.fromkeys(faces)
    return {entry: crop_thumbnail(frame, face.box) for entry, face in faces.items()}


def _decode_jpeg(data: bytes) -> np.ndarray | None:
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)


def _read_frame(file: AnalyzedFile, min_pixel_count: float) -> Frame:
    frame = read_image(Path(file.result.source), min_pixel_count=min_pixel_count)
    if frame.size_wh != file.result.size_wh:
        raise SourceError("the image has changed since its analysis; open the directory again")
    return frame
