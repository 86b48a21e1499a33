"""The HTTP sink, with real connections on loopback."""

import json
import socket
from contextlib import ExitStack, closing
from dataclasses import replace
from urllib.parse import urlsplit

import cv2
import numpy as np
import psutil
import pytest

from agecam import Frame
from agecam.analytics.today import TodayCounter
from agecam.annotators.renderer import RenderOptions
from agecam.core.errors import PreflightError
from agecam.sinks.http import server
from agecam.sinks.http.access import ServerOptions
from agecam.sinks.http.sink import HttpSink
from tests.helpers.http import (
    fetch_snapshot,
    fetch_stats,
    fetch_status,
    open_response,
    read_stream_frame,
)
from tests.helpers.scenes import make_frame, make_two_face_frame
from tests.helpers.waiting import TIMEOUT_MS, wait_until

LOOPBACK_OPTIONS = ServerOptions.from_address("0")
DATA_ROUTES = "/", "/stream.mjpg", "/snapshot.jpg", "/api/events", "/api/stats"


def open_sink(options=LOOPBACK_OPTIONS):
    return closing(HttpSink(options, RenderOptions(), TodayCounter()))


def open_socket(sink):
    return socket.create_connection(("127.0.0.1", urlsplit(sink.url).port), TIMEOUT_MS / 1000)


@pytest.fixture(scope="module")
def frame_result(shared_pipeline):
    frame = Frame(make_two_face_frame(), source="Entrance")
    return frame, shared_pipeline.process(frame)


@pytest.fixture
def sink():
    with open_sink() as http_sink:
        yield http_sink


def test_stats_follow_latest_frame(sink, frame_result):
    assert fetch_stats(sink.url).items() >= {"is_online": False, "faces": [], "fps": 0}.items()
    assert fetch_status(sink.url, "/snapshot.jpg") == 503

    frame, result = frame_result
    sink.write(frame, result)
    stats = fetch_stats(sink.url)
    assert [row["age"] for row in stats["faces"]] == [face.age for face in result.faces]
    assert (stats["source"], stats["visits_today"]) == ("Entrance", 0)
    assert cv2.absdiff(fetch_snapshot(sink.url), frame.pixels).mean() < 3

    sink.write(frame, replace(result, faces=()))
    assert fetch_stats(sink.url)["faces"] == []


def test_frames_are_encoded_once_and_only_for_viewers(sink, frame_result):
    _, result = frame_result
    for _ in range(5):
        sink.write(*frame_result)
    fetch_stats(sink.url)
    assert sink.feed.encoded_frame_count == 0

    with ExitStack() as stack:
        streams = [stack.enter_context(open_response(sink.url, "/stream.mjpg")) for _ in range(10)]
        for stream in streams:
            read_stream_frame(stream)
        sink.write(Frame(make_frame(background_color=0)), result)
        for stream in streams:
            wait_until(lambda stream=stream: not read_stream_frame(stream).any())
    assert sink.feed.encoded_frame_count == 2
    wait_until(lambda: sink.feed.viewer_count == 0)


def test_stalled_viewer_is_dropped_and_others_continue(sink, frame_result, monkeypatch):
    monkeypatch.setattr(server, "WRITE_TIMEOUT_SECONDS", 0.5)
    _, result = frame_result
    noise = np.random.default_rng(0).integers(0, 256, (1080, 1920, 3), np.uint8)

    def send_frame_and_count_viewers():
        sink.write(Frame(noise), result)
        assert fetch_snapshot(sink.url).shape == noise.shape
        return sink.feed.viewer_count

    with open_response(sink.url, "/stream.mjpg"):  # Its body is never read.
        assert sink.feed.viewer_count == 1
        wait_until(lambda: send_frame_and_count_viewers() == 0)


def test_enabling_blur_withdraws_unblurred_frame(sink, frame_result):
    sink.write(*frame_result)
    assert fetch_snapshot(sink.url) is not None
    sink.set_render_options(RenderOptions(blur=True))
    assert fetch_snapshot(sink.url) is None


def test_events_reach_subscriber(sink):
    event = {"event": "left", "source": "line\n\nbreak"}
    with open_response(sink.url, "/api/events") as response:
        assert response.headers["Content-Type"] == "text/event-stream"
        sink.publish_event(event)
        line = next(line for line in response if line.startswith(b"data: "))
    assert json.loads(line.removeprefix(b"data: ")) == event
    wait_until(lambda: not sink.feed.event_queues)


@pytest.mark.parametrize("path", DATA_ROUTES)
def test_foreign_host_is_rejected_and_cors_is_absent(sink, frame_result, path):
    sink.write(*frame_result)
    assert fetch_status(sink.url, path, {"Host": "other.example"}) == 403
    with open_response(sink.url, path, {"Origin": "https://other.example"}) as response:
        assert response.status == 200
        assert not [name for name in response.headers if name.lower().startswith("access-control")]
        assert response.headers["Cross-Origin-Resource-Policy"] == "same-origin"


def test_token_is_required_on_every_data_route(frame_result):
    with open_sink(ServerOptions.from_address("0", "correct-token")) as sink:
        sink.write(*frame_result)
        for path in DATA_ROUTES:
            assert fetch_status(sink.url, path) == 401
            assert fetch_status(sink.url, f"{path}?token=wrong-token") == 401
            assert fetch_status(sink.url, f"{path}?token=correct-token") == 200
            assert fetch_status(sink.url, path, {"Authorization": "Bearer correct-token"}) == 200


def test_video_routes_can_be_disabled(frame_result):
    with open_sink(replace(LOOPBACK_OPTIONS, serves_video=False)) as sink:
        sink.write(*frame_result)
        assert fetch_status(sink.url, "/stream.mjpg") == 403
        assert fetch_status(sink.url, "/snapshot.jpg") == 403
        assert fetch_stats(sink.url)["has_video"] is False


def test_stream_count_is_limited(sink):
    with ExitStack() as stack:
        for _ in range(server.MAX_STREAM_COUNT):
            assert stack.enter_context(open_response(sink.url, "/api/events")).status == 200
        assert fetch_status(sink.url, "/stream.mjpg") == 503
        assert fetch_status(sink.url, "/api/stats") == 200
    wait_until(lambda: fetch_status(sink.url, "/stream.mjpg") == 200)


def test_connection_count_is_limited(sink, monkeypatch):
    monkeypatch.setattr(server, "MAX_CONNECTION_COUNT", 1)
    with open_response(sink.url, "/api/events"), open_socket(sink) as extra_socket:
        extra_socket.settimeout(server.IDLE_TIMEOUT_SECONDS / 2)
        assert extra_socket.recv(1) == b""


def test_idle_connection_is_closed(sink, monkeypatch):
    monkeypatch.setattr(server, "IDLE_TIMEOUT_SECONDS", 0.1)
    with open_socket(sink) as idle_socket:
        assert idle_socket.recv(1) == b""


def test_port_in_use_raises(sink):
    port = urlsplit(sink.url).port
    with pytest.raises(PreflightError, match=f"127.0.0.1:{port}"):
        open_sink(ServerOptions.from_address(str(port)))


def test_close_disconnects_viewers_and_releases_port(sink, frame_result):
    sink.write(*frame_result)
    with open_response(sink.url, "/stream.mjpg") as response:
        read_stream_frame(response)
        sink.close()
    with open_sink(ServerOptions.from_address(str(urlsplit(sink.url).port))) as second_sink:
        assert second_sink.url == sink.url


def test_default_listens_only_on_loopback(sink):
    port = urlsplit(sink.url).port
    connections = psutil.Process().net_connections()
    assert [item.laddr.ip for item in connections if item.laddr.port == port] == ["127.0.0.1"]
