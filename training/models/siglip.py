"""SigLIP 2's vision encoder in PyTorch, with low-rank adapters (LoRA, Hu and others).

It computes the same embedding as the ONNX graph of `agecam.inference.siglip`. The public weights
are non-persistent buffers, so a state dict holds the adapters only.
"""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

LORA_RANK = 16

_WIDTH = 768
_HEAD_COUNT = 12
_LAYER_COUNT = 12
_PATCH_SIZE = 16
_MIDDLE_LAYER_INDEX = 8  # Its tokens still encode skin texture, which indicates age.
_BORDER_PATCH_COUNT = 3  # The patches outside the face, on each side.

type EncoderWeights = Mapping[str, np.ndarray]


class FrozenLayer(nn.Module):
    """Holds the public weight and bias of one layer."""

    weight: Tensor
    bias: Tensor

    def __init__(self, weights: EncoderWeights, prefix: str) -> None:
        """Copy the tensors `prefix + "weight"` and `prefix + "bias"` from `weights`."""
        super().__init__()
        for name in ("weight", "bias"):
            tensor = torch.tensor(weights[prefix + name], dtype=torch.float32)
            self.register_buffer(name, tensor, persistent=False)


class FrozenLayerNorm(FrozenLayer):
    """Layer normalization with public weights."""

    def forward(self, tokens: Tensor) -> Tensor:
        """Normalize the last dimension."""
        return functional.layer_norm(tokens, (_WIDTH,), self.weight, self.bias, eps=1e-6)


class FrozenLinear(FrozenLayer):
    """A linear layer with public weights."""

    def forward(self, tokens: Tensor) -> Tensor:
        """Transform the last dimension."""
        return functional.linear(tokens, self.weight, self.bias)


class LoraLinear(FrozenLayer):
    """A linear layer whose effective weight is the public weight plus `up @ down`."""

    def __init__(self, weights: EncoderWeights, prefix: str) -> None:
        """Create an adapter whose initial update is zero."""
        super().__init__(weights, prefix)
        self.weight_name = f"{prefix}weight"
        out_features, in_features = self.weight.shape
        self.down = nn.Parameter(torch.randn(LORA_RANK, in_features) / in_features**0.5)
        self.up = nn.Parameter(torch.zeros(out_features, LORA_RANK))

    def forward(self, tokens: Tensor) -> Tensor:
        """Transform the last dimension of tokens of shape (n, token_count, in_features)."""
        rows = tokens.flatten(0, 1)
        output = functional.linear(rows, self.weight, self.bias)
        # Accumulating in place avoids two more passes over the largest activations.
        output.addmm_(functional.linear(rows, self.down), self.up.T.to(output.dtype))
        return torch.unflatten(output, 0, tokens.shape[:2])


class EncoderLayer(nn.Module):
    """A pre-norm transformer layer with an adapter on each linear layer."""

    def __init__(self, weights: EncoderWeights, prefix: str) -> None:
        """Create the layer from the tensors in `weights` whose names start with `prefix`."""
        super().__init__()
        self.attention_norm = FrozenLayerNorm(weights, f"{prefix}layer_norm1.")
        self.query = LoraLinear(weights, f"{prefix}self_attn.q_proj.")
        self.key = LoraLinear(weights, f"{prefix}self_attn.k_proj.")
        self.value = LoraLinear(weights, f"{prefix}self_attn.v_proj.")
        self.projection = LoraLinear(weights, f"{prefix}self_attn.out_proj.")
        self.mlp_norm = FrozenLayerNorm(weights, f"{prefix}layer_norm2.")
        self.expansion = LoraLinear(weights, f"{prefix}mlp.fc1.")
        self.contraction = LoraLinear(weights, f"{prefix}mlp.fc2.")

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Return the output tokens, and the normalized tokens that enter the MLP."""
        # One cast serves all three projections. Autocast would cast once for each.
        compute_dtype = _get_compute_dtype(tokens)
        normalized = self.attention_norm(tokens).to(compute_dtype)
        attended = _apply_attention(
            self.query(normalized), self.key(normalized), self.value(normalized)
        )
        tokens = tokens + self.projection(attended)
        normalized = self.mlp_norm(tokens).to(compute_dtype)
        hidden = functional.gelu(self.expansion(normalized), approximate="tanh")
        return tokens + self.contraction(hidden), normalized


class AttentionPooling(nn.Module):
    """SigLIP's pooling head: attention from one learned query, followed by an MLP."""

    probe: Tensor

    def __init__(self, weights: EncoderWeights) -> None:
        """Create the head from the public weights."""
        super().__init__()
        probe = torch.tensor(weights["head.probe"], dtype=torch.float32)
        self.register_buffer("probe", probe, persistent=False)
        self.in_projection = FrozenLinear(weights, "head.attention.in_proj_")
        self.out_projection = FrozenLinear(weights, "head.attention.out_proj.")
        self.norm = FrozenLayerNorm(weights, "head.layernorm.")
        self.expansion = FrozenLinear(weights, "head.mlp.fc1.")
        self.contraction = FrozenLinear(weights, "head.mlp.fc2.")

    def forward(self, tokens: Tensor) -> Tensor:
        """Pool tokens of shape (n, token_count, 768) to shape (n, 768)."""
        query, _, _ = self.in_projection(self.probe).chunk(3, dim=-1)
        _, keys, values = self.in_projection(tokens).chunk(3, dim=-1)
        attended = _apply_attention(query.repeat(len(tokens), 1, 1), keys, values)
        pooled: Tensor = self.out_projection(attended)[:, 0].float()
        hidden = functional.gelu(self.expansion(self.norm(pooled)), approximate="tanh")
        update: Tensor = self.contraction(hidden)
        return pooled + update


class SiglipEncoder(nn.Module):
    """Maps head crops to embeddings."""

    position_embedding: Tensor

    def __init__(self, weights: EncoderWeights) -> None:
        """Create the encoder from the tensors that `download_encoder_weights` returns."""
        super().__init__()
        self.patch_embedding = FrozenLayer(weights, "embeddings.patch_embedding.")
        positions = torch.tensor(weights["embeddings.position_embedding.weight"]).float()
        self.register_buffer("position_embedding", positions, persistent=False)
        self.layers = nn.ModuleList(
            EncoderLayer(weights, f"encoder.layers.{index}.") for index in range(_LAYER_COUNT)
        )
        self.final_norm = FrozenLayerNorm(weights, "post_layernorm.")
        self.pooling = AttentionPooling(weights)

    def forward(self, heads: Tensor) -> Tensor:
        """Embed BGR crops in 0..255, of shape (n, 224, 224, 3).

        Returns:
            float32, shape (n, 2304): the pooled output, and the mean of the face's tokens after
            the last layer and in a middle layer.
        """
        rgb = heads.permute(0, 3, 1, 2).flip(1).float() / 127.5 - 1
        patches = functional.conv2d(
            rgb, self.patch_embedding.weight, self.patch_embedding.bias, stride=_PATCH_SIZE
        )
        tokens = patches.flatten(2).transpose(1, 2) + self.position_embedding
        middle_features = []
        for index, layer in enumerate(self.layers):
            tokens, normalized = layer(tokens)
            if index == _MIDDLE_LAYER_INDEX:
                middle_features.append(_average_face_tokens(normalized))
        tokens = self.final_norm(tokens)
        return torch.cat([self.pooling(tokens), _average_face_tokens(tokens), *middle_features], 1)

    def get_adapter_tensors(self) -> dict[str, Tensor]:
        """Return the adapters' parameters under their names in a model file."""
        tensors: dict[str, Tensor] = {}
        for layer in self.modules():
            if isinstance(layer, LoraLinear):
                tensors[f"lora.{layer.weight_name}.up"] = layer.up
                tensors[f"lora.{layer.weight_name}.down"] = layer.down
        return tensors


def _get_compute_dtype(tensor: Tensor) -> torch.dtype:
    device_type = tensor.device.type
    is_autocast = torch.is_autocast_enabled(device_type)
    return torch.get_autocast_dtype(device_type) if is_autocast else tensor.dtype


def _apply_attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Apply multi-head attention to tensors of shape (n, token_count, 768)."""

    def split_heads(tokens: Tensor) -> Tensor:
        return torch.unflatten(tokens, -1, (_HEAD_COUNT, -1)).transpose(1, 2)

    attended = functional.scaled_dot_product_attention(
        split_heads(queries), split_heads(keys), split_heads(values)
    )
    return attended.transpose(1, 2).flatten(2)


def _average_face_tokens(tokens: Tensor) -> Tensor:
    grid_size = round(tokens.shape[1] ** 0.5)
    grid = torch.unflatten(tokens, 1, (grid_size, grid_size))
    center = slice(_BORDER_PATCH_COUNT, -_BORDER_PATCH_COUNT)
    return grid[:, center, center].float().mean((1, 2))
