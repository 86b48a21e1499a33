"""Recipes: one TOML file holds all settings of a training run."""

import tomllib
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from agecam.core.transforms import FACE_CROP_SCALE
from training.errors import RecipeError
from training.recipe_migration import REMOVED_RECIPES, migrate_recipe

RECIPE_DIRECTORY = Path(__file__).parent / "recipes"
MIN_BATCH_SIZE = 2  # Batch normalization needs two samples.

type StageName = Literal["separable", "can", "dgn", "in", "experts", "mga", "large"]
type CropSize = Annotated[int, Field(ge=16, le=1024)]
type Fraction = Annotated[float, Field(ge=0, le=1)]


class _Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class OversampledGroup(_Settings):
    """Selects faces that are drawn twice as often. A face must match every field that is set."""

    group: str | None = None
    gender: Literal["female", "male"] | None = None
    min_age: NonNegativeInt | None = None


class Stage(_Settings):
    """One stage of a recipe.

    Attributes:
        name: The network to train: see `training.models.mga`. "separable" is the only stage of
            the separable network, and "large" the only one of a SigLIP 2 model.
        sample_count: The number of augmented faces to train on.
        learning_rate: The peak rate, which decays linearly to zero.
        crop_sizes: Sizes in pixels, each used for an equal part of the stage. The default is the
            recipe's `crop_size`.
        loss_weights: The weights of the age and age-group terms. The default is the paper's.
        teacher_gender_fraction: The teacher's part in the gender target of a labeled face.
        age_distillation_weight: The weight of the cross-entropy with the teacher's ages.
        embedding_distillation_weight: The weight of the distance to the teacher's embedding.
        oversample: Groups of faces that are drawn twice as often.
        weight_interpolation: The fraction of the stage's initial weights in its result.
    """

    name: StageName
    sample_count: PositiveInt
    learning_rate: PositiveFloat
    crop_sizes: tuple[CropSize, ...] = ()
    loss_weights: tuple[NonNegativeFloat, NonNegativeFloat] | None = None
    teacher_gender_fraction: Fraction = 0.5
    age_distillation_weight: NonNegativeFloat = 0.25
    embedding_distillation_weight: NonNegativeFloat = 2.0
    oversample: tuple[OversampledGroup, ...] = ()
    weight_interpolation: Fraction = 0.0


class Recipe(_Settings):
    """All settings of a training run.

    Attributes:
        id: The file's name without its suffix. It names the run's directory and the model.
        title: The model's title in the app.
        license: The terms of use that the model file states.
        commercial_use: Whether those terms allow commercial use.
        backbone: "separable", "can", or the name of a timm model for MGA.
        crop_size: The side of the network's input, in pixels.
        crop_scale: The side of that input, in face sizes.
        dataset_weights: How often each face of a pack is drawn, by pack name.
        stages: The stages, in order.
        initial_checkpoint: A model id, an ONNX file or another recipe to start from. The default
            is random weights, or the public weights of a timm backbone.
        teacher: A model id or a recipe to distill. The default is to train on labels only.
        batch_size: Faces per optimizer step and process.
        weight_decay: The decoupled weight decay of matrices and kernels.
        augmentation_strength: Scales the probability of each occlusion and degradation.
        frozen_modules: Modules of a timm backbone that are not trained.
        calibration_datasets: The packs whose validation faces calibrate the model. The first
            sets the gender threshold. The default is all packs.
        logit_adjustment: At export, 0 keeps the age prior of the data and 1 makes it uniform.
        seed: Seeds the initialization, the sample order and the augmentation.
        held_out_fold: A fold that is excluded, for cross-validation.
    """

    id: str
    title: str
    license: str
    commercial_use: bool = False
    backbone: str
    crop_size: CropSize
    crop_scale: float = Field(default=FACE_CROP_SCALE, ge=0.5, le=4)
    dataset_weights: dict[str, NonNegativeFloat] = Field(min_length=1)
    stages: tuple[Stage, ...] = Field(min_length=1)
    initial_checkpoint: str | None = None
    teacher: str | None = None
    batch_size: int = Field(default=64, ge=MIN_BATCH_SIZE)
    weight_decay: NonNegativeFloat = 0.05
    augmentation_strength: NonNegativeFloat = 1.0
    frozen_modules: tuple[str, ...] = ()
    calibration_datasets: tuple[str, ...] = ()
    logit_adjustment: Fraction = 0.0
    seed: NonNegativeInt = 0
    held_out_fold: NonNegativeInt | None = None

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        names = {stage.name for stage in self.stages}
        if (self.backbone == "separable") != ("separable" in names):
            raise ValueError(f"backbone {self.backbone!r} does not have stages {sorted(names)}")
        if len(names) > 1 and names & {"separable", "large"}:
            raise ValueError(f"stages {sorted(names)} belong to different networks")
        if self.is_large and not self.initial_checkpoint:
            raise ValueError("stage 'large' needs initial_checkpoint: the MGA model to blend with")
        if unknown := set(self.calibration_datasets) - set(self.dataset_weights):
            raise ValueError(f"calibration_datasets {sorted(unknown)} are not in dataset_weights")
        return self

    @property
    def is_large(self) -> bool:
        """Whether the recipe trains SigLIP 2."""
        return self.stages[-1].name == "large"

    def find_stage_index(self, name: str) -> int:
        """Return the index of the last stage with this name.

        Raises:
            RecipeError: There is no such stage.
        """
        indices = {str(stage.name): index for index, stage in enumerate(self.stages)}
        if name not in indices:
            raise RecipeError(f"{self.id} has no stage {name!r}: expected {', '.join(indices)}.")
        return indices[name]

    def limit_sample_count(self, max_sample_count: int) -> Self:
        """Return a copy in which no stage or batch has more than `max_sample_count` samples."""
        stages = tuple(
            stage.model_copy(update={"sample_count": min(stage.sample_count, max_sample_count)})
            for stage in self.stages
        )
        batch_size = max(min(self.batch_size, max_sample_count), MIN_BATCH_SIZE)
        return self.model_copy(update={"stages": stages, "batch_size": batch_size})

    def replace_datasets(self, pack_names: list[str]) -> Self:
        """Return a copy that trains and calibrates on these packs, with equal weights."""
        dataset_weights = dict.fromkeys(pack_names, 1.0)
        return self.model_copy(
            update={"dataset_weights": dataset_weights, "calibration_datasets": ()}
        )


def get_recipe_path(name: str) -> Path:
    """Return the path that `name` refers to: a TOML file, or a recipe in `recipes/`."""
    return Path(name) if name.endswith(".toml") else RECIPE_DIRECTORY / f"{name}.toml"


def load_recipe(name: str) -> Recipe:
    """Read and validate a recipe. A recipe in the format of 0.2.0 is migrated in memory.

    Args:
        name: The path of a TOML file, or the name of a recipe in `recipes/`.

    Raises:
        RecipeError: The file cannot be read, or a field is invalid.
    """
    if name in REMOVED_RECIPES:
        raise RecipeError(f"The recipe {name} was removed. Use {REMOVED_RECIPES[name]}.")
    path = get_recipe_path(name)
    try:
        table = migrate_recipe(tomllib.loads(path.read_text("utf-8-sig")))
        return Recipe.model_validate(table | {"id": path.stem})
    except ValidationError as error:
        problems = [
            f"{'.'.join(map(str, problem['loc'])) or 'recipe'}: {problem['msg']}"
            for problem in error.errors()
        ]
        raise RecipeError(f"Invalid recipe {path}: {'; '.join(problems)}") from error
    except (OSError, TypeError, ValueError) as error:
        raise RecipeError(f"Cannot read the recipe {path}: {error}") from error
