"""Atomic file replacement."""

import errno
import os
import stat
import sys

import pytest

from agecam.utils.atomic import replace_atomically, write_atomically

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="requires POSIX file semantics")


def test_write_creates_then_replaces_file(tmp_path):
    path = tmp_path / "report.html"
    for data in (b"first version", b"second"):
        write_atomically(path, data)
        assert path.read_bytes() == data
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "disk full"), KeyboardInterrupt()])
def test_failed_write_preserves_previous_content(tmp_path, error):
    path = tmp_path / "report.html"
    path.write_bytes(b"previous")
    with pytest.raises(type(error)), replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(b"partial")
        raise error
    assert path.read_bytes() == b"previous"
    assert list(tmp_path.iterdir()) == [path]


@posix_only
def test_write_preserves_symlink_and_permissions(tmp_path):
    target_path = tmp_path / "target"
    target_path.touch(mode=0o600)
    link_path = tmp_path / "link"
    link_path.symlink_to(target_path)
    write_atomically(link_path, b"data")
    assert link_path.is_symlink()
    assert target_path.read_bytes() == b"data"
    assert stat.S_IMODE(target_path.stat().st_mode) == 0o600


@posix_only
def test_pipe_is_written_in_place(tmp_path):
    path = tmp_path / "pipe"
    os.mkfifo(path)
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_atomically(path, b"data")
        assert reader.read() == b"data"
    assert path.is_fifo()
