"""Exceptions whose messages are shown to the user."""

import errno


class AgecamError(Exception):
    """Base class of all errors that agecam raises deliberately."""


class SourceError(AgecamError):
    """A camera, stream, video or image cannot be read."""


class UnavailableError(SourceError):
    """A camera or stream delivers no frames at present, so a retry may succeed."""


class AccessDeniedError(SourceError):
    """The server rejected the credentials, or its TLS certificate is not trusted."""


class ModelError(AgecamError):
    """A model file is missing, corrupt or incompatible."""


class DeviceError(AgecamError):
    """The requested inference device cannot be used."""


class OutputError(AgecamError):
    """An output cannot be written."""


class PreflightError(OutputError):
    """A run was rejected before it wrote anything, because it would fail or destroy data."""


def make_write_error(path: object, error: Exception) -> OutputError:
    """Build the user-facing error for a failed write.

    Args:
        path: The output that could not be written.
        error: The underlying exception. Raise the result `from` it.
    """
    cause = getattr(error, "strerror", None) or error
    if isinstance(error, PermissionError):
        hint = "Close it in any other program, or choose another path."
    elif getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        hint = "Free some disk space, or choose another path."
    else:
        hint = "Choose another path."
    return OutputError(f"{path} cannot be written: {cause}. {hint}")
