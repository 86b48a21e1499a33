"""Conversion between checkpoints and model files."""

import numpy as np
import pytest
import torch

import agecam
from agecam.inference import registry
from agecam.inference.session import create_session
from tests.helpers.environment import PROJECT_DIRECTORY
from training.checkpoints import TrainingRun
from training.config import RECIPE_DIRECTORY, load_recipe
from training.data.crops import crop_faces, get_input_spec
from training.model_sources import infer_recipe

# `test_large_model.py` covers the SigLIP 2 recipes.
RECIPE_NAMES = sorted(
    path.stem for path in RECIPE_DIRECTORY.glob("*.toml") if "large" not in path.stem
)


@pytest.mark.parametrize("name", RECIPE_NAMES)
def test_recipe_trains_exports_and_runs_in_app(run_training, dataset_directory, name):
    known_ids = set(registry.list_model_paths())
    for command in ("train", "export"):
        run_training(command, name, "--sets", "own", "--faces", 4)
    (model_id,) = set(registry.list_model_paths()) - known_ids
    assert str(PROJECT_DIRECTORY).encode() not in registry.resolve_model_path(model_id).read_bytes()
    (result,) = agecam.analyze(dataset_directory / "0.jpg", model_id)
    assert (result.model, len(result.faces)) == (model_id, 1)


@pytest.mark.parametrize("name", ["mga-mobile", "mga", "tiny"])
def test_restored_checkpoint_matches_model_file(run_training, work_directory, pack, name):
    model_path = registry.resolve_model_path(name)
    run_training("restore", name, model_path, "--sets", "own", "--faces", 4)
    run = TrainingRun(load_recipe(name), work_directory)
    batch = crop_faces(
        [(pack, index) for index in range(8)], get_input_spec(infer_recipe(model_path))
    )
    with torch.no_grad():
        actual = run.load_student().net(batch.images, batch.landmarks).activation_maps
    inputs = {"crops": batch.images.numpy(), "landmarks": batch.landmarks.numpy()}
    (expected,) = create_session(model_path).run(["cam"], inputs)
    assert np.allclose(actual, expected, atol=0.02, rtol=2e-3)
