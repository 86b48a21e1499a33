"""Load the weights of an exported ONNX file back into a PyTorch network."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from agecam.inference import registry
from training.errors import CheckpointError
from training.models.large import MgaLarge
from training.models.student import AgeGenderNetwork

# The typical norm of a trained filter. The effect of a learning rate depends on it.
_FILTER_NORM = 0.6
# Heads that only the early stages of MGA use. A model file does not have them.
_UNEXPORTED_HEADS = ("can_gender", "can_age", "dgn_gender", "dgn_age", "gender")

type BatchNorm = nn.BatchNorm1d | nn.BatchNorm2d
type FoldedPair = tuple[nn.Conv2d | nn.Linear, BatchNorm]


def find_model_file(model: str) -> Path:
    """Return the ONNX file of a model id or path. For a large model, it excludes the encoder."""
    return registry.list_partial_model_paths().get(model) or registry.resolve_model_path(model)


@torch.no_grad()
def import_weights(network: AgeGenderNetwork, path: Path) -> list[FoldedPair]:
    """Make `network`, in evaluation mode, compute what the file does before calibration.

    A large network also accepts the file of a mobile model, which sets its mobile part only.

    Returns:
        Each layer into which the exporter folded a batch normalization, with that normalization.
        It now only adds a bias: call `restore_batch_norms` before training.

    Raises:
        CheckpointError: The file has another architecture.
        ModelError: The file is not an agecam model.
    """
    registry.read_model_info(path)
    initializers = onnx.load(path, load_external_data=False).graph.initializer
    tensors = {item.name: torch.tensor(onnx.numpy_helper.to_array(item)) for item in initializers}
    try:
        if not isinstance(network, MgaLarge):
            return _import_module(network, tensors, "net")
        if "net.mobile.gate.weight" not in tensors:
            return _import_module(network.mobile, tensors, "net")
        if "net.head_view.mean" in tensors:
            tensors = _migrate_frozen_encoder_tensors(tensors)
        else:
            for name, parameter in network.encoder.get_adapter_tensors().items():
                _copy_tensor(parameter, tensors, name)
        _import_module(network.classifier, tensors, "net.classifier")
        return _import_module(network.mobile, tensors, "net.mobile")
    except ValueError as error:
        raise CheckpointError(f"{path} does not match the recipe's network: {error}") from error


@torch.no_grad()
def restore_batch_norms(
    network: AgeGenderNetwork, folded_pairs: Sequence[FoldedPair], crops: Tensor, landmarks: Tensor
) -> None:
    """Give each folded batch normalization the statistics of a batch, and so make it trainable.

    Its scale and shift are set to cancel those statistics, so the network's function is unchanged.
    """
    layers = {norm: layer for layer, norm in folded_pairs}

    def restore_statistics(norm: BatchNorm, inputs: tuple[Tensor]) -> tuple[Tensor]:
        layer = layers[norm]
        (activations,) = inputs
        gain = _FILTER_NORM / layer.weight.flatten(1).norm(dim=1).clamp(min=1e-6)
        layer.weight.mul_(gain.view(-1, *[1] * (layer.weight.ndim - 1)))
        if layer.bias is not None:
            layer.bias.mul_(gain)
        activations = activations * gain.view(-1, *[1] * (activations.ndim - 2))
        variance, mean = torch.var_mean(activations.transpose(0, 1).flatten(1), dim=1)
        norm.running_mean = mean
        norm.running_var = variance
        norm.weight.copy_((variance + norm.eps).sqrt() / gain)
        norm.bias.add_(mean / gain)
        return (activations,)

    hooks = [norm.register_forward_pre_hook(restore_statistics) for norm in layers]
    network.eval()(crops, landmarks)
    for hook in hooks:
        hook.remove()


def _migrate_frozen_encoder_tensors(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Convert a large model of 0.2.0, which has no adapters and a fixed input normalization."""
    for old, new in ((".head_view.", ".classifier."), (".hidden.1.", ".hidden.2.")):
        tensors = {name.replace(old, new): tensor for name, tensor in tensors.items()}
    mean = tensors["net.classifier.mean"]
    return tensors | {
        "net.classifier.hidden.0.running_mean": mean,
        "net.classifier.hidden.0.running_var": tensors["net.classifier.spread"].square(),
        "net.classifier.hidden.0.weight": torch.ones_like(mean),
        "net.classifier.hidden.0.bias": torch.zeros_like(mean),
    }


def _import_module(module: nn.Module, tensors: dict[str, Tensor], prefix: str) -> list[FoldedPair]:
    layers = [
        (f"{prefix}.{name}", layer)
        for name, layer in module.named_modules()
        if isinstance(layer, nn.Conv2d | nn.Linear | nn.BatchNorm1d | nn.BatchNorm2d)
        and (f"{prefix}.{name}.weight" in tensors or not name.startswith(_UNEXPORTED_HEADS))
    ]
    folded_pairs: list[FoldedPair] = []
    for (previous_name, previous), (name, layer) in itertools.pairwise([("", module), *layers]):
        if (
            isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d)
            and isinstance(previous, nn.Conv2d | nn.Linear)
            and f"{name}.running_mean" not in tensors
        ):
            layer.reset_parameters()
            layer.running_var = torch.full_like(layer.weight, 1 - layer.eps)
            if previous.bias is None:  # The exporter added a bias, under this name.
                _copy_tensor(layer.bias, tensors, f"{previous_name}.weight_bias")
            folded_pairs.append((previous, layer))
            continue
        for tensor_name, tensor in layer.state_dict().items():
            if tensor.is_floating_point():
                _copy_tensor(tensor, tensors, f"{name}.{tensor_name}")
    return folded_pairs


def _copy_tensor(destination: Tensor, tensors: dict[str, Tensor], name: str) -> None:
    shape = tuple(tensors[name].shape) if name in tensors else None
    if shape != destination.shape:
        raise ValueError(f"expected {name} with shape {tuple(destination.shape)}, got {shape}")
    destination.copy_(tensors[name])
