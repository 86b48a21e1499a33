"""The content hash depends on the image data and not on the metadata."""

import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from agecam.collection.content_hash import compute_image_hashes
from tests.helpers.collection import rate_images, requires_exiftool, run_exiftool

SAVE_OPTIONS_BY_NAME = {
    "a.jpg": {},
    "progressive.jpg": {"progressive": True},
    "a.png": {},
    "a.webp": {},
    "lossless.webp": {"lossless": True},
    "a.tif": {},
    "lzw.tif": {"compression": "tiff_lzw"},
    "a.avif": {},
    "a.heic": {},
    "a.gif": {},
    "a.jp2": {},
}


def write_gradient(path, angle=0):
    image = Image.linear_gradient("L").resize((64, 64)).rotate(angle).convert("RGB")
    if path.suffix == ".heic":
        pillow_heif.from_pillow(image).save(path)
    else:
        image.save(path, **SAVE_OPTIONS_BY_NAME.get(path.name, {}))
    return path


def compute_content_hashes(paths):
    return {path.name: compute_image_hashes(path).content for path in paths}


@requires_exiftool
def test_hash_ignores_metadata(tmp_path):
    paths = [write_gradient(tmp_path / name) for name in SAVE_OPTIONS_BY_NAME]
    expected = compute_content_hashes(paths)
    original_contents = {path.read_bytes() for path in paths}
    rate_images(*paths)
    assert original_contents.isdisjoint(path.read_bytes() for path in paths)
    assert compute_content_hashes(paths) == expected
    run_exiftool("-overwrite_original", "-Artist=Ann", "-Orientation#=6", "-XMP:Rating=1", *paths)
    assert compute_content_hashes(paths) == expected


def test_hash_ignores_jpeg_trailer(tmp_path):
    path = write_gradient(tmp_path / "a.jpg")
    expected = compute_image_hashes(path).content
    path.write_bytes(path.read_bytes() + b"appended metadata")
    assert compute_image_hashes(path).content == expected


@pytest.mark.parametrize("name", [*SAVE_OPTIONS_BY_NAME, "a.bmp", "a.ppm"])
def test_hash_depends_on_pixels(tmp_path, name):
    path = tmp_path / name
    hashes = {compute_image_hashes(write_gradient(path, angle)).content for angle in (0, 180)}
    assert len(hashes) == 2


@pytest.mark.filterwarnings("ignore::UserWarning")  # Pillow warns about truncated TIFF tags.
@pytest.mark.parametrize("name", SAVE_OPTIONS_BY_NAME)
def test_truncated_file_has_hash(tmp_path, name):
    path = write_gradient(tmp_path / name)
    data = path.read_bytes()

    @given(length=st.integers(0, len(data)))
    def check_truncation(length):
        path.write_bytes(data[:length])
        assert len(compute_image_hashes(path).content) == 32

    check_truncation()


def test_missing_file_has_no_hash(tmp_path):
    assert compute_image_hashes(tmp_path / "missing.jpg") is None
