"""`--blur` on images and videos."""

import itertools
from pathlib import Path

import cv2
import numpy as np
import pytest

import agecam
from tests.helpers.environment import SHARED_DIRECTORY, requires_shared
from tests.helpers.measurements import measure_detail
from tests.helpers.media import read_frames, write_image, write_video
from tests.helpers.scenes import HOPPER, make_frame, make_two_face_frame

pytestmark = pytest.mark.usefixtures("working_directory")


def test_moving_face_is_blurred_in_every_frame(run_cli):
    x_positions = range(0, 640, 16)
    write_video("a.mp4", [make_frame((HOPPER, x, 150, 90)) for x in x_positions])
    # A face that is too small to be counted must still be blurred.
    run_cli("analyze", "a.mp4", "--annotate", "b.mp4", "--blur", "--min-face", 999)
    frames = zip(x_positions, read_frames("a.mp4"), read_frames("b.mp4"), strict=True)
    for x, original, blurred in frames:
        assert measure_detail(blurred, x, 150) < 0.15 * measure_detail(original, x, 150)


def test_all_faces_are_blurred_in_cropped_mode(run_cli):
    input_path = write_image(Path("a.jpg"), make_two_face_frame())
    run_cli("analyze", input_path, "--annotate", "b.png", "--blur", "--cropped")
    blurred = cv2.imread("b.png")
    assert measure_detail(blurred, 170, 130) < 2
    assert measure_detail(blurred, 460, 140) < 2
    assert np.array_equal(blurred[340:], cv2.imread("a.jpg")[340:])
    assert next(agecam.analyze(input_path)).faces


def test_blurred_copy_has_labels_only_on_request(run_cli):
    write_image(Path("a.jpg"), make_two_face_frame())
    options_by_name = {
        "default.png": [],
        "tiny.png": ["--model", "tiny"],
        "labels.png": ["--labels"],
    }
    for name, options in options_by_name.items():
        assert run_cli("analyze", "a.jpg", "--annotate", name, "--blur", *options).exit_code == 0
    assert Path("default.png").read_bytes() == Path("tiny.png").read_bytes()
    assert (cv2.absdiff(cv2.imread("default.png"), cv2.imread("labels.png")) > 60).sum() > 3000


@requires_shared
def test_blur_area_in_crowd_is_bounded():
    results = agecam.analyze(SHARED_DIRECTORY / "clips" / "crowd-1080p.mp4", for_blurring=True)
    changed_fractions = [
        (agecam.blur(result) != result.pixels).any(axis=2).mean()
        for result in itertools.islice(results, 0, None, 5)
    ]
    assert min(changed_fractions) > 0.01
    assert max(changed_fractions) <= 0.2


def test_kept_face_is_blurred_after_reappearing(run_cli):
    both = make_two_face_frame()
    right_only = make_frame((HOPPER, 460, 140, 100))
    write_video("a.mp4", [both] * 15 + [right_only] * 15 + [both] * 15)
    outcome = run_cli("analyze", "a.mp4", "--annotate", "b.mp4", "--blur", "--keep-tracks", 1)
    assert outcome.exit_code == 0
    frames = read_frames("b.mp4")
    original_detail = measure_detail(both, 170, 130)
    assert measure_detail(frames[5], 170, 130) > 0.4 * original_detail
    run_cli("analyze", "a.mp4", "--annotate", "reference.mp4", "--blur")
    blurred_detail = measure_detail(read_frames("reference.mp4")[-1], 170, 130)
    assert measure_detail(frames[-1], 170, 130) == pytest.approx(blurred_detail, rel=0.25)
    assert blurred_detail < 3
    assert all(measure_detail(frame, 460, 140) < 3 for frame in frames)
    assert outcome.stderr.count("Track 1 is blurred at") == 1
