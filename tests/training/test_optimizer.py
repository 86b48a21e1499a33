"""The combination of Muon and AdamW."""

import torch
from torch import nn

from training.optimizer import MuonAdamW


def test_dense_kernel_update_is_orthogonalized():
    torch.manual_seed(0)
    kernel = nn.Parameter(torch.zeros(4, 8, 3, 3))
    kernel.grad = torch.randn_like(kernel) * torch.tensor([1, 3, 10, 30]).view(4, 1, 1, 1)
    MuonAdamW([kernel], weight_decay=0).step()
    singular_values = torch.linalg.svdvals(kernel.detach().flatten(1))
    assert singular_values.max() < 2 * singular_values.min()


def test_other_parameters_follow_adamw():
    torch.manual_seed(0)
    depthwise_kernel = nn.Parameter(torch.ones(4, 1, 3, 3))
    expected = nn.Parameter(depthwise_kernel.detach().clone())
    depthwise_kernel.grad = torch.randn_like(expected)
    expected.grad = depthwise_kernel.grad.clone()
    MuonAdamW([depthwise_kernel], weight_decay=0.1).step()
    torch.optim.AdamW([expected], weight_decay=0.1).step()
    torch.testing.assert_close(depthwise_kernel, expected)
