"""Datasets of whole photos with a box around every face, in Pascal VOC files."""

from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from training.data.sample import find_path

_CORNER_TAGS = ("xmin", "ymin", "xmax", "ymax")


@dataclass(frozen=True)
class AnnotatedScene:
    """A photo and its n faces.

    Attributes:
        path: The image file.
        boxes_xyxy: Pixels, shape (n, 4).
        class_names: Each box's class, such as "with_mask".
    """

    path: Path
    boxes_xyxy: np.ndarray
    class_names: tuple[str, ...]


def read_wider_scenes(root: Path) -> list[AnnotatedScene]:
    """Read WIDER FACE from `WIDER_train/` and `WIDER_train_annotations/` under `root`."""
    annotation_directory = find_path(root, "WIDER_train_annotations")
    image_paths = sorted(find_path(root, "WIDER_train").rglob("*.jpg"))
    return [_read_scene(path, annotation_directory) for path in image_paths]


def read_mask_scenes(root: Path) -> list[AnnotatedScene]:
    """Read Face Mask Detection from `images/`, and `xml/` or `annotations/`, under `root`."""
    annotation_directory = find_path(root, "xml", "annotations")
    image_paths = sorted(find_path(root, "images").glob("*.png"))
    return [_read_scene(path, annotation_directory) for path in image_paths]


def _read_scene(image_path: Path, annotation_directory: Path) -> AnnotatedScene:
    faces = ElementTree.parse(annotation_directory / f"{image_path.stem}.xml").findall("object")
    corners = [float(face.findtext(f"bndbox/{tag}", "")) for face in faces for tag in _CORNER_TAGS]
    class_names = tuple(face.findtext("name", "") for face in faces)
    return AnnotatedScene(image_path, np.array(corners).reshape(-1, 4), class_names)
