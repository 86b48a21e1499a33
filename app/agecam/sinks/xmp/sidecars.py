"""A sink that creates or updates one XMP sidecar per image."""

import logging
from pathlib import Path

from agecam.core.errors import OutputError
from agecam.core.types import Frame, Result
from agecam.sinks.files import replace_file
from agecam.sinks.xmp.embedded import read_embedded_metadata
from agecam.sinks.xmp.keywords import update_keywords
from agecam.sinks.xmp.naming import SidecarLocator, SidecarNaming, SidecarPaths
from agecam.sinks.xmp.packet import InvalidXmpError, XmpPacket
from agecam.sinks.xmp.regions import update_regions

logger = logging.getLogger(__name__)


class SidecarSink:
    """Writes sidecars, preserving all content from other programs.

    A sidecar that cannot be written is left unchanged and does not stop the others.

    Attributes:
        saved_count: The number of images with faces whose sidecar is now up to date.
        error_messages: One message per sidecar that could not be written.
    """

    def __init__(self, naming: SidecarNaming) -> None:
        self.saved_count = 0
        self.error_messages: list[str] = []
        self._locator = SidecarLocator(naming)

    def write(self, frame: Frame | None, result: Result) -> None:
        """Write the sidecar for `frame` if it was read from an image file."""
        if frame is not None and frame.image_info is not None:
            self.write_sidecar(frame.image_info.path, frame.image_info.orientation, result)

    def close(self) -> None:
        """Do nothing, since each sidecar is complete when `write` returns."""

    def write_sidecar(self, image_path: Path, orientation: int, result: Result) -> None:
        """Write the sidecar for an image, given its EXIF `orientation` and corrected `result`."""
        output_path = image_path
        try:
            paths = self._locator.locate_sidecar(image_path)
            output_path = paths.output
            if result.faces or paths.existing == paths.output:
                _update_sidecar(paths, image_path, orientation, result)
        except InvalidXmpError as error:
            source = "" if paths.existing in (None, paths.output) else f" in {paths.existing}"
            self._report_error(f"{output_path} was not updated: invalid XMP{source}: {error}.")
        except OSError as error:
            self._report_error(f"{output_path} was not updated: {error.strerror}.")
        except OutputError as error:
            self._report_error(str(error))
        else:
            self.saved_count += bool(result.faces)

    def _report_error(self, message: str) -> None:
        logger.warning("%s", message)
        self.error_messages.append(message)


def _update_sidecar(
    paths: SidecarPaths, image_path: Path, orientation: int, result: Result
) -> None:
    image_path.stat()  # raises if the image was deleted after its analysis
    if paths.existing is None:
        packet = read_embedded_metadata(image_path)
    elif paths.existing.is_file():
        packet = XmpPacket(paths.existing.read_bytes())
    else:
        raise InvalidXmpError("not a regular file")
    previous_content = packet.to_canonical_form() if paths.existing == paths.output else None
    labels = update_regions(packet, result, orientation)
    update_keywords(packet, labels)
    # Photo managers rescan every file whose modification time has changed.
    if packet.to_canonical_form() != previous_content:
        replace_file(paths.output, packet.to_bytes())
