"""Plot what a model file has learned: activation maps, filters and feature maps."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from matplotlib.figure import Figure

import agecam
from agecam.classification.model import ModelDiagnostics
from agecam.inference.session import ort
from training.models.separable import BRANCH_KERNEL_SIZES

_EXPERT_NAMES = ("young", "adult", "elder")
_MAX_FACE_COUNT = 6
_MAX_CHANNEL_COUNT = 16  # Per row of a grid.
_DPI = 110


def save_visualizations(model_path: Path, source: str, output_directory: Path) -> list[Path]:
    """Save the activation maps and, for the separable network, its filters and feature maps.

    Args:
        model_path: The ONNX file.
        source: Images or a video. The first faces are used, from one frame of a video.
        output_directory: Receives the PNG files. It is created if necessary.

    Returns:
        The paths of the PNG files.

    Raises:
        SourceError: `source` has no face.
    """
    diagnostics = _inspect_first_faces(model_path, source)
    figures = {"activation-maps": _plot_activation_maps(diagnostics)}
    is_separable = "used_landmarks" not in diagnostics[0].outputs
    if is_separable:
        model = onnx.load(model_path, load_external_data=False)
        figures["filters"] = _plot_grid(_read_depthwise_filters(model))
        figures["feature-maps"] = _plot_grid(_compute_feature_maps(model, diagnostics[0]))
    output_directory.mkdir(parents=True, exist_ok=True)
    paths = []
    for name, figure in figures.items():
        paths.append(output_directory / f"{model_path.stem}-{name}.png")
        figure.savefig(paths[-1], dpi=_DPI)
    return paths


def _inspect_first_faces(model_path: Path, source: str) -> list[ModelDiagnostics]:
    pipeline = agecam.Pipeline(model_path, "cpu")
    diagnostics: list[ModelDiagnostics] = []
    for result in agecam.analyze(source, model_path, "cpu", keep_frames=True):
        for face in result.faces:
            assert result.pixels is not None
            diagnostics += pipeline.inspect_face(result.pixels, face.box, [model_path])
        is_video = result.time is not None
        if len(diagnostics) >= _MAX_FACE_COUNT or (diagnostics and is_video):
            break
    if not diagnostics:
        raise agecam.SourceError(f"No face was found in {source}.")
    return diagnostics[:_MAX_FACE_COUNT]


def _plot_activation_maps(diagnostics: Sequence[ModelDiagnostics]) -> Figure:
    """Plot one row per face: its crop, and then the map of each gender head."""
    head_count = len(diagnostics[0].outputs["cam"])
    figure = Figure((2.2 * (head_count + 1), 2.3 * len(diagnostics) + 0.4), layout="constrained")
    figure.suptitle("Red is evidence for female, and blue for male")
    rows = figure.subplots(len(diagnostics), head_count + 1, squeeze=False)
    for axes, face in zip(rows, diagnostics, strict=True):
        extent = (0, len(face.crop), len(face.crop), 0)
        for axis in axes:
            axis.imshow(face.crop[..., ::-1], extent=extent)
            axis.set_axis_off()
        limit = np.abs(face.outputs["cam"]).max()
        for index, axis in enumerate(axes[1:]):
            axis.imshow(
                face.outputs["cam"][index],
                cmap="bwr",
                alpha=0.55,
                vmin=-limit,
                vmax=limit,
                extent=extent,
                interpolation="bicubic",
            )
            if head_count > 1:
                axis.set_title(f"{_EXPERT_NAMES[index]}, gate {face.outputs['gate'][index]:.0%}")
    return figure


def _read_depthwise_filters(model: onnx.ModelProto) -> dict[str, np.ndarray]:
    """Return the 3x3 and 5x5 filters of each block, by row title."""
    tensors = {item.name: onnx.numpy_helper.to_array(item) for item in model.graph.initializer}
    kernels = [tensors.get(node.input[1]) for node in model.graph.node if node.op_type == "Conv"]
    spatial_kernels = [kernel for kernel in kernels if kernel is not None and kernel.shape[-1] > 1]
    return {
        _format_branch_title(index // 2, kernel.shape[-1]): kernel[:, 0]
        for index, kernel in enumerate(spatial_kernels)
    }


def _compute_feature_maps(model: onnx.ModelProto, face: ModelDiagnostics) -> dict[str, np.ndarray]:
    """Return the pooled output of each branch, by row title. This adds outputs to `model`."""
    names = [node.output[0] for node in model.graph.node if node.op_type == "MaxPool"]
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    session = ort.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    outputs = session.run(names, {"crops": face.crop[None], "landmarks": face.landmarks[None]})
    rows = {}
    for index, output in enumerate(outputs):
        block_index, branch_index = divmod(index, len(BRANCH_KERNEL_SIZES))
        rows[_format_branch_title(block_index, BRANCH_KERNEL_SIZES[branch_index])] = output[0]
    return rows


def _format_branch_title(block_index: int, kernel_size: int) -> str:
    return f"block {block_index + 1}, {kernel_size}x{kernel_size}"


def _plot_grid(rows: dict[str, np.ndarray]) -> Figure:
    """Plot the first channels of each array of shape (channels, height, width) in one row."""
    figure = Figure((12, 0.72 * len(rows)), layout="constrained")
    grid = figure.subplots(len(rows), _MAX_CHANNEL_COUNT, squeeze=False)
    for axes, (title, channels) in zip(grid, rows.items(), strict=True):
        for axis, channel in zip(axes, channels, strict=False):
            axis.imshow(channel, cmap="viridis")
            axis.set(xticks=[], yticks=[])
        axes[0].set_ylabel(title, rotation=0, ha="right", va="center")
    return figure
