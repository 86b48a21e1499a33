"""Find near-duplicates of test faces, by the correlation of aligned thumbnails."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from training.data.crops import CropSpec, iterate_crop_batches
from training.data.packed_dataset import PackedDataset

# Low enough to catch recropped copies. It also removes a few percent of unrelated faces.
MIN_DUPLICATE_CORRELATION = 0.65

_THUMBNAIL_SPEC = CropSpec(size=24, scale=1.0)
_HIGH_PASS_KERNEL_SIZE = 5
_ROWS_PER_CHUNK = 2048


def find_duplicates(pack: PackedDataset, test_packs: Sequence[PackedDataset]) -> np.ndarray:
    """Return a boolean mask of the faces in `pack` that nearly equal a test face or its mirror."""
    test_thumbnails = torch.cat([compute_thumbnails(test_pack) for test_pack in test_packs])
    references = torch.cat([test_thumbnails, test_thumbnails.flip(-1)]).flatten(1)
    chunks = compute_thumbnails(pack).flatten(1).split(_ROWS_PER_CHUNK)
    correlations = torch.cat([(chunk @ references.T).amax(1) for chunk in chunks])
    return (correlations >= MIN_DUPLICATE_CORRELATION).numpy()


def compute_thumbnails(pack: PackedDataset) -> Tensor:
    """Return grayscale thumbnails with unit norm, of shape (n, 24, 24).

    They are high-pass filtered, because different faces under similar lighting also correlate.
    """
    indices = np.arange(len(pack))
    batches = iterate_crop_batches(pack, indices, _THUMBNAIL_SPEC, torch.device("cpu"))
    gray = torch.cat([batch.images.float().mean(-1) for batch in batches])
    padding = _HIGH_PASS_KERNEL_SIZE // 2
    local_mean = functional.avg_pool2d(
        gray, _HIGH_PASS_KERNEL_SIZE, 1, padding, count_include_pad=False
    )
    return functional.normalize((gray - local_mean).flatten(1)).view_as(gray)
