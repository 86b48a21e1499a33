"""Measure the window's responsiveness on a collection of 50,000 faces.

    python benchmarks/measure_collection.py

One 9-megapixel image is analyzed. Its result is cached, with random labels, for 25,000 hard links
to it. The images, settings, cache and corrections are all in a temporary directory.
"""

import os
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import platformdirs
import psutil
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

import agecam
from agecam.classification.prediction import classify_gender
from agecam.collection.cache import ResultCache
from agecam.collection.content_hash import ImageHashes
from agecam.collection.entries import AnalyzedFile
from agecam.collection.file_signature import get_file_signature
from agecam.collection.query import SORT_KEYS, STATUS_FILTERS, Query
from agecam.core.types import Face
from agecam.gui.application import open_window
from agecam.gui.collection.page import CollectionPage
from agecam.gui.collection.scan import compute_scan_key
from agecam.runners.batch_config import BatchConfig
from agecam.sources.source import DEMO_PATH, Source

FACE_COUNT = 50_000
IMAGE_SIZE_WH = (4000, 2250)
POLL_INTERVAL_SECONDS = 0.005


def randomize_labels(face: Face) -> Face:
    """Return `face` with a random gender and age."""
    p_female = random.betavariate(0.2, 0.2)
    age = random.randint(10, 80)
    return replace(
        face,
        gender=classify_gender(p_female, gender_threshold=0.8),
        p_female=p_female,
        age=age,
        age_low=age - 8,
        age_high=age + random.randint(2, 20),
    )


def create_collection(directory: Path) -> None:
    """Fill `directory` with images, and the result cache with their results."""
    directory.mkdir()
    original_path = directory.with_name("original.jpg")
    _, image = cv2.VideoCapture(str(DEMO_PATH)).read()
    cv2.imwrite(str(original_path), cv2.resize(image, IMAGE_SIZE_WH))
    (result,) = agecam.analyze(original_path)
    scan_key = compute_scan_key(BatchConfig([Source.parse(directory)]))
    with closing(ResultCache(scan_key)) as cache:
        for index in range(FACE_COUNT // len(result.faces)):
            path = directory / f"{index:05}.jpg"
            os.link(original_path, path)
            faces = tuple(map(randomize_labels, result.faces))
            hashes = ImageHashes(f"{index:032x}", f"{index:032x}")
            file = AnalyzedFile(index, replace(result, source=str(path), faces=faces), hashes)
            cache.put_file(file, get_file_signature(path))


def process_events_until(condition: Callable[[], object]) -> float:
    """Run the event loop until `condition()` is truthy; return its longest stall in seconds."""
    max_stall = 0.0
    while True:
        start = time.perf_counter()
        QApplication.processEvents()
        is_done = condition()
        if not is_done:
            time.sleep(POLL_INTERVAL_SECONDS)
        max_stall = max(max_stall, time.perf_counter() - start)
        if is_done:
            return max_stall


def measure_actions(
    name: str,
    actions: Iterable[Callable[[], object]],
    is_complete: Callable[[], object] = lambda: True,
) -> None:
    """Print how long the actions take, including repaints, and how long they block the window."""
    elapsed_times = []
    cpu_times = []
    stalls = []
    for action in actions:
        start = time.perf_counter()
        cpu_start = time.process_time()
        action()
        stalls.append(time.perf_counter() - start)
        stalls.append(process_events_until(is_complete))
        elapsed_times.append(time.perf_counter() - start)
        cpu_times.append(time.process_time() - cpu_start)
        time.sleep(0.03)
    seconds = (
        statistics.median(elapsed_times),
        max(elapsed_times),
        statistics.median(cpu_times),
        max(stalls),
    )
    print(f"{name:30}", *(f"{1000 * value:10.0f}" for value in seconds))


def press_key(page: CollectionPage, key: Qt.Key, with_control: bool = False) -> None:
    """Send `key` to the visible view."""
    modifiers = Qt.KeyboardModifier
    modifier = modifiers.ControlModifier if with_control else modifiers.NoModifier
    QTest.keyClick(page.editor.browser.current_view, key, modifier)


def measure_view(page: CollectionPage, view_name: str) -> None:
    """Measure browsing and single corrections in the "Grid" or the "Table"."""
    editor = page.editor
    editor.filter_bar.table_button.setChecked(view_name == "Table")
    filters = [partial(editor.set_query, Query(status_filter=name)) for name in STATUS_FILTERS]
    sorts = [partial(editor.set_query, Query(sort_key=key)) for key in SORT_KEYS]
    jumps = [partial(editor.browser.select_row, index * 4999) for index in range(1, 10)]
    corrections = [partial(press_key, page, key) for key in (Qt.Key.Key_M, Qt.Key.Key_F)]
    measure_actions(f"{view_name}: filter", filters)
    measure_actions(f"{view_name}: sort", sorts)
    measure_actions(f"{view_name}: scroll", [partial(press_key, page, Qt.Key.Key_PageDown)] * 30)
    measure_actions(f"{view_name}: jump", jumps, lambda: editor.face_panel.preview.pixmap)
    measure_actions(f"{view_name}: correct one face", corrections * 10)


def measure_window(directory: Path) -> None:
    """Open `directory` in a window and print all measurements."""
    window = open_window()
    process_events_until(lambda: window.state.active_model)
    page = window.viewer.collection_page
    initial_rss = psutil.Process().memory_info().rss

    def is_idle() -> bool:
        return not page.is_busy and page.editor.library.summary.face_count == FACE_COUNT

    print(f"{'Milliseconds':30}", *(f"{name:>10}" for name in ("median", "max", "CPU", "stall")))
    measure_actions("Open from the cache", [partial(window.open_source, str(directory))], is_idle)
    window.state.show_panel("audience")
    measure_view(page, "Grid")
    measure_view(page, "Table")
    export = partial(page.export_table, directory.with_name("faces.csv"))
    measure_actions("Export the table", [export], lambda: window.state.banner)
    added_rss = psutil.Process().memory_info().rss - initial_rss
    measure_actions("Select all", [partial(press_key, page, Qt.Key.Key_A, with_control=True)])
    measure_actions("Correct all", [partial(press_key, page, Qt.Key.Key_U)], is_idle)
    measure_actions("Undo", [partial(press_key, page, Qt.Key.Key_Z, with_control=True)], is_idle)
    print(f"The collection adds {added_rss / 1e6:.0f} MB to {initial_rss / 1e6:.0f} MB.")
    window.close()
    window.join()


def main() -> None:
    """Run the benchmark."""
    random.seed(0)
    application = QApplication([])
    application.setStyle("Fusion")
    with tempfile.TemporaryDirectory() as temporary_directory:
        root = Path(temporary_directory)
        for category in ("config", "data", "cache"):
            setattr(platformdirs, f"user_{category}_path", lambda *_, **__: root)
        create_collection(root / "photos")
        measure_window(root / "photos")


if __name__ == "__main__":
    main()
