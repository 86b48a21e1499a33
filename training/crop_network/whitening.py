"""Within-class covariance normalization of the trained embedding.

It shrinks the directions in which views of one person differ, and centers the embedding on frontal
faces, which would otherwise all resemble each other by their pose.
"""

import itertools

import numpy as np
import torch
from torch import nn

from training.crop_network.augmentation import CropAugmenter, CropSource
from training.crop_network.data import FacePatches
from training.crop_network.model import EMBEDDING_SIZE, CropNetwork

_MAX_YAW = 0.25
_IS_CLEAR_VIEW = (True, True, False, False)
_BATCH_SIZE = 16
_REGULARIZATION = 0.01  # Added to each variance, as a fraction of their mean.


@torch.no_grad()
def add_whitening(network: CropNetwork, faces: FacePatches, backgrounds: np.ndarray) -> None:
    """Fit a linear layer to augmented views of `faces`, and append it to the embedding head."""
    augmenter = CropAugmenter(faces.patches, backgrounds, np.random.default_rng(0))
    (frontal_indices,) = np.nonzero(faces.poses[:, 0] < _MAX_YAW)
    batches = []
    for indices in itertools.batched(frontal_indices, _BATCH_SIZE):
        crops = [
            augmenter.augment_group([CropSource(faces.patches[i], faces.mask_outlines[i])], view)[0]
            for i, view in itertools.product(indices, _IS_CLEAR_VIEW)
        ]
        features = network.extract_features(torch.from_numpy(np.concatenate(crops)))
        batches.append(network.embedding_head(features))
    embeddings = torch.cat(batches).view(-1, len(_IS_CLEAR_VIEW), EMBEDDING_SIZE)

    residuals = embeddings - embeddings.mean(1, keepdim=True)
    covariance = residuals.flatten(0, 1).T.cov()
    covariance += _REGULARIZATION * covariance.diag().mean() * torch.eye(EMBEDDING_SIZE)
    clear_mean = embeddings[:, torch.tensor(_IS_CLEAR_VIEW)].mean((0, 1))
    layer = nn.Linear(EMBEDDING_SIZE, EMBEDDING_SIZE).eval()
    layer.weight.copy_(torch.linalg.cholesky(covariance).inverse())
    layer.bias.copy_(-layer.weight @ clear_mean)
    network.embedding_head.append(layer)
