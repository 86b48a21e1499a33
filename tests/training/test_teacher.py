"""The cache of teacher predictions."""

from dataclasses import replace

import numpy as np
import pytest

from tests.helpers.training_runs import PORTRAIT_AGES, format_stage, write_recipe
from training.model_sources import resolve_model_source
from training.teacher import load_teacher_targets


def test_targets_separate_two_people(run_training, work_directory, pack):
    run_training("teacher", "own", "--model", "mga-mobile")
    teacher = resolve_model_source("mga-mobile", work_directory)
    targets = load_teacher_targets(teacher, {"own": pack})
    is_older = targets.age_probabilities.argmax(1).numpy() > 50
    assert np.mean(is_older == (pack.age_ranges[:, 0] == max(PORTRAIT_AGES))) > 0.95
    assert targets.embeddings.any(1).all()


def test_cache_is_keyed_by_teacher_and_pack(run_training, work_directory, pack):
    run_training("teacher", "own", "--model", "tiny")
    rescaled_pack = replace(pack, boxes=pack.boxes * 1.1)
    cases = [("tiny", pack, True), ("mga", pack, False), ("tiny", rescaled_pack, False)]
    for model, faces, is_cached in cases:
        targets = load_teacher_targets(resolve_model_source(model, work_directory), {"own": faces})
        assert targets.age_probabilities.any() == is_cached


def test_unlabeled_pack_needs_teacher(run_training, work_directory, pack):
    missing_ages = np.full_like(pack.age_ranges, -1)
    unlabeled = replace(pack, female=np.full_like(pack.female, -1), age_ranges=missing_ages)
    unlabeled.save(work_directory, "own")
    path = work_directory / "unlabeled.toml"
    with pytest.raises(SystemExit, match="No training face in own has a label"):
        run_training("train", write_recipe(path, format_stage(8)))
    run_training("train", write_recipe(path, format_stage(8), settings='teacher = "tiny"'))
    assert (work_directory / "runs" / "unlabeled" / "1-separable.pt").exists()
