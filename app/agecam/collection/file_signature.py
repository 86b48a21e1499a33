"""Detect changes to a file without reading it."""

import os
from pathlib import Path


def get_file_signature(path: str | Path) -> str:
    """Return a string that changes when the file is modified, or "" if it does not exist."""
    try:
        status = os.stat(path)
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns}"
