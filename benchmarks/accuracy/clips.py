"""Encode the synthetic scenes as video files, each with its ground truth in a JSON file."""

import itertools
import json
from collections.abc import Iterable, Sequence
from pathlib import Path

import av
import numpy as np

from agecam.detection.detector import FaceDetector
from agecam.inference.runtime import InferenceRuntime
from benchmarks.accuracy import scenes, sprites
from training.data.scenes import AnnotatedScene

_PORTRAIT_COUNT = 30
_MAX_BACKGROUND_FACE_WIDTH = 80
_ENCODER_OPTIONS = {"preset": "ultrafast", "crf": "24"}


def render_clips(
    directory: Path,
    seeds: range,
    speaker_directory: Path,
    portrait_directory: Path,
    photos: Sequence[AnnotatedScene],
) -> dict[str, list[Path]]:
    """Render one clip per scene type and seed, unless it exists, and return the paths by type.

    Args:
        directory: Where the clips are stored.
        seeds: Each selects its own portraits, so that no single face can move a row.
        speaker_directory: GRID corpus clips.
        portrait_directory: JPEG photos of single people.
        photos: Candidates for backgrounds. Each shot draws its own.
    """
    clip_paths = {
        name: [directory / f"{name}-{seed}.ts" for seed in seeds] for name in scenes.SCENE_CONFIGS
    }
    if all(get_truth_path(path).exists() for paths in clip_paths.values() for path in paths):
        return clip_paths
    directory.mkdir(parents=True, exist_ok=True)
    detector = FaceDetector(InferenceRuntime("cpu"))
    speaker_paths = sorted(speaker_directory.glob("*.mpg"))
    speakers = [sprites.load_speaker_sprite(path, detector) for path in speaker_paths]
    photos = list(filter(_is_usable_background, photos))

    for seed_index, seed in enumerate(seeds):
        people = speakers + _load_portraits(portrait_directory, detector, seed)
        for scene_index, (name, config) in enumerate(scenes.SCENE_CONFIGS.items()):
            path = clip_paths[name][seed_index]
            if get_truth_path(path).exists():
                continue
            rng = np.random.default_rng((scene_index, seed))
            backgrounds = [
                sprites.load_background(photos[index], scenes.BACKGROUND_WH)
                for index in rng.permutation(len(photos))[: config.shot_count]
            ]
            _write_clip(path, scenes.render_frames(config, people, backgrounds, rng), config.fps)
    return clip_paths


def get_truth_path(clip_path: Path) -> Path:
    """Return the file that lists the `GroundTruth` of each frame."""
    return clip_path.with_suffix(".json")


def _is_usable_background(photo: AnnotatedScene) -> bool:
    """Accept a photo with one small face, which is painted out."""
    widths = photo.boxes_xyxy[:, 2] - photo.boxes_xyxy[:, 0]
    return len(widths) == 1 and bool(widths[0] < _MAX_BACKGROUND_FACE_WIDTH)


def _load_portraits(directory: Path, detector: FaceDetector, seed: int) -> list[sprites.Sprite]:
    paths = sorted(directory.rglob("*.jpg"))
    order = np.random.default_rng(seed).permutation(len(paths))
    portraits = (sprites.load_portrait_sprite(paths[index], detector) for index in order)
    return list(itertools.islice(filter(None, portraits), _PORTRAIT_COUNT))


def _write_clip(
    path: Path, frames: Iterable[tuple[np.ndarray, list[scenes.GroundTruth]]], fps: int
) -> None:
    """Write MPEG-TS, whose segments may differ in resolution."""
    truths: list[list[scenes.GroundTruth]] = []
    with path.open("wb") as file:
        for shape, segment in itertools.groupby(frames, lambda frame: frame[0].shape):
            with av.open(file, "w", "mpegts") as container:
                stream = container.add_stream("h264", fps, _ENCODER_OPTIONS)
                stream.codec_context.height, stream.codec_context.width = shape[:2]
                for image, faces in segment:
                    frame = av.VideoFrame.from_ndarray(image, "bgr24")
                    frame.pts = len(truths)
                    container.mux(stream.encode(frame))
                    truths.append(faces)
                container.mux(stream.encode())
    get_truth_path(path).write_text(json.dumps(truths))
