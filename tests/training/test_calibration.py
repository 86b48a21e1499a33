"""Calibration on synthetic logits."""

import pytest
import torch

from training.export.calibration import ValidationLogits, fit_calibration
from training.losses import Labels


def make_logits(gender_logits, p_female):
    labels = Labels(p_female, torch.full((len(p_female), 2), -1))
    return ValidationLogits(gender_logits, torch.zeros(len(p_female), 101), labels)


def test_temperature_corrects_overconfidence():
    torch.manual_seed(0)
    true_logits = 2 * torch.randn(5000)
    dataset = make_logits(2 * true_logits, torch.bernoulli(true_logits.sigmoid()))
    calibration = fit_calibration([dataset])
    assert calibration.gender_temperature == pytest.approx(2, rel=0.1)
    assert calibration.age_temperature == 1


def test_errors_on_degraded_faces_raise_temperature():
    clean = make_logits(torch.full((200,), 3.0), (torch.arange(200) >= 10).float())
    degraded = make_logits(torch.full((200,), 3.0), (torch.arange(200) >= 50).float())
    baseline = fit_calibration([clean]).gender_temperature
    assert fit_calibration([clean], [degraded]).gender_temperature > 1.4 * baseline


def test_small_error_free_set_does_not_sharpen():
    dataset = make_logits(torch.full((10,), 3.0), torch.ones(10))
    assert fit_calibration([dataset]).gender_temperature >= 1


@pytest.mark.parametrize(("offsets", "is_smoothed"), [((0, 9), True), ((4, 4), False)])
def test_ages_are_smoothed_only_without_exact_labels(offsets, is_smoothed):
    decade_starts = torch.arange(20, 60, 10).repeat(50)[:, None]
    age_logits = -((torch.arange(101) - decade_starts - 4.5) ** 2) / 8
    labels = Labels(torch.ones(200), decade_starts + torch.tensor(offsets))
    calibration = fit_calibration([ValidationLogits(torch.ones(200), age_logits, labels)])
    assert (calibration.age_smoothing_std > 0) == is_smoothed


def test_logit_adjustment_favors_rare_ages():
    ages = torch.tensor([25] * 90 + [65] * 10)
    labels = Labels(torch.ones(100), torch.stack([ages, ages], dim=1))
    datasets = [ValidationLogits(torch.ones(100), torch.zeros(100, 101), labels)]
    none, half, full = (
        fit_calibration(datasets, logit_adjustment=fraction).age_logit_offsets
        for fraction in (0, 0.5, 1)
    )
    assert not none.any()
    assert full[65] - full[25] == pytest.approx(2 * (half[65] - half[25]))
    assert full[65] - full[25] > 2
