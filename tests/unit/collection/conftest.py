import pytest

from tests.helpers.collection import write_album


@pytest.fixture
def album(working_directory):
    """A directory of three images with two faces each."""
    return write_album(working_directory / "photos")
