"""Readers for whole-head datasets without gender or age labels, which a teacher labels."""

import itertools
import math
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from training.data.sample import Sample
from training.data.scenes import AnnotatedScene, read_mask_scenes, read_wider_scenes

_MIN_FACE_WIDTH = 32  # Pixels. On smaller faces the teacher is hardly better than the student.
_FRAMES_PER_VIDEO = 2  # More frames would repeat the same person in the same room.


def read_wider(root: Path) -> list[Sample]:
    """Read the faces of WIDER FACE's training split."""
    return _list_scene_faces(read_wider_scenes(root))


def read_masks(root: Path) -> list[Sample]:
    """Read the faces of Face Mask Detection."""
    return _list_scene_faces(read_mask_scenes(root))


def read_chalearn(root: Path) -> list[Sample]:
    """Read frames of First Impressions. A file name up to its first dot identifies the video."""
    frame_paths = sorted(root.rglob("*.jpg"), key=lambda path: path.name)
    samples = []
    for video, frames in itertools.groupby(frame_paths, lambda path: path.name.partition(".")[0]):
        paths = list(frames)
        stride = math.ceil(len(paths) / _FRAMES_PER_VIDEO)
        samples += [Sample(path.name, path, None, None, subject=video) for path in paths[::stride]]
    return samples


def read_helen(root: Path) -> list[Sample]:
    """Read HELEN and AFW, where each image has a `.pts` file with one face's landmarks."""
    samples = []
    for points_path in sorted(root.rglob("*.pts")):
        lines = points_path.read_text("utf-8").splitlines()
        rows = [line.split() for line in lines if line and line[0] in "-0123456789"]
        points = np.array(rows, float)
        box_xywh = _convert_to_square_box(np.concatenate([points.min(0), points.max(0)]))
        path = points_path.with_suffix(".jpg")
        photo_id = path.stem.partition("_")[0]
        samples.append(Sample(path.name, path, None, None, box_xywh=box_xywh, subject=photo_id))
    return samples


def _list_scene_faces(scenes: Iterable[AnnotatedScene]) -> list[Sample]:
    samples = []
    for scene in scenes:
        for index, box_xyxy in enumerate(scene.boxes_xyxy):
            left, top, right, bottom = box_xyxy
            if right - left >= _MIN_FACE_WIDTH and bottom > top:
                sample = Sample(
                    name=f"{scene.path.name}#{index}",
                    path=scene.path,
                    female=None,
                    age_range=None,
                    group=scene.class_names[index],
                    box_xywh=_convert_to_square_box(box_xyxy),
                    subject=scene.path.name,
                )
                samples.append(sample)
    return samples


def _convert_to_square_box(box_xyxy: np.ndarray) -> tuple[float, float, float, float]:
    """Return the xywh square with the same area and bottom edge, which is like the app's boxes."""
    left, top, right, bottom = box_xyxy.tolist()
    size = math.sqrt((right - left) * (bottom - top))
    return (left + right - size) / 2, bottom - size, size, size


UNLABELED_READERS: dict[str, Callable[[Path], list[Sample]]] = {
    "wider": read_wider,
    "masks": read_masks,
    "chalearn": read_chalearn,
    "helen": read_helen,
}
