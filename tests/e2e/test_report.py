"""The `report` command: its page, its JSON, and the logs that it accepts."""

import json
import re
import subprocess
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from agecam.analytics.local_time import DAY_SECONDS, HOUR_SECONDS
from agecam.analytics.uptime import UptimeInterval
from agecam.inference import registry
from agecam.utils.redaction import redact_url
from tests.helpers.cli import AGECAM_COMMAND
from tests.helpers.environment import linux_only
from tests.helpers.visit_logs import (
    CLEAN_LOG,
    NOON,
    RESAVED_LOG,
    append_to_log,
    make_visit,
    read_page_text,
    run_json_report,
)

pytestmark = pytest.mark.usefixtures("working_directory")

LOG_PATH = Path("visits.csv")
PAGE_PATH = Path("visits.html")


@pytest.fixture
def two_camera_files(working_directory):
    """Three days of two cameras. Hall has an outage on the second, and no visit on the third."""
    midnights = [NOON.replace(hour=0) + timedelta(days=index) for index in range(3)]
    append_to_log(
        Path("door.csv"),
        [make_visit(NOON + timedelta(days=day), day, looked_seconds=day) for day in range(3)],
        [UptimeInterval("Door", "watched", DAY_SECONDS, midnight) for midnight in midnights],
    )
    hall_states = zip(("watched", "unwatched", "watched"), midnights, strict=True)
    append_to_log(
        Path("hall.jsonl"),
        [make_visit(NOON, source="<b>Hall")],
        [UptimeInterval("<b>Hall", state, DAY_SECONDS, start) for state, start in hall_states],
    )
    return sorted(working_directory.iterdir())  # As a wildcard lists them, with the uptime files.


def test_cameras_separate_and_combined(run_cli, two_camera_files):
    report = run_json_report(run_cli, *two_camera_files)
    hall, door = report["cameras"]
    assert (report["visits"], hall["visits"], door["visits"]) == (4, 1, 3)
    assert (report["watched_seconds"], report["looked"]["share"]) == (5 * DAY_SECONDS, 0.75)
    assert list(hall["watched_by_day"].values()) == [DAY_SECONDS, 0, DAY_SECONDS]
    assert report["screen_seconds"] == {"female": 12, "male": 0, "uncertain": 0}
    assert not list(Path().glob("*.html"))


def test_date_range(run_cli, two_camera_files):
    report = run_json_report(run_cli, *two_camera_files, "--from=2027-01-14", "--to=2027-01-14")
    assert (report["visits"], report["watched_seconds"]) == (1, DAY_SECONDS)
    assert report["cameras"][0]["gaps"][0]["cause"] == "no picture"


def test_relative_dates_and_previous_period(run_cli):
    midnight = datetime.now().astimezone().replace(hour=0, minute=0, second=0, microsecond=0)
    day_offsets = (2, 1, 1, 0)
    append_to_log(LOG_PATH, [make_visit(midnight - timedelta(days=days)) for days in day_offsets])
    assert run_json_report(run_cli, LOG_PATH, "--from", "today")["visits"] == 1
    assert run_json_report(run_cli, LOG_PATH, "--from", "last-week")["visits"] == 4
    assert run_cli("report", LOG_PATH, "--from", "yesterday", "--to", "yesterday").exit_code == 0
    assert "2 visits +100.0% from 1" in read_page_text(PAGE_PATH)


def test_opening_hours_suppress_closed_time(run_cli):
    opening_times = [NOON.replace(day=day, hour=9) for day in (15, 16, 18)]  # Fri, Sat and Mon.
    intervals = [
        UptimeInterval("Door", "watched", 9 * HOUR_SECONDS, time) for time in opening_times
    ]
    append_to_log(LOG_PATH, list(map(make_visit, opening_times)), intervals)
    assert run_cli("report", LOG_PATH).exit_code == 0
    assert "not watched for 54 h" in read_page_text(PAGE_PATH)
    assert run_cli("report", LOG_PATH, "--opening-hours", "Mon-Sat 9-18").exit_code == 0
    page_text = read_page_text(PAGE_PATH)
    assert "not watched" not in page_text
    assert re.search(r"Sun 17 Jan (\u2013 )+closed", page_text)


def test_page_content(run_cli, two_camera_files):
    assert run_cli("report", "door.csv", "hall.jsonl", "--title", "<b>Spring").exit_code == 0
    page = Path("door.html").read_text("utf-8")
    text = read_page_text(Path("door.html"))
    assert "Thu 14 Jan 1 25.0% \u2013 not watched 1 24 h Fri 15 Jan 1 25.0% 0 24 h 1 24 h" in text
    assert "Wednesday 13 January 2027 to Friday 15 January 2027" in text
    assert "<h1>&lt;b&gt;Spring</h1>" in page
    assert "<b>Hall" not in page
    assert "src=" not in page
    assert re.search(r"4 visits \u2212\d+% to \+\d+% error in tests", text)
    metadata = registry.read_model_info(registry.resolve_model_path("tiny")).metadata
    assert f"wrong for {100 - metadata.scores['fairface']['gender']:.1f}%" in text
    assert metadata.training_data in text


@pytest.mark.parametrize(
    "argv", [[], ["--from", "2030-01-01"], ["--from", "2020-01-01", "--to", "2027-12-31"]]
)
@pytest.mark.parametrize("row_count", [0, 2])
def test_page_for_empty_log_or_range(run_cli, argv, row_count):
    lines = CLEAN_LOG.replace("tiny", "uninstalled").splitlines()
    LOG_PATH.write_text("\n".join(lines[: row_count + 1]))
    assert run_cli("report", LOG_PATH, *argv).exit_code == 0
    expected_count = 0 if "2030-01-01" in argv else row_count
    assert f"<b>{expected_count}</b> visits" in PAGE_PATH.read_text("utf-8")


@pytest.mark.parametrize(
    "argv",
    [
        ["--from", "1/2/2027"],
        ["--from", "2027-02-01", "--to", "2027-01-01"],
        ["--opening-hours", "always"],
        ["--out", "page.txt"],
    ],
)
def test_invalid_arguments(run_cli, argv):
    cli_result = run_cli("report", LOG_PATH, *argv)
    assert cli_result.exit_code == 2
    assert argv[1] in cli_result.stderr


def test_page_from_0_1_0_is_replaced(run_cli):
    LOG_PATH.write_text(CLEAN_LOG)
    PAGE_PATH.write_text("<title>Audience report: visits.csv</title><p>Made by agecam. A")
    assert run_cli("report", LOG_PATH).exit_code == 0


@linux_only
def test_full_disk_preserves_previous_page(run_cli):
    import resource

    LOG_PATH.write_text(CLEAN_LOG)
    assert run_cli("report", LOG_PATH).exit_code == 0
    expected_page = PAGE_PATH.read_bytes()
    process = subprocess.run(
        [*AGECAM_COMMAND, "report", LOG_PATH, "--title", "New"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)),
        capture_output=True,
        text=True,
    )
    assert process.returncode == 1
    assert "cannot be written" in process.stderr
    assert "Saved" not in process.stderr
    assert PAGE_PATH.read_bytes() == expected_page


@pytest.mark.parametrize(
    ("old_query", "query"),
    [
        ("user=bob&psw=hunter2", "user=bob&psw=hunter2"),
        ("psw=hunter2&token=***", "psw=hunter2&token=abc"),
    ],
)
def test_old_url_is_redacted_and_merged(run_cli, old_query, query):
    current_name = redact_url(f"http://127.0.0.1/video?{query}")
    log_text = CLEAN_LOG.replace("camera:0", f"http://127.0.0.1/video?{old_query}", 1)
    LOG_PATH.write_text(log_text.replace("camera:0", current_name))
    (camera,) = run_json_report(run_cli, LOG_PATH)["cameras"]
    assert (camera["name"], camera["visits"]) == (current_name, 2)
    assert run_cli("report", LOG_PATH).exit_code == 0
    assert "hunter2" not in PAGE_PATH.read_text("utf-8")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_resaved_log_gives_same_report(run_cli, encoding):
    LOG_PATH.write_text(CLEAN_LOG)
    expected = run_json_report(run_cli, LOG_PATH)
    assert (expected["visits"], expected["by_age"]["0\u201312"]["uncertain"]) == (2, 1)
    assert expected["screen_seconds"] == {"female": 10.25, "male": 0, "uncertain": 2.5}
    LOG_PATH.write_bytes(RESAVED_LOG.replace("a; b", "é;\r\nb").encode(encoding, "ignore"))
    assert run_json_report(run_cli, LOG_PATH) == expected


def test_duplicate_logs_count_once(run_cli, two_camera_files):
    LOG_PATH.write_text(CLEAN_LOG)
    Path("copy.csv").write_bytes(RESAVED_LOG.encode())
    paths = [LOG_PATH, f"./{LOG_PATH}", LOG_PATH.absolute(), "copy.csv"]
    assert run_json_report(run_cli, *paths)["visits"] == 2
    assert run_json_report(run_cli, "door.csv", "door.csv")["watched_seconds"] == 3 * DAY_SECONDS


@pytest.mark.parametrize(
    ("old_text", "new_text", "message"),
    [
        ("2027-01-13T10:06:00+01:00", "01/02/2027 10:06", "line 3.*day or its month first"),
        ("2027-01-13T10:06:00+01:00", "27-01-04 10:06", "line 3.*two-digit year"),
        ("camera:0", "Café", "line 2.*not encoded as UTF-8"),
        ("10.25", "ten", "line 2.*seconds is 'ten'"),
        ("female,0.98", "1,0.98", "line 2.*gender '1'"),
        ("seconds", "secs", "no header row"),
    ],
)
def test_ambiguous_cell_is_rejected(run_cli, old_text, new_text, message):
    LOG_PATH.write_text(CLEAN_LOG.replace(old_text, new_text), "cp1252")
    cli_result = run_cli("report", LOG_PATH)
    assert cli_result.exit_code == 1
    assert re.search(message, cli_result.stderr)


def test_isolated_date_gets_warning(run_cli):
    timestamps = [NOON.replace(year=2025), NOON, NOON + timedelta(days=1)]
    append_to_log(LOG_PATH, list(map(make_visit, timestamps)))
    assert "dated 2025-01-13" in run_cli("report", LOG_PATH).stderr
    assert read_page_text(PAGE_PATH).count("One visit is dated") == 1


def test_mistyped_year_is_skipped_with_warning(run_cli):
    LOG_PATH.write_text(CLEAN_LOG.replace("2027-01-13T10", "2207-01-13T10"))
    cli_result = run_cli("report", LOG_PATH, "--json")
    assert re.search("line 3.*year 2207", cli_result.stderr)
    assert list(json.loads(cli_result.stdout)["by_day"]) == ["2027-01-13"]


@pytest.mark.parametrize(("name", "length_step"), [("visits.csv", 1), ("visits.jsonl", 20)])
def test_partial_row_affects_no_other_row(run_cli, name, length_step):
    path = Path(name)
    visits = [make_visit(NOON + timedelta(hours=index), index, "Door, left") for index in range(3)]
    append_to_log(path, visits)
    *first_lines, middle_line, last_line = path.read_text("utf-8-sig").splitlines()
    partial_lines = [middle_line[:length] for length in range(1, len(middle_line), length_step)]
    for partial_line in [*partial_lines, "\0" * 40]:
        path.write_text("\n".join([*first_lines, partial_line, last_line]))
        cli_result = run_cli("report", path, "--json")
        report = json.loads(cli_result.stdout)
        is_skipped = f"line {len(first_lines) + 1}" in cli_result.stderr
        assert report["by_hour"][12:15] == [1, 0 if is_skipped else 1, 1]
        assert report["visits"] + len(report["left_out"]["damaged_rows"]) == 3


def test_partial_uptime_row(run_cli, two_camera_files):
    with Path("door.watched.csv").open("a") as file:
        file.write("Door,watched,6")
    report = run_json_report(run_cli, "door.csv")
    assert (report["watched_seconds"], report["clips"]) == (3 * DAY_SECONDS, [])
    assert "door.watched.csv, line 5" in report["left_out"]["damaged_rows"][0]


@pytest.mark.parametrize("name", ["faces.csv", "faces.jsonl"])
def test_face_table_is_rejected(run_cli, video_path, name):
    run_cli("analyze", video_path, "--out", name)
    cli_result = run_cli("report", name)
    assert cli_result.exit_code == 1
    assert "table of faces" in cli_result.stderr
    assert "UTF-8" not in cli_result.stderr
