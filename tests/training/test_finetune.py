"""`python -m training finetune`."""

import shutil

import pytest

import agecam
from agecam.inference import registry
from tests.helpers.training_runs import write_portraits
from training import trainer
from training.data.user_labels import read_user_dataset
from training.finetune import split_samples

NEW_AGES = (15, 45)  # Far from what the bundled models estimate for the two portraits.


@pytest.fixture
def labels_path(tmp_path):
    write_portraits(tmp_path, 40)
    rows = [f"{index}.jpg,{NEW_AGES[index % 2]}" for index in range(40)]
    path = tmp_path / "labels.csv"
    path.write_text("\n".join(["file,age", *rows]))
    return path


def test_interrupted_run_resumes_and_improves_model(run_training, labels_path, capsys, monkeypatch):
    arguments = ("finetune", labels_path, "--from", "tiny", "--epochs", 50)
    run_step = trainer.StageTrainer._run_step
    progress_values = []

    def run_step_and_interrupt_once(self, rows, progress, warmup_factor):
        progress_values.append(progress)
        if len(progress_values) == 10:
            raise KeyboardInterrupt
        return run_step(self, rows, progress, warmup_factor)

    monkeypatch.setattr(trainer, "CHECKPOINT_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(trainer.StageTrainer, "_run_step", run_step_and_interrupt_once)
    with pytest.raises(SystemExit, match="130"):
        run_training(*arguments)
    run_training(*arguments)
    assert progress_values == sorted(progress_values)

    lines = capsys.readouterr().out.splitlines()
    cells = next(line for line in lines if line.startswith("Age MAE, years")).split()
    error_before = float(cells[3])
    error_after = float(cells[5])
    assert error_after < error_before / 2
    metadata = registry.read_model_info(registry.resolve_model_path("tiny-finetuned")).metadata
    assert "UTKFace" in metadata.training_data
    assert not metadata.commercial_use
    (result,) = agecam.analyze(labels_path.parent / "0.jpg", "tiny-finetuned")
    assert result.faces[0].age == pytest.approx(NEW_AGES[0], abs=8)


def test_copies_stay_on_one_side_of_split(labels_path):
    with labels_path.open("a") as file:
        for index in range(40):
            shutil.copy(
                labels_path.parent / f"{index}.jpg", labels_path.parent / f"copy{index}.jpg"
            )
            file.write(f"\ncopy{index}.jpg,30")
    training_samples, test_samples = split_samples(read_user_dataset(labels_path))
    assert (len(training_samples), len(test_samples)) == (64, 16)
    test_images = {sample.path.read_bytes() for sample in test_samples}
    assert not any(sample.path.read_bytes() in test_images for sample in training_samples)


def test_too_few_images_are_rejected(run_training, labels_path):
    labels_path.write_text("file,age\n0.jpg,4\n1.jpg,5\n2.jpg,\n")
    with pytest.raises(SystemExit, match=r"at least 20 .* got 2"):
        run_training("finetune", labels_path)


def test_unknown_model_is_rejected(run_training, labels_path):
    with pytest.raises(SystemExit, match=r"huge.*mga-mobile"):
        run_training("finetune", labels_path, "--from", "huge")
