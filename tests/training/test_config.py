"""Recipe validation."""

import pytest

from agecam.inference import registry
from tests.helpers.training_runs import format_stage, write_recipe
from training.config import RECIPE_DIRECTORY, load_recipe
from training.errors import RecipeError


@pytest.mark.parametrize("name", sorted(path.stem for path in RECIPE_DIRECTORY.glob("*.toml")))
def test_bundled_recipe_starts_from_no_other_recipe(name):
    bundled_ids = {path.stem for path in registry.BUNDLED_MODEL_DIRECTORY.glob("*.onnx")}
    assert load_recipe(name).initial_checkpoint in {None, *bundled_ids}


def test_open_model_derives_from_fairface_only():
    recipe = load_recipe("mga-mobile-open")
    for source in (recipe, load_recipe(recipe.teacher)):
        assert set(source.dataset_weights) == {"fairface", "fairface-wide"}
        assert source.initial_checkpoint == "mga-mobile-open"


@pytest.mark.parametrize(
    ("stage", "settings", "message"),
    [
        (format_stage(-1), "", "stages.0.sample_count: .*greater than 0"),
        (format_stage(8, learning_rate="nan"), "", "stages.0.learning_rate"),
        (format_stage(8, "cnn"), "", "stages.0.name: .*'separable'"),
        (format_stage(8, "can"), "", "backbone 'separable' does not have"),
        (format_stage(8), "batchsize = 3", "batchsize: Extra inputs"),
        (format_stage(8), 'calibration_datasets = ["aaf"]', "aaf.* not in dataset_weights"),
        (format_stage(8), "seed = ", "Cannot read"),
    ],
)
def test_invalid_recipe_error_names_field(tmp_path, stage, settings, message):
    with pytest.raises(RecipeError, match=message):
        load_recipe(write_recipe(tmp_path / "invalid.toml", stage, settings=settings))


def test_removed_recipe_error_names_replacement():
    with pytest.raises(RecipeError, match="Use mga-mobile-open"):
        load_recipe("mga-mobile-open-face")
