"""Parse a SOURCE argument, and expand a directory into its files."""

import logging
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from PIL import Image

from agecam.core.errors import SourceError
from agecam.sources.container import STANDARD_INPUT, contains_video
from agecam.utils.images import IMAGE_SUFFIXES, open_image
from agecam.utils.redaction import is_url_like, redact_url

DEMO_PATH = Path(__file__).parents[1] / "assets" / "demo.mp4"
# fmt: off
VIDEO_SUFFIXES = frozenset({
    ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".mpg", ".mpeg", ".vob", ".ts",
    ".mts", ".m2t", ".m2ts", ".3gp", ".flv", ".ogv", ".mxf", ".h264", ".h265", ".hevc",
})
# fmt: on
_TYPESCRIPT_SUFFIXES = (".ts", ".mts")  # Shared with MPEG transport streams.
_TEXT_PROBE_BYTES = 4096

logger = logging.getLogger(__name__)

# A "stream" is any URL. Only opening it reveals whether it is live or a finite file.
type SourceType = Literal["camera", "stream", "video", "image", "directory"]


@dataclass(frozen=True)
class Source:
    """An input.

    Attributes:
        source_type: How the input is read.
        name: The argument as it was given, without credentials. Safe to display and to store.
        address: The path, URL or camera index to open. It may contain credentials.
    """

    source_type: SourceType
    name: str
    address: str = field(repr=False)

    @property
    def may_be_live(self) -> bool:
        """Whether the source is a camera or a URL."""
        return self.source_type in ("camera", "stream")

    @property
    def path(self) -> Path | None:
        """The local file or directory, or None for a camera, a URL or standard input."""
        return None if self.may_be_live or self.address == STANDARD_INPUT else Path(self.address)

    @classmethod
    def parse(cls, argument: str | os.PathLike[str]) -> Source:
        """Parse `demo`, `camera:N`, `-`, a URL or a path. A file is classified by its content.

        A `Path` named "demo" or "-" is an ordinary file. A missing file is not an error here.
        """
        text = os.fspath(argument)
        if argument == "demo":
            return cls("video", text, str(DEMO_PATH))
        if camera_match := re.fullmatch(r"camera:(\d{1,5})", text):
            return cls("camera", text, camera_match[1])
        if argument == STANDARD_INPUT:
            return cls("video", text, text)
        if text.startswith("file://"):
            from urllib.request import url2pathname  # Deferred: the import takes 20 ms.

            return replace(cls.parse(Path(url2pathname(urlsplit(text).path))), name=text)
        if is_url_like(text) and not os.path.lexists(text):
            return cls("stream", redact_url(text), text)
        if os.path.isdir(text):
            return cls("directory", text, text)
        address = os.path.join(".", text) if text == STANDARD_INPUT else text
        return cls("image" if _is_image(Path(text)) else "video", text, address)

    def iterate_files(self, include_videos: bool = False) -> Iterator[Source]:
        """Yield the images in a directory, recursively and sorted by name.

        Any other source yields itself. So does a directory with nothing to read, so that reading
        it reports an error.

        Args:
            include_videos: Whether to yield the directory's videos too.
        """
        if self.source_type != "directory":
            yield self
            return
        is_empty = True
        skipped_count = 0
        for source in _walk_directory(self.address, set()):
            if include_videos or source.source_type == "image":
                is_empty = False
                yield source
            else:
                skipped_count += 1
        if skipped_count:
            logger.info(
                "%s: skipped %d video(s). Add --videos to read them.", self.name, skipped_count
            )
        if is_empty:
            yield self


def _is_image(path: Path) -> bool:
    """Classify a file by its content or, if that is not recognized, by its extension."""
    try:
        open_image(path).close()
    except Image.DecompressionBombError:
        return True
    except OSError, ValueError, EOFError, RuntimeError, SourceError:
        has_image_suffix = path.suffix.lower() in IMAGE_SUFFIXES
        return has_image_suffix and not (path.is_file() and contains_video(path))
    return True


def _walk_directory(directory: str, visited_directories: set[str]) -> Iterator[Source]:
    real_path = os.path.realpath(directory)
    if real_path in visited_directories:  # A cycle of symbolic links.
        return
    visited_directories.add(real_path)
    try:
        names = sorted(name for name in os.listdir(directory) if not name.startswith("."))
    except OSError:
        yield Source("image", directory, directory)  # Reading it produces a row with the cause.
        return

    paths = [os.path.join(directory, name) for name in names]
    # Links come last, so that a directory is reported under its real name.
    for path in sorted(paths, key=os.path.islink):
        suffix = os.path.splitext(path)[1].lower()
        if os.path.isdir(path):
            yield from _walk_directory(path, visited_directories)
        elif suffix in IMAGE_SUFFIXES:
            yield Source("image", path, path)
        elif suffix in VIDEO_SUFFIXES and not (suffix in _TYPESCRIPT_SUFFIXES and _is_text(path)):
            yield Source("video", path, path)


def _is_text(path: str) -> bool:
    """Return whether a file starts with text. Every transport stream has null bytes."""
    if not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            header = file.read(_TEXT_PROBE_BYTES)
    except OSError:
        return False  # Reading it as a video reports the cause.
    return bool(header) and b"\0" not in header
