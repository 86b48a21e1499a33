"""The loss of each training stage, numbered as in the MGA paper, and the distillation losses."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from agecam.evaluation import metrics
from training.models.heads import AGE_CLASS_COUNT, ModelOutput

# The first adult and the first elder age (section 4.2).
AGE_GROUP_STARTS = tuple(metrics.AGE_GROUP_STARTS.values())[1:]
EXPERT_OVERLAP_YEARS = 5  # Each expert also trains on this many years beyond its group.

# The weights of the age term and of the age-group term: eq. 3, eq. 9 twice, and eq. 11.
PAPER_LOSS_WEIGHTS = {
    "can": (1.0, 0.0),
    "in": (1.0, 1.0),
    "experts": (1e-4, 1e-4),
    "mga": (0.1, 0.1),
}
_DISTRIBUTION_WEIGHT = 3.0  # Of the age cross-entropy, relative to eq. 1.
_DECADE_STARTS = tuple(range(10, 80, 10))


class Labels(NamedTuple):
    """The labels of n faces. A negative value means that the label is missing.

    Attributes:
        p_female: float32, shape (n,).
        age_ranges: Integer years, shape (n, 2): the lowest and the highest age.
    """

    p_female: Tensor
    age_ranges: Tensor


def compute_stage_loss(
    stage: str,
    output: ModelOutput,
    labels: Labels,
    loss_weights: tuple[float, float] | None = None,
) -> Tensor:
    """Compute the supervised loss of a training stage.

    Args:
        stage: The stage's name.
        output: The output of that stage's network.
        labels: Missing labels add no loss.
        loss_weights: The weights of the age and age-group terms. The default is the paper's.
    """
    if stage == "dgn":  # Eq. 7.
        decades = output.age_logits.tensor_split(_DECADE_STARTS, dim=1)
        decade_logits = torch.stack([decade.logsumexp(1) for decade in decades], dim=1)
        decade_loss = _compute_age_group_loss(decade_logits, labels.age_ranges, _DECADE_STARTS)
        return compute_gender_loss(output.gender_logits, labels.p_female) + decade_loss

    age_weight, group_weight = loss_weights or PAPER_LOSS_WEIGHTS.get(stage, (0.1, 0.1))
    if stage == "experts" and output.expert_logits is not None:
        loss = compute_expert_loss(output.expert_logits, labels)
    else:
        loss = compute_gender_loss(output.gender_logits, labels.p_female)
    soft_targets = make_soft_age_targets(labels.age_ranges)
    distribution_loss = compute_age_cross_entropy(output.age_logits, soft_targets)
    age_error = compute_age_error(output.age_logits, labels.age_ranges)
    loss = loss + age_weight * (age_error + _DISTRIBUTION_WEIGHT * distribution_loss)
    if output.gate_logits is not None:
        gate_loss = _compute_age_group_loss(output.gate_logits, labels.age_ranges, AGE_GROUP_STARTS)
        loss = loss + group_weight * gate_loss
    return loss


def compute_gender_loss(logits: Tensor, p_female: Tensor) -> Tensor:
    """Compute the binary cross-entropy (eq. 2) over the faces with a gender label."""
    targets = p_female.clamp(min=0)
    losses = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    return _compute_masked_mean(losses, p_female >= 0)


def compute_expert_loss(expert_logits: Tensor, labels: Labels) -> Tensor:
    """Sum the experts' gender losses, each over its own ages.

    The paper trains the experts one by one. This is equivalent, since the layers that they share
    are frozen.
    """
    targets = torch.where(compute_expert_mask(labels.age_ranges), labels.p_female[:, None], -1)
    losses = map(compute_gender_loss, expert_logits.unbind(1), targets.unbind(1))
    return torch.stack(list(losses)).sum()


def compute_expert_mask(age_ranges: Tensor) -> Tensor:
    """Return a boolean mask of shape (n, 3): whether each expert trains on each face."""
    ages = age_ranges.float().mean(1)
    adult_start, elder_start = AGE_GROUP_STARTS
    is_young = ages < adult_start + EXPERT_OVERLAP_YEARS
    is_adult = ages >= adult_start - EXPERT_OVERLAP_YEARS
    is_adult &= ages < elder_start + EXPERT_OVERLAP_YEARS
    is_elder = ages >= elder_start - EXPERT_OVERLAP_YEARS
    return torch.stack([is_young, is_adult, is_elder], dim=1) & (ages >= 0)[:, None]


def compute_age_error(logits: Tensor, age_ranges: Tensor) -> Tensor:
    """Compute eq. 1: the mean distance in years from the expected age to the labeled range."""
    expected_ages = (logits.softmax(1) * _get_class_ages(logits.device)).sum(1, keepdim=True)
    errors = compute_distance_to_range(expected_ages, age_ranges)[:, 0]
    return _compute_masked_mean(errors, age_ranges[:, 0] >= 0)


def compute_age_nll(logits: Tensor, age_ranges: Tensor) -> Tensor:
    """Compute the mean negative log-probability of the labeled range."""
    is_outside = compute_distance_to_range(_get_class_ages(logits.device), age_ranges) > 0
    log_probabilities = logits.log_softmax(1).masked_fill(is_outside, -1e4).logsumexp(1)
    return _compute_masked_mean(-log_probabilities, age_ranges[:, 0] >= 0)


def make_soft_age_targets(age_ranges: Tensor) -> Tensor:
    """Convert age labels to distributions of shape (n, 101), or to zeros if they are missing.

    A distribution is uniform within the range, with Gaussian tails that widen with age, and decays
    above 70. Training on `compute_age_nll` instead would let a network put all of a range's
    probability on one year.
    """
    class_ages = _get_class_ages(age_ranges.device)
    lowest_ages = age_ranges[:, :1]
    tail_std = 0.5 + 0.03 * lowest_ages.clamp(min=0)
    tails = -0.5 * (compute_distance_to_range(class_ages, age_ranges) / tail_std).square()
    old_age_decay = (class_ages - 70).clamp(min=0) / 8
    return (tails - old_age_decay).softmax(1) * (lowest_ages >= 0)


def compute_age_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """Compute the mean cross-entropy. A row of zeros in `targets` adds no loss."""
    return -(targets * logits.log_softmax(1)).sum(1).mean()


def compute_embedding_loss(predicted: Tensor, targets: Tensor) -> Tensor:
    """Compute the mean cosine distance over the rows of `targets` that are not zero."""
    return _compute_masked_mean(1 - torch.cosine_similarity(predicted, targets), targets.any(1))


def compute_distance_to_range(ages: Tensor, age_ranges: Tensor) -> Tensor:
    """Return the years by which `ages`, of shape (n or 1, k), lie outside each of n ranges."""
    return (age_ranges[:, :1] - ages).clamp(min=0) + (ages - age_ranges[:, 1:]).clamp(min=0)


def assign_age_groups(age_ranges: Tensor, group_starts: Sequence[int]) -> Tensor:
    """Return the index of the group that contains each range's midpoint."""
    midpoints = age_ranges.float().mean(1)
    return torch.stack([midpoints >= start for start in group_starts]).sum(0)


def _get_class_ages(device: torch.device) -> Tensor:
    return torch.arange(AGE_CLASS_COUNT, device=device)[None]


def _compute_age_group_loss(
    logits: Tensor, age_ranges: Tensor, group_starts: Sequence[int]
) -> Tensor:
    """Compute eq. 6, which is also the last term of eq. 9."""
    groups = assign_age_groups(age_ranges, group_starts)
    losses = functional.cross_entropy(logits, groups, reduction="none")
    return _compute_masked_mean(losses, age_ranges[:, 0] >= 0)


def _compute_masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp(min=1)
