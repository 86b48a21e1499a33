"""Measure the CPU cost of `--serve` with 0, 1 and 10 viewers of a 720p camera at 30 FPS.

Usage: python -m benchmarks.measure_viewers [VIDEO] [--seconds N]

It fails if ten viewers cost a tenth of a core more than one viewer does.
"""

import argparse
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.request import urlopen

import psutil

from benchmarks.loopback_camera import start_camera

VIEWER_COUNTS = (0, 1, 10)
MAX_EXTRA_CORES = 0.1
WARMUP_SECONDS = 3


def count_stream_frames(stream_url: str, seconds: float) -> int:
    """Watch an MJPEG stream for `seconds`, and return the number of frames received."""
    deadline = time.monotonic() + seconds
    frame_count = 0
    with urlopen(stream_url) as response:
        while time.monotonic() < deadline:
            line = response.readline()
            if line.startswith(b"Content-Length"):
                response.readline()
                response.read(int(line.split()[1]))
                frame_count += 1
    return frame_count


def measure_load(
    process: psutil.Process, stream_url: str, viewer_count: int, seconds: float
) -> tuple[float, float]:
    """Return the cores that `process` uses, and the frame rate of the slowest viewer."""
    with ThreadPoolExecutor(max(viewer_count, 1)) as executor:
        viewers = [
            executor.submit(count_stream_frames, stream_url, seconds) for _ in range(viewer_count)
        ]
        core_count = process.cpu_percent(seconds) / 100
        min_frame_count = min((viewer.result() for viewer in viewers), default=0)
    return core_count, min_frame_count / seconds


def main() -> None:
    """Run the benchmark, and print a line for each number of viewers."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", nargs="?", default="demo")
    parser.add_argument("--seconds", type=float, default=20, help="duration of each measurement")
    arguments = parser.parse_args()

    camera_url = start_camera(arguments.video)
    command = [sys.executable, "-m", "agecam", "analyze", camera_url, "--events", "--serve", "0"]
    core_counts = {}
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            assert process.stderr is not None
            url = next(line for line in process.stderr if "Serving on" in line).split()[-1]
            time.sleep(WARMUP_SECONDS)
            for viewer_count in VIEWER_COUNTS:
                core_count, fps = measure_load(
                    psutil.Process(process.pid),
                    f"{url}stream.mjpg",
                    viewer_count,
                    arguments.seconds,
                )
                core_counts[viewer_count] = core_count
                print(f"{viewer_count:2} viewers: {core_count:.3f} cores, slowest at {fps:.1f} FPS")
        finally:
            process.terminate()

    extra_cores = core_counts[10] - core_counts[1]
    print(f"Ten viewers cost {extra_cores:.3f} cores more than one.")
    if extra_cores >= MAX_EXTRA_CORES:
        sys.exit(f"Expected less than {MAX_EXTRA_CORES}.")


if __name__ == "__main__":
    main()
