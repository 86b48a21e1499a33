"""The directory of a training run, and the checkpoints in it."""

import json
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from agecam.utils.atomic import replace_atomically, write_atomically
from training.config import Recipe
from training.errors import CheckpointError, RecipeError
from training.models.student import StudentModel, build_student

# These fields affect the export only, so they may change after training.
_EXPORT_FIELDS = {"title", "license", "commercial_use", "calibration_datasets", "logit_adjustment"}


@dataclass(frozen=True)
class TrainingRun:
    """A recipe, and the work directory that holds its packs and its checkpoints."""

    recipe: Recipe
    work_directory: Path

    @property
    def directory(self) -> Path:
        """The directory of this run's checkpoints and logs."""
        return self.work_directory / "runs" / self.recipe.id

    @property
    def is_finished(self) -> bool:
        """Whether the last stage's checkpoint exists."""
        return self.get_checkpoint_path().exists()

    def get_checkpoint_path(self, stage_index: int = -1) -> Path:
        """Return the path of the weights at the end of a stage."""
        stages = self.recipe.stages
        return self.directory / f"{stage_index % len(stages) + 1}-{stages[stage_index].name}.pt"

    def read_checkpoint(self, stage_index: int = -1) -> dict[str, Any]:
        """Return the checkpoint of a finished stage, with the keys of `StageTrainer.train_stage`.

        Raises:
            CheckpointError: The stage is not finished, or its file is invalid.
        """
        path = self.get_checkpoint_path(stage_index)
        if not path.exists():
            raise CheckpointError(
                f"{path} is missing. Run `python -m training train {self.recipe.id}` first."
            )
        checkpoint = load_tensors(path)
        if "model" not in checkpoint:
            raise CheckpointError(
                f"{path} is from an earlier release. Move its directory away, and train again or "
                "run `python -m training restore` on the model file that it exported."
            )
        return checkpoint

    def load_student(self, stage_index: int = -1) -> StudentModel:
        """Return the model as it was at the end of a stage, in evaluation mode on the CPU."""
        state = self.read_checkpoint(stage_index)["model"]
        student = build_student(self.recipe, self.work_directory)
        student.load_state_dict(state)
        return student.eval()

    def record_settings(self) -> None:
        """Store the recipe in the run's directory, after checking it against the stored one.

        Stages that have not started may be added or changed, to train a model for longer.

        Raises:
            RecipeError: The directory holds checkpoints that were trained with other settings.
        """
        path = self.directory / "recipe.json"
        settings = self.recipe.model_dump(mode="json", exclude=_EXPORT_FIELDS)
        started_stages = {file.name.partition("-")[0] for file in self.directory.glob("*-*.pt")}
        if started_stages and path.exists():
            stored = json.loads(path.read_text("utf-8"))
            changed = [name for name in settings if stored.get(name) != settings[name]]
            count = len(started_stages)
            if (
                "stages" in changed
                and stored.get("stages", [])[:count] == settings["stages"][:count]
            ):
                changed.remove("stages")
            if changed:
                raise RecipeError(
                    f"{self.directory} holds a run with other settings ({', '.join(changed)}). "
                    "Move or delete it."
                )
        self.directory.mkdir(parents=True, exist_ok=True)
        write_atomically(path, json.dumps(settings, indent=1).encode())


def save_tensors(path: Path, values: dict[str, Any]) -> None:
    """Write a dictionary of tensors and plain values atomically, creating its directory."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with replace_atomically(path) as temporary_path:
        torch.save(values, temporary_path)


def load_tensors(path: Path) -> dict[str, Any]:
    """Read a file that `save_tensors` wrote, onto the CPU. The file cannot execute code.

    Raises:
        CheckpointError: The file is damaged, or holds other Python objects.
    """
    try:
        return dict(torch.load(path, "cpu", weights_only=True))
    except (pickle.UnpicklingError, RuntimeError, EOFError) as error:
        raise CheckpointError(f"{path} is damaged, or holds more than weights.") from error
