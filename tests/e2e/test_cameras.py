"""Local cameras through the Python API and the command line, with a simulated backend."""

import itertools
from contextlib import closing

import cv2
import pytest

import agecam
from tests.helpers.fake_cameras import DESK_CAMERA, FakeCameraBackend, install_fake_avfoundation
from tests.helpers.scenes import make_two_face_frame
from tests.helpers.waiting import wait_until


@pytest.fixture
def backend(monkeypatch):
    return FakeCameraBackend(monkeypatch)


def test_failed_reads_do_not_reopen_camera(backend):
    image = make_two_face_frame()
    outcomes = itertools.cycle([None, None, None, None, image, cv2.error(), image])

    def read_image():
        outcome = next(outcomes)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    backend.connected[DESK_CAMERA] = read_image
    with closing(agecam.analyze("camera:1", "tiny")) as results:
        assert [result.error for result in itertools.islice(results, 6)] == [None] * 6
    wait_until(lambda: backend.calls[-1][0] == "release")
    assert backend.open_calls == ["open 1"]
    assert len({thread for _, thread in backend.calls}) == 1


def test_grayscale_camera_is_labeled(backend):
    image = cv2.cvtColor(make_two_face_frame(), cv2.COLOR_BGR2GRAY)
    backend.connected[DESK_CAMERA] = lambda: image
    with closing(agecam.analyze("camera:1", "tiny")) as results:
        assert any(len(result.faces) == 2 for result in itertools.islice(results, 500))


def test_macos_indices_match_opencv(monkeypatch, run_cli):
    install_fake_avfoundation(monkeypatch)
    expected_lines = ["camera:0  USB", "camera:1  DV", "camera:2  FaceTime"]
    assert run_cli("cameras").stdout.splitlines() == expected_lines
