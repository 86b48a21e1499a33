"""Visit logs and watch files that release 0.2.0 wrote, with its `report --json` of them."""

import json
import shutil
from pathlib import Path

import pytest

from tests.helpers.environment import DATA_DIRECTORY
from tests.helpers.visit_logs import NOON, append_to_log, make_visit, run_json_report

RELEASE_DIRECTORY = DATA_DIRECTORY / "0.2.0" / "visit_logs"


@pytest.fixture(autouse=True)
def copy_release_files(working_directory):
    shutil.copytree(RELEASE_DIRECTORY, working_directory, dirs_exist_ok=True)


def test_report_keys_and_values_are_unchanged(run_cli):
    expected = json.loads(Path("report.json").read_bytes())
    actual = run_json_report(run_cli, "clip.csv", "door.csv", "hall.jsonl")
    (expected_model,) = expected.pop("models")  # Its scores are those of the installed file.
    assert actual["models"][0].keys() >= expected_model.keys()
    assert {key: actual[key] for key in expected} == expected


@pytest.mark.parametrize("name", ["door.csv", "hall.jsonl"])
def test_append_preserves_existing_bytes(run_cli, name):
    append_to_log(Path(name), [make_visit(NOON)])
    assert Path(name).read_bytes().startswith((RELEASE_DIRECTORY / name).read_bytes())
    assert run_json_report(run_cli, name)["visits"] == 3
