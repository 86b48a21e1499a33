"""Export a collection's results through the same sinks as the command line."""

import threading
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path

from agecam.collection.entries import AnalyzedFile
from agecam.core.types import Result
from agecam.runners.journal import get_journal_path
from agecam.runners.messages import Notification
from agecam.sinks.face_table import FaceTableSink
from agecam.sinks.xmp.naming import SidecarNaming

type FileResults = Iterable[tuple[AnalyzedFile, Result]]


def write_table(path: Path, results: FileResults) -> None:
    """Write a face table, replacing any file at `path`.

    Raises:
        OutputError: The table cannot be written.
    """
    with closing(FaceTableSink(path, "replace")) as sink:
        for _, result in results:
            sink.write(None, result)
    get_journal_path(path).unlink(missing_ok=True)  # It described the replaced table.


def write_sidecars(
    results: FileResults,
    naming: SidecarNaming,
    stop_event: threading.Event,
    on_progress: Callable[[int, int], None],
) -> Notification:
    """Write a sidecar for each image, and return a summary for the user.

    Args:
        results: Corrected results. Videos and unreadable files are skipped.
        naming: The naming scheme of the sidecars.
        stop_event: Ends the export after the current image.
        on_progress: Called with the completed and the total number of images.
    """
    from agecam.sinks.xmp.sidecars import SidecarSink  # deferred: lxml would slow startup

    image_results = [(file, result) for file, result in results if not (file.video or result.error)]
    sink = SidecarSink(naming)
    sentences = []
    for index, (file, result) in enumerate(image_results):
        if stop_event.is_set():
            sentences.append("Stopped.")
            break
        on_progress(index, len(image_results))
        sink.write_sidecar(Path(result.source), file.orientation, result)

    sentences.append(f"Sidecars saved: {sink.saved_count:,}.")
    sentences.extend(sink.error_messages[:1])
    if len(sink.error_messages) > 1:
        sentences.append(f"The log lists {len(sink.error_messages) - 1:,} more errors.")
    return Notification(" ".join(sentences), is_error=bool(sink.error_messages))
