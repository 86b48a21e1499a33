"""Mixed-precision settings."""

import torch
from torch import Tensor, nn


class Float32Conv2d(nn.Conv2d):
    """A convolution that runs in float32 under CPU autocast."""

    def forward(self, feature_maps: Tensor) -> Tensor:
        """Convolve in float32, and return the input's dtype."""
        with torch.autocast("cpu", enabled=False):
            return super().forward(feature_maps.float()).to(feature_maps.dtype)


def replace_slow_cpu_convolutions(network: nn.Module) -> None:
    """Make strided and 5x5 depthwise convolutions run in float32, in place.

    oneDNN computes their gradients up to 25 times slower in bfloat16.
    """
    for layer in network.modules():
        is_depthwise = type(layer) is nn.Conv2d and layer.groups > 1
        if is_depthwise and (layer.stride != (1, 1) or layer.kernel_size == (5, 5)):
            layer.__class__ = Float32Conv2d


def create_autocast(device: torch.device) -> torch.autocast:
    """Return a context that enables bfloat16 if `device` supports it in hardware."""
    if device.type == "cuda":
        is_supported = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_supported = torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=is_supported)


def get_default_device() -> torch.device:
    """Return the CUDA device if there is one, and otherwise the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")
