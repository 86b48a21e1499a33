"""Locations of test data, and markers that skip a test where its requirements are missing."""

import sys
from pathlib import Path

import pytest

PROJECT_DIRECTORY = Path(__file__).parents[2]
DATA_DIRECTORY = PROJECT_DIRECTORY / "tests" / "data"
# Third-party clips and photos, which the repository may not redistribute.
SHARED_DIRECTORY = PROJECT_DIRECTORY.parent / "shared"

requires_shared = pytest.mark.skipif(
    not SHARED_DIRECTORY.is_dir(), reason="requires the third-party media in ../shared"
)
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="requires Linux")
