"""Open and validate output files. An existing file is replaced only at the user's request."""

import io
import itertools
import os
from collections.abc import Hashable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal

from agecam.core.errors import PreflightError, make_write_error
from agecam.utils.atomic import make_temporary_path, write_atomically
from agecam.utils.locks import AppendingFile, acquire_lock

# What to do if an output exists. "rename" uses the first unused name of a.mp4, a-2.mp4, a-3.mp4...
type IfExists = Literal["refuse", "replace", "append", "rename"]


def open_output(path: Path, if_exists: IfExists) -> io.FileIO:
    """Open an output file, and lock it against replacement by another run until it is closed.

    Returns:
        An unbuffered file. With "rename", its `name` is the path that was chosen.

    Raises:
        PreflightError: The file is in use, or exists and `if_exists` is "refuse".
        OutputError: The file cannot be opened.
    """
    try:
        file = _open_unlocked(path, if_exists)
        # Appending takes a shared lock, because two cameras may write to one log.
        if not acquire_lock(file, shared=if_exists == "append"):
            file.close()
            raise _make_in_use_error(path)
        if if_exists == "replace":
            file.truncate()
    except OSError as error:
        raise make_write_error(path, error) from error
    return file


def write_file(path: Path, data: bytes, if_exists: IfExists) -> None:
    """Write a complete file atomically: after a failure, `path` is as it was before.

    Raises:
        OutputError: The file cannot be written, is in use, or exists and `if_exists` is "refuse".
    """
    if if_exists == "replace":
        if path.is_file():
            validate_writable(path)
        replace_file(path, data)
        return

    # An empty file reserves the name, so that a concurrent run cannot take it.
    with open_output(path, "rename" if if_exists == "rename" else "refuse") as reservation:
        reserved_path = Path(reservation.name)
    try:
        replace_file(reserved_path, data)
    except BaseException:
        reserved_path.unlink(missing_ok=True)
        raise


def replace_file(path: Path, data: bytes) -> None:
    """Create or replace `path` atomically, ignoring locks. Raises `OutputError` on failure."""
    try:
        write_atomically(path, data)
    except OSError as error:
        raise make_write_error(path, error) from error


def create_parent_directory(path: Path) -> None:
    """Create the missing ancestors of `path`. Raises `OutputError` on failure."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise make_write_error(path, error) from error


def iterate_numbered_paths(path: Path) -> Iterator[Path]:
    """Yield `path`, and then indefinitely its variants with "-2", "-3"... before the suffix."""
    yield path
    for number in itertools.count(2):
        yield path.with_stem(f"{path.stem}-{number}")


def find_unused_path(path: Path) -> Path:
    """Return the first path from `iterate_numbered_paths` that does not exist."""
    return next(itertools.filterfalse(os.path.lexists, iterate_numbered_paths(path)))


def validate_paths_absent(paths: Iterable[Path]) -> None:
    """Raise `PreflightError` if any of `paths` exists."""
    existing_paths = [path for path in paths if os.path.lexists(path)]
    if existing_paths:
        raise _make_exists_error(existing_paths)


def validate_distinct_paths(outputs: Sequence[Path], inputs: Iterable[Path]) -> None:
    """Raise `PreflightError` if an output is the same file as another output or as an input."""
    outputs_by_identity: dict[Hashable, Path] = {}
    for path in outputs:
        identity = _get_file_identity(path)
        if identity in outputs_by_identity:
            raise PreflightError(f"Two outputs name the same file, {path}. Give each its own path.")
        outputs_by_identity[identity] = path

    if not any(path.exists() for path in outputs):
        return  # Avoids a system call for each input.
    for input_path in inputs:
        output_path = outputs_by_identity.get(_get_file_identity(input_path))
        if output_path and output_path.exists():
            raise PreflightError(f"{output_path} is also an input. Choose another output path.")


def validate_writable(
    path: Path, *, shared: bool = False, allow_missing_parents: bool = False
) -> None:
    """Check that `path` could be written, without changing anything on disk.

    Args:
        path: The output file.
        shared: Whether another run may be appending to the file.
        allow_missing_parents: Whether the caller will create missing parent directories.

    Raises:
        PreflightError: The file cannot be written, or is in use.
    """
    directory = path.absolute().parent
    while allow_missing_parents and not directory.exists():
        directory = directory.parent
    if not directory.is_dir():
        raise PreflightError(f"{path} cannot be written: there is no directory {directory}.")
    try:
        if path.exists():
            with path.open("ab") as file:
                if not acquire_lock(file, shared=shared):
                    raise _make_in_use_error(path)
        else:
            # Not `tempfile`, which on Windows retries a denied write as if the name were taken.
            probe_path = make_temporary_path(directory)
            probe_path.touch(exist_ok=False)
            probe_path.unlink()
    except OSError as error:
        raise PreflightError(str(make_write_error(path, error))) from error


def _open_unlocked(path: Path, if_exists: IfExists) -> io.FileIO:
    if if_exists == "append":
        return AppendingFile(path, "a+")
    if if_exists == "replace":
        # Mode "w" would truncate the file before the lock shows that it is not in use.
        return io.FileIO(path, "r+", opener=_open_or_create)
    candidates = iterate_numbered_paths(path) if if_exists == "rename" else [path]
    for candidate in candidates:
        try:
            return io.FileIO(candidate, "x")
        except FileExistsError:
            continue
    raise _make_exists_error([path])


def _open_or_create(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_CREAT, 0o666)


def _make_exists_error(paths: list[Path]) -> PreflightError:
    subject = f"{paths[0]} is" if len(paths) == 1 else f"{paths[0]} and {len(paths) - 1} more are"
    return PreflightError(f"{subject} already there. Choose another name, or add --overwrite.")


def _make_in_use_error(path: Path) -> PreflightError:
    return PreflightError(f"{path} is being written by another run. Choose another name.")


def _get_file_identity(path: Path) -> Hashable:
    """Return a value that is equal for every spelling of a file, and for every link to it."""
    try:
        status = path.stat()
    except OSError:
        return os.path.normcase(os.path.realpath(path))
    return status.st_dev, status.st_ino
