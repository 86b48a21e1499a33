"""A video copy preserves the timestamps, shape, colors and audio of its source."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import av
import numpy as np
import pytest

from tests.helpers.cli import AGECAM_COMMAND
from tests.helpers.environment import SHARED_DIRECTORY, linux_only, requires_shared
from tests.helpers.measurements import read_timestamps
from tests.helpers.media import read_frames, run_ffmpeg, write_video
from tests.helpers.scenes import FPS, make_frame, make_two_face_frame

pytestmark = pytest.mark.usefixtures("working_directory")

PLAYER_HTML = """<video src="{}" muted></video><script>
const video = document.querySelector("video");
const report = () => console.log("played " + JSON.stringify([video.error && video.error.message,
  video.videoWidth, video.videoHeight, video.webkitAudioDecodedByteCount > 0]) + " .");
video.onended = video.onerror = report;
video.playbackRate = 4;
video.play();
</script>"""
CHROMIUM_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--enable-logging=stderr",
    "--user-data-dir=profile",
)
AUDIO_SAMPLE_RATE = 8000


def write_sync_video(name, *options, audio_start=0.0):
    """Write 2 s of video, in which the image turns white and a tone starts at exactly 1 s."""
    images = [make_two_face_frame()] * FPS + [make_frame(background_color=255)] * FPS
    write_video("silent.mp4", images)
    tone = f"aevalsrc=gte(t\\,{1 - audio_start})*sin(3000*t):d={2 - audio_start}:s=44100"
    tone_input = ("-itsoffset", audio_start, "-f", "lavfi", "-i", tone)
    run_ffmpeg("-i", "silent.mp4", *tone_input, *options, name)
    return name


def find_flash_time(path):
    with av.open(path) as container:
        frames = container.decode(video=0)
        return next(frame.time for frame in frames if frame.to_ndarray(format="gray").mean() > 200)


def find_tone_time(path, after=0.0):
    resampler = av.AudioResampler("flt", "mono")
    with av.open(path) as container:
        for decoded in container.decode(audio=0):
            for frame in resampler.resample(decoded):
                loud_indices = np.flatnonzero(abs(frame.to_ndarray()[0]) > 0.2)
                if len(loud_indices) and frame.time >= after:
                    return frame.time + loud_indices[0] / frame.rate
    raise AssertionError(f"{path} has no tone after {after} s")


def read_audio(path, channel_count, *options):
    """Return float samples with shape (channel_count, sample_count)."""
    output_options = ("-ac", channel_count, "-ar", AUDIO_SAMPLE_RATE, "-f", "f32le")
    run_ffmpeg("-i", path, *options, *output_options, "audio.raw")
    return np.fromfile("audio.raw", np.float32).reshape(-1, channel_count).T


def concatenate_files(output_name, *input_names):
    Path(output_name).write_bytes(b"".join(Path(name).read_bytes() for name in input_names))


@pytest.mark.parametrize(
    ("input_name", "options", "audio_start", "output_name"),
    [
        ("a.mp4", "", 0, "b.mp4"),
        ("a.mp4", "", 0, "b.webm"),
        ("a.mp4", "", 0, "b.avi"),
        ("late-audio.mkv", "-c:a flac -ac 6", 0.5, "b.mp4"),
        ("early-audio.ts", "-c:v libx264 -c:a mp2", -0.5, "b.mp4"),
    ],
)
def test_audio_is_synchronized(run_cli, input_name, options, audio_start, output_name):
    write_sync_video(input_name, *options.split(), audio_start=audio_start)
    assert run_cli("analyze", input_name, "--annotate", output_name).exit_code == 0
    flash_time = find_flash_time(output_name)
    expected_delay = find_tone_time(input_name) - find_flash_time(input_name)
    assert flash_time == pytest.approx(1, abs=0.01)
    assert find_tone_time(output_name) - flash_time == pytest.approx(expected_delay, abs=0.01)


def test_timestamp_jump_is_removed_from_copy(run_cli):
    codecs = ("-c:v", "libx264", "-c:a", "mp2")
    write_sync_video("1.ts", *codecs)
    write_sync_video("2.ts", *codecs, "-output_ts_offset", 600)
    concatenate_files("joined.ts", "1.ts", "2.ts")
    assert run_cli("analyze", "joined.ts", "--annotate", "b.mp4").exit_code == 0
    with av.open("b.mp4") as container:
        assert container.duration / av.time_base == pytest.approx(4, abs=0.25)
    second_flash_time = read_timestamps("b.mp4")[3 * FPS]
    assert find_tone_time("b.mp4", after=2.5) == pytest.approx(second_flash_time, abs=0.03)


def test_long_audio_gap_is_filled_with_silence(run_cli):
    write_sync_video("a.mkv", "-c:a", "flac")
    delay = r"setts=ts=TS+gte(TS*TB\,0.5)*20/TB"
    run_ffmpeg("-i", "a.mkv", "-c:v", "copy", "-c:a", "copy", "-bsf:a", delay, "gap.mkv")
    run_cli("analyze", "gap.mkv", "--annotate", "b.mp4")
    assert find_tone_time("b.mp4") == pytest.approx(21, abs=0.03)


@pytest.mark.parametrize(
    ("layouts", "expected_frequencies"),
    [(("FL", "FR"), [300, 900]), (("FR", "FL"), [900, 300]), (("mono", "mono"), [300, 300])],
)
def test_left_and_right_mono_tracks_become_stereo(
    run_cli, video_path, layouts, expected_frequencies
):
    inputs = ["-i", video_path]
    for frequency, layout in zip((300, 900), layouts, strict=True):
        inputs += ["-f", "lavfi", "-i", f"aevalsrc=sin({frequency}*2*PI*t)/2:d=2:c={layout}"]
    mapping = ("-map", 0, "-map", 1, "-map", 2)
    run_ffmpeg(*inputs, *mapping, "-c:v", "copy", "-c:a", "pcm_s16le", "a.mov")
    assert run_cli("analyze", "a.mov", "--annotate", "b.mp4").exit_code == 0
    one_second = read_audio("b.mp4", 2)[:, :AUDIO_SAMPLE_RATE]
    assert np.abs(np.fft.rfft(one_second)).argmax(axis=1).tolist() == expected_frequencies
    assert one_second.std(axis=1).min() > 0.2


@pytest.mark.parametrize("video_filter", ["scale=480:360,setsar=1", "setsar=3/4"])
def test_aspect_ratio_change_is_letterboxed(run_cli, video_filter):
    images = [make_frame(background_color=(200, 200, 200))] * 6
    codec = ("-c:v", "libx264", "-pix_fmt", "yuv420p")
    write_video("wide.ts", images, *codec, "-vf", "setsar=1")
    write_video("narrow.ts", images, *codec, "-vf", video_filter)
    concatenate_files("joined.ts", "wide.ts", "narrow.ts")
    assert run_cli("analyze", "joined.ts", "--annotate", "b.mp4").exit_code == 0
    frames = read_frames("b.mp4")
    assert frames[0].min() > 180
    bright_columns = np.flatnonzero(frames[-1][180, :, 0] > 100)
    assert bright_columns[[0, -1]].tolist() == [80, 559]


def test_mute_omits_audio_and_copy_has_no_metadata(run_cli):
    write_sync_video("a.mp4", "-metadata", "location=+48.85+002.29/")
    assert run_cli("analyze", "a.mp4", "--annotate", "b.mp4", "--mute").exit_code == 0
    with av.open("b.mp4") as container:
        assert [stream.cctx.name for stream in container.streams] == ["h264"]
        assert "location" not in container.metadata


@pytest.mark.parametrize("name", ["b.mp4", "b.webm"])
def test_variable_frame_rate_is_preserved(run_cli, name):
    slowdown = ("-vf", r"setpts=if(lt(N\,5)\,N\,4*N-15)/15/TB", "-fps_mode", "passthrough")
    images = [make_frame(background_color=(30 * index,) * 3) for index in range(8)]
    run_cli("analyze", write_video("a.mkv", images, *slowdown), "--annotate", name)
    assert [round(frame.mean() / 30) for frame in read_frames(name)] == list(range(8))
    expected_times = np.array([0, 1, 2, 3, 4, 5, 9, 13]) / FPS
    assert read_timestamps(name) == pytest.approx(expected_times, abs=0.002)
    with av.open(name) as container:
        assert container.duration / av.time_base > 13.9 / FPS  # Includes the last frame.


@pytest.mark.parametrize(("matrix", "tag"), [("bt601", "smpte170m"), ("bt709", "bt709")])
def test_colors_are_preserved(run_cli, matrix, tag):
    color = (40, 60, 200)
    options = ("-vf", f"scale=out_color_matrix={matrix}", "-colorspace", tag, "-pix_fmt", "yuv420p")
    write_video("a.mp4", [make_frame(background_color=color)] * 3, *options)
    run_cli("analyze", "a.mp4", "--annotate", "b.mp4")
    run_ffmpeg("-i", "b.mp4", "-frames:v", 1, "b.png")
    assert read_frames("b.png")[0][99, 99].tolist() == pytest.approx(color, abs=6)


@pytest.mark.skipif(not shutil.which("chromium"), reason="requires Chromium")
@pytest.mark.parametrize("name", ["b.mp4", "b.webm"])
def test_chromium_plays_copy(run_cli, working_directory, name):
    write_sync_video("a.mkv", "-vf", "scale=480:360,setsar=4/3")
    run_cli("analyze", "a.mkv", "--annotate", name)
    page_path = working_directory / "player.html"
    page_path.write_text(PLAYER_HTML.format(name))
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    flags = [*CHROMIUM_FLAGS, *(["--no-sandbox"] if is_root else [])]
    command = ["timeout", "60", "chromium", *flags, page_path.as_uri()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as browser:
        try:
            report_line = next(line for line in browser.stderr if '"played ' in line)
        finally:
            browser.terminate()
    error, width, height, has_audio = json.loads(report_line.split('"played ')[1].split(" .")[0])
    assert error is None
    assert (width, height) == (640, 360)
    assert has_audio


@requires_shared
def test_mpeg1_is_transcoded_with_audio(run_cli):
    source_path = SHARED_DIRECTORY / "clips" / "speakers" / "bbaf2n.mpg"
    assert run_cli("analyze", source_path, "--annotate", "a.mp4").exit_code == 0
    assert read_timestamps("a.mp4") == pytest.approx(read_timestamps(source_path), abs=0.001)
    source_audio = read_audio(source_path, 1, "-t", 2.5)
    copy_audio = read_audio("a.mp4", 1, "-t", 2.5)
    assert np.corrcoef(source_audio, copy_audio)[0, 1] > 0.95  # Fails at an offset of 1 ms.
    with av.open("a.mp4") as container:
        assert [stream.cctx.name for stream in container.streams] == ["h264", "aac"]


@linux_only
@pytest.mark.parametrize("previous_content", [None, b"previous copy"])
def test_full_disk_leaves_no_partial_copy(working_directory, video_path, previous_content):
    if previous_content:
        Path("copy.avi").write_bytes(previous_content)
    argv = ["analyze", video_path, "--annotate", "copy.avi", "--overwrite", "--model", "tiny"]
    command = ["prlimit", "--fsize=50000", *AGECAM_COMMAND, *argv]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 1
    assert "copy.avi cannot be written" in process.stderr
    assert "Saved" not in process.stderr
    expected_contents = [previous_content] if previous_content else []
    assert [path.read_bytes() for path in working_directory.iterdir()] == expected_contents
