"""Scoring under corruptions, and recording of scores."""

import json
import shutil

from agecam.evaluation.labels import LabeledImage
from agecam.inference import registry
from tests.helpers.media import write_image
from tests.helpers.scenes import COLLINS, make_frame
from training.evaluation.corruptions import CORRUPTIONS
from training.evaluation.scoring import evaluate_model, record_scores


def test_each_corruption_is_scored(tmp_path):
    path = tmp_path / "one.jpg"
    write_image(path, make_frame((COLLINS, 150, 150, 120), size_wh=(300, 300)))
    labels = [LabeledImage("one", path, True, (30, 39))] * 2
    scores = evaluate_model(registry.resolve_model_path("mga-mobile"), labels, 1)
    assert scores["count"] == 2
    assert [scores["hard"][name]["count"] for name in CORRUPTIONS] == [1] * len(CORRUPTIONS)
    calibration_errors = {scores["hard"][name]["calibration_error"] for name in CORRUPTIONS}
    assert len(calibration_errors) == len(CORRUPTIONS)


def test_record_scores_keeps_other_lists(tmp_path):
    path = tmp_path / "mine.onnx"
    shutil.copy(registry.resolve_model_path("tiny"), path)
    record_scores(path, "fairface", {"count": 3, "gender_accuracy": 66.67}, tmp_path)
    record_scores(path, "utkface", {"count": 2, "age_mae": 4.5}, tmp_path)
    metadata = registry.read_model_info(path).metadata
    assert (metadata.gender_accuracy, metadata.age_mae) == (66.67, 4.5)
    assert list(json.loads((tmp_path / "mine.json").read_text())) == ["fairface", "utkface"]
