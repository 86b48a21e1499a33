"""Determine the path of an image's sidecar."""

import os
from collections import Counter
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from agecam.utils.images import IMAGE_SUFFIXES

SidecarNaming = Literal["digikam", "lightroom"]  # a.jpg.xmp and a.xmp, respectively
SIDECAR_NAMINGS: tuple[SidecarNaming, ...] = get_args(SidecarNaming)

# Formats that agecam does not read, but that can have a sidecar of their own.
_RAW_SUFFIXES = frozenset({
    ".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".erf", ".iiq", ".kdc", ".mef", ".mos", ".mrw",
    ".nef", ".nrw", ".orf", ".pef", ".psd", ".raf", ".raw", ".rw2", ".rwl", ".sr2", ".srf", ".srw",
    ".x3f",
})  # fmt: skip
_PHOTO_SUFFIXES = IMAGE_SUFFIXES | _RAW_SUFFIXES


class SidecarPaths(NamedTuple):
    """The sidecar to write, and the existing sidecar, if any, whose content it starts from."""

    output: Path
    existing: Path | None


class SidecarLocator:
    """Finds sidecar paths. Each directory is listed once, so use one instance per run."""

    def __init__(self, naming: SidecarNaming) -> None:
        self._naming = naming
        self._listings: dict[Path, _DirectoryListing] = {}

    def locate_sidecar(self, image_path: Path) -> SidecarPaths:
        """Return the paths for an image.

        The output has the name that the selected program reads. If only a sidecar with the other
        name exists, the output starts from that one.

        Raises:
            OSError: The image's directory cannot be listed.
        """
        directory = image_path.parent
        if directory not in self._listings:
            self._listings[directory] = _DirectoryListing(directory)
        listing = self._listings[directory]

        candidates = [listing.get_sidecar_path(image_path.name)]
        if not listing.is_stem_shared(image_path):  # Otherwise a.xmp may belong to a.cr2 or a.png.
            candidates.append(listing.get_sidecar_path(image_path.stem))
        if self._naming == "lightroom":
            candidates.reverse()
        return SidecarPaths(candidates[0], next(filter(os.path.lexists, candidates), None))


class _DirectoryListing:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._photo_counts_by_stem: Counter[str] = Counter()
        self._sidecar_suffixes_by_stem: dict[str, str] = {}
        for name in sorted(os.listdir(directory)):
            stem, suffix = os.path.splitext(name)
            if suffix.lower() in _PHOTO_SUFFIXES:
                self._photo_counts_by_stem[stem.casefold()] += 1
            elif suffix.lower() == ".xmp":
                self._sidecar_suffixes_by_stem[stem] = suffix

    def get_sidecar_path(self, stem: str) -> Path:
        """Return the sidecar path for `stem`, with the letter case of an existing suffix."""
        return self._directory / (stem + self._sidecar_suffixes_by_stem.get(stem, ".xmp"))

    def is_stem_shared(self, image_path: Path) -> bool:
        """Return whether another photo in the directory has the same stem."""
        own_count = 1 if image_path.suffix.lower() in _PHOTO_SUFFIXES else 0
        return self._photo_counts_by_stem[image_path.stem.casefold()] > own_count
