"""URL sources: remote files, live streams of each protocol, and unresponsive servers."""

import contextlib
import itertools
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import agecam
from tests.helpers.cli import AGECAM_COMMAND, read_rows, run_cli_until
from tests.helpers.environment import linux_only
from tests.helpers.file_server import FileServer
from tests.helpers.media import read_frames, run_ffmpeg, write_image
from tests.helpers.scenes import FPS, make_two_face_frame
from tests.helpers.visit_logs import CLEAN_LOG
from tests.helpers.waiting import TIMEOUT_MS

SYSTEM_PYTHON = "/usr/bin/python3"
RTSP_SERVER_PATH = Path(__file__).parents[1] / "helpers" / "rtsp_server.py"


@pytest.fixture
def base_url(working_directory):
    """The URL at which the working directory is served."""
    with FileServer(working_directory) as server:
        yield server.url


def write_looped_video(video_path, output_path, *options):
    run_ffmpeg("-stream_loop", 14, "-i", video_path, "-c", "copy", *options, output_path)


@contextlib.contextmanager
def run_rtsp_server(image_path, port=0):
    """Yield the port of a running RTSP camera."""
    command = [SYSTEM_PYTHON, RTSP_SERVER_PATH, image_path, str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield int(process.stdout.readline())
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("name", "options"),
    [("download", "-f mp4 -movflags faststart"), ("a.m3u8", "-hls_list_size 0")],
)
def test_remote_file_is_finite(run_cli, base_url, video_path, name, options):
    run_ffmpeg("-i", video_path, "-c", "copy", *options.split(), name)
    argv = ("analyze", f"{base_url}/{name}", "--out", "faces.csv")
    assert run_cli(*argv).exit_code == 0
    rows = read_rows(Path("faces.csv"))
    assert len(rows) == 60
    assert (rows[-1]["time"], rows[-1]["clock"]) == ("1.933", "")

    assert "--overwrite" in run_cli(*argv).stderr
    assert run_cli(*argv, "--resume").exit_code == 0
    assert read_rows(Path("faces.csv")) == rows


@pytest.mark.parametrize("movflags", ["frag_keyframe+empty_moov", "frag_keyframe"])
def test_fragmented_mp4_stream_is_live(run_cli, base_url, video_path, movflags):
    write_looped_video(video_path, "stream.mp4", "-movflags", movflags)
    log_path = Path("visits.csv")
    log_path.write_text(CLEAN_LOG)
    url = f"{base_url}/live/stream.mp4"
    argv = ("analyze", url, "--visits", log_path, "--annotate", "a.mp4", "--events")
    assert run_cli_until(argv, '"entered"', count=2).exit_code == 0
    visits = read_rows(log_path)
    assert len(visits) == 4
    assert visits[-1]["started_at"]
    assert read_frames("a.mp4")

    stream_row, file_row = run_cli("analyze", url, video_path).rows[:2]
    assert stream_row["status"].startswith("error: a live stream")
    assert file_row["status"] == "ok"


def test_live_hls_is_paced_by_timestamps(base_url, video_path):
    write_looped_video(video_path, "a.m3u8", "-hls_time", 2, "-hls_flags", "omit_endlist")
    with contextlib.closing(agecam.analyze(f"{base_url}/a.m3u8", "tiny")) as results:
        result = next(result for result in results if result.frame >= 2 * FPS)
    assert result.clock
    assert result.time > 0.95 * result.frame / FPS  # All segments were available at once.


def test_remote_playlist_cannot_open_local_file(base_url, video_path, working_directory):
    segment_path = working_directory / "private.ts"
    run_ffmpeg("-i", video_path, "-c", "copy", segment_path)
    Path("a.m3u8").write_text(
        f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{segment_path.as_uri()}\n#EXT-X-ENDLIST\n"
    )
    (result,) = agecam.analyze(f"{base_url}/a.m3u8")
    assert result.error


@linux_only
def test_rtsp_login_and_reconnect(tmp_path, caplog):
    probe = "import gi; gi.require_version('GstRtspServer', '1.0')"
    if subprocess.run(f'{SYSTEM_PYTHON} -c "{probe}"', shell=True).returncode:
        pytest.skip("requires GStreamer's RTSP server")
    image_path = write_image(tmp_path / "a.jpg", make_two_face_frame())
    with run_rtsp_server(image_path) as port:
        (rejected,) = agecam.analyze(f"rtsp://me:wrong@127.0.0.1:{port}/live")
        results = agecam.analyze(f"rtsp://me:hunter2@127.0.0.1:{port}/live")
        first = next(result for result in itertools.islice(results, 100) if len(result.faces) == 2)
    assert "401" in rejected.error
    assert first.source == f"rtsp://***@127.0.0.1:{port}/live"
    assert first.clock

    with run_rtsp_server(image_path, port), contextlib.closing(results):
        assert next(result for result in results if result.frame > first.frame + 4 * FPS).faces
    assert "Reconnecting" in caplog.text


@linux_only
@pytest.mark.parametrize("use_signal", [False, True])
def test_silent_server_does_not_delay_shutdown(use_signal):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(TIMEOUT_MS / 1000)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/a.mp4"
        command = [*AGECAM_COMMAND, "analyze", url, *([] if use_signal else ["--seconds", "1"])]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process, listener.accept()[0]:
            if use_signal:
                process.send_signal(signal.SIGTERM)
            # Waiting for the network timeout would add an error row after the header.
            assert len(process.stdout.readlines()) == 1
    assert process.returncode == 0


@pytest.mark.parametrize("is_live", [True, False])
def test_interpreter_exits_cleanly_with_open_results(mjpeg_server, is_live):
    script = "import agecam, sys; results = agecam.analyze(sys.argv[1]); next(results)"
    source = mjpeg_server.url if is_live else "demo"
    process = subprocess.run([sys.executable, "-c", script, source], capture_output=True)
    assert (process.returncode, process.stderr) == (0, b"")
