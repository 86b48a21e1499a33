"""Read a user's labels: a label list, a face table, or the corrections made in the window."""

import logging
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from agecam.collection.corrections import Correction
from agecam.collection.normalized_box import NormalizedBox
from agecam.collection.store import CorrectionStore
from agecam.evaluation.labels import parse_female, read_labels
from agecam.sources.source import Source
from agecam.utils.images import read_image
from training.data.sample import Sample
from training.errors import DatasetError

logger = logging.getLogger(__name__)


def read_user_dataset(path: Path, image_directory: Path | None = None) -> list[Sample]:
    """Read a user's samples. A correction made in the window overrides the matching row.

    Args:
        path: A CSV file, a directory with exactly one, or a directory of corrected images.
        image_directory: The base of the CSV file's image names. The default is its directory.

    Raises:
        DatasetError: There are several CSV files, or neither a CSV file nor a correction.
        SourceError: The CSV file is invalid.
    """
    store = CorrectionStore()
    store.refresh()
    csv_paths = sorted(path.glob("*.[cC][sS][vV]")) if path.is_dir() else [path]
    if not csv_paths:
        return _read_corrected_faces(path, store)
    if len(csv_paths) > 1:
        raise DatasetError(f"{path} has {len(csv_paths)} CSV files. Give the path of one of them.")
    (csv_path,) = csv_paths
    labels = read_labels(csv_path, image_directory or csv_path.parent)
    samples = [Sample(**vars(label)) for label in labels]
    return _apply_stored_corrections(samples, store) if store else samples


def _read_corrected_faces(directory: Path, store: CorrectionStore) -> list[Sample]:
    """Return only the labels that the user set or confirmed, and not the model's own."""
    samples = []
    seen_hashes = set()
    for source in Source.parse(directory).iterate_files() if store else ():
        if source.path is None:
            continue
        content_hash = store.identify_image(source.path)
        corrections = store.get_corrections(content_hash)
        if content_hash in seen_hashes or not corrections:  # A copy could leak into validation.
            continue
        seen_hashes.add(content_hash)
        name = source.path.relative_to(directory).as_posix()
        size_wh, orientation = _read_size_and_orientation(source.path)
        for box, correction in corrections.items():
            box_xywh = box.to_pixel_box(size_wh, orientation)
            unlabeled = Sample(name, source.path, None, None, box_xywh=box_xywh)
            sample = _apply_correction(unlabeled, correction)
            if sample and sample.is_labeled:
                samples.append(sample)
    if not samples:
        raise DatasetError(
            f"{directory} has no CSV file and no corrected faces. "
            "Correct some in the window, or give the path of a label list."
        )
    return samples


def _apply_stored_corrections(samples: list[Sample], store: CorrectionStore) -> list[Sample]:
    boxes_by_image: dict[Path, dict[int, tuple[float, ...]]] = defaultdict(dict)
    for index, sample in enumerate(samples):
        if sample.box_xywh:
            boxes_by_image[sample.path][index] = sample.box_xywh

    corrected: list[Sample | None] = list(samples)
    for path, pixel_boxes in boxes_by_image.items():
        content_hash = store.identify_image(path)
        if not store.get_corrections(content_hash):
            continue
        geometry = _read_size_and_orientation(path)
        boxes = [NormalizedBox.from_pixel_box(box, *geometry) for box in pixel_boxes.values()]
        matches = store.match_boxes(content_hash, boxes)
        for index, (_, correction) in zip(pixel_boxes, matches, strict=True):
            corrected[index] = _apply_correction(samples[index], correction)

    changed_count = sum(new != old for new, old in zip(corrected, samples, strict=True))
    if changed_count:
        logger.warning("Your corrections in the window replace %d row(s).", changed_count)
    return [sample for sample in corrected if sample]


def _apply_correction(sample: Sample, correction: Correction) -> Sample | None:
    """Return the corrected sample, or None if the user marked it as not a face."""
    if correction.gender is not None:
        sample = replace(sample, female=parse_female(correction.gender))
    if correction.age is not None:
        sample = replace(sample, age_range=(correction.age, correction.age))
    return None if correction.not_a_face else sample


def _read_size_and_orientation(path: Path) -> tuple[tuple[int, int], int]:
    """Return the upright width and height, and the EXIF orientation."""
    frame = read_image(path, min_pixel_count=1)
    assert frame.image_info is not None
    return frame.size_wh, frame.image_info.orientation
