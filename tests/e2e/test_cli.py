"""The outputs and exit codes of the command line."""

import json
import subprocess
import sys

import pytest

import agecam
from agecam.inference import registry
from tests.helpers.cli import AGECAM_COMMAND, read_rows
from tests.helpers.media import write_video
from tests.helpers.scenes import make_frame, make_two_face_frame

FACE_HEADER = (
    "source,frame,time,track,x,y,width,height,gender,p_female,age,age_low,age_high,model,status"
)
VISIT_HEADER = "source,track,start,end,seconds,gender,p_female,age,age_low,age_high,model"


def test_stdout_rows_match_api(run_cli, video_path):
    cli_result = run_cli("analyze", video_path, "--model", "tiny", "--threads", 1)
    faces = [face for result in agecam.analyze(video_path, model="tiny") for face in result.faces]

    assert cli_result.exit_code == 0
    assert cli_result.stdout.startswith(FACE_HEADER)
    assert len(faces) == 60
    for row, face in zip(cli_result.rows, faces, strict=True):
        assert (int(row["x"]), int(row["age"])) == (face.x, face.age)
        assert (row["source"], row["model"], row["status"]) == (str(video_path), "tiny", "ok")


def test_jsonl_output_with_overwrite(run_cli, video_path, tmp_path):
    table_path = tmp_path / "a.jsonl"
    table_path.write_text("old\n")
    assert run_cli("analyze", video_path, "--out", table_path, "--overwrite").stdout == ""
    rows = [json.loads(line) for line in table_path.read_text().splitlines()]
    assert len(rows) == 60
    assert (rows[-1]["frame"], rows[-1]["time"]) == (29, 1.933)


def test_failed_input_does_not_stop_run(run_cli, video_path):
    cli_result = run_cli("analyze", "missing.mp4", video_path)
    assert cli_result.exit_code == 1
    assert cli_result.rows[0]["status"].startswith("error: ")
    assert len(cli_result.rows) == 61


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        ("", "SOURCE"),
        ("demo --model nope", "nope"),
        ("demo --threads 0", "positive integer"),
        ("demo --blur", "--blur needs --annotate"),
        ("demo --resume", "--resume needs --out"),
        ("demo --out a.csv --resume --overwrite", "cannot be combined"),
        ("demo --area 1,2", "four fractions"),
        ("demo --out a.xlsx", ".csv"),
        ("demo camera:0", "only source"),
        ("demo --mute", "--mute needs --annotate"),
        ("demo --labels", "--labels needs --annotate"),
        ("camera:0 --annotate a.gif", ".mp4"),
        ("demo --annotate a.mp4 --keep-tracks 1", "--keep-tracks needs --blur"),
        ("demo --annotate a.mp4 --blur --keep-tracks 1,x", "positive integer"),
        ("camera:0 --annotate a.mp4 --blur --keep-tracks 1", "one video file"),
        (". --annotate copies --blur --keep-tracks 1", "one video file"),
        ("demo --serve 70000", "[HOST:]PORT"),
        ("demo --serve 0 --serve-token abc", "at least 8"),
        ("demo --serve-video", "require --serve"),
        ("demo --mqtt http://127.0.0.1", "--mqtt"),
    ],
)
def test_usage_error(run_cli, working_directory, arguments, expected_text):
    cli_result = run_cli("analyze", *arguments.split())
    assert (cli_result.exit_code, cli_result.stdout) == (2, "")
    assert expected_text in cli_result.stderr.splitlines()[-1]


@pytest.mark.parametrize("flag", ["--annotate", "--out", "--visits"])
def test_address_as_output_is_rejected(run_cli, video_path, working_directory, flag):
    cli_result = run_cli("analyze", video_path, flag, "rtmp://user:hunter2@127.0.0.1/live.csv")
    assert cli_result.exit_code == 2
    assert "address" in cli_result.stderr
    assert "hunter2" not in cli_result.stderr
    assert not list(working_directory.iterdir())


def test_visits_and_events(run_cli, tmp_path):
    frames = [make_two_face_frame()] * 30 + [make_frame()] * 55
    frames += [make_two_face_frame()] * 4 + [make_frame()] * 5  # Too short to be a visit.
    log_path = tmp_path / "v.csv"
    path = write_video(tmp_path / "a.mp4", frames)

    cli_result = run_cli("analyze", path, "--visits", log_path, "--events")

    assert log_path.read_text("utf-8-sig").startswith(VISIT_HEADER)
    assert [(row["start"], row["end"]) for row in read_rows(log_path)] == [("0.0", "1.933")] * 2
    events = [json.loads(line) for line in cli_result.stdout.splitlines()]
    event_names = [event["event"] for event in events if event["track"] == 1]
    assert event_names == ["entered", "settled", "left"]


@pytest.mark.parametrize(
    ("arguments", "face_count"), [("--area 0,0,0.5,1", 1), ("--min-face 200", 0)]
)
def test_zone_filters_rows_and_visits(run_cli, video_path, tmp_path, arguments, face_count):
    cli_result = run_cli("analyze", video_path, "--visits", tmp_path / "v.csv", *arguments.split())
    assert len(cli_result.rows) == 30 * face_count
    assert len(read_rows(tmp_path / "v.csv")) == face_count


def test_broken_pipe_exits_quietly():
    command = [*AGECAM_COMMAND, "analyze", "demo"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        process.stdout.readline()
        process.stdout.close()
        assert len(process.stderr.read().splitlines()) == 1  # The model and the device.
    assert process.returncode == 0


def test_inspect_includes_added_model(run_cli, video_path):
    assert "mga-2" in run_cli("models", "--add", registry.resolve_model_path("mga")).stdout
    lines = [json.loads(line) for line in run_cli("inspect", video_path).stdout.splitlines()]
    assert [line["model"] for line in lines] == list(registry.list_model_paths()) * 2
    assert sum(lines[-1]["gate"]) == pytest.approx(1, abs=0.01)
    assert len(lines[-1]["ages"]) == 101
    assert run_cli("inspect", "missing.jpg").exit_code == 1


def test_analyze_loads_no_heavy_module_or_subprocess(video_path):
    script = """if True:
        import sys, psutil
        from agecam.cli.main import main
        assert main() == 0
        assert not {"PySide6", "torch", "aiohttp"} & set(sys.modules)
        assert not psutil.Process().children()
    """
    command = [sys.executable, "-c", script, "analyze", video_path]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)


def test_models_lists_license_and_accuracy(run_cli):
    output = run_cli("models").stdout
    model_ids = registry.list_model_paths() | registry.list_partial_model_paths()
    assert {"tiny", "mga", "mga-mobile"} <= set(registry.list_model_paths())
    assert output.count("Terms: ") == len(model_ids)
    assert output.count("gender on FairFace") == len(model_ids)


def test_doctor_tests_every_model(run_cli):
    cli_result = run_cli("doctor")
    assert cli_result.exit_code == 0
    assert all(f"Model {name}:" in cli_result.stdout for name in registry.list_model_paths())
    assert run_cli("cameras").exit_code == 0


def test_bench_reports_statistics(run_cli, video_path):
    argv = "bench", video_path, "--model", "tiny"
    (statistics,) = json.loads(run_cli(*argv, "--device", "cpu", "--json").stdout)
    assert (statistics["frames"], statistics["faces_per_frame"]) == (30, 2)
    assert 0 < statistics["median_ms"] <= statistics["p99_ms"]
    assert "memory" in run_cli(*argv).stdout
