"""Parsing of label lists."""

import pytest

from agecam import SourceError
from agecam.evaluation.labels import parse_age_range, parse_female, read_labels


@pytest.fixture
def read_list(tmp_path):
    (tmp_path / "a.jpg").touch()

    def write_and_read(text):
        (tmp_path / "labels.csv").write_text(text, "utf-8", newline="")
        return read_labels(tmp_path / "labels.csv", tmp_path)

    return write_and_read


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("34", (34, 34)),
        ("34,6", (35, 35)),
        ("23.41666667", (23, 23)),
        ("3.4E+01", (34, 34)),
        (" 34 years", (34, 34)),
        ("3-9", (3, 9)),
        ("'3\u20139", (3, 9)),
        ("03-Sep", (3, 9)),
        ("Oct-19", (10, 19)),
        ("(25, 32)", (25, 32)),
        ("70+", (70, 100)),
        ("more than 70", (70, 100)),
        ("110", (100, 100)),
        ("", None),
        ("N/A", None),
    ],
)
def test_parse_age_range(cell, expected):
    assert parse_age_range(cell) == expected


@pytest.mark.parametrize("cell", ["old", "29-20", "45903", "1.234", "-3", "3/9/2027", "3-x"])
def test_invalid_age_error_names_value(cell):
    with pytest.raises(ValueError, match=repr(cell)):
        parse_age_range(cell)


def test_parse_female():
    assert [parse_female(cell) for cell in ("F", " Male ", "uncertain")] == [True, False, None]
    with pytest.raises(ValueError, match="got '1'"):
        parse_female("1")


def test_spreadsheet_export_matches_clean_list(read_list):
    expected = read_list("file,gender,age,group\na.jpg,female,34,day shift\n")
    actual = read_list(
        "\ufeffMy faces;;;\r\nFile;Sex;Age;Group\r\n\r\na.jpg;F;34,0;day\xa0shift\r\n"
    )
    assert actual == expected
    assert (expected[0].female, expected[0].age_range) == (True, (34, 34))


def test_blank_range_end_is_open(read_list):
    labels = read_list("file,age,age_min,age_max\na.jpg,,70,\na.jpg,,,12\na.jpg,5,,\na.jpg,,3,9")
    assert [label.age_range for label in labels] == [(70, 100), (0, 12), (5, 5), (3, 9)]


def test_face_table_rows_without_faces_are_skipped(read_list, caplog):
    labels = read_list("source,status,age\na.jpg,ok,4\nb.jpg,no_face,\nc.jpg,okay,9\n")
    assert [label.name for label in labels] == ["a.jpg"]
    assert "'okay'" in caplog.text


def test_only_face_table_uses_working_directory(working_directory):
    (working_directory / "a.jpg").touch()
    csv_path = working_directory / "labels.csv"
    csv_path.write_text("source,age\na.jpg,4\n")
    assert len(read_labels(csv_path, working_directory / "images")) == 1
    csv_path.write_text("file,age\na.jpg,4\n")
    with pytest.raises(SourceError, match="no image"):
        read_labels(csv_path, working_directory / "images")


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("file,age\na.jpg,4\nb.jpg,5", "line 3.*'b.jpg'"),
        ("file,age_min,age_max\na.jpg,9,3", "line 2.*got 9 and 3"),
        ("file,age,x,y,width,height\na.jpg,9,1,1,0,5", "line 2.*positive size"),
        ("file,age,x,y,width,height\na.jpg,9,1,1,,5", "line 2.*must be numbers"),
        ("file,name\na.jpg,Ann", "gender"),
    ],
)
def test_invalid_list_error_names_cause(read_list, text, expected_message):
    with pytest.raises(SourceError, match=expected_message):
        read_list(text)
