"""Reading a log's model, and logs with mixed delimiters."""

import pytest

from agecam.analytics.log_reader import read_log_model, read_logs
from tests.helpers.visit_logs import CLEAN_LOG, NOON, append_to_log, make_visit


@pytest.mark.parametrize("name", ["visits.csv", "visits.jsonl"])
def test_log_model_prefers_same_source(tmp_path, name):
    path = tmp_path / name
    assert read_log_model(path) is None
    append_to_log(path, [])
    assert read_log_model(path) is None
    append_to_log(path, [make_visit(NOON, model="tiny")] * 3000)
    append_to_log(path, [make_visit(NOON, model="mga"), make_visit(NOON, 2, "Hall", model="other")])
    assert read_log_model(path, "Door") == "mga"
    assert read_log_model(path, "New camera") == "other"


@pytest.mark.parametrize("padding", ["", ";" * 11])
def test_comma_rows_in_semicolon_log(tmp_path, padding):
    header, first_row, second_row = CLEAN_LOG.splitlines()
    path = tmp_path / "visits.csv"
    path.write_text(f"{header}\n{first_row}\n".replace(",", ";") + second_row + padding)
    records = read_logs([path])
    assert records.visits["seconds"].tolist() == [10.25, 2.5]
    assert records.damaged_rows == []
