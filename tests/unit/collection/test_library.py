"""Editing, undo history and synchronization of a library."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from agecam.collection import edits
from agecam.collection.corrections import Correction
from agecam.collection.library import Library
from agecam.collection.store import get_database_path
from agecam.core.errors import OutputError
from tests.helpers.collection import load_corrections, load_library

SET_MALE = edits.set_gender("male")
SET_AGE_7 = edits.set_age(7)


def distort_box(face, shift, scale):
    offset = round(shift * face.width)
    size = round(scale * face.width)
    return replace(face, x=face.x + offset, y=face.y + offset, width=size, height=size)


@pytest.mark.parametrize(("shift", "scale"), [(0.12, 1), (-0.05, 1.3), (0.1, 0.8)])
def test_correction_matches_boxes_of_other_detector(album, shift, scale):
    library, entries = load_library(album)
    library.correct_entries(entries[:1], SET_MALE)
    file = entries[0].file
    faces = tuple(distort_box(face, shift, scale) for face in reversed(file.result.faces))
    other_library = Library()
    other_library.refresh()
    other_entries = other_library.add_files(
        [replace(file, result=replace(file.result, faces=faces))]
    )
    assert [entry.correction for entry in other_entries] == [Correction(), Correction("male")]
    other_library.correct_entries(other_entries[1:], SET_AGE_7)
    assert load_corrections(album)[:2] == [Correction("male", 7), Correction()]


def test_undo_and_redo_are_persisted(album):
    library, entries = load_library(album)
    library.correct_entries(entries[:1], SET_MALE)
    library.correct_entries(entries[:2], SET_AGE_7)
    assert library.undo() is entries[0]
    assert load_corrections(album)[:2] == [Correction("male"), Correction()]
    library.undo()
    assert not any(load_corrections(album))
    assert library.undo_size == 0
    assert library.summary.corrected_count == 0
    library.redo()
    library.redo()
    assert load_corrections(album)[:2] == [Correction("male", 7), Correction(age=7)]


def test_undo_keeps_edits_of_other_library(album):
    first_library, first_entries = load_library(album)
    second_library, second_entries = load_library(album)
    first_library.correct_entries(first_entries[:1], SET_MALE)
    second_library.correct_entries(second_entries[:1], SET_AGE_7)
    assert second_entries[0].correction == Correction("male", 7)
    first_library.undo()
    assert first_entries[0].correction == load_corrections(album)[0] == Correction(age=7)


def test_failed_save_changes_nothing(album):
    library, entries = load_library(album)
    library.correct_entries(entries[:1], SET_MALE)
    with closing(sqlite3.connect(get_database_path(), autocommit=True)) as connection:
        connection.execute(
            """CREATE TRIGGER fail_second_row BEFORE INSERT ON corrections
            WHEN EXISTS (SELECT 1 FROM corrections WHERE field = 'age')
            BEGIN SELECT raise(FAIL, 'disk is full'); END"""
        )
    with pytest.raises(OutputError, match=r"not saved.*disk is full"):
        library.correct_entries(entries[:2], SET_AGE_7)
    expected = [Correction("male"), Correction()]
    assert [entry.correction for entry in entries[:2]] == load_corrections(album)[:2] == expected


def test_copies_share_corrections(album):
    shutil.copy(album / "00.jpg", album / "copy.jpg")
    library, entries = load_library(album)
    library.correct_entries(entries[:1], SET_MALE)
    assert [index for index, entry in enumerate(entries) if entry.correction] == [0, 6]
    assert library.summary.corrected_count == 2
