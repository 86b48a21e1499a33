"""Reconnection of live streams."""

import contextlib
import threading

import pytest

from agecam.core.errors import SourceError, UnavailableError
from agecam.sources import live
from agecam.sources.source import Source
from tests.helpers.file_server import FileServer
from tests.helpers.media import run_ffmpeg
from tests.helpers.scenes import make_frame
from tests.helpers.waiting import wait_until


class LiveReader(contextlib.AbstractContextManager):
    """Collects the frames and the disconnect messages of a live URL on a thread."""

    def __init__(self, url):
        self.frames = []
        self.messages = []
        self._stop = threading.Event()
        frames = live.iterate_live_frames(Source.parse(url), self._stop, self.messages.append)
        self._thread = threading.Thread(target=self.frames.extend, args=(frames,))
        self._thread.start()

    def __exit__(self, *_exception):
        self._stop.set()
        self._thread.join()

    def wait_for_frames(self, count=3):
        expected_count = len(self.frames) + count
        wait_until(lambda: len(self.frames) >= expected_count)

    def wait_for_disconnects(self, count):
        expected_count = len(self.messages) + count
        wait_until(lambda: len(self.messages) >= expected_count)


@pytest.fixture(autouse=True)
def short_retry_delay(monkeypatch):
    monkeypatch.setattr(live, "RETRY_SECONDS", 0.02)


@pytest.mark.parametrize("mode", ["placeholder", "unsized_placeholder"])
def test_placeholder_on_reconnect_is_outage(mjpeg_server, mode):
    with LiveReader(mjpeg_server.url) as reader:
        reader.wait_for_frames()
        mjpeg_server.mode = mode
        reader.wait_for_disconnects(1)
        frame_count = len(reader.frames)
        reader.wait_for_disconnects(3)
        assert len(reader.frames) == frame_count
        mjpeg_server.mode = "send"
        reader.wait_for_frames()
    assert [frame.index for frame in reader.frames] == list(range(len(reader.frames)))


def test_ended_hls_broadcast_is_outage(tmp_path, video_path):
    playlist_path = tmp_path / "live.m3u8"
    run_ffmpeg(
        "-i",
        video_path,
        "-c",
        "copy",
        "-hls_time",
        0.5,
        "-hls_flags",
        "omit_endlist",
        playlist_path,
    )
    live_playlist = playlist_path.read_text()
    with FileServer(tmp_path) as server, LiveReader(f"{server.url}/live.m3u8") as reader:
        reader.wait_for_frames()
        playlist_path.write_text(live_playlist + "#EXT-X-ENDLIST\n")
        reader.wait_for_disconnects(3)
        playlist_path.write_text(live_playlist)
        reader.wait_for_frames()


def test_require_live_rejects_placeholder(mjpeg_server):
    mjpeg_server.set_image(make_frame())
    mjpeg_server.mode = "placeholder"
    with pytest.raises(UnavailableError, match="offline"):
        live.open_video(Source.parse(mjpeg_server.url), threading.Event(), require_live=True)


def test_unsized_placeholder_yields_no_frame(mjpeg_server):
    mjpeg_server.mode = "unsized_placeholder"
    frames = live.iterate_live_frames(Source.parse(mjpeg_server.url), threading.Event(), print)
    with pytest.raises(UnavailableError, match="offline"):
        next(frames)


@pytest.mark.parametrize("require_live", [True, False])
def test_web_page_is_temporary_only_for_live_source(tmp_path, require_live):
    (tmp_path / "index.html").write_text("<html>Starting up</html>")
    with FileServer(tmp_path) as server, pytest.raises(SourceError, match="web page") as raised:
        live.open_video(Source.parse(server.url), threading.Event(), require_live=require_live)
    assert (raised.type is UnavailableError) == require_live


def test_rejected_login_backs_off_and_names_status(mjpeg_server, monkeypatch):
    monkeypatch.setattr(live, "ACCESS_DENIED_RETRY_SECONDS", (0.01, 0.02, 3600))
    with LiveReader(mjpeg_server.url) as reader:
        reader.wait_for_frames()
        mjpeg_server.mode = 401
        wait_until(lambda: sum("401" in message for message in reader.messages) >= 3)
        request_count = mjpeg_server.request_count
        threading.Event().wait(20 * live.RETRY_SECONDS)
        assert mjpeg_server.request_count == request_count
