"""Atomic file replacement: after a crash or a full disk, a file is complete or unchanged."""

import contextlib
import errno
import os
import secrets
import shutil
from collections.abc import Generator
from pathlib import Path


def make_temporary_path(directory: Path) -> Path:
    """Return a hidden path in `directory` that is unique across threads and processes."""
    return directory / f".agecam-{secrets.token_hex(8)}.tmp"


@contextlib.contextmanager
def replace_atomically(path: Path) -> Generator[Path]:
    """Yield a temporary path that replaces `path` when the `with` block succeeds.

    If the block raises, the temporary file is deleted and `path` is unchanged. A symbolic link
    is followed, and the permissions of an existing file are preserved. A device or a pipe cannot
    be replaced, so its own path is yielded.

    Args:
        path: File to create or replace. Its parent directory must exist.

    Yields:
        The path that the block must write, and close before it ends.

    Raises:
        OSError: `path` is read-only, or the temporary file cannot be flushed or renamed.
    """
    if path.exists() and not path.is_file():
        yield path
        return

    target_path = Path(os.path.realpath(path))
    if target_path.exists() and not os.access(target_path, os.W_OK):
        raise PermissionError(errno.EACCES, "the file is read-only", str(path))

    temporary_path = make_temporary_path(target_path.parent)
    try:
        yield temporary_path
        if target_path.exists():
            # Without fsync, a power loss after the rename could lose both versions. A new file
            # has no previous version, so bulk exports skip this cost.
            with temporary_path.open("r+b") as file:
                os.fsync(file.fileno())
            with contextlib.suppress(OSError):  # FAT and some network shares have no permissions.
                shutil.copymode(target_path, temporary_path)
        temporary_path.replace(target_path)
    except BaseException:
        with contextlib.suppress(OSError):
            temporary_path.unlink()
        raise


def write_atomically(path: Path, data: bytes) -> None:
    """Create or replace `path` with `data`, as `replace_atomically` describes.

    Raises:
        OSError: The file cannot be written. `path` is then unchanged.
    """
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(data)
