"""Analyze a directory for the collection page, using cached results for unchanged images."""

import itertools
import threading
import time
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import closing
from dataclasses import replace

import cv2

import agecam
from agecam.collection.cache import ResultCache
from agecam.collection.content_hash import compute_image_hashes
from agecam.collection.entries import AnalyzedFile, VideoAnalysis
from agecam.collection.file_signature import get_file_signature
from agecam.core.errors import SourceError
from agecam.core.types import Face, Frame, Result
from agecam.gui.collection.thumbnails import crop_thumbnail
from agecam.inference import registry
from agecam.runners.batch import BatchRunner
from agecam.runners.batch_config import BatchConfig
from agecam.runners.journal import canonicalize_path
from agecam.sources.source import Source

# Each batch makes the view lay out all of its rows, so batches must not be too frequent or large.
_BATCH_INTERVAL_SECONDS = 0.2
_MAX_BATCH_FILE_COUNT = 2500


def list_sources(config: BatchConfig, stop_event: threading.Event) -> list[Source]:
    """List the files in the directory `config.sources[0]`; none if `stop_event` gets set.

    Raises:
        SourceError: The directory has no supported file.
    """
    directory = config.sources[0]
    sources = []
    for source in directory.iterate_files(config.include_videos):
        if stop_event.is_set():
            return []
        sources.append(source)
    if sources == [directory]:
        hint = "" if config.include_videos else " Videos can be included in the source menu."
        raise SourceError(f"This directory has no supported files.{hint}")
    return sources


def scan_sources(
    config: BatchConfig,
    sources: Sequence[Source],
    stop_event: threading.Event,
    completed_names: Set[str] = frozenset(),
) -> Iterator[list[AnalyzedFile]]:
    """Yield batches of analyzed files: the cached ones first, then the others as they finish.

    Args:
        config: The directory and the analysis options.
        sources: The result of `list_sources`.
        stop_event: Ends the scan after the current image or frame.
        completed_names: Names of sources to skip, because an earlier scan has yielded them.
    """
    batch: list[AnalyzedFile] = []
    deadline = 0.0
    for file in _iterate_files(config, sources, stop_event, completed_names):
        if file is not None:
            batch.append(file)
        is_due = file is None or time.monotonic() >= deadline
        if batch and (is_due or len(batch) >= _MAX_BATCH_FILE_COUNT):
            yield batch
            batch = []
            deadline = time.monotonic() + _BATCH_INTERVAL_SECONDS
    if batch:
        yield batch


def compute_scan_key(config: BatchConfig) -> str:
    """Return a string that covers everything but the images that affects the results."""
    model_paths = (
        registry.resolve_model_path(config.options.model),
        *sorted(registry.YUNET_PATH.parent.glob("*.onnx")),
    )
    models = [(str(path), get_file_signature(path)) for path in model_paths]
    options = (config.options.cropped, config.options.every_frame, config.zone)
    return str((agecam.__version__, canonicalize_path(config.sources[0].address), models, options))


def _iterate_files(
    config: BatchConfig,
    sources: Sequence[Source],
    stop_event: threading.Event,
    completed_names: Set[str],
) -> Iterator[AnalyzedFile | None]:
    """Yield each analyzed file, and None before a slow step so that the caller can flush."""
    with closing(ResultCache(compute_scan_key(config))) as cache:
        pending: dict[str, tuple[int, str]] = {}  # index and file signature, by source name
        for index, source in enumerate(sources):
            if stop_event.is_set():
                return
            if source.name in completed_names:
                continue
            signature = get_file_signature(source.address)
            if cached_file := cache.get_file(source.name, signature, index):
                yield cached_file
            else:
                pending[source.name] = (index, signature)
        if not pending:
            return
        yield None

        pending_sources = [source for source in sources if source.name in pending]
        pending_config = replace(config, sources=pending_sources, apply_corrections=False)
        with closing(BatchRunner(pending_config, stop_event).iterate_results()) as frame_results:
            for name, group in itertools.groupby(frame_results, lambda pair: pair[1].source):
                index, signature = pending[name]
                if sources[index].source_type == "video":
                    yield None
                    file = _collect_video(index, group)
                    if not stop_event.is_set():  # Otherwise the video may be incomplete.
                        yield file
                else:
                    file = _collect_image(index, *next(group))
                    if not file.result.error:
                        cache.put_file(file, signature)
                    yield file


def _collect_image(index: int, frame: Frame | None, result: Result) -> AnalyzedFile:
    result = _strip_result(result)
    if not result.faces or frame is None or frame.image_info is None:
        return AnalyzedFile(index, result)
    hashes = compute_image_hashes(frame.image_info.path)
    return AnalyzedFile(index, result, hashes, frame.image_info.orientation)


def _collect_video(
    index: int, frame_results: Iterable[tuple[Frame | None, Result]]
) -> AnalyzedFile:
    results: list[Result] = []
    settled_faces: list[Face] = []
    thumbnails: dict[int, bytes] = {}
    for frame, result in frame_results:
        results.append(_strip_result(result))
        for face in results[-1].faces:
            if frame is not None and face.settled and face.track not in thumbnails:
                settled_faces.append(face)
                _, jpeg = cv2.imencode(".jpg", crop_thumbnail(frame, face.box))
                thumbnails[face.track] = jpeg.tobytes()
    overall_result = replace(results[-1], faces=tuple(settled_faces))
    return AnalyzedFile(index, overall_result, video=VideoAnalysis(tuple(results), thumbnails))


def _strip_result(result: Result) -> Result:
    """Keep only what the page and its exports need, since every result stays in memory."""
    return Result(
        source=result.source,
        frame=result.frame,
        time=result.time,
        model=result.model,
        faces=tuple(replace(face, landmarks=None) for face in result.faces),
        size_wh=result.size_wh,
        error=result.error,
    )
