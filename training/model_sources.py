"""Resolve the `initial_checkpoint` and the `teacher` that a recipe names."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import onnx

from agecam.inference import registry
from training.checkpoints import TrainingRun
from training.config import Recipe, get_recipe_path, load_recipe
from training.errors import CheckpointError
from training.export.onnx_import import find_model_file, import_weights
from training.models.student import AgeGenderNetwork, build_student

USER_PACK_PREFIX = "finetune-"  # Of the packs and runs that `finetune` creates.

# A tensor that only one architecture's files have, and the bundled recipe of that architecture.
_ARCHITECTURE_MARKERS = {
    "net.mobile.gate.weight": "mga-large",
    "net.appearance.net.conv_stem.weight": "mga-mobile",
    "net.appearance.net.conv1.weight": "mga-resnet50",
    "net.appearance.0.weight": "mga",
    "net.stem.0.weight": "tiny",
}
_DATASET_TITLES = {
    "fairface": "FairFace",
    "fairface-wide": "FairFace",
    "fairface-wide-poor": "FairFace",
    "utkface": "UTKFace",
    "aaf": "All-Age-Faces",
    "appa-real": "APPA-REAL",
    "wiki": "IMDB-WIKI (Wikipedia)",
    "wider": "WIDER FACE",
    "masks": "Face Mask Detection",
    "chalearn": "First Impressions",
    "helen": "HELEN and AFW",
}


@dataclass(frozen=True)
class ModelSource:
    """Trained weights: the last checkpoint of a finished run, or an ONNX file.

    Attributes:
        path: The checkpoint or the ONNX file.
        run: The run that made the checkpoint. For an ONNX file, its recipe describes the
            architecture and the input only.
    """

    path: Path
    run: TrainingRun

    @property
    def is_onnx(self) -> bool:
        """Whether the weights are in an exported model file."""
        return self.path != self.run.get_checkpoint_path()

    def compute_digest(self) -> str:
        """Return a short hash of the weights' file."""
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:12]

    def load_network(self) -> AgeGenderNetwork:
        """Return the network in evaluation mode on the CPU."""
        if not self.is_onnx:
            return self.run.load_student().net
        network = build_student(self.run.recipe, self.run.work_directory).net
        import_weights(network, self.path)
        return network.eval()

    def list_training_data(self) -> list[str]:
        """Return the titles of all datasets that the weights derive from."""
        if self.is_onnx:
            return registry.read_model_info(self.path).metadata.training_data.split(", ")
        return list(self.run.read_checkpoint()["training_data"])


def resolve_model_source(name: str, work_directory: Path, own_id: str | None = None) -> ModelSource:
    """Find trained weights. A finished run takes precedence over a model of the same name.

    Args:
        name: A recipe's name or path, or a model's id or path.
        work_directory: Holds the runs.
        own_id: The id of the recipe that asks, which cannot refer to its own run.

    Raises:
        CheckpointError: `name` is a recipe that has no finished run and no model file.
        ModelError: There is no such model.
    """
    recipe_path = get_recipe_path(name)
    if recipe_path.is_file() and recipe_path.stem != own_id:
        run = TrainingRun(load_recipe(name), work_directory)
        has_model_file = name in registry.list_model_paths() | registry.list_partial_model_paths()
        if run.is_finished or not has_model_file:
            run.read_checkpoint()
            return ModelSource(run.get_checkpoint_path(), run)
    path = find_model_file(name)
    return ModelSource(path, TrainingRun(infer_recipe(path), work_directory))


def infer_recipe(model_path: Path) -> Recipe:
    """Return the bundled recipe of a model file's architecture, with the file's input geometry.

    Raises:
        CheckpointError: No bundled recipe has the file's architecture.
        ModelError: The file is not an agecam model.
    """
    metadata = registry.read_model_info(model_path).metadata
    graph = onnx.load(model_path, load_external_data=False).graph
    tensor_names = {initializer.name for initializer in graph.initializer}
    for marker, recipe_name in _ARCHITECTURE_MARKERS.items():
        if marker in tensor_names:
            geometry = {"crop_size": metadata.crop_size, "crop_scale": metadata.crop_scale}
            return load_recipe(recipe_name).model_copy(update=geometry)
    expected = ", ".join(_ARCHITECTURE_MARKERS.values())
    raise CheckpointError(f"{model_path} does not have the architecture of any of {expected}.")


def list_training_data(recipe: Recipe, sources: list[ModelSource]) -> list[str]:
    """Return the titles of the recipe's datasets and of those behind `sources`, each once."""
    titles = [
        "the user's labels"
        if name.startswith(USER_PACK_PREFIX)
        else _DATASET_TITLES.get(name, name)
        for name in recipe.dataset_weights
    ]
    for source in sources:
        titles += source.list_training_data()
    return list(dict.fromkeys(titles))
