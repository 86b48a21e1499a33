"""Fixtures for the training tests, which are skipped without the `training` extra."""

import importlib.util
import shutil

import pytest

from tests.helpers.training_runs import PORTRAIT_AGES, write_portraits

# `pytest.importorskip` in a conftest would stop the whole run.
if not importlib.util.find_spec("lightning"):
    collect_ignore_glob = ["test_*.py"]

PORTRAIT_COUNT = 140


@pytest.fixture(scope="session")
def dataset_directory(tmp_path_factory):
    """Portraits of two people, their `labels.csv`, and their pack `own`."""
    from training.cli import main

    directory = tmp_path_factory.mktemp("dataset")
    write_portraits(directory, PORTRAIT_COUNT)
    rows = [f"{index}.jpg;F;{PORTRAIT_AGES[index % 2]}" for index in range(PORTRAIT_COUNT)]
    (directory / "labels.csv").write_text("\n".join(["file;gender;age", *rows]))
    main(["prepare", "own", str(directory), "--work", str(directory)])
    return directory


@pytest.fixture
def work_directory(dataset_directory, tmp_path):
    """A new work directory with the pack `own`."""
    shutil.copytree(dataset_directory / "packs", tmp_path / "packs")
    return tmp_path


@pytest.fixture
def pack(work_directory):
    from training.data.packed_dataset import PackedDataset

    return PackedDataset.load(work_directory, "own")


@pytest.fixture
def run_training(work_directory):
    """A function that runs a `python -m training` command in this process."""
    from training.cli import main

    def run_command(*argv):
        main([*map(str, argv), "--work", str(work_directory)])

    return run_command
