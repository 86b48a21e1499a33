"""Training and export of a SigLIP 2 model, with Google's weights from huggingface.co."""

import numpy as np
import pytest
import torch

from agecam.inference import registry
from agecam.inference.session import ort
from training.checkpoints import TrainingRun
from training.config import load_recipe
from training.data.crops import HEAD_CROP, CropSpec, crop_faces
from training.export.onnx_export import export_model
from training.model_sources import resolve_model_source
from training.teacher import cache_teacher_outputs, load_teacher_targets


@pytest.fixture(scope="module")
def download_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("download")


@pytest.fixture(autouse=True)
def share_download(download_directory, work_directory):
    """Download the encoder's weights once for all tests in this module."""
    (work_directory / "teacher").symlink_to(download_directory)


def test_adapters_survive_export_and_import(run_training, work_directory, pack):
    is_selected = np.arange(len(pack)) < 4
    is_selected[np.flatnonzero(pack.is_validation)[0]] = True
    pack.select_faces(is_selected).save(work_directory, "own")
    run_training("train", "mga-large", "--sets", "own", "--faces", 2)
    run = TrainingRun(load_recipe("mga-large").replace_datasets(["own"]), work_directory)
    trained = run.load_student().net
    heads = crop_faces([(pack, 0)], HEAD_CROP).images
    with torch.no_grad():
        expected = trained(heads, None)
        for name, tensor in trained.encoder.get_adapter_tensors().items():
            if name.endswith(".up"):
                tensor.zero_()
        assert (trained.encoder(heads) - expected.features).abs().max() > 0.1

    part_path = work_directory / "part.onnx"
    export_model(run, part_path, omit_encoder=True)
    imported = resolve_model_source(str(part_path), work_directory).load_network()
    with torch.no_grad():
        torch.testing.assert_close(imported(heads, None)[:3], expected[:3], atol=0.02, rtol=0.01)

    run_training("export", "mga-large", "--sets", "own")
    faces = crop_faces([(pack, 0)], CropSpec(run.recipe.crop_size, run.recipe.crop_scale))
    inputs = {"crops": faces.images.numpy(), "landmarks": faces.landmarks.numpy()}
    part, built = (
        ort.InferenceSession(path, providers=["CPUExecutionProvider"])
        for path in (part_path, registry.resolve_model_path("mga-large-2"))
    )
    (expected_ages,) = part.run(["ages"], inputs | {"embedding": expected.features.numpy()})
    (actual_ages,) = built.run(["ages"], inputs | {"heads": heads.numpy()})
    assert np.allclose(actual_ages, expected_ages, atol=2e-3)


def test_bundled_model_teaches_ages(work_directory, pack):
    teacher = resolve_model_source("mga-large", work_directory)
    packs = {"own": pack.select_faces(np.arange(len(pack)) < 2)}
    cache_teacher_outputs(teacher, packs)
    collins_age, hopper_age = load_teacher_targets(teacher, packs).age_probabilities.argmax(1)
    assert 18 < collins_age < 50 < hopper_age
