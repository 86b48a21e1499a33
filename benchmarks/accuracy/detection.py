"""Recall by face size, false positives and blur coverage, on photos with every face annotated."""

import json
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

import agecam
from agecam.annotators.blur import apply_blur
from agecam.utils.images import read_image
from benchmarks.accuracy.baselines import Detections
from training.crop_network.data import is_validation_file
from training.data.scenes import AnnotatedScene

_MIN_FACE_WIDTHS = (12, 16, 32, 64)
DETECTION_HEADINGS = [*(f"{width} px or more" for width in _MIN_FACE_WIDTHS), "False positives"]
BLUR_HEADINGS = ["Faces hidden", "Background kept", "Kept beyond the heads"]

_MIN_BLURRED_FACE_WIDTH = 16
# A face is hidden if this fraction of the central half of its box is changed.
_MIN_HIDDEN_FRACTION = 0.9


def select_split(scenes: Sequence[AnnotatedScene], is_tuning: bool) -> list[AnnotatedScene]:
    """Return the half of `scenes` for tuning or for reporting, by a hash of the file name."""
    return [scene for scene in scenes if _is_tuning_file(scene.path) == is_tuning]


def read_listed_scenes(json_path: Path) -> list[AnnotatedScene]:
    """Read a JSON object that maps the images in its directory to lists of xyxy boxes."""
    boxes_by_name = json.loads(json_path.read_text("utf-8"))
    return [
        AnnotatedScene(json_path.with_name(name), np.array(boxes), ())
        for name, boxes in boxes_by_name.items()
    ]


def write_faded_copies(scenes: Sequence[AnnotatedScene], directory: Path) -> list[AnnotatedScene]:
    """Write each photo as an old print: gray, low in contrast, soft and grainy."""
    directory.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    copies = []
    for scene in scenes:
        gray = np.asarray(cv2.imread(str(scene.path), cv2.IMREAD_GRAYSCALE), np.float32)
        faded = cv2.GaussianBlur(51 + 0.65 * gray, (0, 0), 0.7)
        grainy = faded + 8 * rng.standard_normal(gray.shape, np.float32)
        path = directory / scene.path.name
        cv2.imwrite(str(path), grainy.clip(0, 255).astype(np.uint8))
        copies.append(replace(scene, path=path))
    return copies


def list_held_out_dogs(directory: Path, is_tuning: bool) -> list[Path]:
    """Return half of the dog photos of Oxford-IIIT Pet that the crop network has not seen."""
    # In this dataset, the names of cat photos are capitalized.
    paths = [path for path in sorted(directory.glob("*.jpg")) if path.name[0].islower()]
    return [
        path for path in filter(is_validation_file, paths) if _is_tuning_file(path) == is_tuning
    ]


def score_detections(scenes: Sequence[AnnotatedScene], detections: Detections) -> list[str]:
    """Return the cells under `DETECTION_HEADINGS`.

    A face is detected if a box's center lies inside it. A box whose center lies in no face is a
    false positive.
    """
    is_detected = []
    false_positive_count = 0
    for scene in scenes:
        rows = np.array(detections.get((str(scene.path), 0), [])).reshape(-1, 1, 4)
        centers = rows[..., 1:3]
        is_between = (scene.boxes_xyxy[:, :2] <= centers) & (centers <= scene.boxes_xyxy[:, 2:])
        is_inside = np.all(is_between, axis=2)
        is_detected.append(np.any(is_inside, axis=0))
        false_positive_count += int(np.count_nonzero(~np.any(is_inside, axis=1)))
    widths = np.concatenate([scene.boxes_xyxy[:, 2] - scene.boxes_xyxy[:, 0] for scene in scenes])
    recalls = [np.concatenate(is_detected)[widths >= width].mean() for width in _MIN_FACE_WIDTHS]
    return [*(f"{recall:.1%}" for recall in recalls), str(false_positive_count)]


def score_blur(scenes: Sequence[AnnotatedScene]) -> list[str]:
    """Return the cells under `BLUR_HEADINGS`.

    The background is everything outside the boxes. "Beyond the heads" is everything outside boxes
    of twice the width and height.
    """
    pipeline = agecam.Pipeline("tiny", for_blurring=True)
    rng = np.random.default_rng(0)
    is_hidden = []
    kept_fractions = []
    for scene in scenes:
        frame = read_image(scene.path)
        # Blurring changes every pixel of noise that it touches.
        noise = rng.integers(0, 256, frame.pixels.shape, np.uint8)
        blurred = apply_blur(noise, pipeline.process(frame).blur_regions)
        is_changed = np.asarray((blurred != noise).any(axis=2))
        is_background = np.ones_like(is_changed)
        is_beyond_heads = np.ones_like(is_changed)
        for xyxy in scene.boxes_xyxy.clip(0).astype(int).tolist():
            is_background[_slice_box(xyxy, 0)] = False
            is_beyond_heads[_slice_box(xyxy, 2)] = False
            center = is_changed[_slice_box(xyxy, -1)]
            if xyxy[2] - xyxy[0] >= _MIN_BLURRED_FACE_WIDTH and center.size:
                is_hidden.append(center.mean() > _MIN_HIDDEN_FRACTION)
        masks = (is_background, is_beyond_heads)
        kept_fractions.append([1 - is_changed[mask].sum() / max(mask.sum(), 1) for mask in masks])
    return [f"{value:.1%}" for value in (np.mean(is_hidden), *np.mean(kept_fractions, axis=0))]


def _is_tuning_file(path: Path) -> bool:
    return zlib.crc32(path.name.encode()) % 2 == 0


def _slice_box(xyxy: Sequence[int], margin_quarters: int) -> tuple[slice, slice]:
    """Return the rows and columns of a box, grown on each side by quarters of its size."""
    left, top, right, bottom = xyxy
    margin_x = margin_quarters * ((right - left) // 4)
    margin_y = margin_quarters * ((bottom - top) // 4)
    rows = slice(max(top - margin_y, 0), bottom + margin_y)
    return rows, slice(max(left - margin_x, 0), right + margin_x)
