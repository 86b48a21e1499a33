"""Image decoding. Each variant of a file is compared with the pixels that were saved."""

import io

import cv2
import numpy as np
import pillow_heif
import pillow_jxl  # noqa: F401 - registers the encoder
import pytest
from PIL import ExifTags, Image

from agecam.core.errors import SourceError
from agecam.utils import images
from agecam.utils.images import read_image
from agecam.utils.jpeg_xl import read_jpeg_xl_size
from tests.helpers.collection import INVERSE_TRANSPOSES
from tests.helpers.scenes import make_two_face_frame

EXPECTED_BGR = make_two_face_frame()
UPRIGHT_IMAGE = Image.fromarray(EXPECTED_BGR[..., ::-1])
# Mean absolute error in levels. Mirroring the image, or swapping red and blue, gives over 10.
LOSSY_TOLERANCE = 2.5


def assert_decodes_to(path, expected_bgr=EXPECTED_BGR):
    frame = read_image(path)
    assert frame.size_wh == (640, 360)
    assert frame.pixels.shape == expected_bgr.shape
    assert cv2.absdiff(frame.pixels, expected_bgr).mean() < LOSSY_TOLERANCE
    return frame


def make_stored_image(orientation):
    """Return the image as a camera would store it with this orientation, and its EXIF block."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    if orientation == 1:
        return UPRIGHT_IMAGE, exif.tobytes()
    return UPRIGHT_IMAGE.transpose(INVERSE_TRANSPOSES[orientation]), exif.tobytes()


def save_heic(image, path, **options):
    heif_file = pillow_heif.from_bytes("RGB", image.size, image.tobytes())
    heif_file.save(path, quality=70, enc_params={"preset": "ultrafast"}, **options)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".avif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(tmp_path, orientation, suffix):
    stored_image, exif = make_stored_image(orientation)
    path = tmp_path / f"a{suffix}"
    stored_image.save(path, exif=exif, speed=10)
    assert assert_decodes_to(path).image_info.orientation == orientation


@pytest.mark.parametrize("orientation", [1, 2, 3, 6, 7])
@pytest.mark.parametrize("has_container_rotation", [True, False])
def test_heic_orientation_is_applied_once(tmp_path, orientation, has_container_rotation):
    stored_image, exif = make_stored_image(orientation)
    path = tmp_path / "a.HEIC"
    if has_container_rotation:  # The encoder derives `irot` and `imir` from the EXIF tag.
        save_heic(stored_image, path, exif=exif)
    else:
        neutral_exif = make_stored_image(1)[1]
        save_heic(stored_image, path, exif=neutral_exif)
        assert neutral_exif in path.read_bytes()
        path.write_bytes(path.read_bytes().replace(neutral_exif, exif))
    assert assert_decodes_to(path).image_info.orientation == orientation


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        ("gray.jpg", "L", {}),
        ("cmyk.jpg", "CMYK", {}),
        ("progressive.jpg", "RGB", {"progressive": True}),
        ("alpha.png", "RGBA", {}),
        ("gray-alpha.png", "LA", {}),
        ("palette.png", "P", {}),
        ("a.gif", "P", {}),
        ("a.bmp", "RGB", {}),
        ("a.jxl", "RGB", {"effort": 1}),
        ("container.jxl", "RGBA", {"effort": 1, "use_container": True}),
        ("png-content.jpg", "RGB", {"format": "PNG"}),
        ("jpeg-content.mp4", "RGB", {"format": "JPEG"}),
    ],
)
def test_mode_and_format_are_decoded(tmp_path, name, mode, options):
    converted = UPRIGHT_IMAGE.convert(mode, palette=Image.Palette.ADAPTIVE)
    converted.save(tmp_path / name, quality=95, **options)
    is_gray = mode in ("L", "LA")
    expected_bgr = np.asarray(converted.convert("RGB")) if is_gray else EXPECTED_BGR
    assert_decodes_to(tmp_path / name, expected_bgr)


@pytest.mark.parametrize("white_level", [65535, 4095])
def test_16_bit_gray_is_scaled(tmp_path, white_level):
    gray_image = UPRIGHT_IMAGE.convert("L")
    deep_gray = (np.asarray(gray_image) / 255 * white_level).astype(np.uint16)
    Image.fromarray(deep_gray).save(tmp_path / "a.png")
    assert_decodes_to(tmp_path / "a.png", np.asarray(gray_image.convert("RGB")))


def test_recompressed_jpeg_xl_is_upright(tmp_path):
    stored_image, exif = make_stored_image(6)
    stored_image.save(tmp_path / "a.jpg", exif=exif)
    with Image.open(tmp_path / "a.jpg") as jpeg:
        jpeg.save(tmp_path / "a.jxl", lossless_jpeg=True)
    assert_decodes_to(tmp_path / "a.jxl")


@pytest.mark.parametrize("size_wh", [(8, 8), (64, 48), (256, 8), (333, 17), (640, 360), (9000, 3)])
@pytest.mark.parametrize("use_container", [False, True])
def test_jpeg_xl_size_is_read_from_header(size_wh, use_container):
    file = io.BytesIO()
    Image.new("L", size_wh).save(file, "JXL", effort=1, use_container=use_container)
    assert read_jpeg_xl_size(file) == size_wh


def test_oversized_jpeg_xl_is_rejected_before_decoding(monkeypatch):
    file = io.BytesIO()
    UPRIGHT_IMAGE.save(file, "JXL", effort=1)
    monkeypatch.setattr(images, "MAX_IMAGE_PIXELS", 1000)
    with pytest.raises(SourceError, match="640 x 360, and the limit"):
        read_image(file.getvalue()[:32])


@pytest.mark.parametrize("image_format", ["PNG", "JXL"])
def test_encoded_bytes_are_decoded_or_rejected(image_format):
    file = io.BytesIO()
    UPRIGHT_IMAGE.save(file, image_format, effort=1)
    assert assert_decodes_to(file.getvalue()).image_info is None
    with pytest.raises(SourceError, match="damaged"):
        read_image(file.getvalue()[:2000])
