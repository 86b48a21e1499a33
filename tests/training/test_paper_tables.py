"""The papers' tables and figures."""

import cv2
import pytest


def test_cross_validation_prints_row_per_stage(run_training, capsys):
    run_training("reproduce", "mga-paper", "--on", "own", "--folds", 1, "--faces", 4)
    rows = [line for line in capsys.readouterr().out.splitlines() if "\u00b1" in line]
    assert [row.split("|")[1].strip() for row in rows] == ["CAN", "DGN", "IN", "IN (expert)", "MGA"]


def test_compare_scores_finished_run(run_training, capsys):
    trial_options = ("--sets", "own", "--faces", 4)
    run_training("train", "tiny", *trial_options)
    run_training("compare", "tiny", "--on", "own", "own", *trial_options)
    assert capsys.readouterr().out.count("| Separable |") == 3


@pytest.mark.parametrize(("model", "figure_count"), [("tiny", 3), ("mga", 1)])
def test_draw_saves_figures(run_training, work_directory, model, figure_count):
    run_training("draw", model)
    images = [cv2.imread(str(path)) for path in work_directory.glob("pictures/*")]
    assert [image.std() > 20 for image in images] == [True] * figure_count
