"""Nothing leaves the computer, except through an output that the user has configured."""

import contextlib
import os
import re
import socket
import subprocess
import sys

import psutil
import pytest

from agecam.sources.source import DEMO_PATH
from tests.helpers.cli import AGECAM_COMMAND
from tests.helpers.environment import linux_only
from tests.helpers.files import find_files_containing, read_directory
from tests.helpers.media import run_ffmpeg, write_image
from tests.helpers.scenes import make_two_face_frame
from tests.helpers.waiting import wait_until

SETTINGS_FILE_NAMES = {"settings.json", "settings.lock"}
HLS_PLAYLIST = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}.ts\n#EXT-X-ENDLIST\n"
CONCAT_PLAYLIST = "ffconcat version 1.0\nfile '{}'\n"
NETWORK_NAMESPACE_COMMAND = ["unshare", "--net", "--map-root-user"]


def skip_unless_runnable(*command):
    if subprocess.run(" ".join(command), shell=True).returncode:
        pytest.skip(f"cannot run: {' '.join(command)}")


def build_strace_command(system_calls):
    return ["strace", "-f", "--seccomp-bpf", "-e", f"trace={system_calls}", "-o", "calls"]


def has_read_most_of_demo(process):
    with contextlib.suppress(psutil.Error):
        for file in process.open_files():
            if file.path == str(DEMO_PATH.resolve()):
                return file.position > 0.6 * DEMO_PATH.stat().st_size
    return False


def test_import_keeps_pillow_size_limit(tmp_path):
    script = """if True:
        import sys, warnings
        from PIL import Image
        Image.MAX_IMAGE_PIXELS = 1000
        import agecam
        assert "MAX_IMAGE_PIXELS" in next(agecam.analyze(sys.argv[1])).error
        assert not [entry for entry in warnings.filters if "PIL" in str(entry)]
    """
    image_path = write_image(tmp_path / "a.jpg", make_two_face_frame())
    subprocess.run([sys.executable, "-c", script, image_path], check=True)


@pytest.mark.parametrize("file_name", ["a.m3u8", "a.mp4"])
@pytest.mark.parametrize("padding", ["", "\0"])
@pytest.mark.parametrize("playlist", [HLS_PLAYLIST, CONCAT_PLAYLIST], ids=["hls", "concat"])
def test_local_playlist_opens_no_url(run_cli, mjpeg_server, tmp_path, file_name, playlist, padding):
    (tmp_path / file_name).write_text(playlist.format(mjpeg_server.url) + padding)
    assert run_cli("analyze", tmp_path / file_name).exit_code == 1
    assert mjpeg_server.request_count == 0


@pytest.mark.parametrize("file_name", ["a.m3u8", "a.ffconcat", "a.mp4"])
def test_local_playlist_opens_no_file(run_cli, video_path, working_directory, file_name):
    run_ffmpeg("-i", video_path, "-c", "copy", "-f", "hls", file_name)
    if file_name != "a.m3u8":
        (working_directory / file_name).write_text(CONCAT_PLAYLIST.format("a0.ts"))
    for source in (file_name, (working_directory / file_name).as_uri()):
        assert [row["status"][:5] for row in run_cli("analyze", source).rows] == ["error"]


@linux_only
@pytest.mark.parametrize("argv", [["doctor"], ["analyze", "demo", "--annotate", "a.mp4"], ["demo"]])
def test_no_socket_or_telemetry_by_default(tmp_path, argv):
    skip_unless_runnable(*NETWORK_NAMESPACE_COMMAND, "strace -o /dev/null true")
    home_directory = tmp_path / "home"
    home_directory.mkdir()
    # `CI` is omitted, because it would disable ONNX Runtime's telemetry.
    environment = {
        "HOME": str(home_directory),
        "PATH": os.environ["PATH"],
        "PYTHONPATH": str(DEMO_PATH.parents[2]),
        "QT_QPA_PLATFORM": "offscreen",
    }
    command = [*NETWORK_NAMESPACE_COMMAND, *build_strace_command("socket"), *AGECAM_COMMAND, *argv]
    with subprocess.Popen(command, env=environment, cwd=tmp_path) as tracer:
        if argv == ["demo"]:  # The window runs until it is terminated.
            list_children = psutil.Process(tracer.pid).children
            try:
                wait_until(lambda: any(map(has_read_most_of_demo, list_children())))
            finally:
                for child in list_children():
                    child.terminate()

    assert tracer.returncode == 0
    assert "AF_INET" not in (tmp_path / "calls").read_text()
    paths = read_directory(home_directory)
    assert {path.name for path in paths if "fontconfig" not in path.parts} <= SETTINGS_FILE_NAMES


@linux_only
def test_network_outputs_connect_only_to_broker(video_path, working_directory, home_directory):
    skip_unless_runnable("strace -o /dev/null true")
    with socket.create_server(("127.0.0.1", 0)) as broker_socket:
        broker_port = broker_socket.getsockname()[1]
        argv = ["analyze", video_path, "--serve", "0", "--serve-token", "hunter2-token"]
        argv += ["--mqtt", f"mqtt://me:hunter2-login@127.0.0.1:{broker_port}"]
        command = [*build_strace_command("connect"), *AGECAM_COMMAND, *argv]
        process = subprocess.run(command, capture_output=True, text=True, check=True)

    calls = (working_directory / "calls").read_text()
    assert f"sin_port=htons({broker_port})" in calls
    assert set(re.findall(r'inet_addr\("(.*?)"\)', calls)) == {"127.0.0.1"}
    assert "AF_INET6" not in calls
    assert "hunter2-login" not in process.stdout + process.stderr
    assert not find_files_containing("hunter2", home_directory)
