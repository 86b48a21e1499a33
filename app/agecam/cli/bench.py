"""The `agecam bench` command: throughput, latency and memory for each model and device."""

import argparse
import itertools
import json
import tempfile
import time
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import psutil
from tqdm import tqdm

from agecam.cli.arguments import parse_positive_int
from agecam.core.errors import SourceError
from agecam.inference import registry
from agecam.inference.runtime import InferenceRuntime
from agecam.runners.analyzer import Analyzer
from agecam.runners.options import AnalysisOptions
from agecam.sinks.face_table import FACE_COLUMNS, build_face_rows
from agecam.sinks.table_writer import TableWriter
from agecam.sources.source import Source
from agecam.sources.video import VideoReader
from agecam.utils.timing import STAGE_NAMES

_MEMORY_SAMPLE_INTERVAL_FRAMES = 25
_MIN_FRAME_COUNT = 2  # The first frame is excluded from the latency percentiles.


@dataclass(frozen=True)
class BenchmarkResult:
    """Measurements of one model on one device. The field names are the keys of `--json`.

    Attributes:
        fps: Throughput, including decoding and CSV output and excluding startup.
        median_ms: Median latency of the pipeline alone.
        p99_ms: 99th percentile of that latency.
        stage_ms: Mean time per frame in each pipeline stage.
        cpu_ms_per_frame: CPU time of all threads.
        peak_memory_mb: Highest sampled resident set size.
    """

    model: str
    device: str
    frames: int
    faces_per_frame: float
    fps: float
    median_ms: float
    p99_ms: float
    stage_ms: dict[str, float]
    cpu_ms_per_frame: float
    peak_memory_mb: int


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    parser.add_argument(
        "source",
        nargs="?",
        default="demo",
        metavar="SOURCE",
        help="a video or a directory of images (default: demo)",
    )
    parser.add_argument(
        "--model", action="append", metavar="ID", help="may be repeated (default: every model)"
    )
    parser.add_argument("--device", choices=("cpu", "cuda"), help="default: each available device")
    parser.add_argument(
        "--threads",
        type=parse_positive_int,
        metavar="N",
        help="cores to use (default: all, up to 8)",
    )
    parser.add_argument("--cropped", action="store_true", help="each image is one cropped face")
    parser.add_argument(
        "--every-frame", action="store_true", help="detect and classify on every frame"
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")


def run_command(arguments: argparse.Namespace) -> int:
    """Benchmark each requested model on each requested device, and return the exit code."""
    source = Source.parse(arguments.source)
    if source.may_be_live:
        arguments.fail("SOURCE must be a video or a directory: a live source sets its own rate")
    models = arguments.model or registry.list_model_paths()
    devices = [arguments.device] if arguments.device else sorted({"cpu", InferenceRuntime().device})

    results = []
    combinations = list(itertools.product(models, devices))
    for model, device in tqdm(combinations, unit="run", leave=False, disable=None):
        options = AnalysisOptions(
            model,
            device,
            arguments.threads,
            cropped=arguments.cropped,
            every_frame=arguments.every_frame,
        )
        results.append(run_benchmark(source, options))

    if arguments.json:
        print(json.dumps([asdict(result) for result in results], indent=2))
    else:
        print(_format_table(results))
    return 0


def run_benchmark(source: Source, options: AnalysisOptions) -> BenchmarkResult:
    """Analyze `source` into a temporary CSV file, and measure the run.

    Raises:
        SourceError: An input is unreadable, or there are fewer than two frames.
    """
    analyzer = Analyzer(options)
    files = list(source.iterate_files())
    with VideoReader(Source.parse("demo")) as demo:
        analyzer.pipeline.process(next(iter(demo)))  # Warmup.

    process = psutil.Process()
    total_stage_ms: Counter[str] = Counter()
    latencies_ms: list[float] = []
    face_count = 0
    peak_memory_bytes = 0
    with (
        tempfile.TemporaryDirectory() as directory,
        TableWriter(Path(directory, "rows.csv"), FACE_COLUMNS) as table,
    ):
        # Timing starts before the first frame, since the reader threads run ahead of the results.
        start_time = time.perf_counter()
        start_cpu_time = time.process_time()
        for _, result in analyzer.analyze_sources(files):
            if result.error:
                raise SourceError(f"{result.source}: {result.error}")
            if len(latencies_ms) % _MEMORY_SAMPLE_INTERVAL_FRAMES == 0:
                peak_memory_bytes = max(peak_memory_bytes, process.memory_info().rss)
            table.write_rows(build_face_rows(result))
            latencies_ms.append(sum(result.stage_ms.values()))
            total_stage_ms.update(result.stage_ms)
            face_count += len(result.faces)
        elapsed_seconds = time.perf_counter() - start_time
        cpu_seconds = time.process_time() - start_cpu_time

    frame_count = len(latencies_ms)
    if frame_count < _MIN_FRAME_COUNT:
        raise SourceError(
            f"{source.name} must have at least {_MIN_FRAME_COUNT} frames or images; "
            f"got {frame_count}."
        )
    median_ms, p99_ms = np.percentile(latencies_ms[1:], (50, 99)).round(2).tolist()
    return BenchmarkResult(
        model=analyzer.pipeline.model.id,
        device=analyzer.pipeline.device,
        frames=frame_count,
        faces_per_frame=round(face_count / frame_count, 2),
        fps=round(frame_count / elapsed_seconds, 1),
        median_ms=median_ms,
        p99_ms=p99_ms,
        stage_ms={stage: round(total_stage_ms[stage] / frame_count, 2) for stage in STAGE_NAMES},
        cpu_ms_per_frame=round(1000 * cpu_seconds / frame_count, 2),
        peak_memory_mb=round(peak_memory_bytes / 1e6),
    )


def _format_table(results: list[BenchmarkResult]) -> str:
    time_columns = ["median", "p99", *STAGE_NAMES, "CPU"]
    rows: list[list[object]] = [
        ["model", "device", "fps", *time_columns, "memory"],
        ["", "", "", *["ms"] * len(time_columns), "MB"],
    ]
    for result in results:
        times_ms = [
            result.median_ms,
            result.p99_ms,
            *result.stage_ms.values(),
            result.cpu_ms_per_frame,
        ]
        rows.append([result.model, result.device, result.fps, *times_ms, result.peak_memory_mb])
    return "\n".join(
        f"{name:16}" + "".join(f"{cell:>10}" for cell in cells) for name, *cells in rows
    )
