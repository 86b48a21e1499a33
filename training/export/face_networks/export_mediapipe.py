# /// script
# requires-python = ">=3.11,<3.13"
# dependencies = ["mediapipe==0.10.21", "tflite", "onnx", "onnxruntime", "matplotlib"]
# ///
"""Export MediaPipe's BlazeFace and Face Mesh to models/faces, and check them against MediaPipe.

    uv run training/export/face_networks/export_mediapipe.py        (also needs npm)

The script has its own environment because mediapipe 0.10.21, the last release that sends no usage
data to Google, pins numpy<2. The dense BlazeFace is only in Google's npm package.
"""

import hashlib
import os
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Sequence
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import cv2
import mediapipe
import numpy as np
import onnx
import onnxruntime
from google.protobuf import text_format
from graph_builder import INPUT_NAME
from matplotlib import cbook
from mediapipe.framework import calculator_pb2
from mediapipe.framework.formats import rect_pb2
from mediapipe.python.solution_base import SolutionBase
from tflite_converter import TfliteConverter

OUTPUT_DIRECTORY = Path(__file__).parents[3] / "models" / "faces"
NPM_PACKAGE = "@mediapipe/face_detection@0.4.1657300184"
BLAZEFACE_SHA256 = "99bf9494d84f50acc6617d89873f71bf6635a841ea699c17cb3377f9507cfec3"
FACE_MESH_SHA256 = "1055cb9d4a9ca8b8c688902a3a5194311138ba256bcc94e336d8373a5f30c814"
INPUT_SIZE = 192
BLAZEFACE_STRIDE = 4
BLAZEFACE_MAX_ERROR_PIXELS = 4.0  # MediaPipe runs the sparse variant, which differs slightly.
FACE_MESH_MAX_ERROR_PIXELS = 0.01

FACE_MESH_GRAPH = """
input_stream: "image" input_stream: "roi" output_stream: "landmarks"
node { calculator: "FaceLandmarkCpu" input_stream: "IMAGE:image" input_stream: "ROI:roi"
       output_stream: "LANDMARKS:landmarks" }
"""


def download_blazeface() -> bytes:
    """Return the dense full-range BlazeFace, as a TFLite flatbuffer."""
    member_name = "package/face_detection_full_range.tflite"
    with tempfile.TemporaryDirectory() as directory:
        npm = shutil.which("npm") or "npm"
        subprocess.run([npm, "pack", "--silent", NPM_PACKAGE], cwd=directory, check=True)
        with tarfile.open(next(Path(directory).glob("*.tgz"))) as archive:
            archive.extract(member_name, directory, filter="data")
        return Path(directory, member_name).read_bytes()


def read_face_mesh() -> bytes:
    """Return Face Mesh, as a TFLite flatbuffer."""
    package_directory = Path(mediapipe.__file__).parent
    return (package_directory / "modules/face_landmark/face_landmark.tflite").read_bytes()


def convert_network(
    flatbuffer: bytes,
    expected_checksum: str,
    input_offset: float,
    input_scale: float,
    output_names: Sequence[str],
) -> onnx.ModelProto:
    """Verify a flatbuffer's SHA-256, and convert it with `TfliteConverter`."""
    checksum = hashlib.sha256(flatbuffer).hexdigest()
    if checksum != expected_checksum:
        raise SystemExit(f"Expected a network with SHA-256 {expected_checksum}, got {checksum}.")
    model = TfliteConverter(flatbuffer, input_offset, input_scale).convert_model(output_names)
    properties = {"author": "Google MediaPipe", "licence": "Apache-2.0", "source_sha256": checksum}
    onnx.helper.set_model_props(model, properties)
    onnx.checker.check_model(model, full_check=True)
    return model


def run_model(model: onnx.ModelProto, rgb_image: np.ndarray) -> list[np.ndarray]:
    """Return the outputs for one image, without their batch axis."""
    session = onnxruntime.InferenceSession(model.SerializeToString())
    outputs = session.run(None, {INPUT_NAME: rgb_image[None, ..., ::-1].copy()})
    return [output[0] for output in outputs]


def measure_face_mesh_error(model: onnx.ModelProto, rgb_image: np.ndarray) -> float:
    """Return the largest coordinate difference from MediaPipe's 468 points, in pixels."""
    mediapipe.solutions.face_mesh.FaceMesh().close()  # Sets the directory of MediaPipe's networks.
    graph = text_format.Parse(FACE_MESH_GRAPH, calculator_pb2.CalculatorGraphConfig())
    roi = rect_pb2.NormalizedRect(x_center=0.5, y_center=0.5, width=1, height=1)
    with SolutionBase(graph_config=graph, outputs=["landmarks"]) as reference:
        points = reference.process({"image": rgb_image, "roi": roi}).landmarks.landmark
    expected = INPUT_SIZE * np.array([(point.x, point.y) for point in points])
    actual = run_model(model, rgb_image)[0].reshape(-1, 3)[:, :2]
    return float(np.abs(actual - expected).max())


def measure_blazeface_error(model: onnx.ModelProto, rgb_image: np.ndarray) -> float:
    """Return the largest coordinate difference from MediaPipe's six keypoints, in pixels."""
    with mediapipe.solutions.face_detection.FaceDetection(model_selection=1) as reference:
        points = reference.process(rgb_image).detections[0].location_data.relative_keypoints
    expected = INPUT_SIZE * np.array([(point.x, point.y) for point in points])

    offsets, (logits,) = run_model(model, rgb_image)
    row, column = np.unravel_index(logits.argmax(), logits.shape)
    anchor = BLAZEFACE_STRIDE * (np.array([column, row]) + 0.5)
    actual = anchor + offsets[4:, row, column].reshape(6, 2)
    return float(np.abs(actual - expected).max())


def save_checked_model(name: str, model: onnx.ModelProto, error: float, max_error: float) -> None:
    """Save `model` as `name`.onnx, or exit if its error in pixels exceeds `max_error`."""
    print(f"{name}: error {error:.4f} px (limit: {max_error})")
    if error > max_error:
        raise SystemExit(f"The exported {name} differs from MediaPipe.")
    onnx.save(model, OUTPUT_DIRECTORY / f"{name}.onnx")


def main() -> None:
    """Convert, check and save both networks."""
    portrait_path = cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)
    portrait = cv2.cvtColor(cv2.imread(str(portrait_path)), cv2.COLOR_BGR2RGB)
    size_wh = (INPUT_SIZE, INPUT_SIZE)
    wide_crop = cv2.resize(portrait[:512, :512], size_wh, interpolation=cv2.INTER_AREA)
    face_crop = cv2.resize(portrait[60:380, 105:425], size_wh, interpolation=cv2.INTER_AREA)

    blazeface = convert_network(
        download_blazeface(), BLAZEFACE_SHA256, 127.5, 1 / 127.5, ["offsets", "logits"]
    )
    error = measure_blazeface_error(blazeface, wide_crop)
    save_checked_model("blazeface", blazeface, error, BLAZEFACE_MAX_ERROR_PIXELS)

    face_mesh = convert_network(
        read_face_mesh(), FACE_MESH_SHA256, 0, 1 / 255, ["points", "presence"]
    )
    error = measure_face_mesh_error(face_mesh, face_crop)
    save_checked_model("face-mesh", face_mesh, error, FACE_MESH_MAX_ERROR_PIXELS)


if __name__ == "__main__":
    main()
