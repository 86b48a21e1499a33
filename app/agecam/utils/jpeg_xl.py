"""Decode JPEG XL images with the libjxl binding of pillow-jxl-plugin.

The package's Pillow plugin is not used: it fails with Pillow 13, and it decodes a whole image
before its size can be checked. The size comes from the header (ISO/IEC 18181-1, `SizeHeader`).
"""

import io
import os
import struct
from typing import IO, Any

from PIL import Image

_CODESTREAM_SIGNATURE = b"\xff\x0a"
_CONTAINER_SIGNATURE = b"\x00\x00\x00\x0cJXL \r\n\x87\n"
_SIZE_HEADER_BYTES = 9
_DIMENSION_BIT_COUNTS = (9, 13, 18, 30)
_ASPECT_RATIOS = ((1, 1), (12, 10), (4, 3), (3, 2), (16, 9), (5, 4), (2, 1))


def is_jpeg_xl(header: bytes) -> bool:
    """Return whether the first 12 bytes of a file are a JPEG XL signature."""
    return header.startswith((_CODESTREAM_SIGNATURE, _CONTAINER_SIGNATURE))


def decode_jpeg_xl(data: bytes) -> Image.Image:
    """Decode an image. Raises `RuntimeError` if it is damaged.

    A losslessly recompressed JPEG is returned as that JPEG, with its metadata. Any other image is
    already upright.
    """
    import pillow_jxl  # Deferred: few images need it.

    decoded: Any = pillow_jxl.Decoder()(data)  # The package's type stub is out of date.
    is_jpeg, info, payload, icc_profile, _ = decoded
    if is_jpeg:
        return Image.open(io.BytesIO(payload), formats=["JPEG"])
    mode = "F" if info.mode == "F;16" else info.mode  # Half floats are widened by the decoder.
    image = Image.frombytes(mode, (info.width, info.height), payload)
    image.info["icc_profile"] = bytes(icc_profile)
    return image


def read_jpeg_xl_size(file: IO[bytes]) -> tuple[int, int]:
    """Return the width and height of the JPEG XL image in a seekable file.

    Raises:
        EOFError: The file has no codestream.
    """
    _seek_to_codestream(file)
    header = file.read(len(_CODESTREAM_SIGNATURE) + _SIZE_HEADER_BYTES)
    bits = int.from_bytes(header.removeprefix(_CODESTREAM_SIGNATURE), "little")

    def read_bits(count: int) -> int:
        nonlocal bits
        bits, value = divmod(bits, 1 << count)
        return value

    def read_dimension() -> int:
        if is_multiple_of_8:
            return 8 * (read_bits(5) + 1)
        return read_bits(_DIMENSION_BIT_COUNTS[read_bits(2)]) + 1

    is_multiple_of_8 = read_bits(1)
    height = read_dimension()
    if ratio_number := read_bits(3):
        numerator, denominator = _ASPECT_RATIOS[ratio_number - 1]
        return height * numerator // denominator, height
    return read_dimension(), height


def _seek_to_codestream(file: IO[bytes]) -> None:
    file.seek(0)
    if file.read(len(_CONTAINER_SIGNATURE)) != _CONTAINER_SIGNATURE:
        file.seek(0)
        return
    while len(box_header := file.read(8)) == 8:
        box_size, box_type = struct.unpack(">I4s", box_header)
        payload_size = box_size - 8
        if box_size == 1:  # A 64-bit size follows.
            payload_size = int.from_bytes(file.read(8)) - 16
        if box_type == b"jxlc":
            return
        if box_type == b"jxlp":  # A partial codestream starts with its sequence number.
            file.seek(4, os.SEEK_CUR)
            return
        file.seek(max(payload_size, 0), os.SEEK_CUR)
    raise EOFError("the JPEG XL container has no codestream")
