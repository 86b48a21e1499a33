"""The `agecam evaluate` command, with real models and faces."""

import csv
import io
import json
import shutil

import pytest

from agecam.inference import registry
from tests.helpers.media import write_image
from tests.helpers.scenes import COLLINS, make_frame, make_two_face_frame


@pytest.fixture
def labels_path(working_directory):
    directory = working_directory / "data"
    directory.mkdir()
    portrait = make_frame((COLLINS, 150, 150, 120), size_wh=(300, 300))
    write_image(directory / "one.jpg", portrait)
    write_image(directory / "two.jpg", portrait[:, ::-1])
    path = directory / "labels.csv"
    path.write_text("file,gender,age,group\none.jpg,F,40,<b>x\ntwo.jpg,M,90,<b>x\none.jpg,,,\n")
    return path


def run_evaluate_json(run_cli, *arguments):
    result = run_cli("evaluate", *arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def test_json_matches_analyze_cropped(run_cli, labels_path, working_directory):
    results = run_evaluate_json(run_cli, labels_path)
    assert list(results) == list(registry.list_model_paths())

    table = run_cli("analyze", labels_path.parent, "--cropped").stdout
    first_age, second_age = (int(row["age"]) for row in csv.DictReader(io.StringIO(table)))
    result = results[registry.DEFAULT_MODEL]
    assert result["count"] == 2
    assert result["gender_accuracy"] == 50
    assert result["age_mae"] == (abs(first_age - 40) + abs(second_age - 90)) / 2
    assert result["images_per_second"] > 0
    assert result["model_ms_per_face"] > 0
    assert not list(working_directory.rglob("*.html"))


def test_boxed_faces_are_scored_in_their_photo(run_cli, working_directory):
    (working_directory / "images").mkdir()
    write_image(working_directory / "images" / "pair.jpg", make_two_face_frame())
    rows = ["125,85,90,90,15-50", "410,90,100,100,55-95", "0,300,40,40,5"]
    lines = ["file,x,y,width,height,age", *(f"pair.jpg,{row}" for row in rows)]
    (working_directory / "boxes.csv").write_text("\n".join(lines))

    arguments = ["boxes.csv", "--images", "images", "--model", "mga-mobile"]
    result = run_evaluate_json(run_cli, *arguments)["mga-mobile"]
    assert result["count"] == 2
    assert result["undetected_count"] == 1
    assert result["age_mae"] == 0
    assert result["gender_accuracy"] is None


def test_table_and_page_compare_models(run_cli, labels_path, working_directory):
    result = run_cli("evaluate", labels_path, "--model", "tiny", "--model", "mga-mobile")
    assert result.stdout.split()[:3] == ["Overall", "tiny", "mga-mobile"]
    assert "50.0 (9.4-90.5)" in result.stdout
    assert "age 50+ (n=1)" in result.stdout
    assert "Skipped 1 row(s)" in result.stderr

    page = (working_directory / "labels-evaluation.html").read_text("utf-8")
    assert page.count("<svg") == 4
    assert (labels_path.parent / "two.jpg").as_uri() in page
    assert "&lt;b&gt;x, male" in page
    assert "<b>x" not in page


def test_only_own_page_is_replaced(run_cli, labels_path, working_directory):
    page_path = working_directory / "mine.html"
    page_path.write_text("my notes")
    arguments = ["evaluate", labels_path, "--model", "tiny", "--out", page_path]
    assert run_cli(*arguments).exit_code == 2
    assert page_path.read_text() == "my notes"
    assert run_cli(*arguments, "--overwrite").exit_code == 0
    assert run_cli(*arguments).exit_code == 0


def test_models_with_same_id_are_both_scored(run_cli, labels_path):
    shutil.copy(registry.resolve_model_path("mga"), "tiny.onnx")
    results = run_evaluate_json(run_cli, labels_path, "--model", "tiny", "--model", "tiny.onnx")
    assert list(results) == ["tiny", "tiny.onnx"]


def test_unreadable_image_is_skipped_with_warning(run_cli, labels_path):
    (labels_path.parent / "two.jpg").write_bytes(b"not an image")
    result = run_cli("evaluate", labels_path, "--model", "tiny", "--json")
    assert result.exit_code == 1
    assert json.loads(result.stdout)["tiny"]["count"] == 1
    assert "two.jpg" in result.stderr


def test_unwritable_page_fails_before_evaluation(run_cli, labels_path):
    result = run_cli("evaluate", labels_path, "--out", "missing/page.html")
    assert result.exit_code == 2
    assert result.stdout == ""
