"""`agecam analyze --serve`, with ffmpeg and Chromium as the clients."""

import json
import shutil
import socket
from urllib.parse import urlsplit

import cv2
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.helpers.cli import read_rows
from tests.helpers.face_visibility import find_visible_faces
from tests.helpers.http import (
    decode_jpeg,
    fetch_snapshot,
    fetch_stats,
    fetch_status,
    open_response,
    run_served_analysis,
)
from tests.helpers.media import read_frames, run_ffmpeg
from tests.helpers.scenes import make_frame, make_two_face_frame
from tests.helpers.waiting import TIMEOUT_MS, wait_until


@pytest.fixture
def page():
    """A page in the system's Chromium."""
    executable_path = shutil.which("chromium")
    if executable_path is None:
        pytest.skip("needs chromium")
    expect.set_options(timeout=TIMEOUT_MS)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=executable_path) as browser,
    ):
        yield browser.new_page()


def wait_for_faces(url):
    wait_until(lambda: len(fetch_stats(url)["faces"]) == 2)


def test_ffmpeg_reads_annotated_stream(mjpeg_server, tmp_path):
    with run_served_analysis(mjpeg_server.url) as url:
        assert urlsplit(url).hostname == "127.0.0.1"
        wait_for_faces(url)
        run_ffmpeg("-i", f"{url}stream.mjpg", "-frames:v", 10, "-c", "copy", tmp_path / "a.mkv")
    frames = read_frames(tmp_path / "a.mkv")
    assert len(frames) == 10
    difference = cv2.absdiff(frames[-1], make_two_face_frame()).max(axis=2)
    overlay_fraction = (difference > 50).mean()
    assert 0.005 < overlay_fraction < 0.15


def test_chromium_shows_stream_url(page, mjpeg_server):
    """An OBS browser source navigates to the stream itself."""
    page.set_viewport_size({"width": 640, "height": 360})
    with run_served_analysis(mjpeg_server.url) as url:
        page.goto(f"{url}stream.mjpg", wait_until="commit")
        for color in (0, 255):
            mjpeg_server.set_image(make_frame(background_color=color))
            wait_until(lambda color=color: abs(decode_jpeg(page.screenshot()).mean() - color) < 2)


def test_blur_applies_to_served_frames(mjpeg_server):
    with run_served_analysis(mjpeg_server.url, "--blur") as url:
        wait_for_faces(url)
        assert not find_visible_faces(fetch_snapshot(url))


def test_events_and_totals_match_log(mjpeg_server, tmp_path):
    log_path = tmp_path / "v.csv"
    mjpeg_server.set_image(make_frame())
    camera_url = mjpeg_server.url.replace("//", "//me:hunter2@")
    with (
        run_served_analysis(camera_url, "--visits", log_path) as url,
        open_response(url, "/api/events") as response,
    ):
        events = (json.loads(line[5:]) for line in response if line.startswith(b"data:"))
        mjpeg_server.set_image(make_two_face_frame())
        event = next(event for event in events if event["event"] == "settled")
        assert "hunter2" not in json.dumps([event, fetch_stats(url)])
        assert fetch_stats(url)["fps"] > 0
        mjpeg_server.mode = "drop"
        next(event for event in events if event["event"] == "unwatched")
        stats = fetch_stats(url)
    assert (stats["is_online"], stats["faces"]) == (False, [])
    assert stats["visits_today"] == len(read_rows(log_path)) == 2

    mjpeg_server.set_image(make_frame())
    mjpeg_server.mode = "send"
    with run_served_analysis(camera_url, "--visits", log_path) as url:
        wait_until(lambda: fetch_stats(url)["visits_today"] == 2)


def test_totals_are_served_while_waiting_for_camera(mjpeg_server, tmp_path):
    argv = mjpeg_server.url, "--visits", tmp_path / "v.csv", "--wait"
    with run_served_analysis(*argv) as url, open_response(url, "/api/events") as response:
        next(line for line in response if b'"settled"' in line)
    mjpeg_server.mode = "drop"
    with run_served_analysis(*argv) as url:
        # The server starts listening just before the log is read.
        wait_until(lambda: fetch_stats(url)["visits_today"] == 2)
        assert not fetch_stats(url)["is_online"]


def test_all_interfaces_require_token_and_omit_video(mjpeg_server):
    with run_served_analysis(mjpeg_server.url, address="0.0.0.0:0") as url:
        wait_for_faces(url)
        assert fetch_status(url, "/api/stats") == 401
        assert fetch_status(url, f"/snapshot.jpg?{urlsplit(url).query}") == 403


def test_port_in_use_writes_nothing(run_cli, video_path, working_directory):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        cli_result = run_cli("analyze", video_path, "--out", "t.csv", "--serve", port)
    assert cli_result.exit_code == 2
    assert f"127.0.0.1:{port}" in cli_result.stderr
    assert not list(working_directory.iterdir())


def test_page_updates_in_chromium(page, mjpeg_server, tmp_path):
    camera_name = "<b>Door</b> & till"
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    argv = "--name", camera_name, "--visits", tmp_path / "v.csv", "--serve-token", "correct-token"
    with run_served_analysis(mjpeg_server.url, *argv) as url:
        page.goto(url, wait_until="domcontentloaded")
        expect(page.locator("h1")).to_have_text(camera_name)
        expect(page.locator("#status")).to_contain_text("FPS")
        expect(page.locator("#faces li")).to_have_count(2)
        expect(page.locator("#video")).to_have_js_property("naturalWidth", 640)
        wait_until(lambda: fetch_stats(url)["faces"][0]["time"] > 2)  # Long enough for a visit.

        mjpeg_server.set_image(make_frame())
        expect(page.locator("#face-count")).to_have_text("0")
        expect(page.locator("#visit-count")).to_have_text("2")
        expect(page.locator("#by-age")).to_be_visible()
    expect(page.locator("#status")).to_have_text("No connection to agecam")
    expect(page.locator("#video")).to_be_hidden()
    assert not errors
