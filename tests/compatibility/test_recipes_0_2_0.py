"""Recipes in the format of 0.2.0 are migrated when they are loaded."""

import pytest

from tests.helpers.environment import DATA_DIRECTORY
from training.config import OversampledGroup, load_recipe


def load_old_recipe(name):
    return load_recipe(str(DATA_DIRECTORY / "0.2.0" / "recipes" / f"{name}.toml"))


@pytest.mark.parametrize(
    ("name", "initial_checkpoint", "teacher"),
    [
        ("mga-mobile-head", "mga-mobile", "mga-large"),
        ("mga-mobile-open", "mga-mobile-open", None),
        ("mga-large", "mga-mobile", None),
        ("tiny", None, None),
    ],
)
def test_removed_start_recipe_becomes_bundled_model(name, initial_checkpoint, teacher):
    recipe = load_old_recipe(name)
    assert (recipe.initial_checkpoint, recipe.teacher) == (initial_checkpoint, teacher)


def test_fields_keep_their_values():
    recipe = load_old_recipe("mga-mobile")
    assert (recipe.crop_size, recipe.crop_scale, recipe.batch_size) == (160, 1.5, 64)
    assert (recipe.augmentation_strength, recipe.weight_decay) == (0.8, 0.1)
    assert recipe.frozen_modules == ("conv_stem", "bn1", "blocks.0")
    assert recipe.dataset_weights["fairface-wide"] == 2.5
    (stage,) = recipe.stages
    assert (stage.sample_count, stage.learning_rate) == (512_000, 3.5e-4)
    assert (stage.loss_weights, stage.weight_interpolation) == ((0.065, 0.1), 0.5)
    assert stage.oversample == (OversampledGroup(group="Black", gender="female"),)
    assert load_old_recipe("mga-mobile-open").logit_adjustment == 0.5


def test_distillation_weight_is_split_per_stage():
    stages = load_old_recipe("tiny").stages
    assert [stage.age_distillation_weight for stage in stages] == [0.0625, 0.02]
    assert [stage.embedding_distillation_weight for stage in stages] == [0.5, 0.16]
