"""Corrections in the output of the command line."""

import shutil

import pytest

from agecam.collection import edits
from tests.helpers.cli import read_rows
from tests.helpers.collection import (
    load_library,
    rate_images,
    requires_exiftool,
    run_exiftool,
    write_album,
    write_oriented_image,
)
from tests.helpers.scenes import make_two_face_frame

SET_MALE = edits.set_gender("male")
SET_AGE_7 = edits.set_age(7)


@pytest.fixture
def album(working_directory):
    return write_album(working_directory / "photos")


def get_corrected_column(rows):
    return [row["corrected"] for row in rows]


def test_corrections_apply_with_any_model(run_cli, album):
    uncorrected_rows = run_cli("analyze", album).rows
    library, entries = load_library(album)
    library.correct_entries(entries[:1], SET_MALE)
    library.correct_entries(entries[:2], SET_AGE_7)
    library.correct_entries(entries[3:], edits.toggle_not_a_face(entries[3:]))
    for model in ("mga-mobile", "tiny"):
        rows = run_cli("analyze", album, "--model", model).rows
        assert get_corrected_column(rows) == ["gender+age", "age", "", "not_a_face"]
        labels = [rows[0][name] for name in ("gender", "p_female", "age", "age_low", "age_high")]
        assert labels == ["male", "0.0", "7", "7", "7"]
        assert rows[0]["model"] == model
        assert (rows[-1]["status"], rows[-1]["x"]) == ("no_face", "")
    assert run_cli("analyze", album, "--no-corrections").rows == uncorrected_rows


def test_rejected_face_is_still_blurred(run_cli, album, working_directory):
    run_cli("analyze", album / "00.jpg", "--annotate", "before.png", "--blur")
    library, entries = load_library(album)
    library.correct_entries(entries, edits.toggle_not_a_face(entries))
    run_cli("analyze", album / "00.jpg", "--annotate", "after.png", "--blur")
    expected = (working_directory / "before.png").read_bytes()
    assert (working_directory / "after.png").read_bytes() == expected


def test_corrections_follow_content_not_path(run_cli, album, working_directory):
    library, entries = load_library(album)
    library.correct_entries([entries[0], entries[3]], SET_MALE)
    moved_album = album.rename(working_directory / "Été")
    (moved_album / "00.jpg").rename(moved_album / "last.jpg")
    shutil.copy(moved_album / "02.jpg", moved_album / "01.jpg")
    rows = run_cli("analyze", moved_album).rows
    assert get_corrected_column(rows) == ["", "", "", "", "gender", ""]


@requires_exiftool
def test_corrections_survive_orientation_change(run_cli, working_directory):
    path = write_oriented_image(working_directory / "a.jpg", make_two_face_frame(), 2)
    library, entries = load_library(working_directory)
    left_entry = min(entries, key=lambda entry: entry.face.x)
    library.correct_entries([left_entry], SET_AGE_7)
    run_exiftool("-overwrite_original", "-Rating=5", "-Orientation#=1", path)  # mirrors the image
    rows = sorted(run_cli("analyze", path).rows, key=lambda row: int(row["x"]))
    assert get_corrected_column(rows) == ["", "age"]


@requires_exiftool
def test_corrections_survive_rating(run_cli, working_directory):
    paths = [working_directory / f"a.{suffix}" for suffix in ("avif", "png", "tif", "webp")]
    for path in paths:
        write_oriented_image(path, make_two_face_frame(), 1)
    library, entries = load_library(working_directory)
    library.correct_entries(entries, SET_AGE_7)
    rate_images(*paths)
    assert get_corrected_column(run_cli("analyze", working_directory).rows) == ["age"] * 8


def test_resumed_table_marks_new_rows(run_cli, album, working_directory):
    run_cli("analyze", album / "00.jpg", "--out", "faces.csv")
    library, entries = load_library(album)
    library.correct_entries(entries[5:], SET_AGE_7)
    assert run_cli("analyze", album, "--out", "faces.csv", "--resume").exit_code == 0
    assert get_corrected_column(read_rows(working_directory / "faces.csv")) == [""] * 5 + ["age"]


def test_resumed_table_gains_corrected_column(run_cli, album, working_directory):
    path = working_directory / "old.csv"
    lines = run_cli("analyze", album / "00.jpg").stdout.splitlines()
    path.write_text("\n".join(line.rpartition(",")[0] for line in lines), "utf-8")
    library, entries = load_library(album)
    library.correct_entries(entries[5:], SET_AGE_7)
    assert run_cli("analyze", album, "--out", path, "--resume").exit_code == 0
    assert read_rows(path) == run_cli("analyze", album).rows
