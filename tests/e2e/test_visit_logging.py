"""`analyze --visits` and `--events`, and the reports made from their output."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.helpers.cli import AGECAM_COMMAND, read_rows
from tests.helpers.media import write_video
from tests.helpers.scenes import COLLINS, make_frame
from tests.helpers.visit_logs import CLEAN_LOG, RESAVED_LOG, run_json_report

pytestmark = pytest.mark.usefixtures("working_directory")


def test_screen_time_excludes_cutaways(run_cli, video_path):
    face_frame = make_frame((COLLINS, 300, 150, 100))
    empty_frame = make_frame(background_color=(30, 90, 30))
    directory = Path("clips")
    directory.mkdir()
    write_video(directory / "a.mp4", [face_frame] * 24 + [empty_frame] * 22 + [face_frame] * 23)
    write_video(directory / "b.mp4", [empty_frame] * 15)
    shutil.copy(video_path, directory / "c.mp4")
    (directory / "d.mp4").touch()
    assert run_cli("analyze", directory, "--visits", "visits.csv").exit_code == 1

    report = run_json_report(run_cli, "visits.csv")
    cutaway_clip, faceless_clip, two_face_clip, empty_file = report["clips"]
    timed_items = (cutaway_clip, faceless_clip, two_face_clip, report)
    assert [item["running_seconds"] for item in timed_items] == [4.6, 1, 2, 7.6]
    assert sum(cutaway_clip["screen_seconds"].values()) == pytest.approx(47 / 15, abs=0.15)
    assert cutaway_clip["screen_shares"]["female"] == 1
    assert faceless_clip["visits"] == 0
    assert empty_file["error"] == "the file is empty"
    assert sum(report["screen_seconds"].values()) == pytest.approx(47 / 15 + 4, abs=0.3)
    assert run_cli("report", "visits.csv").exit_code == 0
    assert "<b>7.6 s</b> running time" in Path("visits.html").read_text("utf-8")


def test_orphaned_uptime_file_is_renamed(run_cli, video_path):
    for _ in range(2):
        Path("visits.csv").unlink(missing_ok=True)
        assert run_cli("analyze", video_path, "--visits", "visits.csv").exit_code == 0
    assert run_json_report(run_cli, "visits.csv")["running_seconds"] == 2
    assert read_rows(Path("visits.watched-2.csv")) == read_rows(Path("visits.watched.csv"))


@pytest.mark.parametrize("option", ["--visits", "--out"])
@pytest.mark.parametrize("content", [CLEAN_LOG, RESAVED_LOG], ids=["clean", "resaved"])
def test_overwrite_preserves_dated_log(run_cli, video_path, option, content):
    Path("shop.csv").write_bytes(content.encode())
    cli_result = run_cli("analyze", video_path, option, "shop.csv", "--overwrite")
    assert cli_result.exit_code == 2
    assert "dated rows" in cli_result.stderr
    assert Path("shop.csv").read_bytes() == content.encode()


def test_events_have_boxes_and_count_once(run_cli, video_path):
    events_text = run_cli("analyze", video_path, "--events", "--visits", "visits.csv").stdout
    event = json.loads(events_text.splitlines()[0])
    assert event["x"] + event["width"] / 2 == pytest.approx(170, abs=15)
    assert (event["frame_width"], event["frame_height"]) == (640, 360)
    Path("events.txt").write_text(events_text)
    assert run_json_report(run_cli, "events.txt")["visits"] == 2
    assert run_json_report(run_cli, "events.txt", "visits.csv")["visits"] == 2


def test_missing_camera_is_not_reported_as_clip(run_cli):
    cli_result = run_cli("analyze", "camera:63", "--visits", "visits.csv", "--events")
    assert cli_result.exit_code == 1
    assert json.loads(cli_result.stdout)["event"] == "unwatched"
    assert run_json_report(run_cli, "visits.csv")["clips"] == []


def test_outage_events_use_camera_name(mjpeg_server):
    argv = ["analyze", mjpeg_server.url, "--events", "--name", "Door", "--visits", "visits.csv"]
    mode_by_event = {"settled": "drop", "unwatched": "send"}
    events = []
    with subprocess.Popen([*AGECAM_COMMAND, *argv], stdout=subprocess.PIPE, text=True) as process:
        for event in map(json.loads, process.stdout):
            events.append((event["source"], event["event"]))
            mjpeg_server.mode = mode_by_event.get(event["event"], mjpeg_server.mode)
            if events.count(("Door", "watched")) == 2:
                process.terminate()
    assert events.index(("Door", "left")) < events.index(("Door", "unwatched"))
    assert "no picture" in {row["cause"] for row in read_rows(Path("visits.watched.csv"))}
