"""Convert a recipe from the format of agecam 0.2.0 to the current one."""

from typing import Any

# The intermediate recipes of 0.2.0, and the bundled model that is nearest to each.
REMOVED_RECIPES = {
    "mga-mobile-base": "mga-mobile",
    "mga-mobile-face": "mga-mobile",
    "mga-mobile-head": "mga-mobile",
    "mga-mobile-open-base": "mga-mobile-open",
    "mga-mobile-open-face": "mga-mobile-open",
}
_RENAMED_RECIPE_FIELDS = {
    "terms": "license",
    "net": "backbone",
    "side": "crop_size",
    "span": "crop_scale",
    "sets": "dataset_weights",
    "batch": "batch_size",
    "decay": "weight_decay",
    "harm": "augmentation_strength",
    "start_from": "initial_checkpoint",
    "frozen": "frozen_modules",
    "even_ages": "logit_adjustment",
    "fold": "held_out_fold",
}
_RENAMED_STAGE_FIELDS = {
    "faces": "sample_count",
    "rate": "learning_rate",
    "sides": "crop_sizes",
    "weights": "loss_weights",
    "keep": "weight_interpolation",
}
# The old field `distil` scaled two terms with these weights.
_AGE_DISTILLATION_WEIGHT = 0.25
_EMBEDDING_DISTILLATION_WEIGHT = 2.0

type Table = dict[str, Any]


def migrate_recipe(table: Table) -> Table:
    """Return the parsed TOML `table` in the current format.

    A table in the old format has `steps`. Any other is returned unchanged.
    """
    if "steps" not in table:
        return table
    recipe = _rename_fields(table, _RENAMED_RECIPE_FIELDS)
    distillation_weight = recipe.pop("distil", 1.0)
    recipe["stages"] = [_migrate_stage(step, distillation_weight) for step in recipe.pop("steps")]

    initial_checkpoint = recipe.get("initial_checkpoint")
    if initial_checkpoint in REMOVED_RECIPES:
        recipe["initial_checkpoint"] = REMOVED_RECIPES[initial_checkpoint]

    # Without `teachers`, 0.2.0 fitted a teacher on the recipe's own datasets. A bundled teacher
    # would add other data and its terms, so such a recipe trains on labels only.
    teachers = recipe.pop("teachers", ())
    if teachers and distillation_weight:
        recipe["teacher"] = teachers[0]
    return recipe


def _migrate_stage(step: Table, default_distillation_weight: float) -> Table:
    stage = _rename_fields(dict(step), _RENAMED_STAGE_FIELDS)
    distillation_weight = float(stage.pop("distil", default_distillation_weight))
    stage["age_distillation_weight"] = distillation_weight * _AGE_DISTILLATION_WEIGHT
    stage["embedding_distillation_weight"] = distillation_weight * _EMBEDDING_DISTILLATION_WEIGHT
    if "twice" in stage:
        group, gender = stage.pop("twice")
        stage["oversample"] = [{"group": group, "gender": gender}]
    return stage


def _rename_fields(table: Table, new_names: dict[str, str]) -> Table:
    return {new_names.get(name, name): value for name, value in table.items()}
