"""Label accuracy of the default model on hard inputs."""

import numpy as np
import pytest

import agecam
from tests.helpers.cli import read_rows
from tests.helpers.environment import SHARED_DIRECTORY, requires_shared
from tests.helpers.faces import CLIP_DIRECTORY
from tests.helpers.known_failures import mark_known_failure
from tests.helpers.media import run_ffmpeg
from tests.helpers.scenes import get_face_center

pytestmark = requires_shared

NIGHT_FILTERS = "format=gray,gblur=sigma=1,noise=alls=14:allf=t,format=gray,format=yuv420p"


@pytest.fixture(scope="module")
def infant_ages():
    directory = SHARED_DIRECTORY / "faces"
    rows = read_rows(directory / "fairface-test.csv")
    paths = [directory / "fairface" / row["file"] for row in rows if row["age_max"] == "2"]
    return np.array([result.faces[0].age for result in agecam.analyze(paths, cropped=True)])


def analyze_filtered_clip(path, filters):
    """Return the faces in the last frame of a filtered clip, from left to right."""
    options = ("-t", 2, "-r", 10, "-vf", filters, "-crf", 28)
    run_ffmpeg("-i", CLIP_DIRECTORY / "four-people-720p.mp4", *options, path)
    *_, last_result = agecam.analyze(path)
    return sorted(last_result.faces, key=get_face_center)


def test_night_label_matches_day_label_or_is_uncertain(tmp_path):
    day_faces = analyze_filtered_clip(tmp_path / "day.mp4", "null")
    night_faces = analyze_filtered_clip(tmp_path / "night.mp4", NIGHT_FILTERS)
    assert len(day_faces) == len(night_faces) == 4
    for day_face, night_face in zip(day_faces, night_faces, strict=True):
        assert night_face.gender in ("female" if day_face.p_female > 0.5 else "male", "uncertain")
        assert night_face.age_low <= day_face.age <= night_face.age_high


def test_median_infant_age_is_under_4(infant_ages):
    assert np.median(infant_ages) < 4


@mark_known_failure("infant_as_adult")
def test_at_most_1_percent_of_infants_are_labeled_adults(infant_ages):
    assert (infant_ages >= 18).mean() <= 0.01
