"""Tests of the crop network's training code."""

import functools
import math

import numpy as np
import pytest
import torch

from agecam.core.geometry import FaceBox
from agecam.detection.crop_network import CROP_SCALE, CROP_SIZE
from agecam.detection.detector import FaceDetector
from agecam.inference.runtime import InferenceRuntime
from agecam.inference.session import create_session
from tests.helpers.media import write_image
from tests.helpers.scenes import HOPPER, make_frame
from training.crop_network import __main__ as trainer
from training.crop_network.augmentation import CropAugmenter, CropSource
from training.crop_network.data import PATCH_SIZE, FacePatches, NegativePatches, PatchCutter
from training.crop_network.model import CropNetwork, compute_contrastive_loss, compute_pose_loss
from training.crop_network.sampling import BatchSampler
from training.crop_network.whitening import add_whitening


@pytest.fixture(scope="module")
def faces(tmp_path_factory):
    """Patches from the last image of the test list and the first training image."""
    directory = tmp_path_factory.mktemp("fairface")
    for name in ("5000.jpg", "5001.jpg"):
        write_image(directory / name, make_frame((HOPPER, 224, 224, 140), size_wh=(448, 448)))
    return PatchCutter(InferenceRuntime("cpu")).cut_faces(directory)


def test_test_list_images_are_excluded(faces):
    assert faces.patches.shape == (1, PATCH_SIZE, PATCH_SIZE, 3)


def test_teachers_label_frontal_face(faces):
    ((yaw, pitch),) = faces.poses
    assert yaw < 0.3
    assert abs(pitch) < 0.3


def test_augmented_box_follows_face(faces):
    detector = FaceDetector(InferenceRuntime("cpu"))
    augmenter = CropAugmenter(faces.patches, faces.patches // 8, np.random.default_rng(0))
    source = CropSource(faces.patches[0], faces.mask_outlines[0])
    face_size = CROP_SIZE / CROP_SCALE
    center = CROP_SIZE / 2
    errors = []
    for _ in range(20):
        (crop,), (target,) = augmenter.augment_group([source], is_clear=True)
        (box,) = detector.refine(crop, [FaceBox(center, center, face_size)])
        x, y = (np.array([box.x, box.y]) - center) / face_size
        errors.append(np.abs(target - (x, y, math.log(box.size / face_size), box.roll)))
    assert np.all(np.median(errors, axis=0) < (0.04, 0.04, 0.08, 0.08))


def test_pose_loss_ignores_unknown_pitch():
    poses = torch.zeros(1, 6, requires_grad=True)
    compute_pose_loss(poses, torch.tensor([[1, 1, 1, 1, 1, math.nan]])).backward()
    assert poses.grad[0].sign().tolist() == [-1, -1, -1, -1, -1, 0]


def test_contrastive_loss_pairs_rows_by_index():
    embeddings = torch.eye(4)
    assert compute_contrastive_loss(embeddings, embeddings) == pytest.approx(0, abs=1e-3)
    assert compute_contrastive_loss(embeddings, embeddings.roll(1, 0)) > 9


def test_training_resumes_and_exports(faces, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "CropNetwork", functools.partial(CropNetwork, pretrained=False))
    repeated_faces = FacePatches(*(array.repeat(100, axis=0) for array in faces))
    negatives = NegativePatches(faces.patches // 8, np.zeros(1))
    sampler = BatchSampler(repeated_faces, negatives, negatives)
    checkpoint_path = tmp_path / "checkpoint.pt"
    trained = trainer.train_network(sampler, 2, checkpoint_path)
    saved_time = checkpoint_path.stat().st_mtime_ns
    resumed = trainer.train_network(sampler, 2, checkpoint_path)
    assert checkpoint_path.stat().st_mtime_ns == saved_time
    torch.testing.assert_close(resumed.state_dict(), trained.state_dict())

    add_whitening(resumed, repeated_faces, negatives.patches)
    trainer.export_network(resumed, tmp_path / "network.onnx")
    session = create_session(tmp_path / "network.onnx")
    outputs = session.run(None, {"bgr": np.zeros((3, CROP_SIZE, CROP_SIZE, 3), np.uint8)})
    assert [output.shape for output in outputs] == [(3, 64), (3,), (3,), (3, 6)]
    assert session.get_modelmeta().custom_metadata_map["license"] == "CC BY-SA 4.0"
