"""`agecam inspect`: print the raw outputs of every model for each face of one frame."""

import argparse
import json
from contextlib import closing
from dataclasses import asdict

from agecam.classification.model import ModelDiagnostics
from agecam.cli.arguments import add_model_arguments
from agecam.core.errors import SourceError
from agecam.inference import registry
from agecam.runners.analyzer import Analyzer
from agecam.runners.options import AnalysisOptions
from agecam.sources.source import Source


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of this command."""
    parser.add_argument("source", metavar="SOURCE", help="its first image or frame is inspected")
    add_model_arguments(parser)


def run_command(arguments: argparse.Namespace) -> int:
    """Print one JSON line per face and model, and return the exit code."""
    source = Source.parse(arguments.source)
    options = AnalysisOptions(arguments.model, arguments.device, threads=1, decode_full_size=True)
    analyzer = Analyzer(options)
    with closing(analyzer.analyze_sources(source.iterate_files())) as frame_results:
        frame, result = next(frame_results, (None, None))
    if frame is None or result is None:
        cause = result.error if result else "no frame was found"
        raise SourceError(f"{source.name}: {cause}")

    pipeline = analyzer.pipeline
    model_paths = [pipeline.model.path, *(model.path for model in registry.list_models())]
    for face in result.faces:
        face_fields = {"track": face.track, "x": face.x, "y": face.y, "width": face.width}
        for diagnostics in pipeline.inspect_face(frame.pixels, face.box, model_paths):
            print(json.dumps(face_fields | _serialize_diagnostics(diagnostics)))
    return 0


def _serialize_diagnostics(diagnostics: ModelDiagnostics) -> dict[str, object]:
    fields: dict[str, object] = {
        "model": diagnostics.model.id,
        "milliseconds": round(diagnostics.inference_ms, 2),
    }
    for name, array in diagnostics.outputs.items():
        fields[name] = array.astype(float).round(4).tolist()
    return fields | asdict(diagnostics.label)
