"""Write a finished run as one calibrated ONNX model file."""

import logging
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor

from agecam.core.errors import make_write_error
from agecam.inference import siglip
from agecam.inference.assembly import assemble_model
from agecam.inference.metadata import ModelMetadata
from agecam.inference.session import ort
from agecam.utils.atomic import write_atomically
from training.checkpoints import TrainingRun
from training.data.batches import DatasetSplits
from training.data.crops import HEAD_CROP, CropSpec, crop_faces
from training.errors import CheckpointError
from training.export.calibrated_model import CalibratedModel, calibrate_network
from training.models.large import MgaLarge
from training.models.student import load_encoder_weights

PARITY_TOLERANCE = 2e-3  # Absolute and relative, between ONNX Runtime and PyTorch.

_ENCODER_PARAMETER_COUNT = 92_884_224
_EXAMPLE_FACE_COUNT = 5
_OPSET_VERSION = 18


def export_model(
    run: TrainingRun, output_path: Path, stage_index: int = -1, omit_encoder: bool = False
) -> ModelMetadata:
    """Calibrate a run's network, check its ONNX form against PyTorch, and write it.

    Args:
        run: A run whose stage at `stage_index` is finished.
        output_path: The ONNX file to write.
        stage_index: The stage whose network is exported.
        omit_encoder: For a large model, whether to write the bundled form, which has the adapters
            but not SigLIP 2's public weights.

    Raises:
        CheckpointError: The checkpoint is invalid, or the two forms disagree.
        OutputError: The file cannot be written.
    """
    recipe = run.recipe
    splits = DatasetSplits.load(recipe, run.work_directory)
    network = run.load_student(stage_index).net
    calibrated_model = calibrate_network(network, recipe.stages[stage_index].name, recipe, splits)
    inputs = _make_example_inputs(run, splits)
    model = _convert_to_onnx(calibrated_model, inputs)
    _check_parity(model, calibrated_model, inputs)

    parameter_count = _count_used_parameters(calibrated_model, inputs)
    metadata = ModelMetadata(
        title=recipe.title,
        crop_size=recipe.crop_size,
        crop_scale=recipe.crop_scale,
        head_size=HEAD_CROP.size if recipe.is_large else None,
        head_scale=HEAD_CROP.scale,
        parameter_count=parameter_count + _ENCODER_PARAMETER_COUNT * recipe.is_large,
        is_large=recipe.is_large,
        training_data=", ".join(run.read_checkpoint(stage_index)["training_data"]),
        license=recipe.license,
        commercial_use=recipe.commercial_use,
        gender_threshold=calibrated_model.calibration.gender_threshold,
        provenance=_describe_provenance(run, stage_index),
    )
    onnx.helper.set_model_props(model, metadata.to_onnx_properties())
    if isinstance(network, MgaLarge):
        for name, tensor in network.encoder.get_adapter_tensors().items():
            array = tensor.detach().half().numpy()
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    try:
        output_path.parent.mkdir(parents=True, exist_ok=True)
        if recipe.is_large and not omit_encoder:
            assemble_model(model, load_encoder_weights(run.work_directory), output_path)
        else:
            write_atomically(output_path, model.SerializeToString())
    except OSError as error:
        raise make_write_error(output_path, error) from error
    return metadata


def _make_example_inputs(run: TrainingRun, splits: DatasetSplits) -> dict[str, Tensor]:
    pack = next(iter(splits.packs.values()))
    faces = [(pack, index % len(pack)) for index in range(_EXAMPLE_FACE_COUNT)]
    batch = crop_faces(faces, CropSpec(run.recipe.crop_size, run.recipe.crop_scale))
    inputs = {"crops": batch.images, "landmarks": batch.landmarks}
    if run.recipe.is_large:
        inputs["embedding"] = torch.randn(len(faces), siglip.EMBEDDING_SIZE) / 10
    return inputs


def _convert_to_onnx(model: CalibratedModel, inputs: dict[str, Tensor]) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    arguments = tuple(inputs.values())
    batch_dimensions = [torch.export.Dim("n"), *[torch.export.Dim.AUTO] * (len(arguments) - 1)]
    program = torch.onnx.export(
        model,
        arguments,
        input_names=list(inputs),
        output_names=list(model(*arguments)),
        dynamic_shapes=tuple({0: dimension} for dimension in batch_dimensions),
        opset_version=_OPSET_VERSION,
        verbose=False,
    )
    assert program is not None
    onnx_model: onnx.ModelProto = program.model_proto
    graph = onnx_model.graph
    # The exporter's annotations contain stack traces, and with them the user's paths.
    for item in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del item.metadata_props[:]
    del graph.value_info[:]
    return onnx_model


@torch.no_grad()
def _check_parity(
    onnx_model: onnx.ModelProto, torch_model: CalibratedModel, inputs: dict[str, Tensor]
) -> None:
    model_bytes = onnx_model.SerializeToString()
    session = ort.InferenceSession(model_bytes, providers=["CPUExecutionProvider"])
    for batch_size in (1, _EXAMPLE_FACE_COUNT):
        batch = {name: tensor[:batch_size] for name, tensor in inputs.items()}
        expected_outputs = torch_model(**batch)
        arrays = {name: tensor.numpy() for name, tensor in batch.items()}
        actual_outputs = session.run(list(expected_outputs), arrays)
        for (name, expected), actual in zip(expected_outputs.items(), actual_outputs, strict=True):
            if not np.allclose(expected.numpy(), actual, PARITY_TOLERANCE, PARITY_TOLERANCE):
                difference = np.abs(expected.numpy() - actual).max()
                raise CheckpointError(
                    f"The exported output {name} differs from PyTorch's by {difference:.3g}, "
                    f"expected at most {PARITY_TOLERANCE}. Nothing was saved."
                )


def _count_used_parameters(model: CalibratedModel, inputs: dict[str, Tensor]) -> int:
    """Count the parameters that affect an output, which excludes other stages' heads."""
    outputs = model(**inputs)
    torch.stack([output.sum() for output in outputs.values()]).sum().backward()
    return sum(item.numel() for item in model.parameters() if item.grad is not None)


def _describe_provenance(run: TrainingRun, stage_index: int) -> str:
    recipe = run.recipe
    stage_count = stage_index % len(recipe.stages) + 1
    checkpoints = [run.read_checkpoint(index) for index in range(stage_count)]
    sample_count = sum(checkpoint["sample_count"] for checkpoint in checkpoints)
    minutes = sum(checkpoint["seconds"] for checkpoint in checkpoints) / 60
    hardware = checkpoints[-1]["hardware"]
    provenance = f"{recipe.id}.toml: {sample_count:,} faces in {minutes:.0f} min on {hardware}"
    if recipe.initial_checkpoint:
        provenance += f", from {Path(recipe.initial_checkpoint).stem}"
    return provenance
