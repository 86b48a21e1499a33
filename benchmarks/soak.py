"""Check that memory, open files and threads do not grow during a long run.

Usage: python -m benchmarks.soak [FRAME_COUNT] [DISCONNECT_COUNT]

In the first phase, people repeatedly enter and leave. In the second, a loopback camera keeps
dropping its connection.
"""

import argparse
import gc
import itertools
import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import psutil

import agecam
from agecam.analytics.summary import VisitSummary
from agecam.analytics.visits import VISIT_COLUMNS, VisitCounter
from agecam.sinks.table_writer import TableWriter
from agecam.sources.source import Source
from agecam.sources.video import VideoReader
from benchmarks.loopback_camera import start_camera

FPS = 60
FRAME_SIZE_WH = (384, 216)
EMPTY_SECONDS = 4  # Long enough to end a visit.
FRAMES_PER_CONNECTION = 15
SAMPLE_COUNT = 5
MAX_MEMORY_GROWTH_MB = 20
# A sample may be taken during a reconnect, when a socket or a thread briefly exists twice.
MAX_HANDLE_GROWTH = 2


@dataclass(frozen=True)
class ResourceUsage:
    """The resources that this process holds at one moment."""

    memory_mb: float
    file_count: int
    thread_count: int


def measure_usage() -> ResourceUsage:
    """Collect garbage, and return the current usage."""
    gc.collect()
    process = psutil.Process()
    return ResourceUsage(process.memory_info().rss / 1e6, process.num_fds(), process.num_threads())


def simulate_visits() -> Iterator[agecam.Result]:
    """Yield results endlessly for a scene that has faces for two seconds, and then is empty."""
    images = []
    with VideoReader(Source.parse("demo")) as reader:
        for frame in itertools.islice(reader, FPS):
            images += [cv2.resize(frame.pixels, FRAME_SIZE_WH)] * 2
    images += [np.zeros_like(images[0])] * EMPTY_SECONDS * FPS
    pipeline = agecam.Pipeline()
    for index, image in enumerate(itertools.cycle(images)):
        yield pipeline.process(agecam.Frame(image, index, index / FPS))


def check_usage_is_stable(
    results: Iterable[agecam.Result], frame_count: int, log_writer: TableWriter
) -> bool:
    """Log the visits in `frame_count` results, and return whether resource usage stayed level."""
    counter = VisitCounter()
    summary = VisitSummary()
    samples = []
    for processed_count, result in enumerate(itertools.islice(results, frame_count), 1):
        ended_visits = [event.visit for event in counter.update(result) if event.kind == "left"]
        if ended_visits:
            log_writer.write_rows(visit.to_row() for visit in ended_visits)
            summary = summary.add_visits(ended_visits)
        if processed_count % (frame_count // SAMPLE_COUNT) == 0:
            usage = measure_usage()
            samples.append(usage)
            print(
                f"{processed_count:,} frames, {summary.visit_count:,} visits: "
                f"{usage.memory_mb:.0f} MB, {usage.file_count} files, {usage.thread_count} threads",
                flush=True,
            )
    first = samples[0]
    last = samples[-1]
    return (
        last.memory_mb - first.memory_mb <= MAX_MEMORY_GROWTH_MB
        and last.file_count - first.file_count <= MAX_HANDLE_GROWTH
        and last.thread_count - first.thread_count <= MAX_HANDLE_GROWTH
    )


def main() -> None:
    """Run both phases, and exit with an error if a resource grew."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frame_count", nargs="?", type=int, default=1_000_000)
    parser.add_argument("disconnect_count", nargs="?", type=int, default=100)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    with (
        tempfile.TemporaryDirectory() as directory,
        TableWriter(Path(directory, "visits.csv"), VISIT_COLUMNS) as log_writer,
    ):
        is_stable = check_usage_is_stable(simulate_visits(), arguments.frame_count, log_writer)
        results = agecam.analyze(start_camera("demo", FRAMES_PER_CONNECTION))
        frame_count = arguments.disconnect_count * FRAMES_PER_CONNECTION
        is_stable &= check_usage_is_stable(results, frame_count, log_writer)
    if not is_stable:
        sys.exit("Memory, open files or threads grew beyond their limits.")


if __name__ == "__main__":
    main()
