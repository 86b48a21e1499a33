"""A pack: one prepared dataset in one file.

It stores a compressed image around each face, so that it serves every crop size and is small
enough to copy to another machine.
"""

import glob
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from agecam.core.geometry import FaceBox
from agecam.utils.atomic import replace_atomically
from training.errors import DatasetError

MISSING_LABEL = -1
VALIDATION_PERCENT = 5

_FORMAT_VERSION = 3


@dataclass(frozen=True)
class PackedFace:
    """A JPEG or WebP image, with the face's box and (68, 2) landmarks in its pixels."""

    encoded_image: bytes
    box: FaceBox
    landmarks: np.ndarray


@dataclass(frozen=True)
class PackedDataset:
    """The images, geometry and labels of n faces.

    Attributes:
        encoded_images: uint8, the bytes of all images, concatenated.
        offsets: Shape (n + 1,), the bounds of each image in `encoded_images`.
        boxes: Shape (n, 4): center x, center y and size in pixels, and roll in radians.
        landmarks: float32 pixels, shape (n, 68, 2).
        female: int8, shape (n,): 1, 0 or `MISSING_LABEL`.
        age_ranges: int8, shape (n, 2): the lowest and highest age, or `MISSING_LABEL`.
        split_keys: Shape (n,), see `Sample.split_key`.
        folds: Shape (n,), the cross-validation folds.
        names: Shape (n,), the samples' names.
        groups: Shape (n,), the dataset's own demographic or occlusion classes.
    """

    encoded_images: np.ndarray
    offsets: np.ndarray
    boxes: np.ndarray
    landmarks: np.ndarray
    female: np.ndarray
    age_ranges: np.ndarray
    split_keys: np.ndarray
    folds: np.ndarray
    names: np.ndarray
    groups: np.ndarray

    def __len__(self) -> int:
        """Return the number of faces."""
        return len(self.names)

    @property
    def is_validation(self) -> np.ndarray:
        """A boolean mask of the validation split."""
        return np.asarray(self.split_keys % 100 < VALIDATION_PERCENT)

    @property
    def is_labeled(self) -> np.ndarray:
        """A boolean mask of the faces that have a gender or an age label."""
        return np.asarray((self.female != MISSING_LABEL) | (self.age_ranges[:, 0] != MISSING_LABEL))

    def decode_image(self, index: int) -> np.ndarray:
        """Return the uint8 BGR image of one face."""
        return np.asarray(cv2.imdecode(self._get_encoded_image(index), cv2.IMREAD_COLOR))

    def get_box(self, index: int) -> FaceBox:
        """Return the box of one face, in the pixels of its image."""
        return FaceBox(*self.boxes[index].tolist())

    def get_face(self, index: int) -> PackedFace:
        """Return the image and the geometry of one face."""
        encoded_image = self._get_encoded_image(index).tobytes()
        return PackedFace(encoded_image, self.get_box(index), self.landmarks[index])

    def compute_checksum(self) -> int:
        """Return a checksum that changes when a face is added, removed or re-encoded."""
        return zlib.crc32(self.split_keys.tobytes() + self.boxes.tobytes() + self.offsets.tobytes())

    def select_faces(self, mask: np.ndarray) -> Self:
        """Return a pack of the faces for which the boolean `mask` is set."""
        faces = [self.get_face(int(index)) for index in np.flatnonzero(mask)]
        label_names = ("female", "age_ranges", "split_keys", "folds", "names", "groups")
        labels = {name: getattr(self, name)[mask] for name in label_names}
        return replace(self, **stack_faces(faces), **labels)

    def save(self, work_directory: Path, name: str) -> None:
        """Write the pack to `work_directory`, replacing any pack of that name."""
        path = _get_pack_path(work_directory, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        with replace_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            np.savez(file, **arrays)

    @classmethod
    def load(cls, work_directory: Path, name: str) -> Self:
        """Read a pack.

        Raises:
            DatasetError: The pack is missing, or has the format of another release.
        """
        path = _get_pack_path(work_directory, name)
        if not path.is_file():
            state = "stale" if any(path.parent.glob(f"{glob.escape(name)}.*npz")) else "missing"
            raise DatasetError(
                f"The pack {name} is {state} in {path.parent}. "
                "Build it with `python -m training prepare`."
            )
        with np.load(path) as arrays:
            return cls(**arrays)

    def _get_encoded_image(self, index: int) -> np.ndarray:
        return self.encoded_images[self.offsets[index] : self.offsets[index + 1]]


def stack_faces(faces: Sequence[PackedFace]) -> dict[str, np.ndarray]:
    """Return the image and geometry fields of a `PackedDataset` that holds `faces`."""
    images = [face.encoded_image for face in faces]
    boxes = [(face.box.x, face.box.y, face.box.size, face.box.roll) for face in faces]
    return {
        "encoded_images": np.frombuffer(b"".join(images), np.uint8),
        "offsets": np.cumsum([0, *map(len, images)]),
        "boxes": np.array(boxes),
        "landmarks": np.array([face.landmarks for face in faces], np.float32),
    }


def _get_pack_path(work_directory: Path, name: str) -> Path:
    return work_directory / "packs" / f"{name}.v{_FORMAT_VERSION}.npz"
