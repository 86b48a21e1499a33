"""Crop packed faces with the app's own code, as batches of tensors."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from agecam.classification.landmarks import FLIP_INDICES
from agecam.core.transforms import FACE_CROP_SCALE, crop_face, project_points_to_crop
from agecam.inference import siglip
from training.config import Recipe
from training.data.packed_dataset import PackedDataset

_FACES_PER_TASK = 32


@dataclass(frozen=True)
class CropSpec:
    """The geometry of a network's input.

    Attributes:
        size: The side in pixels.
        scale: The side in face sizes.
        fits_image: Whether the scale shrinks to the image's extent, as in `crop_head`.
        margin: A factor by which both the size and the scale are enlarged.
    """

    size: int
    scale: float
    fits_image: bool = False
    margin: float = 1.0

    @property
    def padded_size(self) -> int:
        """The side in pixels, including the margin."""
        return round(self.size * self.margin)

    def add_margin(self, margin: float) -> Self:
        """Return a copy with about this margin, rounded to whole pixels."""
        return replace(self, margin=round(self.size * margin) / self.size)


HEAD_CROP = CropSpec(siglip.INPUT_SIZE, 2.2, fits_image=True)


class CropBatch(NamedTuple):
    """The crops of n faces.

    Attributes:
        images: uint8 BGR, shape (n, size, size, 3).
        landmarks: float32 crop pixels, shape (n, 68, 2).
        crop_to_image: Shape (n, 2, 3), affine matrices from the crop to the source image. Both
            have coordinates from -1 to 1.
    """

    images: Tensor
    landmarks: Tensor
    crop_to_image: Tensor

    def move_to(self, device: torch.device) -> "CropBatch":
        """Return the batch on `device`."""
        return CropBatch(*(tensor.to(device) for tensor in self))


def get_input_spec(recipe: Recipe) -> CropSpec:
    """Return the geometry of the input on which the recipe's network is trained."""
    return HEAD_CROP if recipe.is_large else CropSpec(recipe.crop_size, recipe.crop_scale)


def crop_faces(
    faces: Sequence[tuple[PackedDataset, int]], spec: CropSpec, worker_count: int | None = None
) -> CropBatch:
    """Decode and crop faces in parallel.

    Args:
        faces: Each face's pack, and its index in that pack.
        spec: The geometry of the crops.
        worker_count: The number of threads. The default is PyTorch's thread count.
    """
    size = spec.padded_size
    images = np.empty((len(faces), size, size, 3), np.uint8)
    landmarks = np.empty((len(faces), len(FLIP_INDICES), 2), np.float32)
    crop_to_image = np.empty((len(faces), 2, 3), np.float32)
    normalized_to_crop = np.array([[size / 2, 0, size / 2], [0, size / 2, size / 2], [0, 0, 1]])

    def crop_chunk(first_row: int) -> None:
        for row in range(first_row, min(first_row + _FACES_PER_TASK, len(faces))):
            pack, index = faces[row]
            image = pack.decode_image(index)
            box = pack.get_box(index)
            height, width = image.shape[:2]
            scale = spec.scale
            if spec.fits_image:
                scale = max(min(scale, max(height, width) / box.size), FACE_CROP_SCALE)
            scale *= spec.margin
            images[row] = crop_face(image, box, size, scale)
            landmarks[row] = project_points_to_crop(pack.landmarks[index], box, size, scale)
            matrix = box.get_crop_to_image_matrix(size, scale) @ normalized_to_crop
            crop_to_image[row] = matrix * [[2 / width], [2 / height]] - [0, 0, 1]

    with ThreadPoolExecutor(worker_count or torch.get_num_threads()) as executor:
        list(executor.map(crop_chunk, range(0, len(faces), _FACES_PER_TASK)))
    return CropBatch(*map(torch.from_numpy, (images, landmarks, crop_to_image)))


def iterate_crop_batches(
    pack: PackedDataset, indices: np.ndarray, spec: CropSpec, device: torch.device
) -> Iterator[CropBatch]:
    """Yield the crops that the app would make of the faces at `indices`, on `device`."""
    batch_size = 512 if device.type == "cuda" else 32
    for start in range(0, len(indices), batch_size):
        faces = [(pack, index) for index in indices[start : start + batch_size]]
        yield crop_faces(faces, spec).move_to(device)


def flip_landmarks(landmarks: Tensor, crop_size: int) -> Tensor:
    """Return the landmarks, of shape (n, 68, 2), of horizontally flipped crops."""
    indices = torch.from_numpy(FLIP_INDICES).to(landmarks.device, non_blocking=True)
    x, y = landmarks.index_select(1, indices).unbind(-1)
    return torch.stack([crop_size - x, y], dim=-1)
