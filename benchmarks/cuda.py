"""Check CUDA's results against the CPU's, and time both beside InsightFace on the same GPU.

    python -m benchmarks.cuda [--images DIRECTORY] [--scrfd FILE --genderage FILE]

InsightFace is timed if its package is installed and its two ONNX files are given. All times
exclude decoding. The exit code is 1 if a model's results differ between the devices.
"""

import argparse
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np

import agecam
from agecam.inference import cuda, registry
from agecam.inference.session import create_session

DEMO_PATH = Path(agecam.__file__).parent / "assets" / "demo.mp4"
FRAME_COUNT = 150
FPS = 30
COMPARED_FRAME_COUNT = 5
MAX_CENTER_DISTANCE = 0.03  # In face sizes.
MAX_PROBABILITY_DIFFERENCE = 0.05
MAX_AGE_DIFFERENCE_YEARS = 2

FrameFunction = Callable[[agecam.Frame], object]


def make_video_frames() -> list[agecam.Frame]:
    """Return a 1080p clip that shows the demo's two faces four times, panning sideways."""
    _, demo_image = cv2.VideoCapture(str(DEMO_PATH)).read()
    image = cv2.resize(np.tile(demo_image, (2, 2, 1)), (1920, 1080))
    frames = []
    for index in range(FRAME_COUNT):
        offset_x = round(40 * np.sin(index / 20))
        frames.append(agecam.Frame(np.roll(image, offset_x, axis=1), index, index / FPS))
    return frames


def read_still_frames(directory: Path) -> list[agecam.Frame]:
    """Return the JPEG images in and below `directory`."""
    paths = sorted(directory.rglob("*.jpg"))
    return [agecam.Frame(np.asarray(cv2.imread(str(path)))) for path in paths]


def is_same_face(actual: agecam.Face, expected: agecam.Face) -> bool:
    """Return whether two faces have the same box and label, within the tolerances."""
    return (
        actual.box.compute_distance(expected.box) <= MAX_CENTER_DISTANCE
        and abs(actual.p_female - expected.p_female) <= MAX_PROBABILITY_DIFFERENCE
        and abs(actual.age - expected.age) <= MAX_AGE_DIFFERENCE_YEARS
    )


def count_mismatched_frames(model: str, frames: Sequence[agecam.Frame]) -> int:
    """Return the number of frames whose faces differ between CUDA and the CPU."""
    cuda_pipeline = agecam.Pipeline(model, "cuda", every_frame=True)
    cpu_pipeline = agecam.Pipeline(model, "cpu", every_frame=True)
    mismatch_count = 0
    for frame in frames:
        actual_faces = cuda_pipeline.process(frame).faces
        expected_faces = cpu_pipeline.process(frame).faces
        is_match = len(actual_faces) == len(expected_faces) and all(
            any(is_same_face(actual, expected) for actual in actual_faces)
            for expected in expected_faces
        )
        mismatch_count += not is_match
    if cuda_pipeline.device != "cuda":
        sys.exit(f"{model}: {cuda_pipeline.cuda_unavailable_reason}")
    return mismatch_count


def measure_latencies_ms(process: FrameFunction, frames: Sequence[agecam.Frame]) -> np.ndarray:
    """Return the time that `process` takes for each frame."""
    latencies_ms = []
    for frame in frames:
        start_time = time.perf_counter()
        process(frame)
        latencies_ms.append(1000 * (time.perf_counter() - start_time))
    return np.array(latencies_ms)


def load_insightface(scrfd_path: Path, genderage_path: Path) -> FrameFunction:
    """Return InsightFace's detector and classifier on CUDA, with their default options."""
    from insightface.app.common import Face
    from insightface.model_zoo.attribute import Attribute
    from insightface.model_zoo.scrfd import SCRFD

    providers = [cuda.PROVIDER]
    detector = SCRFD(str(scrfd_path), create_session(scrfd_path, providers=providers))
    classifier = Attribute(str(genderage_path), create_session(genderage_path, providers=providers))

    def process_frame(frame: agecam.Frame) -> object:
        detections, _ = detector.detect(frame.pixels, input_size=(640, 640))
        return [classifier.get(frame.pixels, Face(bbox=row[:4])) for row in detections]

    return process_frame


def print_timings(programs: dict[str, FrameFunction], frames: Sequence[agecam.Frame]) -> None:
    """Print each program's latency in a second pass, and its longest stall in the first."""
    for name, process in programs.items():
        first_pass_ms = measure_latencies_ms(process, frames)
        latencies_ms = measure_latencies_ms(process, frames)
        print(
            f"  {name:28} mean {latencies_ms.mean():6.2f} ms, "
            f"p99 {np.percentile(latencies_ms, 99):6.2f} ms, "
            f"first pass max {first_pass_ms.max():.0f} ms"
        )


def main() -> int:
    """Run the checks and timings, and return the exit code."""
    parser = argparse.ArgumentParser(description="Check and time the CUDA path.")
    parser.add_argument("--images", type=Path, help="a directory of JPEG photos to add")
    parser.add_argument("--scrfd", type=Path, help="InsightFace's detector")
    parser.add_argument("--genderage", type=Path, help="InsightFace's classifier")
    arguments = parser.parse_args()

    try:
        programs: dict[str, FrameFunction] = {
            "agecam, CUDA": agecam.Pipeline(device="cuda").process,
            "agecam, CUDA, every frame": agecam.Pipeline(device="cuda", every_frame=True).process,
            "agecam, CPU, one thread": agecam.Pipeline(device="cpu").process,
        }
    except agecam.DeviceError as error:
        sys.exit(str(error))
    if arguments.scrfd and arguments.genderage:
        programs["InsightFace, CUDA"] = load_insightface(arguments.scrfd, arguments.genderage)

    cv2.setNumThreads(1)  # As the command line does.
    video_frames = make_video_frames()
    still_frames = read_still_frames(arguments.images) if arguments.images else []
    print("1080p video with 8 faces:")
    print_timings(programs, video_frames)
    if still_frames:
        print(f"{len(still_frames)} photos:")
        del programs["agecam, CUDA, every frame"]
        print_timings(programs, still_frames)

    exit_code = 0
    frames = video_frames[:COMPARED_FRAME_COUNT] + still_frames[:COMPARED_FRAME_COUNT]
    for model in registry.list_model_paths():
        mismatch_count = count_mismatched_frames(model, frames)
        print(f"{model}: CUDA differs from the CPU in {mismatch_count} of {len(frames)} frames")
        exit_code |= mismatch_count > 0
    return exit_code


if __name__ == "__main__":
    sys.exit(main())
