"""The MGA paper's losses, checked against values that are derived by hand."""

import math

import pytest
import torch

from training.losses import Labels, compute_expert_mask, compute_stage_loss
from training.models.heads import ModelOutput


@pytest.mark.parametrize(
    ("stage", "age_weight", "group_weight"), [("can", 1, 0), ("in", 1, 1), ("mga", 0.1, 0.1)]
)
def test_stage_loss_matches_equations_3_9_and_11(stage, age_weight, group_weight):
    # A uniform age distribution has a mean of 50, and a cross-entropy of log 101 with any target.
    gate_logits = torch.tensor([[0.25, 0.5, 0.25]]).log()
    output = ModelOutput(torch.tensor([0.8]).logit(), torch.zeros(1, 101), None, gate_logits)
    labels = Labels(torch.tensor([1.0]), torch.tensor([[30, 39]]))
    expected = -math.log(0.8) + age_weight * (11 + 3 * math.log(101)) - group_weight * math.log(0.5)
    assert compute_stage_loss(stage, output, labels).item() == pytest.approx(expected, rel=1e-5)


def test_dgn_loss_matches_equation_7_and_skips_missing_labels():
    output = ModelOutput(torch.tensor([0.8, 0.01]).logit(), torch.zeros(2, 101), None)
    labels = Labels(torch.tensor([0.0, -1.0]), torch.tensor([[25, 25], [-1, -1]]))
    expected = -math.log(0.2 * 10 / 101)
    assert compute_stage_loss("dgn", output, labels).item() == pytest.approx(expected)


def test_expert_age_ranges_overlap():
    age_ranges = torch.tensor([5, 17, 22, 35, 47, 53, 70, -1])[:, None].repeat(1, 2)
    expert_indices = [row.nonzero()[:, 0].tolist() for row in compute_expert_mask(age_ranges)]
    assert expert_indices == [[0], [0, 1], [0, 1], [1], [1, 2], [1, 2], [2], []]
