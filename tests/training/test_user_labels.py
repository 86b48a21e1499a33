"""The dataset type `own` reads face tables, and the corrections made in the window."""

import shutil

import pytest

from agecam import AgecamError
from agecam.collection import edits
from tests.helpers.collection import load_library, write_album, write_oriented_image
from tests.helpers.scenes import make_two_face_frame
from training.data.prepare import build_pack
from training.data.readers import read_dataset


def test_directory_yields_corrected_labels_only(working_directory):
    write_album(working_directory, 2)
    write_oriented_image(working_directory / "turned.jpg", make_two_face_frame(), 6)
    with pytest.raises(AgecamError, match="no corrected faces"):
        read_dataset("own", working_directory)
    library, entries = load_library(working_directory)
    library.correct_entries(entries[:2], edits.set_gender("male"))
    library.correct_entries(entries[1:2], edits.toggle_not_a_face(entries[1:2]))
    library.correct_entries(entries[5:], edits.set_age(7))
    shutil.copy(working_directory / "00.jpg", working_directory / "copy.jpg")

    samples = read_dataset("own", working_directory)
    labels = [(sample.name, sample.female, sample.age_range) for sample in samples]
    assert labels == [("00.jpg", False, None), ("turned.jpg", None, (7, 7))]
    face = entries[5].face
    assert samples[1].box_xywh == pytest.approx((face.x, face.y, face.width, face.height), abs=0.01)
    assert len(build_pack(samples)) == 2


def test_later_corrections_override_table_rows(run_cli, working_directory):
    run_cli("analyze", write_album(working_directory / "photos", 2), "--out", "faces.csv")
    original = read_dataset("own", working_directory / "faces.csv")
    library, entries = load_library(working_directory / "photos")
    library.correct_entries(entries[:1], edits.set_age(7))
    library.correct_entries(entries[1:2], edits.toggle_not_a_face(entries[1:2]))

    corrected, *unchanged = read_dataset("own", working_directory / "faces.csv")
    assert (corrected.female, corrected.age_range) == (original[0].female, (7, 7))
    assert unchanged == original[2:]


def test_unknown_status_is_skipped_with_warning(working_directory, caplog):
    (working_directory / "a.jpg").touch()
    table = "file,age,status\na.jpg,4,OK\na.jpg,5,ok.\na.jpg,,no_face\n"
    (working_directory / "a.csv").write_text(table)
    assert [sample.age_range for sample in read_dataset("own", working_directory)] == [(4, 4)]
    assert caplog.messages == ["Skipped 1 row(s) whose status is 'ok.', not 'ok'."]
