"""Building packs."""

import cv2
import numpy as np
import pytest

import agecam
from tests.helpers.media import write_image
from tests.helpers.scenes import COLLINS, make_frame
from training.data.crops import CropSpec, crop_faces
from training.data.packed_dataset import PackedDataset


@pytest.mark.parametrize(("jpeg_quality", "max_mean_error"), [(60, 0), (100, 4)])
def test_training_crop_matches_app_crop(run_training, tmp_path, jpeg_quality, max_mean_error):
    """A small JPEG file is packed unchanged, and a larger one is encoded again."""
    path = tmp_path / "face.jpg"
    image = make_frame((COLLINS, 70, 70, 100), size_wh=(140, 140))
    cv2.imwrite(str(path), image, [cv2.IMWRITE_JPEG_QUALITY, jpeg_quality])
    (tmp_path / "list.csv").write_text("file,age\nface.jpg,40\n")
    run_training("prepare", "own", tmp_path / "list.csv", "--pictures", tmp_path)

    pipeline = agecam.Pipeline(device="cpu", cropped=True)
    image = cv2.imread(str(path))
    (face,) = pipeline.process(image).faces
    (expected,) = pipeline.inspect_face(image, face.box, [pipeline.model.path])
    spec = CropSpec(len(expected.crop), pipeline.model.metadata.crop_scale)
    actual = crop_faces([(PackedDataset.load(tmp_path, "own"), 0)], spec)
    assert cv2.absdiff(actual.images[0].numpy(), expected.crop).mean() <= max_mean_error
    assert np.allclose(actual.landmarks[0], expected.landmarks, atol=1e-3)


def test_degraded_pack_keeps_faces_and_split(run_training, dataset_directory, work_directory, pack):
    run_training("prepare", "own", dataset_directory, "--poor")
    degraded = PackedDataset.load(work_directory, "own-poor")
    assert np.array_equal(degraded.is_validation, pack.is_validation)
    assert np.median(degraded.boxes[:, 2]) < 64
    scales = degraded.boxes[:, 2] / pack.boxes[:, 2]
    assert np.allclose(degraded.landmarks, pack.landmarks * scales[:, None, None], atol=0.01)
    images = [degraded.decode_image(index) for index in range(len(degraded))]
    expected_heights = scales * len(pack.decode_image(0))
    assert [len(image) for image in images] == pytest.approx(expected_heights, abs=1)
    assert 0.3 < np.mean([np.ptp(image, axis=2).max() < 3 for image in images]) < 0.7


def test_near_duplicates_are_excluded(run_training, dataset_directory, work_directory, pack):
    mirrored_copy = cv2.resize(cv2.flip(pack.decode_image(0), 1), None, fx=0.8, fy=0.8)
    write_image(work_directory / "copy.jpg", mirrored_copy)
    (work_directory / "test.csv").write_text("file,age\ncopy.jpg,40\n")
    run_training("prepare", "own", work_directory / "test.csv", "--name", "test")
    run_training("prepare", "own", dataset_directory, "--exclude-similar", "test")
    remaining = PackedDataset.load(work_directory, "own")
    assert remaining.names.tolist() == pack.names[1::2].tolist()


def test_stale_pack_error_names_prepare_command(run_training, work_directory):
    np.savez(work_directory / "packs" / "old.v2.npz", names=[])
    with pytest.raises(SystemExit, match=r"stale.*training prepare"):
        run_training("teacher", "old")
