"""Output files on a full disk."""

import errno
from pathlib import Path

import pytest

from agecam.core.errors import OutputError
from agecam.sinks.files import write_file


@pytest.fixture
def existing_path(tmp_path, monkeypatch):
    """An existing file on a disk that fills up in the middle of every later write."""
    path = tmp_path / "existing.jpg"
    path.write_bytes(b"previous")
    write_bytes = Path.write_bytes

    def write_half(self, data):
        write_bytes(self, data[: len(data) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_half)
    return path


@pytest.mark.parametrize(
    ("name", "if_exists"),
    [
        ("existing.jpg", "replace"),
        ("existing.jpg", "rename"),
        ("new.jpg", "replace"),
        ("new.jpg", "refuse"),
    ],
)
def test_full_disk_leaves_directory_unchanged(existing_path, name, if_exists):
    with pytest.raises(OutputError, match="No space left"):
        write_file(existing_path.with_name(name), b"replacement", if_exists)
    assert list(existing_path.parent.iterdir()) == [existing_path]
    assert existing_path.read_bytes() == b"previous"
