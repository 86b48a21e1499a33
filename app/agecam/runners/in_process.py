"""The runner behind the Python API, which returns results and images instead of writing files."""

import functools
import itertools
import os
import threading
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace

import numpy as np

from agecam.annotators.blur import apply_blur
from agecam.core.errors import SourceError
from agecam.core.types import Frame, Result
from agecam.pipeline import ImageLike, Pipeline, to_frame
from agecam.runners.analyzer import Analyzer, FrameResult
from agecam.runners.options import AnalysisOptions
from agecam.runners.processor import FrameProcessor
from agecam.runners.timeout import stop_after_timeout
from agecam.sources.source import Source


class InProcessRunner:
    """Analyzes paths, URLs and in-memory images for one call of `agecam.analyze`.

    The constructor loads the model, so that a bad model or device raises before any iteration.

    Args:
        options: The analysis settings. With `decode_full_size`, each result carries its frame.
        processor: Applied to each result.
        include_videos: Whether a directory's videos are analyzed as well as its images.
    """

    def __init__(
        self, options: AnalysisOptions, processor: FrameProcessor, include_videos: bool
    ) -> None:
        self._options = options
        self._processor = processor
        self._include_videos = include_videos
        self._stop_event = threading.Event()
        self._analyzer = Analyzer(options, self._stop_event)

    def iterate_results(
        self, inputs: Iterable[ImageLike], timeout_seconds: float | None
    ) -> Generator[Result]:
        """Yield a result for each frame of `inputs`, for at most `timeout_seconds`."""
        with (
            stop_after_timeout(self._stop_event, timeout_seconds),
            closing(self._analyze_inputs(inputs)) as raw_results,
        ):
            frame_results: Iterator[FrameResult] = (
                (frame, self._processor.process_result(frame, result))
                for frame, result in raw_results
            )
            if self._options.for_blurring:
                frame_results = self._processor.plan_buffered_blur(frame_results)
            for frame, result in frame_results:
                if frame and self._options.decode_full_size:
                    yield replace(result, pixels=frame.pixels)
                else:
                    yield result

    def _analyze_inputs(self, inputs: Iterable[ImageLike]) -> Generator[FrameResult]:
        for is_path_group, group in itertools.groupby(inputs, _is_path):
            if is_path_group:
                yield from self._analyzer.analyze_sources(self._iterate_files(group))
            else:
                yield from self._analyze_images(group)
            if self._stop_event.is_set():
                return

    def _iterate_files(self, paths: Iterable[ImageLike]) -> Iterator[Source]:
        for path in paths:
            assert isinstance(path, str | os.PathLike)
            yield from Source.parse(path).iterate_files(self._include_videos)

    def _analyze_images(self, images: Iterable[ImageLike]) -> Iterator[FrameResult]:
        pipeline = self._analyzer.pipeline
        pipeline.reset()
        for image in images:
            if self._stop_event.is_set():
                return
            try:
                frame = to_frame(image)
            except SourceError as error:  # Encoded bytes can be corrupt, like a file.
                yield None, Result("", 0, None, pipeline.model.id, error=str(error))
                continue
            if self._options.decode_full_size:
                # Callers often read every frame into the same buffer.
                frame = replace(frame, pixels=frame.pixels.copy())
            yield frame, pipeline.process(frame, for_blurring=self._options.for_blurring)


def blur_faces(image: np.ndarray, result: Result) -> np.ndarray:
    """Return a copy of the uint8 BGR `image` in which every possible face is blurred.

    The image is searched with high recall, unless that was done when `result` was computed.
    """
    if result.for_blurring:
        return apply_blur(image, result.blur_regions)
    (search_result,) = _get_search_pipeline().process_stills([Frame(image)])
    face_boxes = [face.box for face in result.faces]
    return apply_blur(image, [*result.blur_regions, *face_boxes, *search_result.blur_regions])


@functools.cache
def _get_search_pipeline() -> Pipeline:
    """Return a pipeline with the cheapest model, since its labels are not used."""
    return Pipeline("tiny", "cpu", for_blurring=True)


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)
