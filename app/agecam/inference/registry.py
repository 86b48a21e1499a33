"""Discovery of the bundled models and of those in the user's model directory.

A model's id is the stem of its file name. A partial model is bundled without its vision encoder,
and `assembly.build_model` completes it in the user's model directory.
"""

import functools
import itertools
import logging
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from agecam.core.errors import ModelError
from agecam.inference.metadata import ModelMetadata
from agecam.inference.session import create_session, get_quantized_path, select_cpu_model_path
from agecam.utils.atomic import write_atomically

DEFAULT_MODEL = "mga-mobile"
COMMERCIAL_MODEL_ID = "mga-mobile-open"  # The bundled model whose terms allow commercial use.

# A wheel has the models inside the package, and a checkout has them at its root.
_PACKAGE_DIRECTORY = Path(__file__).parents[1]
BUNDLED_MODEL_DIRECTORY = (
    _PACKAGE_DIRECTORY / "models"
    if (_PACKAGE_DIRECTORY / "models").is_dir()
    else _PACKAGE_DIRECTORY.parents[1] / "models"
)
PARTIAL_MODEL_DIRECTORY = BUNDLED_MODEL_DIRECTORY / "parts"
YUNET_PATH = BUNDLED_MODEL_DIRECTORY / "faces" / "yunet.onnx"
BLAZEFACE_PATH = BUNDLED_MODEL_DIRECTORY / "faces" / "blazeface.onnx"
FACE_MESH_PATH = BUNDLED_MODEL_DIRECTORY / "faces" / "face-mesh.onnx"
CROP_NETWORK_PATH = BUNDLED_MODEL_DIRECTORY / "faces" / "crop-network.onnx"
DETECTOR_PATHS = (YUNET_PATH, BLAZEFACE_PATH)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ModelInfo:
    """The path and metadata of an age and gender model."""

    path: Path
    metadata: ModelMetadata

    @property
    def id(self) -> str:
        """The name that selects the model, as in `--model`."""
        return self.path.stem

    def format_size(self) -> str:
        """Return the parameter count and the file size as one line of text."""
        count = self.metadata.parameter_count
        count_text = f"{count / 1e6:.1f}M" if count >= 1e6 else f"{count / 1e3:.0f}k"
        return f"{count_text} parameters, {self.path.stat().st_size / 1e6:.1f} MB"


def get_user_model_directory() -> Path:
    """Return the directory of added and downloaded models. It may not exist yet."""
    return platformdirs.user_data_path("agecam", appauthor=False) / "models"


def list_model_paths() -> dict[str, Path]:
    """Return the path of each runnable model by id, starting with the default model.

    A file in the user's model directory never shadows a bundled model.
    """
    bundled_paths = sorted(
        BUNDLED_MODEL_DIRECTORY.glob("*.onnx"),
        key=lambda path: (path.stem != DEFAULT_MODEL, path.stem),
    )
    user_paths = sorted(get_user_model_directory().glob("*.onnx"))
    paths: dict[str, Path] = {}
    for path in bundled_paths + user_paths:
        paths.setdefault(path.stem, path)
    return paths


def list_partial_model_paths() -> dict[str, Path]:
    """Return the path of each partial model by id."""
    return {path.stem: path for path in sorted(PARTIAL_MODEL_DIRECTORY.glob("*.onnx"))}


def resolve_model_path(model: str | Path) -> Path:
    """Return the file of a model, and log a warning if it is an outdated build.

    Args:
        model: Model id, or path of an ONNX file.

    Raises:
        ModelError: The model is unknown, or has not been downloaded.
    """
    paths = list_model_paths()
    path = paths.get(str(model), Path(model))
    if path.is_file():
        if is_outdated_build(path):
            _log_outdated_build(path)
        return path
    if str(model) in list_partial_model_paths():
        raise ModelError(f"Model {model} is not downloaded: run `agecam models --get {model}`.")
    raise ModelError(
        f"Unknown model {str(model)!r}: expected an ONNX file or one of {', '.join(paths)}."
    )


def read_model_info(path: Path) -> ModelInfo:
    """Read the metadata of a model file.

    Raises:
        ModelError: The file is unreadable or is not an agecam model.
    """
    session = create_session(select_cpu_model_path(path), optimize=False)
    properties = session.get_modelmeta().custom_metadata_map
    return ModelInfo(path, ModelMetadata.from_onnx_properties(properties, path))


def list_models() -> list[ModelInfo]:
    """Return every valid model. An invalid file is skipped with a warning."""
    models = []
    for path in list_model_paths().values():
        try:
            models.append(read_model_info(path))
        except ModelError as error:
            logger.warning("%s", error)
    return models


def list_downloadable_models() -> list[ModelInfo]:
    """Return the partial models whose build is missing or outdated."""
    paths = list_model_paths()
    return [
        read_model_info(partial_path)
        for model_id, partial_path in list_partial_model_paths().items()
        if model_id not in paths or is_outdated_build(paths[model_id])
    ]


def is_outdated_build(path: Path) -> bool:
    """Return whether `path` was built from a partial model other than the bundled one.

    A build copies the metadata of its partial model, whose provenance and scores change with the
    weights. An unreadable build also counts as outdated, since rebuilding repairs it.
    """
    partial_path = list_partial_model_paths().get(path.stem)
    quantized_path = get_quantized_path(path)
    if partial_path is None or not quantized_path.is_file():
        return False
    return not _has_same_metadata(path, partial_path, quantized_path.stat().st_mtime_ns)


@functools.cache  # Reading a build's metadata loads about 100 MB. `_mtime_ns` is part of the key.
def _has_same_metadata(path: Path, partial_path: Path, _mtime_ns: int) -> bool:
    try:
        return read_model_info(path).metadata == read_model_info(partial_path).metadata
    except ModelError:
        return False


@functools.cache  # A run resolves its model several times, and needs only one warning.
def _log_outdated_build(path: Path) -> None:
    logger.warning(
        "Model %s is outdated: it was built by another version of agecam. "
        "Run `agecam models --get %s` to update it.",
        path.stem,
        path.stem,
    )


def find_unused_model_path(name: str) -> Path:
    """Return a path in the user's model directory with the id `name`, or `name-2` and so on."""
    used_ids = list_model_paths() | list_partial_model_paths()
    candidate_ids = itertools.chain([name], (f"{name}-{suffix}" for suffix in itertools.count(2)))
    model_id = next(candidate for candidate in candidate_ids if candidate not in used_ids)
    return get_user_model_directory() / f"{model_id}.onnx"


def add_model(path: Path) -> ModelInfo:
    """Copy a model file into the user's model directory, under an unused id.

    Raises:
        ModelError: The file is not a valid model, or cannot be copied.
    """
    metadata = read_model_info(path).metadata
    target_path = find_unused_model_path(path.stem)
    try:
        target_path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(target_path, path.read_bytes())
    except OSError as error:
        raise ModelError(
            f"Cannot copy model {path} to {target_path.parent}: {error.strerror}."
        ) from error
    return ModelInfo(target_path, metadata)
