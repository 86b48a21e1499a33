"""Create photo collections, load them as the window does, and inspect files with exiftool."""

import json
import shutil
import subprocess
import threading

import pytest
from PIL import ExifTags, Image

from agecam.collection.library import Library
from agecam.gui.collection.scan import list_sources, scan_sources
from agecam.runners.batch_config import BatchConfig
from agecam.runners.options import AnalysisOptions
from agecam.sources.source import Source
from tests.helpers.media import write_image
from tests.helpers.scenes import COLLINS, HOPPER, make_frame

requires_exiftool = pytest.mark.skipif(not shutil.which("exiftool"), reason="requires exiftool")

# The inverse of the transform that a viewer applies for each EXIF orientation.
INVERSE_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def write_album(directory, count=3):
    """Write `count` distinct JPEGs with two faces each, and return `directory`."""
    for index in range(count):
        image = make_frame((COLLINS, 170 + index, 130, 90), (HOPPER, 460, 140, 100))
        write_image(directory / f"{index:02}.jpg", image)
    return directory


def invert_orientation(upright_image, orientation):
    """Return a PIL image as a file with the EXIF `orientation` stores it."""
    if orientation == 1:
        return upright_image
    return upright_image.transpose(INVERSE_TRANSPOSES[orientation])


def write_oriented_image(path, bgr_image, orientation):
    """Write a file that displays as `bgr_image` with the EXIF `orientation`; return `path`."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stored_image = invert_orientation(Image.fromarray(bgr_image[..., ::-1]), orientation)
    stored_image.save(path, exif=exif, quality=95)
    return path


def load_library(directory, model="mga-mobile"):
    """Scan `directory`, and return a library and its entries."""
    config = BatchConfig([Source.parse(directory)], AnalysisOptions(model, "cpu"))
    stop_event = threading.Event()
    library = Library()
    library.refresh()
    for files in scan_sources(config, list_sources(config, stop_event), stop_event):
        library.add_files(files)
    return library, list(library.iterate_entries())


def load_corrections(directory):
    """Return the correction of each entry, as a newly opened window shows it."""
    _, entries = load_library(directory)
    return [entry.correction for entry in entries]


def run_exiftool(*arguments):
    """Run exiftool and return its standard output."""
    command = ["exiftool", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, check=True).stdout


def rate_images(*paths):
    """Embed a rating and a keyword, as a photo manager does."""
    run_exiftool("-overwrite_original", "-XMP:Rating=5", "-XMP:Subject+=Rome", *paths)


def read_xmp_tags(path):
    """Return the XMP tags as exiftool reads them, which must be without warnings."""
    output = run_exiftool("-j", "-struct", "-n", "-XMP:all", "-Warning", "-Error", path)
    (tags,) = json.loads(output)
    assert not {"Warning", "Error"} & tags.keys()
    del tags["SourceFile"]
    return tags
