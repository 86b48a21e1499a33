"""Decode a still image to an upright uint8 BGR frame, whatever its format, mode and orientation."""

import contextlib
import io
import math
from collections.abc import Generator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from agecam.core.errors import SourceError
from agecam.core.types import Frame, ImageInfo
from agecam.utils.jpeg_xl import decode_jpeg_xl, is_jpeg_xl, read_jpeg_xl_size

MAX_IMAGE_PIXELS = 300_000_000

# The extensions that browsers, phones and scanners write. Other files in a directory are ignored.
# fmt: off
IMAGE_SUFFIXES = frozenset({
    ".jpg", ".jpeg", ".jpe", ".jfif", ".jif", ".pjpeg", ".pjp", ".mpo", ".png", ".apng", ".gif",
    ".webp", ".avif", ".heic", ".heif", ".hif", ".jxl", ".tif", ".tiff", ".dng", ".bmp", ".dib",
    ".jp2", ".j2k", ".pbm", ".pgm", ".ppm", ".pnm",
})
# fmt: on

# An allowlist, because Pillow would also open EPS files, by running Ghostscript on them.
_PILLOW_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "JPEG2000", "PPM")
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_SIGNATURE_LENGTH = 12
_DNG_VERSION_TAG = 50706
_ICC_COLOR_SPACE = slice(16, 20)  # Position in the header of an ICC profile.
# For each EXIF orientation, whether to transpose the image, and then the code for `cv2.flip`.
_ORIENTATION_STEPS = {
    1: (False, None),
    2: (False, 1),
    3: (False, -1),
    4: (False, 0),
    5: (True, None),
    6: (True, 1),
    7: (True, -1),
    8: (True, 0),
}
_STRIP_PIXEL_COUNT = 1 << 16  # A strip of this size stays in the CPU's cache.


def read_image(
    path: Path | bytes, source_name: str = "", min_pixel_count: float = math.inf
) -> Frame:
    """Decode an image. Any thread may call.

    Args:
        path: An image file, or its content.
        source_name: The value for `Frame.source`.
        min_pixel_count: A JPEG is decoded at 1/2, 1/4 or 1/8 of its size if at least this many
            pixels remain. `Frame.size_wh` is still the full size.

    Returns:
        The upright frame. It has `image_info` if it was read from a file.

    Raises:
        SourceError: The image is missing, damaged, too large, or in an unsupported format.
    """
    with _convert_errors(path), open_image(path) as image:
        _validate_size(*image.size)
        if _DNG_VERSION_TAG in getattr(image, "tag_v2", ()):  # Pillow would read its thumbnail.
            raise SourceError("camera raw files are not supported; export the image as JPEG")

        width, height = image.size
        scale = math.sqrt(min_pixel_count / (width * height))
        if scale <= 0.5:
            image.draft(None, (math.ceil(width * scale), math.ceil(height * scale)))
        was_landscape = image.width > image.height
        orientation = _get_orientation(image)
        needs_rotation = not _is_rotated_by_decoder(image)

        icc_profile = image.info.get("icc_profile") or b""
        is_rgb_profile = icc_profile[_ICC_COLOR_SPACE] == b"RGB "
        # The frame is RGB, which a grayscale or CMYK profile does not describe.
        needs_conversion = icc_profile and not is_rgb_profile and image.mode in ("CMYK", "L")
        pixels = _convert_to_bgr(convert_to_srgb(image, icc_profile) if needs_conversion else image)
        if needs_rotation:
            pixels = _apply_orientation(pixels, orientation)
        if was_landscape != (pixels.shape[1] > pixels.shape[0]):
            width, height = height, width

        image_info = None
        if not isinstance(path, bytes):
            image_info = ImageInfo(path, orientation, icc_profile if is_rgb_profile else None)
        return Frame(
            pixels, source=source_name, full_size_wh=(width, height), image_info=image_info
        )


def convert_pil_image(image: Image.Image) -> Frame:
    """Convert a Pillow image to an upright frame, without modifying it."""
    return Frame(_convert_to_bgr(ImageOps.exif_transpose(image)))


def open_image(path: Path | bytes) -> Image.Image:
    """Open an image file, or its content, in one of the supported formats. The caller closes it.

    Raises:
        SourceError: `path` is a pipe or a device, or a JPEG XL image exceeds the size limit.
        OSError: The file cannot be read, or its format is not recognized.
    """
    if isinstance(path, Path) and path.exists() and not (path.is_file() or path.is_dir()):
        raise SourceError("not a regular file")  # Opening a pipe would block.
    pillow_input = io.BytesIO(path) if isinstance(path, bytes) else path
    try:
        return Image.open(pillow_input, formats=_PILLOW_FORMATS)
    except UnidentifiedImageError:
        with io.BytesIO(path) if isinstance(path, bytes) else path.open("rb") as file:
            signature = file.read(_SIGNATURE_LENGTH)
            if is_jpeg_xl(signature):
                _validate_size(*read_jpeg_xl_size(file))
                file.seek(0)
                return decode_jpeg_xl(file.read())
        if signature[8:] not in _HEIF_BRANDS:
            raise

    import pillow_heif  # Deferred: the import takes longer than decoding a typical image.

    pillow_heif.register_heif_opener()
    return Image.open(pillow_input, formats=["HEIF"])


def convert_to_srgb(image: Image.Image, icc_profile: bytes) -> Image.Image:
    """Convert an image from its ICC profile to sRGB. An unusable profile is ignored."""
    from PIL import ImageCms  # Deferred: few images need it.

    srgb_profile = ImageCms.createProfile("sRGB")
    try:
        converted = ImageCms.profileToProfile(
            image, io.BytesIO(icc_profile), srgb_profile, outputMode="RGB"
        )
    except ImageCms.PyCMSError:
        return image
    return converted or image


def _validate_size(width: int, height: int) -> None:
    if width * height > MAX_IMAGE_PIXELS:
        raise SourceError(
            f"the image is {width} x {height}, and the limit is "
            f"{MAX_IMAGE_PIXELS // 1_000_000} megapixels"
        )


@contextlib.contextmanager
def _convert_errors(path: Path | bytes) -> Generator[None]:
    """Convert the exceptions of Pillow and its plugins to `SourceError`."""
    try:
        yield
    except UnidentifiedImageError as error:
        byte_count = len(path) if isinstance(path, bytes) else path.stat().st_size
        message = "not an image in a supported format" if byte_count else "the file is empty"
        raise SourceError(message) from error
    except Image.DecompressionBombError as error:
        raise SourceError("the image is larger than PIL.Image.MAX_IMAGE_PIXELS allows") from error
    except MemoryError as error:
        raise SourceError("there is not enough memory to decode the image") from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        message = getattr(error, "strerror", None) or f"the image is damaged ({error})"
        raise SourceError(" ".join(message.split())) from error


def _get_orientation(image: Image.Image) -> int:
    """Return the EXIF orientation, 1 to 8."""
    # The HEIF plugin resets the tag, and stores its value under another key.
    tag_value = image.info.get("original_orientation") or image.getexif().get(
        ExifTags.Base.Orientation
    )
    return int(tag_value) if tag_value in _ORIENTATION_STEPS else 1


def _apply_orientation(image: np.ndarray, orientation: int) -> np.ndarray:
    is_transposed, flip_code = _ORIENTATION_STEPS[orientation]
    if is_transposed:
        image = cv2.transpose(image)
    return image if flip_code is None else cv2.flip(image, flip_code)


def _is_rotated_by_decoder(image: Any) -> bool:
    """Return whether decoding makes an image upright. It must not be loaded yet."""
    if image.format != "HEIF":
        return bool(image.format == "TIFF")
    # An `irot` or `imir` property supersedes EXIF. pillow-heif has no public accessor for them.
    transformations = image._heif_file[image.tell()]._c_image.transformations
    return any(name in ("irot", "imir") for name, *_ in transformations)


def _convert_to_bgr(image: Image.Image) -> np.ndarray:
    """Return uint8 BGR with shape (height, width, 3). Transparent areas become white."""
    if image.mode.startswith("I") or image.mode == "F":
        # Pillow would clip these modes at 255. Scanners often use only 10 to 14 of the bits.
        gray = np.asarray(image, np.float32)
        white_level = 2 ** math.ceil(math.log2(max(float(gray.max()), 1)))
        return cv2.cvtColor(cv2.convertScaleAbs(gray, alpha=255 / white_level), cv2.COLOR_GRAY2BGR)
    if image.has_transparency_data:
        background = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(background, image.convert("RGBA"))
    if image.mode != "RGB":
        image = image.convert("RGB")
    image.load()  # This can change the size, as for a rotated TIFF file.
    # Copying in strips avoids two temporary buffers of the image's size.
    width, height = image.size
    bgr = np.empty((height, width, 3), np.uint8)
    row_count = max(_STRIP_PIXEL_COUNT // max(width, 1), 1)
    for top in range(0, height, row_count):
        strip = image.crop((0, top, width, min(top + row_count, height)))
        rgbx = np.frombuffer(strip.tobytes("raw", "RGBX"), np.uint8).reshape(-1, width, 4)
        cv2.cvtColor(rgbx, cv2.COLOR_RGBA2BGR, bgr[top : top + row_count])
    return bgr
