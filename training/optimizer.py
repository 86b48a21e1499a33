"""Muon (Jordan and others) for dense convolutions, and AdamW for all other weights."""

from collections.abc import Sequence
from typing import Any, override

import torch
from timm.optim.muon import get_lr_scale, zeropower_via_newtonschulz
from torch import nn

_MOMENTUM = 0.9
_SECOND_MOMENT_DECAY = 0.99
_NEWTON_SCHULZ_STEP_COUNT = 5
_NEWTON_SCHULZ_COEFFICIENTS = [(3.4445, -4.7750, 2.0315)]


class MuonAdamW(torch.optim.AdamW):
    """AdamW, in which the updates of dense convolution kernels are orthogonalized instead.

    The Muon classes of timm and PyTorch always compute in bfloat16, which is about 20 times slower
    than float32 on a CPU without instructions for it.
    """

    def __init__(self, parameters: Sequence[nn.Parameter], weight_decay: float) -> None:
        """Group `parameters` by their shape. Vectors have no weight decay."""
        dense_kernels = []
        matrices = []
        vectors = []
        for parameter in parameters:
            if parameter.ndim == 4 and parameter.shape[1] > 1:
                dense_kernels.append(parameter)
            elif parameter.ndim > 1:
                matrices.append(parameter)
            else:
                vectors.append(parameter)
        groups: list[dict[str, Any]] = [
            {"params": dense_kernels},
            {"params": matrices},
            {"params": vectors, "weight_decay": 0.0},
        ]
        betas = (_MOMENTUM, _SECOND_MOMENT_DECAY)
        super().__init__(groups, betas=betas, weight_decay=weight_decay, foreach=True)

    @override
    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        """Update all parameters, and clear the gradients of the dense kernels."""
        group = self.param_groups[0]
        for kernel in group["params"]:
            if kernel.grad is None:
                continue
            state = self.state[kernel]
            if not state:
                # AdamW's `load_state_dict` expects a step count in every parameter's state.
                state.update(momentum=torch.zeros_like(kernel), step=torch.zeros(()))
            momentum = state["momentum"].lerp_(kernel.grad, 1 - _MOMENTUM)
            update = zeropower_via_newtonschulz(
                kernel.grad.lerp(momentum, _MOMENTUM).flatten(1),
                _NEWTON_SCHULZ_STEP_COUNT,
                _NEWTON_SCHULZ_COEFFICIENTS,
                dtype=torch.bfloat16 if kernel.is_cuda else torch.float32,
            )
            kernel.mul_(1 - group["lr"] * group["weight_decay"])
            kernel.sub_(update.reshape_as(kernel), alpha=group["lr"] * get_lr_scale(update.shape))
            kernel.grad = None  # AdamW skips a parameter without a gradient.
        super().step()
