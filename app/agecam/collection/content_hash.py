"""Hash the image data in a file, without its metadata.

The hash survives moving, renaming, rating and tagging the file. Photo managers copy the compressed
image data unchanged when they edit metadata, so that data is hashed directly. Decoding it would be
slower, and the pixels of lossy formats can differ between decoder versions.
"""

import hashlib
import io
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, TiffImagePlugin

JPEG_SIGNATURE = b"\xff\xd8"

_HASH_LENGTH = 32  # hexadecimal digits of SHA-256
_JPEG_START_OF_SCAN = 0xDA
_JPEG_END_OF_IMAGE = b"\xff\xd9"
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_IMAGE_CHUNKS = (b"IHDR", b"PLTE", b"IDAT")
_WEBP_IMAGE_CHUNKS = (b"VP8 ", b"VP8L", b"ALPH", b"ANMF")
_TIFF_BYTE_ORDERS = (b"II", b"MM")
_HEIF_METADATA_ITEM_TYPES = (b"Exif", b"mime", b"uri ")
_JPEG_XL_AND_2000_SIGNATURE_BOXES = (b"JXL ", b"jP  ")
_GIF_AND_NETPBM_SIGNATURES = (b"GIF", b"P")


@dataclass(frozen=True, slots=True)
class ImageHashes:
    """The identifiers of an image file.

    Attributes:
        content: Hash of the image data without metadata.
        legacy: Hash under which version 0.2.0 stored corrections. It covers a JPEG from its first
            scan to the end of the file, and all of any other file.
    """

    content: str
    legacy: str


def compute_image_hashes(path: Path) -> ImageHashes | None:
    """Return the hashes of the file at `path`, or None if it cannot be read."""
    try:
        if not path.is_file():
            return None
        data = path.read_bytes()
    except OSError:
        return None
    legacy_hash = _hash_segments([data[_find_jpeg_scan(data) :]])
    try:
        segments = list(_iterate_image_data(data))
    except OSError, ValueError, KeyError, SyntaxError, struct.error:
        segments = []  # A decoder may accept a malformed container; hash all of it.
    content_hash = _hash_segments(segments) if segments else legacy_hash
    return ImageHashes(content_hash, legacy_hash)


def _hash_segments(segments: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for segment in segments:
        digest.update(segment)
    return digest.hexdigest()[:_HASH_LENGTH]


def _iterate_image_data(data: bytes) -> Iterator[bytes]:
    """Yield the parts of a file that encode pixels; nothing if the format has no metadata."""
    if data.startswith(JPEG_SIGNATURE):
        scan_offset = _find_jpeg_scan(data)
        if scan_offset:
            end_offset = data.index(_JPEG_END_OF_IMAGE, scan_offset) + len(_JPEG_END_OF_IMAGE)
            yield data[scan_offset:end_offset]
    elif data.startswith(_PNG_SIGNATURE):
        yield from _iterate_png_data(data)
    elif data.startswith(b"RIFF"):
        yield from _iterate_webp_data(data)
    elif data.startswith(_TIFF_BYTE_ORDERS):
        yield from _iterate_tiff_data(data)
    elif data[4:8] == b"ftyp":
        yield from _iterate_heif_data(data)
    elif data[4:8] in _JPEG_XL_AND_2000_SIGNATURE_BOXES:
        yield from _iterate_codestream(data)
    elif data.startswith(_GIF_AND_NETPBM_SIGNATURES):  # lossless and quick to decode
        with Image.open(io.BytesIO(data), formats=("GIF", "PPM")) as image:
            yield image.tobytes()


def _find_jpeg_scan(data: bytes) -> int:
    """Return the offset after the first scan's marker and length, or 0 if there is none."""
    if not data.startswith(JPEG_SIGNATURE):
        return 0
    offset = len(JPEG_SIGNATURE)
    while offset + 4 <= len(data):
        prefix, marker, length = struct.unpack_from(">BBH", data, offset)
        if prefix != 0xFF:
            break
        if marker == _JPEG_START_OF_SCAN:
            return offset + 4
        offset += 2 + max(length, 2)
    return 0


def _iterate_png_data(data: bytes) -> Iterator[bytes]:
    offset = len(_PNG_SIGNATURE)
    while offset + 8 <= len(data):
        length, chunk_type = struct.unpack_from(">I4s", data, offset)
        if chunk_type in _PNG_IMAGE_CHUNKS:
            yield data[offset + 8 : offset + 8 + length]
        offset += 8 + length + 4  # header, payload, CRC


def _iterate_webp_data(data: bytes) -> Iterator[bytes]:
    offset = 12  # after the RIFF header
    while offset + 8 <= len(data):
        chunk_type, length = struct.unpack_from("<4sI", data, offset)
        if chunk_type in _WEBP_IMAGE_CHUNKS:
            yield data[offset + 8 : offset + 8 + length]
        offset += 8 + length + length % 2  # header, payload, padding


def _iterate_tiff_data(data: bytes) -> Iterator[bytes]:
    """Yield the strips or tiles of the first page, which is the one that is analyzed."""
    tags = TiffImagePlugin.TiffImageFile(io.BytesIO(data)).tag_v2
    offsets = tags.get(TiffImagePlugin.STRIPOFFSETS) or tags[TiffImagePlugin.TILEOFFSETS]
    lengths = tags.get(TiffImagePlugin.STRIPBYTECOUNTS) or tags[TiffImagePlugin.TILEBYTECOUNTS]
    for offset, length in zip(offsets, lengths, strict=True):
        yield data[offset : offset + length]


def _iterate_boxes(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield the type and payload of consecutive ISO base media file format boxes."""
    offset = 0
    while offset + 8 <= len(data):
        size, box_type = struct.unpack_from(">I4s", data, offset)
        header_size = 8
        if size == 1:  # a 64-bit size follows
            (size,) = struct.unpack_from(">Q", data, offset + header_size)
            header_size = 16
        if size < header_size:  # 0 means that the box extends to the end of the file
            size = len(data) - offset
        yield box_type, data[offset + header_size : offset + size]
        offset += size


def _iterate_codestream(data: bytes) -> Iterator[bytes]:
    """Yield the codestream of a JPEG 2000 or JPEG XL container."""
    for box_type, payload in _iterate_boxes(data):
        if box_type in (b"jp2c", b"jxlc"):
            yield payload
        elif box_type == b"jxlp":
            yield payload[4:]  # after the sequence number


def _iterate_heif_data(data: bytes) -> Iterator[bytes]:
    """Yield the image items of a HEIC or AVIF file. Its metadata are items in the same box."""
    meta_payload = dict(_iterate_boxes(data))[b"meta"]
    meta_boxes = dict(_iterate_boxes(meta_payload[4:]))  # after version and flags
    item_types = _parse_item_types(meta_boxes[b"iinf"])
    for item_id, offset, length in _iterate_item_extents(meta_boxes[b"iloc"]):
        if item_types[item_id] not in _HEIF_METADATA_ITEM_TYPES:
            yield data[offset : offset + length]


def _parse_item_types(iinf_payload: bytes) -> dict[int, bytes]:
    """Return the item types by item ID (ISO/IEC 14496-12, section 8.11.6)."""
    header_size = 6 if iinf_payload.startswith(b"\0") else 8  # version 0 has a 16-bit count
    item_types = {}
    for _, entry in _iterate_boxes(iinf_payload[header_size:]):
        layout = ">4xH2x4s" if entry.startswith(b"\2") else ">4xI2x4s"  # version 2: 16-bit ID
        item_id, item_type = struct.unpack_from(layout, entry)
        item_types[item_id] = item_type
    return item_types


def _iterate_item_extents(iloc_payload: bytes) -> Iterator[tuple[int, int, int]]:
    """Yield item ID, file offset and length (ISO/IEC 14496-12, section 8.11.3)."""
    stream = io.BytesIO(iloc_payload)

    def read_integer(byte_count: int) -> int:
        field_bytes = stream.read(byte_count)
        if len(field_bytes) < byte_count:
            raise ValueError("iloc box is truncated")
        return int.from_bytes(field_bytes)

    version = read_integer(4) >> 24
    offset_size, length_size = divmod(read_integer(1), 16)
    base_offset_size, index_size = divmod(read_integer(1), 16)
    item_id_size = 2 if version < 2 else 4
    for _ in range(read_integer(item_id_size)):
        item_id = read_integer(item_id_size)
        construction_method = read_integer(2) if version else 0
        read_integer(2)  # data reference index
        base_offset = read_integer(base_offset_size)
        for _ in range(read_integer(2)):
            read_integer(index_size if version else 0)
            offset = base_offset + read_integer(offset_size)
            length = read_integer(length_size)
            if construction_method == 0:  # Other methods hold only small layout descriptors.
                yield item_id, offset, length
