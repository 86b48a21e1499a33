"""Time agecam and a peer alternately on the same clips, and print the ratio of their frame rates.

    python -m benchmarks.compare_throughput PEER_PYTHON PEER_SCRIPT CLIP... [--peer openvino]

The peer's script must accept `PEER clip FILE`, and print JSON with `fps` and `faces_per_frame`.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import av

import agecam

# Two boxes agree if their centers are at most this many face sizes apart.
_MAX_AGREEMENT_DISTANCE = 0.15


def measure_decoding_fps(clip_path: str) -> float:
    """Return the frame rate of multithreaded decoding alone, which bounds any pipeline's."""
    with av.open(clip_path) as container:
        stream = container.streams.video[0]
        stream.codec_context.thread_type = "AUTO"
        frames = container.decode(stream)
        next(frames)
        start_time = time.perf_counter()
        frame_count = sum(1 for _ in frames)
        return frame_count / (time.perf_counter() - start_time)


def measure_agreement(clip_path: str) -> float:
    """Return the fraction of the faces of `every_frame=True` that the default also reports."""
    default_results = agecam.analyze(clip_path)
    reference_results = agecam.analyze(clip_path, every_frame=True)
    is_matched = []
    for result, reference in zip(default_results, reference_results, strict=True):
        for expected in reference.faces:
            distances = (expected.box.compute_distance(face.box) for face in result.faces)
            is_matched.append(any(distance <= _MAX_AGREEMENT_DISTANCE for distance in distances))
    return statistics.fmean(is_matched or [True])


def summarize_runs(runs: Sequence[dict[str, float]]) -> tuple[float, str]:
    """Return the median frame rate, and a table cell that adds the faces per frame."""
    fps = statistics.median(run["fps"] for run in runs)
    return fps, f"{fps:.0f} ({runs[0]['faces_per_frame']:.1f})"


def compare_clip(clip_path: str, arguments: argparse.Namespace) -> list[str]:
    """Return one row of the table."""
    peer_command = [arguments.python, arguments.script, arguments.peer, "clip", clip_path]
    options = ["--model", "mga-mobile", "--device", "cpu", "--json"]
    if arguments.every_frame:
        options.append("--every-frame")
    agecam_command = [sys.executable, "-m", "agecam", "bench", clip_path, *options]
    peer_runs = []
    agecam_runs = []
    for _ in range(arguments.rounds):
        peer_runs.append(json.loads(subprocess.check_output(peer_command)))
        agecam_runs.append(json.loads(subprocess.check_output(agecam_command))[0])
    peer_fps, peer_cell = summarize_runs(peer_runs)
    agecam_fps, agecam_cell = summarize_runs(agecam_runs)
    cells = [
        Path(clip_path).name,
        f"{measure_decoding_fps(clip_path):.0f}",
        peer_cell,
        agecam_cell,
        f"{agecam_fps / peer_fps:.2f}",
        f"{statistics.median(run['p99_ms'] for run in agecam_runs):.0f}",
    ]
    if arguments.agreement:
        cells.append(f"{measure_agreement(clip_path):.1%}")
    return cells


def main() -> None:
    """Print one row per clip."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="interpreter of the peer's environment")
    parser.add_argument("script", help="the peer's script")
    parser.add_argument("clips", nargs="+")
    parser.add_argument("--peer", default="openvino", help="first argument of the script")
    parser.add_argument("--rounds", type=int, default=5, help="runs per clip and program")
    parser.add_argument("--every-frame", action="store_true", help="pass this flag to agecam")
    parser.add_argument("--agreement", action="store_true", help="also compare with --every-frame")
    arguments = parser.parse_args()

    headings = ["Clip", "Decoding", f"{arguments.peer} (faces)", "agecam (faces)"]
    headings += ["Ratio", "p99, ms"]
    if arguments.agreement:
        headings.append("Agreement")
    print(f"| {' | '.join(headings)} |")
    for clip_path in arguments.clips:
        print(f"| {' | '.join(compare_clip(clip_path, arguments))} |", flush=True)


if __name__ == "__main__":
    main()
