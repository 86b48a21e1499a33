"""The errors that the training commands report without a traceback."""

from agecam.core.errors import AgecamError


class DatasetError(AgecamError):
    """A dataset, its labels or its pack cannot be read."""


class RecipeError(AgecamError):
    """A recipe is invalid, or does not match the run in its directory."""


class CheckpointError(AgecamError):
    """A checkpoint or a model file is missing, damaged or made for another network."""
