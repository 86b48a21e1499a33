"""Read the `corrections.jsonl` of version 0.2.0, and recognize the images that it refers to.

Each line has an image's legacy hash (`picture`), its path (`file`), a normalized face box (`area`)
and the fields that one edit changed. Later lines override earlier ones. Except for JPEG, the legacy
hash covers the file's metadata, so it no longer matches a file that has been rated or tagged.
"""

import json
import logging
import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from PIL import ExifTags

from agecam.collection.content_hash import JPEG_SIGNATURE
from agecam.collection.corrections import CORRECTION_FIELDS, Correction, FieldValues
from agecam.collection.entries import AnalyzedFile
from agecam.collection.normalized_box import NormalizedBox, match_by_iou
from agecam.core.errors import SourceError
from agecam.utils.images import open_image

LEGACY_FILE_NAME = "corrections.jsonl"

# Stricter than for matching within one image, since here the overlap is evidence of identity.
_MIN_IDENTITY_IOU = 0.6
# Stored boxes have 6 decimals, which is an error of at most 0.03 px in a 40,000 px image.
_MAX_ROUNDING_ERROR_PIXELS = 0.05
_TAGGING_EXIF_TAGS = frozenset({
    ExifTags.Base.Artist,
    ExifTags.Base.Copyright,
    ExifTags.Base.ExifOffset,
    ExifTags.Base.ImageDescription,
    ExifTags.Base.IPTCNAA,
    ExifTags.Base.Orientation,
    ExifTags.Base.Rating,
    ExifTags.Base.XPKeywords,
})  # fmt: skip
_TAGGING_INFO_KEYS = frozenset({"xmp", "comment"})
_XMP_MARKER = b"x:xmpmeta"

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class LegacyEdit:
    """One line of `corrections.jsonl`."""

    line_number: int
    legacy_hash: str
    path: str
    box: NormalizedBox
    changes: FieldValues


def read_legacy_edits(path: Path) -> Iterator[LegacyEdit]:
    """Yield the edits in a `corrections.jsonl`. Invalid lines are skipped with a warning.

    Raises:
        OSError: The file cannot be read.
    """
    invalid_line_count = 0
    for line_number, line in enumerate(path.read_bytes().splitlines(), start=1):
        if not line.strip():
            continue
        try:
            yield _parse_line(line, line_number)
        except ValueError, TypeError, KeyError:
            invalid_line_count += 1
    if invalid_line_count:
        logger.warning("Skipped %d invalid line(s) in %s.", invalid_line_count, path)


def get_file_name(recorded_path: str) -> str:
    """Return the last component of a path that any operating system may have recorded."""
    return PureWindowsPath(recorded_path).name


def is_metadata_hashed(path: Path) -> bool:
    """Return whether the legacy hash of a readable file covers its metadata: all but JPEG."""
    if not os.path.isfile(path):
        return False
    try:
        with path.open("rb") as file:
            return file.read(len(JPEG_SIGNATURE)) != JPEG_SIGNATURE
    except OSError:
        return False


def is_retagged_image(
    file: AnalyzedFile, recorded_path: str, corrections: Mapping[NormalizedBox, Correction]
) -> bool:
    """Return whether `file` is a corrected image whose metadata changed before it was migrated.

    The original bytes are gone, so no hash can prove this. All of the following must hold:

    - The file is at `recorded_path`, or that path no longer exists.
    - It has the recorded resolution.
    - It has a face at each corrected box.
    - It is not a JPEG, and has metadata that a photo manager writes.

    Args:
        file: An image with the same file name as `recorded_path`.
        recorded_path: The image's path when it was corrected.
        corrections: What version 0.2.0 stored for the image.
    """
    path = Path(file.result.source)
    if os.path.exists(recorded_path) and os.path.realpath(recorded_path) != os.path.realpath(path):
        return False
    recorded_boxes = list(corrections)
    if not all(_is_on_pixel_grid(box, file) for box in recorded_boxes):
        return False
    matches = match_by_iou(recorded_boxes, file.compute_boxes(), _MIN_IDENTITY_IOU)
    for index, correction in enumerate(corrections.values()):
        # A newer detector may no longer report what the user marked as a false positive.
        if index not in matches and not correction.not_a_face:
            return False
    return bool(matches) and is_metadata_hashed(path) and _has_tagging_metadata(path)


def _parse_line(line: bytes, line_number: int) -> LegacyEdit:
    record = json.loads(line)
    box = NormalizedBox(*map(float, record["area"]))
    if not all(map(math.isfinite, box)) or min(box.width, box.height) <= 0:
        raise ValueError(f"area must be finite with a positive size; got {box}")
    legacy_hash = str(record["picture"])
    if not legacy_hash.isalnum():
        raise ValueError(f"picture must be a hash; got {legacy_hash!r}")
    changes = {name: record[name] for name in CORRECTION_FIELDS if name in record}
    Correction(**changes)  # validates the values
    return LegacyEdit(line_number, legacy_hash, str(record.get("file", "")), box, changes)


def _is_on_pixel_grid(box: NormalizedBox, file: AnalyzedFile) -> bool:
    """Return whether `box` has integer pixel coordinates, as it had at the original resolution."""
    box_xywh = box.to_pixel_box(file.result.size_wh, file.orientation)
    return all(abs(value - round(value)) <= _MAX_ROUNDING_ERROR_PIXELS for value in box_xywh)


def _has_tagging_metadata(path: Path) -> bool:
    try:
        if _XMP_MARKER in path.read_bytes():  # Pillow does not expose XMP for every format.
            return True
        with open_image(path) as image:
            if not _TAGGING_EXIF_TAGS.isdisjoint(image.getexif()):
                return True
            has_png_text = bool(getattr(image, "text", None))
            return has_png_text or any(image.info.get(key) for key in _TAGGING_INFO_KEYS)
    except OSError, ValueError, SyntaxError, SourceError:
        return False
