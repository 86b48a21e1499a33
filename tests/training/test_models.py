"""The papers' networks, checked against values that are derived independently."""

import itertools
import math
import statistics

import numpy as np
import pytest
import torch

from agecam.classification.landmarks import FLIP_INDICES, get_mean_landmarks
from agecam.core.geometry import FaceBox
from training.models.geometry import RIGHT_HALF_INDICES, HalfFaceFeatures
from training.models.mga import Mga, mix_experts
from training.models.separable import SeparableNetwork


def count_parameters(module):
    return sum(parameter.numel() for parameter in module.parameters())


def make_turned_landmarks():
    noise = np.random.default_rng(0).normal(0, 0.5, (68, 2))
    points = get_mean_landmarks(FaceBox(50, 60, 80)) + noise
    points[27:36, 0] += 8  # Moving the nose widens the right half.
    return points


def test_parameter_counts_match_papers():
    tiny = SeparableNetwork()
    mga = Mga()
    assert count_parameters(tiny) - count_parameters(tiny.age) == 32_195
    assert count_parameters(tiny) < 40_000
    assert round(count_parameters(mga.appearance) / 1e6, 2) == 1.52
    assert round(count_parameters(mga) / 1e6, 1) == 2.0


def test_half_face_features_match_equations_4_and_5():
    points = make_turned_landmarks()
    std_x, std_y = map(statistics.pstdev, points[RIGHT_HALF_INDICES].T.tolist())
    nose_x, nose_y = points[30]
    half = [((x - nose_x) / std_x, (y - nose_y) / std_y) for x, y in points[RIGHT_HALF_INDICES]]
    distances = [math.dist(*pair) for pair in itertools.combinations(half, 2)]
    actual = HalfFaceFeatures()(torch.tensor(points).float()[None])[0]
    assert actual.tolist() == pytest.approx([*itertools.chain(*half), *distances], abs=1e-4)


def test_half_face_features_ignore_flip_scale_and_hidden_half():
    points = make_turned_landmarks()
    moved_hidden_eye = points.copy()
    moved_hidden_eye[42:48] += 3
    faces = [points, (points * (-1, 1))[FLIP_INDICES], 3 * points + 40, moved_hidden_eye]
    expected, *variants = HalfFaceFeatures()(torch.tensor(np.array(faces)).float())
    assert all(torch.allclose(expected, variant, atol=1e-4) for variant in variants)


def test_expert_mixture_matches_equation_10():
    gate_logits = torch.tensor([[0.2, 0.5, 0.3]]).log()
    expert_logits = torch.tensor([[0.9, 0.6, 0.1]]).logit()
    p_female = mix_experts(gate_logits, expert_logits).sigmoid().item()
    assert p_female == pytest.approx(0.18 + 0.30 + 0.03)


def test_fused_first_block_equals_unfused():
    torch.manual_seed(0)
    network = SeparableNetwork().eval()
    gray = torch.randn(2, 1, 12, 12)
    expected = network.run_first_block(gray)
    assert torch.allclose(network.run_fused_first_block(gray), expected, atol=1e-5)
