"""Files that release 0.1.0 wrote still work. tests/data/0.1.0/make.py generates them."""

import json
import shutil
from pathlib import Path

import cv2
import pytest

import agecam
from agecam.analytics.visits import VISIT_COLUMNS
from agecam.core.geometry import FaceBox
from agecam.gui.settings import Settings, get_settings_path
from agecam.sinks.face_table import FACE_COLUMNS
from tests.helpers.cli import read_rows, run_cli_until
from tests.helpers.doc_examples import write_example_inputs
from tests.helpers.environment import DATA_DIRECTORY
from tests.helpers.media import write_image
from tests.helpers.scenes import make_two_face_frame
from tests.helpers.visit_logs import run_json_report
from tests.helpers.window import get_displayed_result

RELEASE_DIRECTORY = DATA_DIRECTORY / "0.1.0"


@pytest.fixture(autouse=True)
def copy_release_files(working_directory):
    shutil.copytree(RELEASE_DIRECTORY, working_directory, dirs_exist_ok=True)
    write_example_inputs(working_directory)


@pytest.fixture
def old_settings():
    get_settings_path().parent.mkdir(parents=True)
    shutil.copy(RELEASE_DIRECTORY / "settings.json", get_settings_path())
    return json.loads(get_settings_path().read_bytes())


def read_table(path):
    if path.suffix == ".csv":
        return read_rows(path)
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def assert_rows_preserved(old_rows, new_rows):
    for old_row, new_row in zip(old_rows, new_rows, strict=True):
        assert new_row.items() >= old_row.items()


def test_settings_survive_save(old_settings):
    settings, error_message = Settings.load()
    assert error_message is None
    settings.save()
    assert Settings.load()[0].model_dump(by_alias=True).items() >= old_settings.items()


def test_window_uses_old_model_and_area(old_settings, window, qt_wait_until):
    window.open_source("clips/two.mp4")
    qt_wait_until(lambda: get_displayed_result(window) and get_displayed_result(window).faces)
    result = get_displayed_result(window)
    assert (result.model, len(result.faces)) == (old_settings["model"], 1)


def test_report_reads_logs(run_cli):
    report = run_json_report(run_cli, "visits.csv", "entrance.csv")
    rows = read_rows(Path("visits.csv")) + read_rows(Path("entrance.csv"))
    expected_seconds = sum(float(row["seconds"]) for row in rows)
    assert report["by_gender"] == {"female": 2, "male": 2, "uncertain": 0}
    assert sum(report["screen_seconds"].values()) == pytest.approx(expected_seconds)
    assert (report["watched_seconds"], report["left_out"]["damaged_rows"]) == (None, [])


def test_report_replaces_old_page(run_cli):
    assert run_cli("report", "visits.csv").exit_code == 0
    assert Path("visits.html").read_bytes() != (RELEASE_DIRECTORY / "visits.html").read_bytes()


@pytest.mark.parametrize("name", ["entrance.csv", "entrance.jsonl"])
def test_camera_log_is_migrated_on_append(run_cli, mjpeg_server, name):
    argv = ["analyze", mjpeg_server.url, "--visits", name, "--events"]
    assert run_cli_until(argv, '"entered"', count=2).exit_code == 0
    rows = read_table(Path(name))
    assert_rows_preserved(read_table(RELEASE_DIRECTORY / name), rows[:2])
    assert {tuple(row) for row in rows} == {VISIT_COLUMNS}
    assert run_json_report(run_cli, name)["visits"] == 4


@pytest.mark.parametrize("name", ["faces.csv", "faces.jsonl"])
def test_face_table_is_migrated_on_resume(run_cli, name):
    write_image(Path("photos", "ü.jpg"), make_two_face_frame())
    assert run_cli("analyze", "photos", "--model", "tiny", "--out", name, "--resume").exit_code == 0
    rows = read_table(Path(name))
    # The last image's rows may have been incomplete, so it is analyzed again.
    assert_rows_preserved(read_table(RELEASE_DIRECTORY / name)[:3], rows[:3])
    sources = [row["source"].replace("\\", "/") for row in rows[3:]]
    assert sources == ["photos/été/b.jpg", "photos/ü.jpg", "photos/ü.jpg"]
    assert {tuple(row) for row in rows} == {FACE_COLUMNS}


def test_current_columns_start_with_old_columns(run_cli):
    run_cli("analyze", "clips/two.mp4", "--out", "new-faces.csv", "--visits", "new-visits.csv")
    for name in ("faces.csv", "visits.csv"):
        old_columns = list(read_rows(RELEASE_DIRECTORY / name)[0])
        new_columns = list(read_rows(Path(f"new-{name}"))[0])
        assert new_columns[: len(old_columns)] == old_columns


def test_exported_model_gives_same_labels(run_cli):
    assert "exported:" in run_cli("models", "--add", "exported.onnx").stdout
    pipeline = agecam.Pipeline("exported", "cpu")
    assert pipeline.model.metadata.schema_version == 1
    image = cv2.imread("photos/a.jpg")
    assert len(pipeline.process(image).faces) == 2
    # The detector has changed, so the comparison uses the boxes that 0.1.0 found.
    for box_values, (p_female, age) in json.loads(Path("exported-labels.json").read_bytes()):
        (diagnostics,) = pipeline.inspect_face(image, FaceBox(*box_values), [pipeline.model.path])
        assert diagnostics.label.p_female == pytest.approx(p_female, abs=0.01)
        assert diagnostics.label.age == age
