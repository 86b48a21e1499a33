"""Inputs and outputs of the pipeline. All are frozen, so they may cross threads."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal, Self, cast

import numpy as np

from agecam.core.geometry import FaceBox

Gender = Literal["female", "male", "uncertain"]


class _LazyPixels:
    """Dataclass field that accepts an array, or a function that is called on first access."""

    def __get__(self, frame: object, _owner: object = None) -> np.ndarray:
        if frame is None:
            raise AttributeError  # Tells `dataclass` that the field has no default.
        attributes = vars(frame)
        value = attributes["_pixels"]
        if callable(value):
            value = value()
            attributes["_pixels"] = value
        return cast(np.ndarray, value)

    def __set__(self, frame: object, pixels: np.ndarray | Callable[[], np.ndarray]) -> None:
        vars(frame)["_pixels"] = pixels


@dataclass(frozen=True)
class ImageInfo:
    """Properties of the image file that a frame was decoded from.

    Attributes:
        path: Path of the file.
        orientation: EXIF orientation (1 to 8) that decoding has already applied.
        icc_profile: Embedded color profile, if any.
    """

    path: Path
    orientation: int = 1
    icc_profile: bytes | None = field(default=None, repr=False)


@dataclass(frozen=True)
class VideoInfo:
    """Properties of the video that a frame was decoded from.

    Attributes:
        fps: Declared frame rate.
        frame_count: Declared number of frames, or 0 if unknown.
        has_color_metadata: Whether the stream declares its color space.
        audio_tracks: Queues of decoded audio, if the reader was asked for them. Their type
            belongs to the decoder.
    """

    fps: Fraction
    frame_count: int
    has_color_metadata: bool
    audio_tracks: tuple[Any, ...] = ()


@dataclass(frozen=True, eq=False)
class Frame:
    """One upright image, or one frame of a video.

    Attributes:
        pixels: uint8 BGR array of shape (height, width, 3), as OpenCV uses. Most video frames are
            needed only in grayscale, so a decoder that provides `luma` may pass a function here,
            which is called on first access.
        index: Position in the source, starting at 0.
        time: Seconds since the start of the video, or None for a still image.
        source: Display name of the source, with credentials redacted.
        clock: Wall-clock time at which a camera or stream delivered the frame.
        full_size_wh: Size of the original image, if `pixels` was decoded at a reduced size.
        luma: uint8 array of shape (height, width), matching `pixels`.
        read_full_resolution: Decodes the image again at full size, if `pixels` is reduced.
        image_info: Set if the frame was decoded from an image file.
        video_info: Set if the frame was decoded from a video.
    """

    pixels: _LazyPixels = _LazyPixels()
    index: int = 0
    time: float | None = None
    source: str = ""
    clock: datetime | None = None
    full_size_wh: tuple[int, int] | None = None
    luma: np.ndarray | None = None
    read_full_resolution: Callable[[], Frame] | None = None
    image_info: ImageInfo | None = None
    video_info: VideoInfo | None = None

    @property
    def size_wh(self) -> tuple[int, int]:
        """Width and height of the original image, in pixels."""
        height, width = self.luma_or_pixels.shape[:2]
        return self.full_size_wh or (width, height)

    @property
    def luma_or_pixels(self) -> np.ndarray:
        """The image in whichever form needs no color conversion."""
        return self.pixels if self.luma is None else self.luma

    @property
    def downscale_factor(self) -> float:
        """Width of the original image divided by the width of `pixels`."""
        return float(self.size_wh[0] / self.luma_or_pixels.shape[1])

    def validate(self) -> None:
        """Check the dtype and shape of the image data.

        Raises:
            ValueError: If the array is empty or has the wrong dtype or number of channels.
        """
        image = self.luma_or_pixels
        if self.luma is None:
            is_shape_valid = image.shape[2:] == (3,)
            requirement = "pixels must be uint8 BGR with shape (height, width, 3)"
        else:
            is_shape_valid = image.ndim == 2
            requirement = "luma must be uint8 with shape (height, width)"
        if image.dtype != np.uint8 or not is_shape_valid or image.size == 0:
            raise ValueError(f"{requirement}; got dtype={image.dtype}, shape={image.shape}")


@dataclass(frozen=True, slots=True)
class Label:
    """Apparent gender and age of one face.

    Attributes:
        gender: "uncertain" if `p_female` is within the model's gender threshold.
        p_female: Calibrated probability that the face appears female.
        age: Median of the predicted age distribution, in years.
        age_low: Lower bound of the 80% interval.
        age_high: Upper bound of the 80% interval.
    """

    gender: Gender
    p_female: float
    age: int
    age_low: int
    age_high: int


@dataclass(frozen=True, slots=True)
class Face(Label):
    """A label with its position, in pixels of the upright, full-size frame.

    Attributes:
        track: Track ID in a video, or position from the left in a still image. Starts at 1.
        x: Left edge of the axis-aligned box, clipped to the frame.
        y: Top edge of that box.
        width: Width of that box.
        height: Height of that box.
        settled: Whether the face has been tracked long enough for a stable label.
        box: The unclipped box, with roll, yaw and detection score.
        landmarks: float32 array of shape (68, 2) in dlib's order, if computed.
        corrected: Which labels the user corrected: "", "gender", "age" or "gender+age".
        withdrawn_labels: The (field, value) pairs that the user once set as corrections, and has
            since replaced or reset.
    """

    track: int
    x: int
    y: int
    width: int
    height: int
    settled: bool
    box: FaceBox = field(repr=False)
    landmarks: np.ndarray | None = field(default=None, repr=False, compare=False)
    corrected: str = field(default="", repr=False)
    withdrawn_labels: frozenset[tuple[str, str | int]] = field(
        default=frozenset(), repr=False, compare=False
    )

    @classmethod
    def from_label(
        cls,
        frame: Frame,
        track_id: int,
        label: Label,
        box: FaceBox,
        settled: bool,
        landmarks: np.ndarray | None = None,
    ) -> Self:
        """Create a face from a `box` and `landmarks` in the coordinates of `frame.pixels`."""
        factor = frame.downscale_factor
        full_size_box = box.scale_by(factor)
        x, y, width, height = full_size_box.to_xywh(*frame.size_wh)
        return cls(
            gender=label.gender,
            p_female=label.p_female,
            age=label.age,
            age_low=label.age_low,
            age_high=label.age_high,
            track=track_id,
            x=x,
            y=y,
            width=width,
            height=height,
            settled=settled,
            box=full_size_box,
            landmarks=None if landmarks is None else landmarks * factor,
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the documented fields as JSON-serializable values."""
        return {
            "track": self.track,
            "x": self.x,
            "y": self.y,
            "width": self.width,
            "height": self.height,
            "gender": self.gender,
            "p_female": self.p_female,
            "age": self.age,
            "age_low": self.age_low,
            "age_high": self.age_high,
            "settled": self.settled,
            "corrected": self.corrected,
            "landmarks": None if self.landmarks is None else self.landmarks.tolist(),
        }


@dataclass(frozen=True, slots=True)
class Result:
    """The faces in one frame or, if `error` is set, the reason an input could not be read.

    Attributes:
        source: Display name of the source.
        frame: Index of the frame in its source.
        time: Seconds since the start of the video, or None for a still image.
        model: ID of the model that produced the labels.
        faces: The labeled faces.
        size_wh: Width and height of the frame, in pixels.
        error: Why the input could not be read.
        clock: Wall-clock time at which a camera or stream delivered the frame.
        unlabelled: Boxes of live faces whose first prediction is still running.
        unlabelled_track_ids: Track ID of each box in `unlabelled`.
        uncertain_track_ids: Tracks that may have changed identity in this frame, because they
            were re-acquired, changed abruptly, or intersect another face.
        track_timeout: Seconds for which a lost track can be resumed, or None for a still image.
        rejected_faces: Detections that the user has marked as not being a face.
        blur_regions: Every box that blurring must cover, labeled or not.
        for_blurring: Whether `blur_regions` includes the high-recall search.
        stage_ms: Milliseconds that this frame spent in each stage of the pipeline.
        background_ms: Milliseconds of background inference that finished since the last frame.
        pixels: The frame as uint8 BGR, if the caller asked to keep it.
    """

    source: str
    frame: int
    time: float | None
    model: str
    faces: tuple[Face, ...] = ()
    size_wh: tuple[int, int] = (0, 0)
    error: str | None = None
    clock: datetime | None = None
    unlabelled: tuple[FaceBox, ...] = ()
    unlabelled_track_ids: tuple[int, ...] = field(default=(), repr=False)
    uncertain_track_ids: frozenset[int] = field(default=frozenset(), repr=False)
    track_timeout: float | None = field(default=None, repr=False)
    rejected_faces: tuple[Face, ...] = field(default=(), repr=False)
    blur_regions: tuple[FaceBox, ...] = field(default=(), repr=False)
    for_blurring: bool = field(default=False, repr=False)
    stage_ms: Mapping[str, float] = field(default_factory=dict, repr=False, compare=False)
    background_ms: float = field(default=0.0, repr=False, compare=False)
    pixels: np.ndarray | None = field(default=None, repr=False, compare=False)

    @property
    def status(self) -> str:
        """One of "ok", "no_face", or "error: " followed by the cause."""
        if self.error:
            return f"error: {self.error}"
        return "ok" if self.faces else "no_face"

    def to_dict(self) -> dict[str, Any]:
        """Return the documented fields, except `pixels`, as JSON-serializable values."""
        return {
            "source": self.source,
            "frame": self.frame,
            "time": self.time,
            "clock": self.clock.isoformat() if self.clock else None,
            "model": self.model,
            "size_wh": list(self.size_wh),
            "status": self.status,
            "error": self.error,
            "faces": [face.to_dict() for face in self.faces],
            "stage_ms": dict(self.stage_ms),
        }
