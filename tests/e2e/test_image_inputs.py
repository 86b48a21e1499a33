"""Images and directories as inputs of the API and the command line."""

import os
import shutil
import struct
import subprocess
import zlib
from pathlib import Path

import pytest
from PIL import ExifTags, Image

import agecam
from tests.helpers.cli import AGECAM_COMMAND, read_rows
from tests.helpers.environment import linux_only
from tests.helpers.media import run_ffmpeg, write_image
from tests.helpers.scenes import COLLINS, get_face_center, make_frame, make_two_face_frame

pytestmark = pytest.mark.usefixtures("working_directory")


def make_png_chunk(chunk_type, data):
    checksum = zlib.crc32(chunk_type + data)
    return struct.pack(">I", len(data)) + chunk_type + data + struct.pack(">I", checksum)


@pytest.mark.parametrize(("name", "image_format"), [("a.jpg", "PNG"), ("a.mp4", "TIFF")])
def test_rotated_misnamed_image_matches_array(pipeline, name, image_format):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    upright = Image.fromarray(make_two_face_frame()[..., ::-1])
    upright.transpose(Image.Transpose.ROTATE_90).save(name, image_format, exif=exif)
    (result,) = agecam.analyze(name, device="cpu")
    assert result.size_wh == (640, 360)
    assert len(result.faces) == 2
    assert result.faces == pipeline.process(make_two_face_frame()).faces


@pytest.mark.parametrize("face_size", [50, 600])
def test_large_jpeg_boxes_use_full_resolution(face_size):
    image = make_frame((COLLINS, 3000, 1200, face_size), size_wh=(4032, 3024))
    (result,) = agecam.analyze(write_image(Path("a.jpg"), image))
    assert get_face_center(result.faces[0]) == pytest.approx((3000, 1200), abs=0.15 * face_size)
    assert result.faces[0].width == pytest.approx(face_size, rel=0.2)


def test_mixed_directory_has_row_for_each_image(run_cli):
    directory = Path("input")
    valid_path = write_image(directory / "Été 2026" / "你好 (1).JPG", make_two_face_frame())
    write_image(directory / "faceless.jpg", make_frame())
    (directory / "truncated.jpg").write_bytes(valid_path.read_bytes()[:5000])
    (directory / "empty.png").touch()
    (directory / "text.jfif").write_text("hello")
    for ignored_name in ("._x.jpg", "Thumbs.db", "notes.txt", "video.mp4"):
        (directory / ignored_name).write_bytes(b"\0\5")

    assert run_cli("analyze", directory, "--out", "out.csv").exit_code == 1
    assert Path("out.csv").read_bytes().startswith(b"\xef\xbb\xbfsource,")
    rows = read_rows(Path("out.csv"))
    assert [row["source"] for row in rows if row["status"] == "ok"] == [str(valid_path)] * 2
    statuses = {Path(row["source"]).name: row["status"] for row in rows if row["status"] != "ok"}
    assert "truncated" in statuses.pop("truncated.jpg")
    assert statuses == {
        "faceless.jpg": "no_face",
        "empty.png": "error: the file is empty",
        "text.jfif": "error: not an image in a supported format",
    }


def test_directory_videos_require_option(run_cli, working_directory, video_path):
    shutil.copy(video_path, "a.MP4")
    outcome = run_cli("analyze", working_directory)
    assert (outcome.exit_code, len(outcome.rows)) == (1, 1)
    assert "--videos" in outcome.stderr

    write_image(Path("b", "c.jpg"), make_two_face_frame())
    outcome = run_cli("analyze", working_directory, "--videos")
    assert (outcome.exit_code, len(outcome.rows)) == (0, 62)
    assert len(list(agecam.analyze(working_directory, videos=True))) == 31


def test_directory_includes_transport_streams_but_not_typescript(run_cli, video_path):
    run_ffmpeg("-i", video_path, "-c", "copy", "video.ts")
    Path("script.ts").write_text("export const answer: number = 42;\n")
    outcome = run_cli("analyze", ".", "--videos", "--model", "tiny")
    assert outcome.exit_code == 0
    assert {Path(row["source"]).name for row in outcome.rows} == {"video.ts"}


@linux_only
def test_link_cycles_pipes_and_undecodable_names(run_cli, working_directory):
    write_image(Path("a", os.fsdecode(b"caf\xe9.jpg")), make_frame())
    Path("a/cycle").symlink_to(working_directory)
    Path("a/dangling.jpg").symlink_to("missing")
    os.mkfifo("a/pipe.jpg")
    rows = run_cli("analyze", working_directory).rows
    assert [row["status"].partition(":")[0] for row in rows] == ["no_face", "error", "error"]


def test_formula_in_file_name_is_escaped(run_cli):
    write_image(Path("=1+1.jpg"), make_frame())
    assert run_cli("analyze", "=1+1.jpg").rows[0]["source"] == "'=1+1.jpg"


@linux_only
def test_oversized_image_is_rejected_before_decoding():
    header = make_png_chunk(b"IHDR", struct.pack(">IIBBBBB", 60_000, 60_000, 8, 2, 0, 0, 0))
    data = make_png_chunk(b"IDAT", zlib.compress(bytes(999)))
    Path("a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + data)
    command = [
        "prlimit",
        "--data=2000000000",
        *AGECAM_COMMAND,
        "analyze",
        "a.png",
        "--device",
        "cpu",
    ]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 1
    assert "the limit is 300 megapixels" in process.stdout


def test_batched_crops_match_individual_results():
    image = make_two_face_frame()
    crops = [image[60:200, 100:240], make_frame()[:90, :70], image[40:260, 370:550], image]
    paths = [write_image(Path(f"{index}.jpg"), crop) for index, crop in enumerate(crops)]
    paths.insert(1, Path("missing.jpg"))
    batch_results = list(agecam.analyze(paths, cropped=True, device="cpu"))
    assert [len(result.faces) for result in batch_results] == [1, 0, 1, 1, 1]

    for path, batch_result in zip(paths, batch_results, strict=True):
        (single_result,) = agecam.analyze(path, cropped=True, device="cpu")
        assert batch_result.source == single_result.source
        assert batch_result.status == single_result.status
        for actual, expected in zip(batch_result.faces, single_result.faces, strict=True):
            assert (actual.x, actual.width, actual.age) == (
                expected.x,
                expected.width,
                expected.age,
            )
            assert actual.p_female == pytest.approx(expected.p_female, abs=1e-4)
