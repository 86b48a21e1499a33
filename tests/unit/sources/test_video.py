"""`VideoReader`: color conversion, seeking, deinterlacing and timestamps."""

from pathlib import Path

import cv2
import numpy as np
import pytest

from agecam.sources.conversion import FrameConverter
from agecam.sources.source import Source
from agecam.sources.video import VideoReader
from tests.helpers.media import run_ffmpeg, write_video
from tests.helpers.scenes import FPS, make_frame, make_two_face_frame

pytestmark = pytest.mark.usefixtures("working_directory")

H264_OPTIONS = ("-c:v", "libx264", "-pix_fmt", "yuv420p")


def decode_frames(path):
    return list(VideoReader(Source.parse(path)).iterate_and_close())


@pytest.mark.parametrize("transfer", ["smpte2084", "arib-std-b67"])
def test_hdr_is_tone_mapped(video_path, transfer):
    sdr_input = "tin=bt709:pin=bt709:min=170m:rin=tv"
    to_hdr = f"zscale={sdr_input}:t={transfer}:p=bt2020:m=bt2020nc:npl=203,format=yuv420p10le"
    run_ffmpeg("-i", video_path, "-vf", to_hdr, "-frames:v", 3, "-crf", 10, "a.mkv")
    frame = decode_frames("a.mkv")[0]
    assert frame.luma.shape == frame.pixels.shape[:2]
    face_area = np.s_[90:170, 135:205]
    assert cv2.absdiff(frame.pixels[face_area], make_two_face_frame()[face_area]).mean() < 8


def test_bgr_conversion_is_lazy_and_cached(video_path, monkeypatch):
    calls = []

    def record_conversion(*arguments):
        calls.append(arguments)
        return make_two_face_frame()

    monkeypatch.setattr(FrameConverter, "convert_to_bgr", record_conversion)
    frame = decode_frames(video_path)[0]
    assert frame.size_wh == (640, 360)
    assert not frame.luma.flags.owndata
    assert not calls
    assert frame.pixels is frame.pixels
    assert len(calls) == 1


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.avi"])
def test_seek_is_frame_accurate(name):
    images = [make_frame(background_color=(8 * index,) * 3) for index in range(30)]
    write_video(name, images, *H264_OPTIONS, "-g", 10)
    with VideoReader(Source.parse(name)) as reader:
        reader.read_frame()
        for index in (25, 4, 0, 13):
            reader.seek(index / FPS)
            frame = reader.read_frame()
            assert frame.index == index
            assert round(frame.pixels.mean() / 8) == index


@pytest.mark.parametrize("field_order", ["tff", "bff"])
def test_interlaced_pan_has_no_combing(field_order):
    def measure_combing(image):
        return np.abs(np.diff(image.astype(float), n=2, axis=0)).mean()

    images = [np.roll(make_two_face_frame(), 12 * index, axis=1) for index in range(12)]
    interlace = f"interlace=scan={field_order}:lowpass=0"
    write_video("a.ts", images, "-vf", interlace, "-flags", "+ildct", "-crf", 12, *H264_OPTIONS)
    frames = decode_frames("a.ts")
    assert [frame.time * FPS for frame in frames] == pytest.approx(range(0, 12, 2), abs=0.05)
    for frame in frames:
        assert measure_combing(frame.pixels) < 1.2 * measure_combing(images[0])
        assert cv2.absdiff(frame.pixels, images[2 * frame.index]).mean() < 4


@pytest.mark.parametrize("offset_seconds", [0, 600, 7200])
def test_concatenated_transport_streams_are_contiguous(video_path, offset_seconds):
    run_ffmpeg("-i", video_path, "-c", "copy", "1.ts")
    run_ffmpeg("-i", video_path, "-c", "copy", "-output_ts_offset", offset_seconds, "2.ts")
    Path("joined.ts").write_bytes(Path("1.ts").read_bytes() + Path("2.ts").read_bytes())
    times = [frame.time for frame in decode_frames("joined.ts")]
    assert times == pytest.approx(np.arange(60) / FPS, abs=0.002)


@pytest.mark.parametrize("name", ["a.ts", "a.mp4"])
def test_time_lapse_gaps_are_preserved(name):
    run_ffmpeg(
        "-f", "lavfi", "-i", "testsrc=size=64x64:rate=1/20:duration=100", *H264_OPTIONS, name
    )
    assert [frame.time for frame in decode_frames(name)] == pytest.approx(range(0, 100, 20))
