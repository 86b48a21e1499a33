"""The Python API gives the same results as the command line."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import ExifTags, Image

import agecam
from agecam.collection import edits
from tests.helpers.cli import read_rows
from tests.helpers.collection import load_library, write_album
from tests.helpers.media import read_frames, write_image, write_video
from tests.helpers.scenes import (
    COLLINS,
    FPS,
    HOPPER,
    get_face_center,
    make_frame,
    make_two_face_frame,
)


def convert_to_pil(image):
    return Image.fromarray(image[..., ::-1])


@pytest.fixture
def image_path(working_directory):
    convert_to_pil(make_two_face_frame()).save("faces.png")
    return working_directory / "faces.png"


def test_visits_match_cli(run_cli, working_directory, video_path, image_path):
    frames = [make_two_face_frame()] * FPS
    frames += [make_frame(background_color=0)] * 4 * FPS
    frames += [make_frame((HOPPER, 300, 150, 90))] * FPS
    sources = [write_video(working_directory / "a.mp4", frames), image_path, video_path]
    assert run_cli("analyze", *sources, "--visits", "v.csv").exit_code == 0

    visits = list(agecam.visits(agecam.analyze(sources)))

    assert len(visits) == 5
    for row, visit in zip(read_rows(working_directory / "v.csv"), visits, strict=True):
        assert row.pop("started_at") == ""
        assert visit.started_at is None
        for column, cell in row.items():
            value = getattr(visit, column)
            assert type(value)(cell) == value


def test_data_frame_matches_cli_table(run_cli, image_path, video_path):
    sources = [image_path, "missing.jpg", video_path]
    run_cli("analyze", *sources, "--out", "faces.jsonl")
    with open("faces.jsonl") as file:
        expected_rows = [json.loads(line) for line in file]

    data_frame = pd.DataFrame(agecam.iterate_rows(agecam.analyze(sources)))

    assert data_frame.shape == (63, 17)
    pd.testing.assert_frame_equal(data_frame, pd.DataFrame(expected_rows))


def test_corrections_match_cli_unless_disabled(run_cli, working_directory):
    album = write_album(working_directory / "photos")
    uncorrected_results = list(agecam.analyze(album))
    library, entries = load_library(album)
    library.correct_entries(entries[:1], edits.set_age(7))
    library.correct_entries(entries[3:], edits.toggle_not_a_face(entries[3:]))

    rows = list(agecam.iterate_rows(agecam.analyze(album)))

    assert (rows[0]["age"], rows[0]["corrected"]) == (7, "age")
    assert rows[-1]["corrected"] == "not_a_face"
    for row, cli_row in zip(rows, run_cli("analyze", album).rows, strict=True):
        assert {key: "" if value is None else str(value) for key, value in row.items()} == cli_row
    assert list(agecam.analyze(album, corrections=False)) == uncorrected_results


def test_to_dict_is_json_serializable(video_path):
    results = list(agecam.analyze(video_path, landmarks=True, keep_frames=True))
    visit = next(agecam.visits(results))

    assert (
        json.loads(json.dumps(results[0].to_dict()))["faces"][1]["age"] == results[0].faces[1].age
    )
    assert json.loads(json.dumps(visit.to_dict()))["seconds"] == visit.seconds


def test_seconds_ends_stalled_stream(mjpeg_server):
    mjpeg_server.mode = "stall"
    assert list(agecam.analyze(mjpeg_server.url, seconds=0.2)) == []


@pytest.mark.parametrize(
    ("argv", "options"),
    [(["--area", "0,0,0.5,1"], {"area": (0, 0, 0.5, 1)}), (["--min-face", 80], {"min_face": 80})],
)
def test_zone_matches_cli(run_cli, working_directory, argv, options):
    image = make_frame((COLLINS, 170, 130, 110), (HOPPER, 460, 140, 60))
    path = write_image(working_directory / "a.jpg", image)
    (row,) = run_cli("analyze", path, *argv).rows
    (result,) = agecam.analyze(path, **options)
    assert [face.x for face in result.faces] == [int(row["x"])]


@pytest.mark.parametrize(("render", "argv"), [(agecam.draw, []), (agecam.blur, ["--blur"])])
def test_rendered_image_matches_cli(run_cli, image_path, render, argv):
    assert run_cli("analyze", image_path, "--annotate", "copy.png", *argv).exit_code == 0
    expected = cv2.imread("copy.png")
    image = make_two_face_frame()
    pil_image = convert_to_pil(image)
    (result,) = agecam.analyze(image_path)
    (prepared_result,) = agecam.analyze(image_path, for_blurring=True)

    assert (expected != image).any()
    calls = [(result,), (prepared_result,), (result, image), (image, result), (result, pil_image)]
    for arguments in calls:
        assert (render(*arguments) == expected).all()
    for input_image in (image, prepared_result.pixels, np.asarray(pil_image)[..., ::-1]):
        assert (input_image == make_two_face_frame()).all()


def test_result_carries_frame_only_on_request(video_path):
    results = list(agecam.analyze(video_path))
    results_with_frames = list(agecam.analyze(video_path, keep_frames=True))
    assert results == results_with_frames
    image = results_with_frames[3].pixels
    assert cv2.absdiff(image, read_frames(video_path)[3]).mean() < 2
    assert (agecam.draw(results_with_frames[3]) == agecam.draw(results[3], image)).all()
    assert results[3].pixels is None
    with pytest.raises(ValueError, match="keep_frames=True"):
        agecam.draw(results[3])


def test_large_image_is_kept_at_full_size(working_directory):
    image = make_frame((COLLINS, 2000, 1200, 500), size_wh=(4032, 3024))
    (result,) = agecam.analyze(write_image(working_directory / "a.jpg", image), keep_frames=True)
    assert agecam.draw(result).shape == (3024, 4032, 3)


def test_kept_frame_is_copied_from_caller_buffer(pipeline):
    buffer = make_two_face_frame()
    results = [pipeline.process(buffer, keep_frame=True), *agecam.analyze(buffer, keep_frames=True)]
    buffer[:] = 0
    assert [(result.pixels == make_two_face_frame()).all() for result in results] == [True, True]


def test_blur_covers_unlabeled_faces(pipeline):
    result = replace(pipeline.process(make_two_face_frame()), faces=(), blur_regions=())
    assert not pipeline.process(agecam.blur(result, make_two_face_frame())).faces


def test_blur_starts_before_face_appears(working_directory):
    frames = [make_frame()] * 8 + [make_two_face_frame()] * 4
    path = write_video(working_directory / "a.mp4", frames)
    results = list(agecam.analyze([path, "missing.mp4"], for_blurring=True))
    assert [bool(result.blur_regions) for result in results] == [False] * 5 + [True] * 7 + [False]


def test_image_input_types_give_equal_faces(pipeline, image_path):
    image = make_two_face_frame()
    rotated_image = convert_to_pil(np.rot90(image))
    rotated_image.getexif()[ExifTags.Base.Orientation] = 6
    rotated_image.save("rotated.png", exif=rotated_image.getexif())
    inputs = [
        image_path,
        str(image_path),
        image_path.read_bytes(),
        convert_to_pil(image).convert("RGBA"),
        Image.open("rotated.png"),
        image,
    ]
    expected = pipeline.process(image).faces

    assert [pipeline.process(item).faces for item in inputs] == [expected] * 6
    assert [result.faces for result in agecam.analyze(inputs, device="cpu")] == [expected] * 6
    assert next(agecam.analyze(image_path.read_bytes(), device="cpu")).faces == expected
    (gray_result,) = agecam.analyze(convert_to_pil(image).convert("L"))
    expected_center = get_face_center(expected[0])
    assert get_face_center(gray_result.faces[0]) == pytest.approx(expected_center, abs=10)


def test_undecodable_bytes_give_error_result(image_path):
    results = list(agecam.analyze([b"not an image", image_path.read_bytes()]))
    assert [result.status[:5] for result in results] == ["error", "ok"]


def test_invalid_arguments_raise_specific_errors(pipeline, working_directory, video_path):
    image = make_two_face_frame()
    result = pipeline.process(image)
    (error_result,) = agecam.analyze("missing.jpg")
    for call, error_type, pattern in [
        (lambda: pipeline.process("missing.jpg"), agecam.SourceError, "missing.jpg: No such file"),
        (lambda: pipeline.process(video_path), agecam.SourceError, "agecam.analyze"),
        (lambda: pipeline.process("camera:0"), agecam.SourceError, "agecam.analyze"),
        (lambda: pipeline.process(None), TypeError, "NoneType"),
        (lambda: agecam.analyze("demo", threads=-1), ValueError, "threads"),
        (lambda: agecam.analyze(0), TypeError, "int"),
        (lambda: agecam.analyze("demo", area=(0, 0, 640, 360)), ValueError, "fractions"),
        (lambda: agecam.analyze("demo", keep_tracks="1,2"), ValueError, "positive integers"),
        (lambda: agecam.analyze(["demo", video_path], keep_tracks=[1]), ValueError, "one video"),
        (lambda: agecam.analyze(image, keep_tracks=[1]), ValueError, "one video"),
        (lambda: list(agecam.visits("demo")), TypeError, "must contain Result"),
        (lambda: list(agecam.iterate_rows("demo")), TypeError, "must contain Result"),
        (lambda: agecam.draw(result), ValueError, "does not carry its frame"),
        (lambda: agecam.draw(image), TypeError, "Result"),
        (lambda: agecam.draw(result, image / 255), ValueError, "uint8 BGR"),
        (lambda: agecam.blur(result, image[::2, ::2]), ValueError, "320 x 180"),
        (lambda: agecam.blur(error_result), agecam.SourceError, "missing.jpg"),
    ]:
        with pytest.raises(error_type, match=pattern):
            call()


@pytest.mark.parametrize("render", [agecam.draw, agecam.blur])
def test_rendering_is_thread_safe_in_qt_process(pipeline, qapp, render):
    result = pipeline.process(make_two_face_frame(), keep_frame=True)
    with ThreadPoolExecutor(4) as executor:
        images = list(executor.map(render, [result] * 8))
    expected = render(result)
    assert all((image == expected).all() for image in images)


def test_draw_needs_no_display_or_qt(image_path):
    script = """if True:
        import sys, agecam
        (result,) = agecam.analyze("faces.png", keep_frames=True)
        assert (agecam.draw(result) != result.pixels).any()
        assert "PySide6" not in sys.modules
        from PySide6.QtWidgets import QApplication
        application = QApplication(["host", "-platform", "offscreen"])
        agecam.draw(result)
    """
    removed_names = "DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"
    environment = {name: value for name, value in os.environ.items() if name not in removed_names}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


def test_public_names_resolve():
    assert all(getattr(agecam, name) for name in agecam.__all__)
    assert set(agecam.__all__) <= set(dir(agecam))
    assert not hasattr(agecam, "missing")
