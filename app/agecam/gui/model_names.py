"""Display names and ordering of models and devices."""

from collections.abc import Iterable

from agecam.inference import registry
from agecam.inference.registry import ModelInfo

DEVICE_NAMES = {"auto": "Automatic", "cpu": "CPU", "cuda": "GPU (CUDA)"}

# In display order.
_PURPOSE_BY_MODEL_ID = {
    "mga-large": "Most accurate",
    "mga-mobile": "Balanced",
    "mga-mobile-open": "Free for business",
    "tiny": "Smallest",
    "mga": "As published",
}


def get_model_title(model: ModelInfo) -> str:
    """Return the purpose of a bundled model, or the title in a user's model file."""
    return _PURPOSE_BY_MODEL_ID[model.id] if _is_bundled(model) else model.metadata.title


def format_model_name(model: ModelInfo) -> str:
    """Return a model's title and id, such as `Balanced (mga-mobile)`."""
    return f"{get_model_title(model)} ({model.id})"


def sort_models(models: Iterable[ModelInfo]) -> list[ModelInfo]:
    """Return the bundled models in display order, followed by the user's models."""
    model_ids = list(_PURPOSE_BY_MODEL_ID)
    return sorted(
        models,
        key=lambda model: model_ids.index(model.id) if _is_bundled(model) else len(model_ids),
    )


def _is_bundled(model: ModelInfo) -> bool:
    # The id alone is insufficient: a file opened by its path can have any name.
    model_directories = (
        registry.BUNDLED_MODEL_DIRECTORY,
        registry.BUNDLED_MODEL_DIRECTORY / "parts",
        registry.get_user_model_directory(),
    )
    return model.id in _PURPOSE_BY_MODEL_ID and model.path.parent in model_directories
