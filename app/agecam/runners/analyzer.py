"""Read sources of any type and run their frames through the pipeline."""

import functools
import itertools
import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from agecam.core.errors import SourceError
from agecam.core.types import Frame, Result
from agecam.inference.runtime import get_cpu_count
from agecam.pipeline import Pipeline
from agecam.runners.capture import iterate_latest_frames, make_wait_logger
from agecam.runners.options import MAX_DEFAULT_THREAD_COUNT, AnalysisOptions
from agecam.sources.live import open_video
from agecam.sources.source import VIDEO_SUFFIXES, Source
from agecam.sources.video import VideoReader
from agecam.tracking.tracker import TrackedFrame
from agecam.utils.concurrency import (
    batch_items,
    iterate_without_preempting,
    map_in_parallel,
    prefetch_items,
)
from agecam.utils.images import read_image

# Memory for the decoded frames that wait for the pipeline.
_PREFETCH_BYTES = 40_000_000
# A larger batch of face crops no longer fits in the CPU cache.
_CROP_BATCH_SIZE = 4
# On CUDA each network call has a fixed cost, so the faces of several photos share one.
_CUDA_PHOTO_BATCH_SIZE = 4
# Frames of a file that are classified together, on CUDA and with `every_frame`.
_FRAME_BATCH_SIZES = {"cpu": 4, "cuda": 8}
# A 12-megapixel photo decoded at half size still resolves 40 px faces.
_MIN_DECODED_PIXEL_COUNT = 2_900_000

# The frame is None if the result is an error.
type FrameResult = tuple[Frame | None, Result]


class Analyzer:
    """Owns a pipeline, and feeds it from sources with the concurrency that suits each type.

    Args:
        options: The model, device and analysis settings.
        stop_event: Ends `analyze_sources` when set, from any thread.

    Raises:
        ModelError: The model cannot be loaded.
        DeviceError: The device cannot be used.
    """

    def __init__(self, options: AnalysisOptions, stop_event: threading.Event | None = None) -> None:
        self._options = options
        self._stop_event = stop_event or threading.Event()
        self._thread_count = options.threads or min(get_cpu_count(), MAX_DEFAULT_THREAD_COUNT)
        # Images are analyzed in parallel and videos are decoded on separate threads, so the
        # networks get extra threads only if there are cores to spare.
        self.pipeline = Pipeline(
            options.model,
            options.device,
            threads=max(self._thread_count // 3, 1),
            cropped=options.cropped,
            every_frame=options.every_frame,
            landmarks=options.landmarks,
        )

    def analyze_sources(
        self,
        files: Iterable[Source],
        on_outage: Callable[[], None] = lambda: None,
        allow_live: bool = True,
    ) -> Generator[FrameResult]:
        """Yield each frame of `files` with its result, in order.

        A source that cannot be read yields an error result, and the others continue.

        Args:
            files: Sources whose directories have been expanded by `Source.iterate_files`.
            on_outage: Called repeatedly on the caller's thread while a live source is down.
            allow_live: If False, a live stream is an error.
        """
        groups = itertools.groupby(files, lambda file: file.source_type == "image")
        for is_image_group, sources in groups:
            if self._stop_event.is_set():
                return
            if is_image_group:
                frame_results = self._analyze_images(sources)
            else:
                frame_results = self._analyze_videos(sources, on_outage, allow_live)
            with closing(frame_results):
                for frame_result in frame_results:
                    yield frame_result
                    if self._stop_event.is_set():
                        return

    def _analyze_images(self, sources: Iterator[Source]) -> Generator[FrameResult]:
        # One worker more than there are cores, because each spends time waiting for the GIL.
        worker_count = self._thread_count + 1 if self._thread_count > 1 else 1
        batch_size = 1  # On the CPU, the faces of one photo are a large enough batch.
        if self._options.cropped:
            batch_size = _CROP_BATCH_SIZE
        elif self.pipeline.device == "cuda":
            batch_size = _CUDA_PHOTO_BATCH_SIZE
        buffer_size = worker_count if batch_size > 1 else 2 * worker_count
        batches = itertools.batched(sources, batch_size, strict=False)
        executor = ThreadPoolExecutor(worker_count, thread_name_prefix="agecam-images")
        try:
            for results in executor.map(self._analyze_batch, batches, buffersize=buffer_size):
                yield from results
        finally:
            executor.shutdown(cancel_futures=True)

    def _analyze_batch(self, sources: Sequence[Source]) -> list[FrameResult]:
        try:
            frames = [self._read_image(source) for source in sources]
            results = self.pipeline.process_stills(frames, for_blurring=self._options.for_blurring)
            return list(zip(frames, results, strict=True))
        except SourceError as error:
            if len(sources) == 1:
                return [self._make_error_result(sources[0], error, 0, None)]
        # Retry one by one, so that only the unreadable image fails.
        return [self._analyze_batch([source])[0] for source in sources]

    def _read_image(self, source: Source) -> Frame:
        read_file = functools.partial(read_image, Path(source.address), source.name)
        if self._options.decode_full_size:
            return read_file()
        frame = read_file(_MIN_DECODED_PIXEL_COUNT)
        if frame.downscale_factor > 1:
            return replace(frame, read_full_resolution=read_file)
        return frame

    def _analyze_videos(
        self, sources: Iterator[Source], on_outage: Callable[[], None], allow_live: bool
    ) -> Generator[FrameResult]:
        for source in sources:
            if self._stop_event.is_set():
                return
            self.pipeline.reset()
            next_index = 0
            timestamp = 0.0
            try:
                with closing(self._analyze_video(source, on_outage, allow_live)) as frame_results:
                    for frame, result in frame_results:
                        next_index = frame.index + 1
                        timestamp = frame.time or 0.0
                        yield frame, result
            except SourceError as error:
                yield self._make_error_result(source, error, next_index, timestamp)

    def _analyze_video(
        self, source: Source, on_outage: Callable[[], None], allow_live: bool
    ) -> Generator[tuple[Frame, Result]]:
        if source.source_type == "directory":  # `iterate_files` leaves only empty directories.
            raise SourceError("the directory has nothing to read; add --videos to include videos")
        stop_event = self._stop_event
        on_wait = make_wait_logger(source) if self._options.wait else None
        if source.source_type == "camera":
            frames = iterate_latest_frames(source, stop_event, on_outage, on_wait)
            yield from self._analyze_live_frames(frames)
            return

        def handle_wait(cause: str) -> None:
            assert on_wait is not None
            on_wait(cause)
            if self._options.require_live:  # Otherwise the URL may still prove to be a file.
                on_outage()

        reader = open_video(
            source,
            stop_event,
            handle_wait if on_wait else None,
            thread_count=self._thread_count,
            decode_audio=self._options.decode_audio,
            require_live=allow_live and self._is_expected_live(source),
        )
        if not reader:
            return
        if reader.is_live:
            if not allow_live:
                with reader:
                    raise SourceError("a live stream never ends, so it must be the only source")
            frames = iterate_latest_frames(source, stop_event, on_outage, on_wait, reader)
            yield from self._analyze_live_frames(frames)
        else:
            yield from self._analyze_file(reader, is_regular_file=os.path.isfile(source.address))

    def _analyze_live_frames(self, frames: Generator[Frame]) -> Generator[tuple[Frame, Result]]:
        for_blurring = self._options.for_blurring
        with closing(frames):
            for frame in frames:
                yield frame, self.pipeline.process(frame, for_blurring=for_blurring, live=True)

    def _analyze_file(
        self, reader: VideoReader, is_regular_file: bool
    ) -> Generator[tuple[Frame, Result]]:
        """Decode, track, classify and search for blurring, each on its own threads."""
        buffer_size = reader.compute_buffer_size(_PREFETCH_BYTES)
        # Unlike a pipe or a URL, a regular file cannot block. Its frames may therefore wait for a
        # batch, and it can be read without threads.
        batch_size = 1
        is_model_bound = self._options.every_frame and self._thread_count > 1
        if is_regular_file and (is_model_bound or self.pipeline.device == "cuda"):
            batch_size = min(_FRAME_BATCH_SIZES[self.pipeline.device], buffer_size)
        frames = reader.iterate_and_close()
        if is_regular_file and self._thread_count == 1:
            batches = self._track_frames(frames, batch_size)
        else:
            frames = iterate_without_preempting(frames)
            frames = prefetch_items(frames, buffer_size, self._stop_event)
            batches = self._track_frames(frames, batch_size)
            batches = prefetch_items(batches, buffer_size // batch_size, self._stop_event)

        frame_results = self._classify_batches(batches)
        if not self._options.for_blurring:
            return frame_results
        add_regions = self.pipeline.add_blur_regions
        return map_in_parallel(
            lambda item: (item[0], add_regions(*item)), frame_results, self._thread_count
        )

    def _is_expected_live(self, source: Source) -> bool:
        """Return whether a finite response from `source`, such as a placeholder, is an outage."""
        if source.source_type != "stream":
            return False
        url_path = source.address.partition("?")[0]
        is_video_file = url_path.lower().endswith(tuple(VIDEO_SUFFIXES))
        return self._options.require_live or (self._options.wait and not is_video_file)

    def _track_frames(
        self, frames: Generator[Frame], batch_size: int
    ) -> Generator[list[TrackedFrame]]:
        with closing(frames):
            yield from batch_items(self.pipeline.track_frames(frames), batch_size)

    def _classify_batches(
        self, batches: Generator[list[TrackedFrame]]
    ) -> Generator[tuple[Frame, Result]]:
        with closing(batches):
            for batch in batches:
                frames = (tracked.frame for tracked in batch)
                yield from zip(frames, self.pipeline.classify_tracks(batch), strict=True)

    def _make_error_result(
        self, source: Source, error: SourceError, frame_index: int, timestamp: float | None
    ) -> FrameResult:
        model_id = self.pipeline.model.id
        return None, Result(source.name, frame_index, timestamp, model_id, error=str(error))
