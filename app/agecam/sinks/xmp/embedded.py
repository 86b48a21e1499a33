"""Initialize a new sidecar from the metadata embedded in the image.

If a sidecar exists, digiKam ignores the image's own XMP, caption, creator and copyright. An empty
sidecar would therefore hide the user's ratings, keywords and face names.
"""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, cast

from PIL import ExifTags, Image, ImageFile, IptcImagePlugin

from agecam.core.errors import SourceError
from agecam.sinks.xmp.packet import InvalidXmpError, XmpPacket, add_element, remove_element
from agecam.utils.images import open_image


class _PropertyMapping(NamedTuple):
    """An XMP array property, and the IPTC dataset and EXIF tag with the same meaning."""

    name: str
    array_type: str
    iptc_dataset: tuple[int, int]
    exif_tag: int | None = None


_PROPERTY_MAPPINGS = (
    _PropertyMapping("dc:description", "Alt", (2, 120), ExifTags.Base.ImageDescription),
    _PropertyMapping("dc:creator", "Seq", (2, 80), ExifTags.Base.Artist),
    _PropertyMapping("dc:rights", "Alt", (2, 116), ExifTags.Base.Copyright),
    _PropertyMapping("dc:title", "Alt", (2, 5)),
    _PropertyMapping("dc:subject", "Bag", (2, 25)),
)
_METADATA_ERRORS = (OSError, ValueError, SyntaxError, IndexError, TypeError, SourceError)


def read_embedded_metadata(image_path: Path) -> XmpPacket:
    """Return the image's XMP, completed from IPTC and EXIF. Unreadable metadata is skipped."""
    packet = XmpPacket()
    with suppress(*_METADATA_ERRORS), open_image(image_path) as image:
        exif = image.getexif()  # Call this first: it makes Pillow read a PNG's trailing chunks.
        with suppress(InvalidXmpError):
            packet = XmpPacket(bytes(image.info.get("xmp") or b"").rstrip(b"\0"))
        remove_element(packet.find_property("xmp:Thumbnails"))
        _copy_iptc_and_exif(packet, exif, image)
    return packet


def _copy_iptc_and_exif(packet: XmpPacket, exif: Image.Exif, image: Image.Image) -> None:
    iptc = IptcImagePlugin.getiptcinfo(cast(ImageFile.ImageFile, image)) or {}
    for mapping in _PROPERTY_MAPPINGS:
        if packet.has_property(mapping.name):
            continue
        exif_value = exif.get(mapping.exif_tag) if mapping.exif_tag else None
        values = iptc.get(mapping.iptc_dataset) or exif_value or []
        for value in values if isinstance(values, list) else [values]:
            if text := _decode_text(value):
                add_element(packet.ensure_array(mapping.name, mapping.array_type), "rdf:li", text)


def _decode_text(value: str | bytes) -> str:
    """Decode as MWG specifies for these fields: UTF-8 if valid, otherwise Windows-1252."""
    data = value.encode("latin-1") if isinstance(value, str) else value  # Pillow decodes as Latin-1
    try:
        text = data.decode()
    except UnicodeDecodeError:
        text = data.decode("cp1252", "replace")
    # XML does not allow other control characters.
    return "".join(char for char in text if char >= " " or char in "\t\n").strip()
