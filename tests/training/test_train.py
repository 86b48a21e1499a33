"""Training runs, on a few images of two people."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from agecam.inference import registry
from tests.helpers.environment import DATA_DIRECTORY, PROJECT_DIRECTORY
from tests.helpers.training_runs import format_stage, write_recipe
from tests.helpers.waiting import wait_until
from training.checkpoints import TrainingRun
from training.config import load_recipe
from training.models.student import build_student
from training.train import train_recipe

FREQUENT_CHECKPOINT_SCRIPT = (
    "from training import cli, trainer; trainer.CHECKPOINT_INTERVAL_SECONDS = 0.2; cli.main()"
)


def read_weights(recipe_path, work_directory):
    return TrainingRun(load_recipe(recipe_path), work_directory).read_checkpoint()["model"]


def count_optimizer_steps(weights):
    return {int(value) for name, value in weights.items() if name.endswith("num_batches_tracked")}


def test_killed_run_resumes_to_same_weights(
    run_training, work_directory, dataset_directory, capsys
):
    uninterrupted = write_recipe(work_directory / "uninterrupted.toml", format_stage(1200))
    killed = write_recipe(work_directory / "killed.toml", format_stage(1200))
    command = [sys.executable, "-c", FREQUENT_CHECKPOINT_SCRIPT, "train", "--work", work_directory]
    subprocess.run([*command, uninterrupted], cwd=PROJECT_DIRECTORY, check=True)
    run_directory = work_directory / "runs" / "killed"
    with subprocess.Popen([*command, killed], cwd=PROJECT_DIRECTORY) as process:
        wait_until(lambda: (run_directory / "1-separable.resume.pt").exists())
        process.kill()
    assert not (run_directory / "1-separable.pt").exists()
    subprocess.run([*command, killed], cwd=PROJECT_DIRECTORY, check=True)
    expected = read_weights(uninterrupted, work_directory)
    torch.testing.assert_close(read_weights(killed, work_directory), expected, rtol=0, atol=0)

    run_training("export", killed)
    capsys.readouterr()
    run_training("evaluate", "killed", dataset_directory / "labels.csv", "--record", "own")
    assert json.loads(capsys.readouterr().out)["age_mae"] < 8  # Any constant has an error of 18.
    metadata = registry.read_model_info(registry.resolve_model_path("killed")).metadata
    assert metadata.scores["own"]["faces"] == 140


def test_frozen_modules_keep_weights_and_statistics(run_training, work_directory):
    path = write_recipe(
        work_directory / "frozen.toml",
        format_stage(8, "can"),
        backbone=load_recipe("mga-mobile").backbone,
        crop_size=64,
        settings='frozen_modules = ["bn1"]',
    )
    run_training("train", path)
    initial = build_student(load_recipe(path), work_directory, pretrained=True).state_dict()
    changed_modules = {
        name.split(".")[3]
        for name, tensor in read_weights(path, work_directory).items()
        if "appearance" in name and not torch.equal(tensor, initial[name])
    }
    assert changed_modules == {"conv_stem", "blocks"}


def test_weight_interpolation_mixes_in_initial_weights(run_training, work_directory):
    weights = []
    for fraction in (0.0, 0.5, 1.0):
        stage = f"{format_stage(40)}, weight_interpolation = {fraction}"
        path = write_recipe(work_directory / f"fraction-{fraction}.toml", stage)
        run_training("train", path)
        weights.append(read_weights(path, work_directory)["net.gender.weight"])
    trained, halfway, initial = weights
    assert not torch.allclose(trained, initial, atol=1e-4)
    assert torch.allclose(halfway, (trained + initial) / 2, atol=1e-6)


def test_finished_run_accepts_only_new_stages(run_training, work_directory):
    path = work_directory / "longer.toml"
    run_training("train", write_recipe(path, format_stage(8)))
    run_training("train", write_recipe(path, format_stage(8), format_stage(8)))
    assert count_optimizer_steps(read_weights(str(path), work_directory)) == {4}
    with pytest.raises(SystemExit, match=r"other settings \(stages\)"):
        run_training("train", write_recipe(path, format_stage(8, learning_rate=1e-3)))


def test_time_limit_shortens_stage(work_directory):
    path = write_recipe(work_directory / "endless.toml", format_stage(100_000))
    run = TrainingRun(load_recipe(path), work_directory)
    train_recipe(run, max_stage_minutes=0.01)
    assert 0 < run.read_checkpoint()["sample_count"] < 100_000


def test_two_processes_share_samples(work_directory):
    path = write_recipe(work_directory / "distributed.toml", format_stage(80))
    arguments = ["train", path, "--work", work_directory, "--devices", "2"]
    subprocess.run(
        [sys.executable, "-m", "training", *arguments], cwd=PROJECT_DIRECTORY, check=True
    )
    assert count_optimizer_steps(read_weights(path, work_directory)) == {80 // 4 // 2}


def test_checkpoint_cannot_execute_code(run_training, work_directory):
    class DirectoryCreator:
        def __reduce__(self):
            return os.mkdir, (str(work_directory / "executed"),)

    path = write_recipe(work_directory / "untrusted.toml", format_stage(8))
    run = TrainingRun(load_recipe(path), work_directory)
    run.directory.mkdir(parents=True)
    torch.save(DirectoryCreator(), run.get_checkpoint_path())
    with pytest.raises(SystemExit, match="holds more than weights"):
        run_training("export", path)
    assert not (work_directory / "executed").exists()


def test_recipe_starts_from_another_run(run_training, work_directory):
    first = write_recipe(work_directory / "first.toml", format_stage(8))
    settings = f"initial_checkpoint = '{first}'"
    second = write_recipe(work_directory / "second.toml", format_stage(8), settings=settings)
    with pytest.raises(SystemExit, match="training train first"):
        run_training("train", second)
    run_training("train", first)
    run_training("train", second)
    assert count_optimizer_steps(read_weights(second, work_directory)) == {4}


def test_initial_model_of_other_architecture_is_rejected(run_training, work_directory):
    settings = 'initial_checkpoint = "mga"'
    with pytest.raises(SystemExit, match="does not match"):
        run_training(
            "train", write_recipe(work_directory / "x.toml", format_stage(8), settings=settings)
        )


def test_0_2_0_recipe_starts_from_nearest_bundled_model(run_training, work_directory):
    path = str(Path(DATA_DIRECTORY, "0.2.0", "recipes", "mga-mobile-head.toml"))
    run_training("train", path, "--sets", "own", "--faces", 4)
    checkpoint = TrainingRun(load_recipe(path), work_directory).read_checkpoint()
    assert {"own", "FairFace", "UTKFace"} <= set(checkpoint["training_data"])
