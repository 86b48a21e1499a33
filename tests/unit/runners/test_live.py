"""The live session without a window: blur in every output, exemptions, and the HTTP server."""

import time

import cv2
import pytest

from agecam.annotators.renderer import RenderOptions
from agecam.classification.model import AgeGenderModel
from agecam.runners.live import LiveSession, ViewOptions
from agecam.runners.messages import ActiveOutputs, Notification, Preview
from agecam.sinks.http.access import ServerOptions
from agecam.sources.source import Source
from tests.helpers.face_visibility import find_visible_faces
from tests.helpers.http import fetch_snapshot, fetch_stats
from tests.helpers.media import read_frames, write_video
from tests.helpers.scenes import FPS, make_frame, make_two_face_frame
from tests.helpers.waiting import wait_until

BLUR_OPTIONS = ViewOptions(blur=True, served_overlay=None)


class SessionDriver:
    """A `LiveSession`, and the latest message of each type that it has posted."""

    def __init__(self):
        self.messages = {}
        self.session = LiveSession(self._store_message, "tiny", "cpu")

    def _store_message(self, message):
        self.messages[type(message)] = message

    def open_source(self, text):
        self.session.open_source(Source.parse(text), (640, 360), loop=False)

    def wait_for_commands(self):
        wait_until(self.session.request_count_snapshot().done)

    def wait_for_preview(self, condition):
        wait_until(lambda: Preview in self.messages and condition(self.messages[Preview]))
        return self.messages[Preview]

    def wait_for_faces(self):
        return self.wait_for_preview(lambda preview: len(preview.result.faces) == 2)

    def wait_for_playback(self, seconds):
        end_time = self.messages[Preview].result.time + seconds
        return self.wait_for_preview(lambda preview: preview.result.time > end_time)

    def start_server(self):
        self.session.start_server(ServerOptions.from_address("0"))
        self.wait_for_commands()
        return self.messages[ActiveOutputs].server_url


@pytest.fixture
def driver():
    session_driver = SessionDriver()
    yield session_driver
    session_driver.session.close()
    session_driver.session.join()


def get_left_track_id(preview):
    return min(preview.result.faces, key=lambda face: face.x).track


def test_blur_applies_to_outputs_started_before_it(driver, mjpeg_server, tmp_path):
    session = driver.session
    driver.open_source(mjpeg_server.url)
    url = driver.start_server()
    session.set_recording(tmp_path / "a.mp4", RenderOptions())
    unblurred_preview = driver.wait_for_faces()
    driver.wait_for_playback(0.2)

    session.set_view_options(BLUR_OPTIONS)
    frame_result = unblurred_preview.frame, unblurred_preview.result
    session.save_snapshot(tmp_path / "a.png", frame_result, RenderOptions())
    driver.wait_for_commands()
    preview = driver.wait_for_playback(0.5)
    session.set_recording(None, RenderOptions())
    driver.wait_for_commands()

    recorded_frames = read_frames(tmp_path / "a.mp4")
    assert find_visible_faces(recorded_frames[0]) == ["left", "right"]
    for image in (
        preview.image,
        recorded_frames[-1],
        cv2.imread(tmp_path / "a.png"),
        fetch_snapshot(url),
    ):
        assert find_visible_faces(image) == []


def test_kept_face_is_visible_in_every_output(driver, mjpeg_server, tmp_path):
    session = driver.session
    session.set_view_options(BLUR_OPTIONS)
    driver.open_source(mjpeg_server.url)
    url = driver.start_server()
    track_id = get_left_track_id(driver.wait_for_faces())

    session.set_track_kept(track_id, True)
    session.set_recording(tmp_path / "a.mp4", RenderOptions(blur=True))
    driver.wait_for_commands()
    preview = driver.wait_for_playback(0.5)
    session.set_recording(None, RenderOptions())
    driver.wait_for_commands()

    assert preview.kept_track_ids == {track_id}
    for image in (preview.image, read_frames(tmp_path / "a.mp4")[-1], fetch_snapshot(url)):
        assert find_visible_faces(image) == ["left"]

    mjpeg_server.set_image(make_frame())
    driver.wait_for_preview(lambda preview: not preview.result.faces)
    driver.wait_for_playback(0.5)
    mjpeg_server.set_image(make_two_face_frame())
    preview = driver.wait_for_faces()
    assert not preview.kept_track_ids
    assert find_visible_faces(preview.image) == []


@pytest.mark.parametrize("action", ["release", "seek", "toggle_blur"])
def test_exemption_on_paused_video_is_revoked(driver, video_path, action):
    session = driver.session
    session.set_view_options(BLUR_OPTIONS)
    driver.open_source(video_path)
    driver.wait_for_preview(lambda preview: preview.result.frame == 29)
    wait_until(lambda: session.capture.state.phase == "ended")
    track_id = get_left_track_id(driver.wait_for_faces())
    session.set_track_kept(track_id, True)
    assert find_visible_faces(
        driver.wait_for_preview(lambda preview: preview.kept_track_ids).image
    ) == ["left"]

    if action == "release":
        session.set_track_kept(track_id, False)
    elif action == "seek":
        session.capture.seek(0.5)
    else:
        session.set_view_options(ViewOptions())
        session.set_view_options(BLUR_OPTIONS)

    preview = driver.wait_for_preview(lambda item: item.is_blurred and not item.kept_track_ids)
    assert find_visible_faces(preview.image) == []


def test_slow_model_labels_paused_frames(request, monkeypatch, tmp_path):
    original_predict = AgeGenderModel.predict

    def predict_slowly(*args, **kwargs):
        time.sleep(0.1)
        return original_predict(*args, **kwargs)

    monkeypatch.setattr(AgeGenderModel, "predict", predict_slowly)
    driver = request.getfixturevalue("driver")  # Its warmup must measure the slow model.
    frames = [make_frame()] * 12 + [make_two_face_frame()] * 2
    driver.wait_for_commands()
    driver.open_source(write_video(tmp_path / "a.mp4", frames))
    driver.wait_for_preview(lambda preview: preview.result.frame == 13 and preview.result.faces)

    driver.session.capture.seek(0.0)
    driver.wait_for_preview(lambda preview: preview.result.frame == 0)
    driver.session.capture.seek(12 / FPS)
    assert driver.wait_for_faces().result.frame >= 12


def test_server_outlives_source_and_uses_camera_name(driver, mjpeg_server, tmp_path):
    url = driver.start_server()
    driver.open_source(mjpeg_server.url)
    driver.session.set_visit_log(tmp_path / "v.csv", "Entrance")
    wait_until(lambda: fetch_stats(url)["source"] == "Entrance")

    driver.session.open_source(None, (640, 360), loop=False)
    driver.wait_for_commands()
    assert fetch_snapshot(url) is None

    driver.session.stop_server()
    driver.wait_for_commands()
    assert driver.messages[ActiveOutputs].server_url is None
    with pytest.raises(ConnectionRefusedError):
        fetch_stats(url)


def test_failed_recording_is_not_reported_as_saved(driver, mjpeg_server, tmp_path):
    (tmp_path / "file").touch()
    driver.open_source(mjpeg_server.url)
    driver.session.set_recording(tmp_path / "file" / "a.mp4", RenderOptions())
    wait_until(lambda: Notification in driver.messages)
    driver.wait_for_commands()
    assert "cannot be written" in driver.messages[Notification].text
    assert driver.messages[ActiveOutputs].recording_path is None
