"""Completion of a partial model with the SigLIP 2 vision encoder."""

import threading
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import onnx

from agecam.core.errors import ModelError
from agecam.inference import download, registry, siglip
from agecam.inference.session import get_quantized_path
from agecam.utils.atomic import write_atomically

_LORA_PREFIX = "lora."


def build_model(
    model_id: str,
    weights_directory: Path | None = None,
    on_progress: Callable[[int], object] = lambda _: None,
    cancel_event: threading.Event | None = None,
) -> Path:
    """Download the encoder and build a model in the user's model directory.

    An up-to-date build is returned without a download.

    Args:
        model_id: Id of a partial model.
        weights_directory: Directory with the encoder's weights, to use in place of the hub.
        on_progress: Called with the number of bytes that have been downloaded.
        cancel_event: Stops the download when another thread sets it.

    Returns:
        The path of the built model.

    Raises:
        ModelError: `model_id` is not a partial model, the user has another model with that id,
            or the download or a write fails.
    """
    partial_paths = registry.list_partial_model_paths()
    if model_id not in partial_paths:
        raise ModelError(
            f"Model {model_id!r} is not downloadable: expected one of {', '.join(partial_paths)}."
        )
    partial_path = partial_paths[model_id]
    target_path = registry.get_user_model_directory() / partial_path.name
    if target_path.exists():
        if not get_quantized_path(target_path).exists():
            raise ModelError(f"{target_path} is a model of your own. Rename it, and try again.")
        if not registry.is_outdated_build(target_path):
            return target_path

    download_path = target_path.with_suffix(".download")
    weights = download.download_encoder_weights(
        download_path, weights_directory, on_progress, cancel_event
    )
    assemble_model(onnx.load(partial_path), weights, target_path)
    download_path.unlink()
    return target_path


def assemble_model(
    partial_model: onnx.ModelProto, weights: Mapping[str, np.ndarray], target_path: Path
) -> None:
    """Write the encoder followed by `partial_model`, as a float model and as its INT8 variant.

    Args:
        partial_model: Model with an `embedding` input. Its LoRA factors, if any, are merged into
            the encoder: see `merge_lora_weights`.
        weights: Encoder weights, from `download.download_encoder_weights`.
        target_path: Path of the float model.

    Raises:
        ModelError: A file cannot be written.
    """
    weights = merge_lora_weights(weights, partial_model.graph)
    head_graph = _remove_lora_initializers(partial_model.graph)
    try:
        # The registry lists a model as soon as `target_path` exists. That file is deleted first
        # and written last, so that an interruption never pairs variants of different builds.
        target_path.unlink(missing_ok=True)
        for path, quantize in ((get_quantized_path(target_path), True), (target_path, False)):
            encoder_graph = siglip.build_encoder_graph(weights, quantize)
            graph = onnx.compose.merge_graphs(
                encoder_graph, head_graph, io_map=[("embedding", "embedding")]
            )
            model = onnx.helper.make_model(
                graph, opset_imports=siglip.OPSETS, ir_version=partial_model.ir_version
            )
            model.metadata_props.extend(partial_model.metadata_props)
            write_atomically(path, model.SerializeToString())
    except OSError as error:
        raise ModelError(f"Cannot write model {target_path}: {error.strerror}.") from error


def merge_lora_weights(
    weights: Mapping[str, np.ndarray], graph: onnx.GraphProto
) -> dict[str, np.ndarray]:
    """Return `weights` with the low-rank updates in `graph` added.

    The update of the weight NAME is the matrix product of two unconnected initializers,
    `lora.NAME.up` with shape (out_features, rank) and `lora.NAME.down` with shape
    (rank, in_features). They include the LoRA scale.
    """
    factors = {
        tensor.name.removeprefix(_LORA_PREFIX): onnx.numpy_helper.to_array(tensor)
        for tensor in graph.initializer
        if tensor.name.startswith(_LORA_PREFIX)
    }
    merged_weights = dict(weights)
    for name in {factor_name.rpartition(".")[0] for factor_name in factors}:
        up = factors[f"{name}.up"].astype(np.float32)
        down = factors[f"{name}.down"].astype(np.float32)
        merged_weights[name] = weights[name] + up @ down
    return merged_weights


def _remove_lora_initializers(graph: onnx.GraphProto) -> onnx.GraphProto:
    """Return a copy of `graph` without its LoRA factors."""
    stripped_graph = onnx.GraphProto()
    stripped_graph.CopyFrom(graph)
    stripped_graph.ClearField("initializer")
    stripped_graph.initializer.extend(
        tensor for tensor in graph.initializer if not tensor.name.startswith(_LORA_PREFIX)
    )
    return stripped_graph
