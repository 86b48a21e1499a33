"""The Python API. These functions validate their arguments, and delegate to the runners."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import overload

import numpy as np
from PIL import Image

from agecam.analytics.visits import Visit, VisitCounter
from agecam.analytics.zones import FULL_FRAME_XYWH, Zone, is_valid_area
from agecam.annotators.blur_selection import BlurSelection
from agecam.annotators.overlay import OverlayAnnotator, OverlayStyle
from agecam.core.errors import SourceError
from agecam.core.types import Frame, Result
from agecam.inference.registry import DEFAULT_MODEL
from agecam.pipeline import ImageLike, make_image_type_error, to_frame
from agecam.runners.in_process import InProcessRunner, blur_faces
from agecam.runners.options import AnalysisOptions
from agecam.runners.processor import FrameProcessor
from agecam.sinks.face_table import FACE_COLUMNS, build_face_rows
from agecam.sources.source import Source

_SINGLE_INPUT_TYPES = (str, os.PathLike, bytes, np.ndarray, Frame, Image.Image)


def analyze(
    source: ImageLike | Iterable[ImageLike],
    model: str | Path = DEFAULT_MODEL,
    device: str = "auto",
    *,
    threads: int | None = None,
    cropped: bool = False,
    every_frame: bool = False,
    landmarks: bool = False,
    videos: bool = False,
    wait: bool = False,
    seconds: float | None = None,
    area: tuple[float, float, float, float] = FULL_FRAME_XYWH,
    min_face: int = 0,
    corrections: bool = True,
    keep_frames: bool = False,
    for_blurring: bool = False,
    keep_tracks: Iterable[int] = (),
) -> Iterator[Result]:
    """Detect and label the faces in each frame of a source.

    Args:
        source: `camera:N`, a URL, the path of a video, image or directory, `demo`, an image in
            memory, or an iterable of these.
        model: A model id, or the path of an exported ONNX file.
        device: "auto", "cpu" or "cuda".
        threads: The number of CPU cores to use. By default all, up to 8.
        cropped: Treat each image as one face, as in a dataset.
        every_frame: Detect and classify on every frame of a video.
        landmarks: Compute landmarks for video frames too.
        videos: Include a directory's videos as well as its images.
        wait: Wait for a camera or stream that is unavailable at the start.
        seconds: Stop after this long. Otherwise a live source runs until the caller stops.
        area: Keep only faces centered in this (x, y, width, height), in fractions of the frame.
        min_face: Keep only faces of at least this many pixels.
        corrections: Apply the labels that the user has corrected in the window to image files.
        keep_frames: Store each frame in `Result.pixels`.
        for_blurring: Prepare the results for `blur`. Implies `keep_frames`.
        keep_tracks: The tracks that `blur` leaves visible. Implies `for_blurring`, and requires
            that `source` is one video file.

    Returns:
        An iterator with one result per frame. An unreadable input gives a result whose `error`
        is set, and the other inputs continue.

    Raises:
        ModelError: The model cannot be loaded.
        DeviceError: The device cannot be used.
        TypeError: `source` has an unsupported type.
        ValueError: `threads`, `area` or `keep_tracks` is invalid.
    """
    if not is_valid_area(area):
        raise ValueError(
            f"area must be (x, y, width, height) in fractions of the frame; got {area!r}"
        )
    if threads is not None and threads < 0:
        raise ValueError(f"threads must be a positive integer or None; got {threads}")
    inputs: Iterable[ImageLike]
    if isinstance(source, _SINGLE_INPUT_TYPES):
        inputs = [source]
    elif isinstance(source, Iterable):
        inputs = source
    else:
        raise make_image_type_error(source)
    kept_track_ids = list(keep_tracks)
    if kept_track_ids:
        _validate_kept_tracks(kept_track_ids, inputs)

    for_blurring = for_blurring or bool(kept_track_ids)
    options = AnalysisOptions(
        model=model,
        device=device,
        threads=threads,
        cropped=cropped,
        every_frame=every_frame,
        wait=wait,
        landmarks=landmarks,
        for_blurring=for_blurring,
        decode_full_size=keep_frames or for_blurring,
    )
    processor = FrameProcessor(
        Zone(area, min_face),
        apply_corrections=corrections,
        blur_selection=BlurSelection.from_track_ids(kept_track_ids),
    )
    return InProcessRunner(options, processor, videos).iterate_results(inputs, seconds)


def visits(results: Iterable[Result]) -> Iterator[Visit]:
    """Yield the rows of `--visits`, each as soon as its visit has ended. Images have no visits.

    Raises:
        TypeError: An item of `results` is not a `Result`.
    """
    counter = VisitCounter()
    for result in _validate_results(results):
        yield from (event.visit for event in counter.update(result) if event.kind == "left")
    yield from (event.visit for event in counter.finish())


def iterate_rows(results: Iterable[Result]) -> Iterator[dict[str, str | int | float | None]]:
    """Yield the rows of `agecam analyze` as dictionaries, which `pandas.DataFrame` accepts.

    Raises:
        TypeError: An item of `results` is not a `Result`.
    """
    for result in _validate_results(results):
        for row in build_face_rows(result):
            yield dict(zip(FACE_COLUMNS, row, strict=True))


@overload
def draw(
    result: Result, picture: ImageLike | None = None, *, landmarks: bool = False
) -> np.ndarray: ...
@overload
def draw(picture: ImageLike, result: Result, /, *, landmarks: bool = False) -> np.ndarray: ...
def draw(
    result: Result | ImageLike,
    picture: ImageLike | Result | None = None,
    *,
    landmarks: bool = False,
) -> np.ndarray:
    """Draw boxes and labels on a copy of an image. Any thread may call; no display is needed.

    Args:
        result: The faces to draw. It may be passed before or after `picture`.
        picture: The analyzed image, at full size. Optional if `result` carries its frame or
            comes from an image file.
        landmarks: Draw the landmarks too.

    Returns:
        A new uint8 BGR array with shape (height, width, 3).

    Raises:
        SourceError: `result.error` is set, or the image file cannot be read.
        TypeError: No `Result` was passed, or `picture` has an unsupported type.
        ValueError: The image is missing, or has the wrong dtype or size.
    """
    result, image = _resolve_result_and_image(result, picture)
    image = image.copy()
    OverlayAnnotator(OverlayStyle(show_landmarks=landmarks)).draw(image, result)
    return image


@overload
def blur(result: Result, picture: ImageLike | None = None) -> np.ndarray: ...
@overload
def blur(picture: ImageLike, result: Result, /) -> np.ndarray: ...
def blur(result: Result | ImageLike, picture: ImageLike | Result | None = None) -> np.ndarray:
    """Blur every possible face, labeled or not, in a copy of an image. Any thread may call.

    The image is searched again, unless `result` was computed with `for_blurring=True`. The
    arguments, the return value and the errors are those of `draw`.
    """
    result, image = _resolve_result_and_image(result, picture)
    return blur_faces(image, result)


def _validate_kept_tracks(track_ids: list[int], inputs: Iterable[ImageLike]) -> None:
    if not all(isinstance(track_id, int | np.integer) and track_id > 0 for track_id in track_ids):
        raise ValueError(f"keep_tracks must contain positive integers; got {track_ids!r}")
    match inputs:
        case [str() | os.PathLike() as path] if Source.parse(path).source_type == "video":
            return
    raise ValueError(
        "keep_tracks requires that source is one video file, because track numbers restart for "
        "each source."
    )


def _validate_results(results: Iterable[object]) -> Iterator[Result]:
    for result in results:
        if not isinstance(result, Result):
            raise TypeError(
                "results must contain Result objects, as from agecam.analyze(source); "
                f"got {type(result).__name__}"
            )
        yield result


def _resolve_result_and_image(first: object, second: object) -> tuple[Result, np.ndarray]:
    """Accept a result and an optional image in either order, and check that they match."""
    result, picture = (second, first) if isinstance(second, Result) else (first, second)
    if not isinstance(result, Result):
        raise TypeError(f"result must be a Result; got {type(result).__name__}")
    if result.error:
        raise SourceError(f"{result.source}: {result.error}")
    if picture is None:
        picture = result.pixels
    if picture is None:
        if result.time is not None or not result.source:
            raise ValueError(
                "This result does not carry its frame. Pass picture too, or use "
                "analyze(..., keep_frames=True) or process(..., keep_frame=True)."
            )
        picture = result.source

    frame = Frame(to_frame(picture).pixels)
    frame.validate()
    if frame.size_wh != result.size_wh:
        raise ValueError(
            "picture must be {} x {}, the size in result; got {} x {}".format(
                *result.size_wh, *frame.size_wh
            )
        )
    return result, frame.pixels
