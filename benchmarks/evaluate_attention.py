"""Score the rule that decides whether a head faces the camera.

    python -m benchmarks.evaluate_attention CLIPS WIDER_IMAGES wider_face_val_bbx_gt.txt

The labels in attention_model_labelled.csv are model-labelled: a vision model judged each head
without seeing the rule's prediction. Heads that it could not judge are omitted.
"""

import argparse
import csv
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import agecam
from agecam.analytics.visits import is_facing_camera
from agecam.core.types import Face

LABELS_PATH = Path(__file__).with_name("attention_model_labelled.csv")

_WIDER_FIELD_COUNT = 10  # x, y, width, height and six attributes, of which pose is the last.
_MAX_SIZE_RATIO = 2.0

Predictions = dict[str, list[bool]]
"""For each label, whether the rule predicted each of its heads to face the camera."""


def find_face(faces: Iterable[Face], x: float, y: float) -> Face | None:
    """Return the first face whose center is within half its size of the point `x`, `y`."""
    for face in faces:
        if math.dist((x, y), (face.box.x, face.box.y)) < face.box.size / 2:
            return face
    return None


def predict_labelled_heads(directory: Path) -> Predictions:
    """Apply the rule to the heads in `directory` that are labelled facing, aside or down."""
    predictions = defaultdict(list)
    rows = csv.DictReader(LABELS_PATH.read_text("utf-8").splitlines())
    for file_name, file_rows in itertools.groupby(rows, key=lambda row: row["file"]):
        if not (directory / file_name).exists():
            continue
        results = list(agecam.analyze(directory / file_name, "tiny", "cpu"))
        for row in file_rows:
            if face := find_face(results[int(row["frame"])].faces, int(row["x"]), int(row["y"])):
                predictions[row["head"]].append(is_facing_camera(face))
    return predictions


def predict_wider_heads(directory: Path, annotation_path: Path) -> Predictions:
    """Apply the rule to WIDER FACE images, whose pose flag marks only extreme poses."""
    predictions = defaultdict(list)
    faces: tuple[Face, ...] = ()
    for line in annotation_path.read_text("utf-8").splitlines():
        fields = line.split()
        if line.endswith(".jpg"):
            path = directory / Path(line).name
            faces = next(agecam.analyze(path, "tiny", "cpu")).faces if path.exists() else ()
        elif len(fields) == _WIDER_FIELD_COUNT:
            x, y, width, height, *_, is_atypical = map(int, fields)
            candidates = [
                face
                for face in faces
                if 1 / _MAX_SIZE_RATIO < face.box.size / max(width, 1) < _MAX_SIZE_RATIO
            ]
            if face := find_face(candidates, x + width / 2, y + height / 2):
                predictions["atypical" if is_atypical else "typical"].append(is_facing_camera(face))
    return predictions


def main() -> None:
    """Print the number of heads of each label that the rule counts as facing the camera."""
    parser = argparse.ArgumentParser(description="Score the rule for facing the camera.")
    parser.add_argument("clip_directory", type=Path)
    parser.add_argument("wider_directory", type=Path)
    parser.add_argument("annotation_path", type=Path)
    arguments = parser.parse_args()
    predictions_by_dataset = {
        "Clips": predict_labelled_heads(arguments.clip_directory),
        "Images": predict_labelled_heads(arguments.wider_directory),
        "Pose flags": predict_wider_heads(arguments.wider_directory, arguments.annotation_path),
    }
    for dataset, predictions in predictions_by_dataset.items():
        for label, values in predictions.items():
            print(f"{dataset}, {label}: {sum(values)} of {len(values)} count as facing the camera")


if __name__ == "__main__":
    main()
