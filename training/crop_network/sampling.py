"""Assemble the crop network's training batches."""

import itertools
import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from training.crop_network.augmentation import CropAugmenter, CropSource
from training.crop_network.data import FacePatches, NegativePatches
from training.crop_network.model import EMBEDDING_SIZE

_GROUP_SIZE = 4  # Crops that share a background and lighting.
_GROUP_COUNT = 11  # Groups of people per batch, each in two views.
_NEIGHBOR_COUNT = 60  # A group's people are drawn from this many similar ones.
PET_COUNT = 28
_CLUTTER_COUNT = 12
_OFF_FACE_COUNT = 4  # Crops of a person's neck or hair.
_INVERTED_COUNT = 2
_HIDDEN_FACE_COUNT = 2
_MAX_WEIGHTED_SCORE = 1.2
_PITCH_WEIGHT = 4  # Extra sampling weight per radian from the median pitch, since few heads bow.


class Batch(NamedTuple):
    """Two views of each person, then `PET_COUNT` pets, then the other negatives.

    Attributes:
        crops: uint8 BGR, shape (N, 64, 64, 3).
        poses: Targets of the pose head for the 2P face crops, shape (2P, 6). NaN if unknown.
        person_indices: Index in the face patches of each of the P people.
    """

    crops: Tensor
    poses: Tensor
    person_indices: np.ndarray


class BatchSampler:
    """Draws batches in which people who look alike share a background.

    Attributes:
        embeddings: The latest embedding of each face patch, which the trainer updates.
    """

    def __init__(self, faces: FacePatches, pets: NegativePatches, clutter: NegativePatches) -> None:
        self._faces = faces
        self._pets = pets
        self._clutter = clutter
        pitches = faces.poses[:, 1]
        weights = 1 + _PITCH_WEIGHT * np.nan_to_num(np.abs(pitches - np.nanmedian(pitches)))
        self._face_probabilities = weights / weights.sum()
        shape = (len(faces.patches), EMBEDDING_SIZE)
        self.embeddings = np.random.default_rng(0).normal(0, 0.01, shape).astype(np.float32)

    def sample_batch(self, seed: int) -> Batch:
        """Return the batch for one training step."""
        rng = np.random.default_rng(seed)
        augmenter = CropAugmenter(self._faces.patches, self._pets.patches, rng)
        indices = self._sample_people(rng)
        people = [CropSource(self._faces.patches[i], self._faces.mask_outlines[i]) for i in indices]
        sources = [*people, *people, *self._sample_negatives(people, augmenter, rng)]
        # The first view is clear, and so are half of the negatives.
        is_clear = rng.random(len(sources) // _GROUP_SIZE) < 0.5
        is_clear[: 2 * _GROUP_COUNT] = np.repeat([True, False], _GROUP_COUNT)
        source_groups = itertools.batched(sources, _GROUP_SIZE)
        groups = map(augmenter.augment_group, source_groups, is_clear.tolist())
        crops, boxes = map(np.concatenate, zip(*groups, strict=True))
        face_poses = np.tile(self._faces.poses[indices], (2, 1))
        poses = np.column_stack([boxes[: len(face_poses)], face_poses])
        return Batch(torch.from_numpy(crops), torch.from_numpy(poses).float(), indices)

    def _sample_people(self, rng: np.random.Generator) -> np.ndarray:
        """Return distinct indices, in groups of people with similar embeddings."""
        probabilities = self._face_probabilities.copy()
        indices = []
        for _ in range(_GROUP_COUNT):
            similarities = self.embeddings @ self.embeddings[rng.integers(len(self.embeddings))]
            neighbors = np.argpartition(-similarities, _NEIGHBOR_COUNT)[:_NEIGHBOR_COUNT]
            weights = probabilities[neighbors]
            group = rng.choice(neighbors, _GROUP_SIZE, replace=False, p=weights / weights.sum())
            probabilities[group] = 0
            indices.append(group)
        return np.concatenate(indices)

    def _sample_negatives(
        self, people: list[CropSource], augmenter: CropAugmenter, rng: np.random.Generator
    ) -> list[CropSource]:
        # Negatives get face masks too, so that the shape of a mask is no evidence of a face.
        outline = people[0].mask_outline
        sources = []
        for negatives, count in ((self._pets, PET_COUNT), (self._clutter, _CLUTTER_COUNT)):
            # Proposals with a high score are the ones that the app would report.
            weights = np.exp(negatives.scores.clip(max=_MAX_WEIGHTED_SCORE))
            indices = rng.choice(len(weights), count, p=weights / weights.sum())
            sources += [CropSource(patch, outline) for patch in negatives.patches[indices]]
        for person in people[:_OFF_FACE_COUNT]:
            offset_xy = (rng.uniform(-0.6, 0.6), rng.choice((-1, 1)) * rng.uniform(0.75, 1.1))
            sources.append(person._replace(offset_xy=offset_xy))
        for person in people[:_INVERTED_COUNT]:
            sources.append(person._replace(roll=math.pi + rng.uniform(-0.8, 0.8)))
        for person in people[:_HIDDEN_FACE_COUNT]:
            sources.append(person._replace(patch=augmenter.hide_face(person.patch)))
        return sources
