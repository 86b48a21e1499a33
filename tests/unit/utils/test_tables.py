"""Reading CSV files that users provide."""

import pytest

from agecam.core.errors import SourceError
from agecam.utils.tables import escape_formula, has_dated_rows, read_csv, unescape_formula
from tests.helpers.visit_logs import CLEAN_LOG, RESAVED_LOG


def test_read_csv_skips_titles_and_blank_rows(tmp_path):
    path = tmp_path / "labels.csv"
    path.write_bytes('\ufeffLabels\r\n\r\nFile;Age Min\r\n"a;b.jpg"; 3\r\n;\r\nc.jpg\r\n'.encode())
    assert read_csv(path, [["file"]], dict) == [
        {"file": "a;b.jpg", "age_min": "3"},
        {"file": "c.jpg", "age_min": ""},
    ]


def test_read_csv_names_encoding_error(tmp_path):
    path = tmp_path / "labels.csv"
    path.write_bytes("file\ncafé.jpg\n".encode("cp1252"))
    with pytest.raises(SourceError, match=r"line 2.*CSV UTF-8"):
        read_csv(path, [["file"]], dict)


@pytest.mark.parametrize("text", ["=1+1.jpg", "'=a", "'plain", "-", "a=b"])
def test_formula_escape_round_trip(text):
    assert not escape_formula(text).startswith(("=", "-"))
    assert unescape_formula(escape_formula(text)) == text


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (CLEAN_LOG.encode(), True),
        (RESAVED_LOG.encode(), True),
        (CLEAN_LOG.encode("utf-16"), True),
        (b"source,clock\n2027-01-13T09:00.mp4,\n", False),
        (b"", False),
    ],
)
def test_has_dated_rows(tmp_path, content, expected):
    path = tmp_path / "table.csv"
    path.write_bytes(content)
    assert has_dated_rows(path) is expected
