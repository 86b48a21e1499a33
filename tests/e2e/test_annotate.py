"""`--annotate`: labeled copies of images and videos."""

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from tests.helpers.color_profiles import make_swapped_profile
from tests.helpers.media import read_frames, write_image
from tests.helpers.scenes import make_two_face_frame

pytestmark = pytest.mark.usefixtures("working_directory")


@pytest.mark.parametrize("name", ["a.mp4", "Été 你好.webm", "a.avi"])
def test_video_copy_has_all_frames_and_labels(run_cli, video_path, name):
    assert run_cli("analyze", video_path, "--annotate", name).exit_code == 0
    frames = read_frames(name)
    assert len(frames) == 30
    changed = cv2.absdiff(frames[-1], make_two_face_frame()).max(axis=2) > 60
    assert changed[15:55, 100:240].mean() > 0.1  # The label above the first face's hair.
    assert not changed[330:].any()


def test_same_named_images_get_distinct_copies(run_cli, working_directory):
    for directory in ("one", "two", "two/你好"):
        write_image(working_directory / directory / "a.JPG", make_two_face_frame())
    assert run_cli("analyze", "one", "two", "--annotate", "out").exit_code == 0
    output_directory = working_directory / "out"
    copy_paths = output_directory.rglob("*.JPG")
    copy_names = {path.relative_to(output_directory).as_posix() for path in copy_paths}
    assert copy_names == {"a.JPG", "a-2.JPG", "你好/a.JPG"}


@pytest.mark.parametrize(
    ("input_name", "output_name"),
    [
        ("a.jpg", "b.jpg"),
        ("a.jpg", "b.png"),
        ("a.png", "b.webp"),
        ("a.webp", "b.tif"),
        ("a.avif", "b.jpg"),
    ],
)
def test_copy_preserves_only_color_profile(run_cli, input_name, output_name):
    profile = make_swapped_profile()
    exif = Image.Exif()
    exif[ExifTags.Base.Artist] = "Ann"
    original = Image.fromarray(make_two_face_frame()[..., ::-1])
    original.save(input_name, icc_profile=profile, exif=exif)
    assert run_cli("analyze", input_name, "--annotate", output_name, "--blur").exit_code == 0
    with Image.open(output_name) as image:
        assert image.info["icc_profile"] == profile
        assert ExifTags.Base.Artist not in image.getexif()


def test_bmp_copy_is_converted_to_srgb(run_cli):
    Image.new("RGB", (64, 64), "red").save("a.png", icc_profile=make_swapped_profile())
    run_cli("analyze", "a.png", "--annotate", "b.bmp")
    assert np.allclose(cv2.imread("b.bmp")[0, 0], (255, 0, 0), atol=3)


def test_cmyk_profile_is_not_copied(run_cli):
    cmyk_profile = make_swapped_profile().replace(b"RGB ", b"CMYK")
    Image.new("CMYK", (64, 64)).save("a.jpg", icc_profile=cmyk_profile)
    assert run_cli("analyze", "a.jpg", "--annotate", "b.jpg").exit_code == 0
    with Image.open("b.jpg") as image:
        assert "icc_profile" not in image.info
