"""A run that release 0.2.0 started is resumed from its table and journal.

In that run, `1.jpg` was corrupt and `b.mkv` was truncated.
"""

import shutil
from collections import Counter

import pytest

from tests.helpers.cli import read_rows
from tests.helpers.environment import DATA_DIRECTORY
from tests.helpers.media import write_image, write_video
from tests.helpers.scenes import make_two_face_frame

ARGUMENTS = (
    "analyze media --model tiny --out faces.csv --visits visits.csv --area 0,0,1,0.9 --min-face 20"
)


@pytest.fixture(autouse=True)
def stored_run(working_directory):
    shutil.copytree(DATA_DIRECTORY / "0.2.0" / "resume", working_directory, dirs_exist_ok=True)
    media_directory = working_directory / "media"
    write_image(media_directory / "1.jpg", make_two_face_frame())
    write_video(media_directory / "b.mkv", [make_two_face_frame()] * 20)
    for name in ("0.jpg", "2.jpg", "a.mkv"):
        (media_directory / name).touch()  # These are complete, so reading them would be an error.


def test_only_failed_inputs_are_retried(run_cli, working_directory):
    table_path = working_directory / "faces.csv"
    stored_rows = [row for row in read_rows(table_path) if row["status"] == "ok"]

    assert run_cli(*ARGUMENTS.split(), "--resume").exit_code == 0

    rows = read_rows(table_path)
    assert rows[: len(stored_rows)] == stored_rows
    row_counts = Counter(row["source"][-5:] for row in rows)
    assert row_counts == {"0.jpg": 2, "1.jpg": 2, "2.jpg": 2, "a.mkv": 20, "b.mkv": 40}
    visits = read_rows(working_directory / "visits.csv")
    assert [visit["source"][-5:] for visit in visits] == ["a.mkv", "a.mkv", "b.mkv", "b.mkv"]


def test_changed_option_is_rejected(run_cli):
    cli_result = run_cli(*ARGUMENTS.split(), "--resume", "--min-face", 30)
    assert cli_result.exit_code == 2
    assert "--min-face was 20" in cli_result.stderr
