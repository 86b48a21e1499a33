"""Print Markdown tables of detection and tracking accuracy."""

import argparse
import itertools
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from benchmarks.accuracy import baselines, detection
from benchmarks.accuracy.clips import render_clips
from benchmarks.accuracy.scenes import SCENE_CONFIGS
from benchmarks.accuracy.tracking import score_clips
from training.data.scenes import AnnotatedScene, read_mask_scenes, read_wider_scenes

Programs = dict[str, Callable[[Sequence[Path]], baselines.Detections]]

_FIRST_TUNING_SEED = 0
_FIRST_REPORTING_SEED = 100


def parse_arguments() -> argparse.Namespace:
    """Parse the command line."""
    parser = argparse.ArgumentParser("python -m benchmarks.accuracy", description=__doc__)
    add = parser.add_argument
    add("--wider", type=Path, required=True, help="WIDER FACE train, with Pascal VOC boxes")
    add("--masks", type=Path, help="directory of the face mask dataset")
    add("--listed", type=Path, help="JSON boxes of further photos, also scored as faded prints")
    add("--pets", type=Path, help="images directory of Oxford-IIIT Pet")
    add("--speakers", type=Path, help="GRID corpus clips; tracking is scored only with these")
    add("--portraits", type=Path, help="photos of single people; defaults to --wider")
    add("--only", choices=("detection", "tracking"))
    add("--tuning", action="store_true", help="use the photos and seeds reserved for tuning")
    add("--every", type=int, default=1, metavar="N", help="score only every Nth WIDER photo")
    add("--seeds", type=int, default=8, metavar="N", help="clips per scene type")
    add("--blur", action="store_true", help="also score blur coverage")
    add("--release", metavar="PYTHON", help="also score the agecam of this interpreter")
    add("--insightface", type=Path, metavar="SCRFD", help="also score this detector")
    add("--bytetrack", action="store_true", help="also score ByteTrack")
    add("--work", type=Path, default=Path("work"), help="directory for the synthetic clips")
    return parser.parse_args()


def print_header(headings: Sequence[str]) -> None:
    """Start a Markdown table."""
    print()
    print_row(headings)
    print("|---" * len(headings) + "|")


def print_row(cells: Sequence[str]) -> None:
    """Print one row of a Markdown table."""
    print(f"| {' | '.join(cells)} |", flush=True)


def report_detection(
    arguments: argparse.Namespace, programs: Programs, wider_scenes: Sequence[AnnotatedScene]
) -> None:
    """Print the detection table and, if requested, the blur table."""
    wider_split = detection.select_split(wider_scenes, arguments.tuning)
    datasets = {"WIDER train": wider_split[:: arguments.every]}
    if arguments.masks:
        mask_scenes = read_mask_scenes(arguments.masks)
        datasets["Real masks"] = detection.select_split(mask_scenes, arguments.tuning)
    if arguments.listed:
        datasets["Listed"] = detection.read_listed_scenes(arguments.listed)
        faded_scenes = detection.write_faded_copies(datasets["Listed"], arguments.work / "faded")
        datasets["Listed, faded"] = faded_scenes
    if arguments.insightface:
        run_insightface = partial(baselines.run_insightface, arguments.insightface)
        programs = {**programs, "InsightFace": run_insightface}

    print_header(["Photos", "Program", *detection.DETECTION_HEADINGS])
    for title, scenes in datasets.items():
        for name, run_program in programs.items():
            detections = run_program([scene.path for scene in scenes])
            cells = detection.score_detections(scenes, detections)
            print_row([f"{title}, {len(scenes)}", name, *cells])
    if arguments.pets:
        dog_paths = detection.list_held_out_dogs(arguments.pets, arguments.tuning)
        print_header(["Program", f"Dog photos with a face, of {len(dog_paths)}"])
        for name, run_program in programs.items():
            print_row([name, str(len(run_program(dog_paths)))])
    if arguments.blur:
        print_header(["Photos", *detection.BLUR_HEADINGS])
        for title, scenes in datasets.items():
            print_row([title, *detection.score_blur(scenes)])


def report_tracking(
    arguments: argparse.Namespace, programs: Programs, wider_scenes: Sequence[AnnotatedScene]
) -> None:
    """Print recall, IDF1 and visits per true appearance, for each scene type and program."""
    first_seed = _FIRST_TUNING_SEED if arguments.tuning else _FIRST_REPORTING_SEED
    clip_paths = render_clips(
        arguments.work / "clips",
        range(first_seed, first_seed + arguments.seeds),
        arguments.speakers,
        arguments.portraits or arguments.wider,
        wider_scenes,
    )
    if arguments.bytetrack:
        programs = {**programs, "ByteTrack": baselines.run_bytetrack}
    all_paths = list(itertools.chain.from_iterable(clip_paths.values()))
    outputs = [run_program(all_paths) for run_program in programs.values()]

    print_header(["Scene", "True visits", *programs])
    for name, paths in clip_paths.items():
        scores = [score_clips(paths, output, SCENE_CONFIGS[name].fps) for output in outputs]
        cells = [score.format_cell() for score in scores]
        print_row([name, str(scores[0].appearance_count), *cells])


def main() -> None:
    """Run the benchmarks that the command line selects."""
    arguments = parse_arguments()
    programs: Programs = {"agecam": partial(baselines.run_agecam, sys.executable)}
    if arguments.release:
        programs["Release"] = partial(baselines.run_agecam, arguments.release)
    wider_scenes = read_wider_scenes(arguments.wider)
    if arguments.only != "tracking":
        report_detection(arguments, programs, wider_scenes)
    if arguments.only != "detection" and arguments.speakers:
        report_tracking(arguments, programs, wider_scenes)


if __name__ == "__main__":
    main()
