"""Filtering and sorting of entries."""

from dataclasses import replace

from agecam.collection import edits
from agecam.collection.library import Library
from agecam.collection.query import Query
from tests.helpers.collection import load_library
from tests.helpers.media import write_image
from tests.helpers.scenes import make_frame


def test_query_uses_corrected_labels(album):
    write_image(album / "wall.jpg", make_frame())
    (album / "empty.jpg").touch()
    library, entries = load_library(album)
    library.correct_entries(entries[:6], edits.set_gender("female"))
    library.correct_entries(entries[:2], edits.set_gender("male"))
    library.correct_entries(entries[1:3], edits.set_age(7))
    library.correct_entries(entries[5:6], edits.toggle_not_a_face(entries[5:6]))

    def run_query(**fields):
        query = Query(**fields)
        return [entries.index(entry) for entry in query.sort_entries(query.filter_entries(entries))]

    assert run_query(gender="male") == [0, 1]
    assert run_query(gender="female", age_band_index=0) == [2]
    assert run_query(status_filter="Low gender confidence") == []
    assert run_query(status_filter="Not a face") == [5]
    assert run_query(status_filter="Unreadable") == [6]
    assert run_query(status_filter="No face found") == [7]
    assert run_query(sort_key="age")[:2] == [1, 2]
    assert run_query(sort_key="age", descending=True)[3:] == [1, 2, 5, 6, 7]


def test_confirming_clears_low_confidence(album):
    file = load_library(album)[1][0].file
    faces = (
        replace(file.result.faces[0], gender="female", p_female=0.99, age_low=30, age_high=40),
        replace(file.result.faces[1], gender="male", p_female=0.2, age_low=30, age_high=70),
    )
    library = Library()
    entries = library.add_files([replace(file, result=replace(file.result, faces=faces))])
    for status_filter in ("Low confidence", "Low gender confidence", "Low age confidence"):
        assert Query(status_filter=status_filter).filter_entries(entries) == entries[1:]
    library.correct_entries(entries[1:], edits.confirm_labels)
    assert Query(status_filter="Low confidence").filter_entries(entries) == []
    assert library.summary.low_confidence_count == 0
