"""One reader per dataset, each for the publishers' directory layout."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
from scipy.io import loadmat

from agecam.evaluation.labels import MAX_AGE, parse_age_range, parse_female
from agecam.utils.tables import read_csv
from training.data.sample import FOLD_COUNT, Sample, find_path
from training.data.unlabeled import UNLABELED_READERS
from training.data.user_labels import read_user_dataset
from training.errors import DatasetError

_FAIRFACE_TEST_FACE_COUNT = 5000
_MIN_WIKI_FILE_BYTES = 2500  # Most smaller files are placeholders.
_MATLAB_EPOCH_OFFSET_DAYS = 366  # MATLAB counts days from year 0, and Python from year 1.

type CsvRow = Mapping[str, str]


def read_fairface(root: Path, split: str = "train") -> list[Sample]:
    """Read FairFace's "train" or "val" split."""
    image_root = find_path(root, f"{split}/").parent

    def parse_row(row: CsvRow) -> Sample:
        name = row.get("file") or row["file_name"]
        female = parse_female(row["gender"])
        age_range = parse_age_range(row["age"])
        return Sample(name, image_root / name, female, age_range, row.get("race", ""))

    labels_path = find_path(root, f"fairface_label_{split}.csv")
    return read_csv(labels_path, [["file", "file_name"], ["age"], ["gender"]], parse_row)


def read_fairface_wide(root: Path) -> list[Sample]:
    """Read FairFace's validation split with a margin of 1.25, without the test list's faces."""
    samples = read_fairface(root, "val")
    return [sample for sample in samples if int(sample.path.stem) > _FAIRFACE_TEST_FACE_COUNT]


def read_utkface(root: Path) -> list[Sample]:
    """Read UTKFace, whose file names start with the age and the gender, where 1 is female."""
    samples = []
    for path in sorted(root.rglob("*.jpg")):
        if match := re.match(r"(?P<age>\d+)_(?P<gender>[01])_", path.name):
            female = match["gender"] == "1"
            samples.append(Sample(path.name, path, female, parse_age_range(match["age"])))
    return samples


def read_all_age_faces(root: Path) -> list[Sample]:
    """Read All-Age-Faces. The age is in the file name, and gender 0 is female."""
    image_directory = find_path(root, "original images")
    list_directory = find_path(root, "image sets")
    samples = []
    for split in ("train", "val"):
        for name, gender in _read_fields(list_directory / f"{split}.txt"):
            age_range = parse_age_range(name[6:8])
            samples.append(Sample(name, image_directory / name, gender == "0", age_range))
    return samples


def read_appa_real(root: Path) -> list[Sample]:
    """Read APPA-REAL's face crops and apparent ages. Its test split is a test list."""
    samples = []
    for split in ("train", "valid"):
        labels_path = find_path(root, f"gt_avg_{split}.csv")
        parse_row = partial(_parse_appa_real_row, labels_path.parent, split)
        samples += read_csv(labels_path, [["file_name"], ["apparent_age_avg"]], parse_row)
    return samples


def read_imdb_wiki(root: Path) -> list[Sample]:
    """Read either part of IMDB-WIKI. Only images with one clear face are kept."""
    labels_path = find_path(root, "wiki.mat", "imdb.mat")
    table = loadmat(labels_path, simplify_cells=True)[labels_path.stem]
    has_one_face = (table["face_score"] >= 1) & np.isnan(table["second_face_score"])
    samples = []
    for index in np.flatnonzero(has_one_face & ~np.isnan(table["gender"])):
        name = str(table["full_path"][index])
        path = labels_path.parent / name
        birth_date = date.fromordinal(max(int(table["dob"][index]) - _MATLAB_EPOCH_OFFSET_DAYS, 1))
        # Only the photo's year is known, so it is assumed to be from July 1.
        age = int(table["photo_taken"][index]) - birth_date.year - (birth_date.month >= 7)
        if 0 <= age <= MAX_AGE and path.is_file() and path.stat().st_size >= _MIN_WIKI_FILE_BYTES:
            female = bool(table["gender"][index] == 0)
            subject = str(table["name"][index]) if len(table["name"][index]) else name
            samples.append(Sample(name, path, female, (age, age), subject=subject))
    return samples


def read_adience(root: Path) -> list[Sample]:
    """Read Adience, with its five official folds."""
    image_directory = find_path(root, "aligned", "faces")
    is_aligned = image_directory.name == "aligned"
    prefix = "landmark_aligned_face" if is_aligned else "coarse_tilt_aligned_face"

    def parse_row(row: CsvRow) -> Sample:
        name = f"{row['user_id']}/{prefix}.{row['face_id']}.{row['original_image']}"
        female = parse_female(row["gender"])
        return Sample(name, image_directory / name, female, parse_age_range(row["age"]))

    columns = [["user_id"], ["original_image"], ["face_id"], ["age"], ["gender"]]
    samples = []
    for fold in range(FOLD_COUNT):
        fold_samples = read_csv(find_path(root, f"fold_{fold}_data.txt"), columns, parse_row)
        samples += [replace(sample, official_fold=fold) for sample in fold_samples]
    return samples


def read_morph(root: Path) -> list[Sample]:
    """Read MORPH-II, whose file names hold subject, gender and age, as in `009055_0M54.JPG`."""
    pattern = re.compile(r"(?P<subject>\d+)_\d+(?P<gender>[MF])(?P<age>\d+)\.jpg", re.IGNORECASE)
    samples = []
    for path in sorted(root.rglob("*")):
        if match := pattern.fullmatch(path.name):
            female = parse_female(match["gender"])
            age_range = parse_age_range(match["age"])
            subject = str(int(match["subject"]))
            samples.append(Sample(path.name, path, female, age_range, subject=subject))
    return samples


def read_celeba(root: Path) -> list[Sample]:
    """Read CelebA, which has genders but no ages."""
    image_directory = find_path(root, "img_align_celeba")
    _row_count, attribute_names, *rows = _read_fields(find_path(root, "list_attr_celeba.txt"))
    male_index = attribute_names.index("Male")
    return [
        Sample(name, image_directory / name, attributes[male_index] == "-1", None)
        for name, *attributes in rows
    ]


def _parse_appa_real_row(root: Path, split: str, row: CsvRow) -> Sample:
    name = f"{split}/{row['file_name']}_face.jpg"
    age = round(float(row["apparent_age_avg"]))
    return Sample(name, root / name, None, (age, age))


def _read_fields(path: Path) -> list[list[str]]:
    """Return the whitespace-separated fields of each line that is not blank."""
    return [line.split() for line in path.read_text("utf-8-sig").splitlines() if line.strip()]


READERS: dict[str, Callable[[Path], list[Sample]]] = {
    "fairface": read_fairface,
    "fairface-wide": read_fairface_wide,
    "utkface": read_utkface,
    "aaf": read_all_age_faces,
    "appa-real": read_appa_real,
    "wiki": read_imdb_wiki,
    "imdb": read_imdb_wiki,
    "adience": read_adience,
    "morph": read_morph,
    "celeba": read_celeba,
    "own": read_user_dataset,
    **UNLABELED_READERS,
}


def read_dataset(dataset_type: str, root: Path) -> list[Sample]:
    """Return the usable samples. A partial copy gives those whose images it has.

    Args:
        dataset_type: A key of `READERS`.
        root: The dataset's directory.

    Raises:
        DatasetError: There is no usable sample.
        SourceError: A label file is invalid.
    """
    needs_labels = dataset_type not in UNLABELED_READERS
    samples = [
        sample
        for sample in READERS[dataset_type](root)
        if (sample.is_labeled or not needs_labels) and sample.path.is_file()
    ]
    if not samples:
        expected = "labeled images" if needs_labels else "images"
        raise DatasetError(f"{root} has no {expected} in the layout of {dataset_type}.")
    return samples
