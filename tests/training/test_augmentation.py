"""Batch augmentation."""

import pytest
import torch

from training.data import degradation
from training.data.augmentation import CROP_MARGIN, augment_batch
from training.data.crops import CropSpec, crop_faces

SPEC = CropSpec(64, 1.5).add_margin(CROP_MARGIN)
NOSE_TIP_INDEX = 30


@pytest.fixture
def batch(pack):
    torch.manual_seed(0)
    return crop_faces([(pack, index) for index in range(64)], SPEC)


def test_landmarks_follow_image(batch):
    batch.images.zero_()
    for image, landmarks in zip(batch.images, batch.landmarks, strict=True):
        x, y = landmarks[NOSE_TIP_INDEX].round().int().tolist()
        image[y - 1 : y + 1, x - 1 : x + 1, 0] = 255
    augmented = augment_batch(batch, SPEC, SPEC.size, strength=0)
    marker = (augmented.crops[..., 0] - augmented.crops[..., 1]).flatten(1).argmax(1)
    positions = torch.stack([marker % SPEC.size, marker // SPEC.size], dim=1) + 0.5
    errors = (positions - augmented.landmarks[:, NOSE_TIP_INDEX]).norm(dim=1)
    assert errors.quantile(0.9) < 1.5  # A few faces get the mean landmarks instead.
    assert (augmented.landmarks[:, 0, 0] < augmented.landmarks[:, 16, 0]).all()


def test_padding_has_no_defects(pack):
    spec = CropSpec(64, 3.5).add_margin(CROP_MARGIN)
    batch = crop_faces([(pack, 0)] * 16, spec)
    crops = augment_batch(batch, spec, spec.size, strength=50).crops
    assert (crops[:, :4] == 128).all()
    assert (crops[:, 30:34, 30:34] != 128).any()


@pytest.mark.parametrize(("strength", "mask_fraction"), [(0, 0), (50, 1)])
def test_output_is_valid_at_any_strength(batch, strength, mask_fraction):
    augmented = augment_batch(batch, SPEC, 32, strength)
    assert augmented.crops.shape == (64, 32, 32, 3)
    assert 0 <= augmented.crops.min() < augmented.crops.max() < 255.01
    assert augmented.has_mask.float().mean() == mask_fraction


def test_all_tensors_stay_on_batch_device(batch):
    """The meta device rejects operations with CPU tensors, as a GPU does."""
    augmented = augment_batch(batch.move_to(torch.device("meta")), SPEC, 32, strength=50)
    assert {tensor.device.type for tensor in augmented} == {"meta"}


def test_jpeg_artifacts_are_small(batch):
    images = batch.images.permute(0, 3, 1, 2).float()
    assert 0.5 < (degradation.apply_jpeg_artifacts(images) - images).abs().mean() < 6
