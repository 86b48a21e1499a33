"""Corrections and sidecars written by release 0.2.0. See `make.py` next to the data."""

import json
import shutil
from collections import defaultdict
from pathlib import Path, PurePosixPath

import pytest
from PIL import Image

from agecam.collection import edits
from agecam.collection.corrections import Correction
from agecam.collection.store import CorrectionStore, get_database_path
from tests.helpers.collection import load_library, rate_images, requires_exiftool
from tests.helpers.environment import DATA_DIRECTORY
from tests.helpers.scenes import COLLINS, HOPPER, make_frame

RELEASE_DIRECTORY = DATA_DIRECTORY / "0.2.0" / "collection"
IMAGE_NAMES = ("a.avif", "a.heic", "a.jpg", "a.png", "a.tif", "a.webp", "trailer.jpg")
EXPECTED_CORRECTIONS = {name: [Correction("male", 7), Correction()] for name in IMAGE_NAMES}
EXPECTED_CORRECTIONS["a.png"][1] = Correction(not_a_face=True)


@pytest.fixture
def album(working_directory):
    return shutil.copytree(RELEASE_DIRECTORY / "photos", working_directory / "photos")


def restore_legacy_file(album, line_count=None):
    """Install the release's `corrections.jsonl`, with its recorded paths pointing into `album`."""
    lines = []
    for line in (RELEASE_DIRECTORY / "corrections.jsonl").read_text().splitlines()[:line_count]:
        record = json.loads(line)
        record["file"] = str(album / PurePosixPath(record["file"]).name)
        lines.append(f"{json.dumps(record)}\n")
    path = get_database_path().with_name("corrections.jsonl")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(lines))
    return path


def group_corrections(entries):
    """Return each file's corrections from left to right, by file name."""
    corrections = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: entry.prediction.x):
        corrections[Path(entry.source).name].append(entry.correction)
    return corrections


def load_corrections_by_name(album):
    return group_corrections(load_library(album)[1])


def rate_album(album):
    rate_images(*(album / name for name in IMAGE_NAMES))


def test_migration_keeps_corrections_and_legacy_file(album):
    path = restore_legacy_file(album)
    content = path.read_bytes()
    assert load_corrections_by_name(album) == EXPECTED_CORRECTIONS
    assert path.read_bytes() == content
    path.unlink()
    assert load_corrections_by_name(album) == EXPECTED_CORRECTIONS


@requires_exiftool
def test_rating_and_renaming_after_migration(album):
    restore_legacy_file(album)
    CorrectionStore().refresh()  # The first start migrates, without analyzing any image.
    rate_album(album)
    for name in IMAGE_NAMES:
        (album / name).rename(album / f"renamed {name}")
    expected = {f"renamed {name}": value for name, value in EXPECTED_CORRECTIONS.items()}
    assert load_corrections_by_name(album) == expected


@requires_exiftool
@pytest.mark.parametrize("directory_name", ["photos", "moved"])
def test_rating_before_migration(run_cli, album, directory_name):
    restore_legacy_file(album)
    rate_album(album)
    album = album.rename(album.with_name(directory_name))
    rows = run_cli("analyze", album).rows
    assert [row["age"] for row in rows if row["corrected"]] == ["7"] * len(IMAGE_NAMES)
    (album / "a.png").rename(album / "b.png")  # The link to the content hash is now permanent.
    assert load_corrections_by_name(album)["b.png"] == EXPECTED_CORRECTIONS["a.png"]


@requires_exiftool
def test_rated_png_with_jpeg_suffix(album):
    path = restore_legacy_file(album)
    path.write_text(path.read_text().replace("a.png", "png.jpg"))
    rate_images(album / "a.png")
    (album / "a.png").rename(album / "png.jpg")
    assert load_corrections_by_name(album)["png.jpg"] == EXPECTED_CORRECTIONS["a.png"]


@requires_exiftool
@pytest.mark.parametrize(
    ("left_face_x", "size_wh", "is_rated"),
    [(60, (240, 120), False), (90, (240, 120), True), (60, (243, 121), True)],
    ids=["no metadata", "other face position", "other resolution"],
)
def test_other_image_at_recorded_path_is_not_corrected(album, left_face_x, size_wh, is_rated):
    restore_legacy_file(album)
    image = make_frame((HOPPER, left_face_x, 52, 40), (COLLINS, 180, 56, 44), size_wh=size_wh)
    Image.fromarray(image[..., ::-1]).save(album / "a.png")
    if is_rated:
        rate_images(album / "a.png")
    assert load_corrections_by_name(album)["a.png"] == [Correction(), Correction()]


def test_backup_restored_under_open_library(album):
    library, entries = load_library(album)
    entry = min((e for e in entries if e.source.endswith("a.tif")), key=lambda e: e.face.x)
    library.correct_entries([entry], edits.set_age(50))
    restore_legacy_file(album)
    library.refresh()
    expected = EXPECTED_CORRECTIONS | {"a.tif": [Correction("male", 50), Correction()]}
    assert group_corrections(entries) == expected
    assert load_corrections_by_name(album) == expected


def test_older_backup_reverts_nothing(album):
    early_line_count = 2 * len(IMAGE_NAMES)  # up to the edits that set the age to 30
    restore_legacy_file(album, early_line_count)
    library, entries = load_library(album)
    assert group_corrections(entries)["a.png"] == [Correction("male", 30), Correction()]
    for line_count in (None, early_line_count):
        restore_legacy_file(album, line_count)
        library.refresh()
        assert group_corrections(entries) == EXPECTED_CORRECTIONS


def test_reset_overrides_migrated_correction(album):
    restore_legacy_file(album)
    library, entries = load_library(album)
    library.correct_entries(entries, edits.reset_labels)
    restore_legacy_file(album)
    assert not any(entry.correction for entry in load_library(album)[1])


@pytest.mark.parametrize(
    "invalid_data",
    [b'{"picture": "a", "are', b"\0" * 50, b'[1]\n{"picture": "a", "area": [1,1,1,1], "age": "x"}'],
    ids=["partial line", "null bytes", "wrong types"],
)
def test_invalid_lines_are_skipped(album, invalid_data, caplog):
    path = restore_legacy_file(album)
    path.write_bytes(invalid_data + b"\n" + path.read_bytes())
    assert load_corrections_by_name(album) == EXPECTED_CORRECTIONS
    assert "invalid line(s)" in caplog.text


def test_corrected_region_survives_without_database(run_cli, album):
    assert run_cli("analyze", album / "a.jpg", "--xmp", "--model", "tiny").exit_code == 0
    text = (album / "a.jpg.xmp").read_text("utf-8")
    assert text.count("<mwg-rs:Type>Face<") == 2
    assert text.count("<agecam:Corrected>gender+age<") == 1
    assert "Apparent gender male, apparent age 7<" in text
