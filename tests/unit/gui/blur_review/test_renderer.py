"""Random access to the frames of a reviewed video."""

import numpy as np
import pytest

from agecam.annotators.blur_selection import BlurSelection
from agecam.core.types import Result
from agecam.gui.blur_review.renderer import RenderRequest, ReviewRenderer
from agecam.gui.blur_review.video import ReviewedVideo
from agecam.sources.source import Source
from agecam.sources.video import VideoReader
from tests.helpers.media import write_video

FRAME_COUNT = 500
FRAME_INDICES = (0, 1, 499, 498, 150, 149, 149, 155, 0, 400, 110, 240, 10)


def write_ramp(path, start=0, stop=FRAME_COUNT, *options):
    """Write a video in which every frame has its own color."""
    colors = [(index % 25 * 10, index // 25 * 12, 0) for index in range(start, stop)]
    frames = [np.full((64, 64, 3), color, np.uint8) for color in colors]
    return write_video(path, frames, "-pix_fmt", "yuv420p", "-g", "12", "-c:v", "libx264", *options)


def assert_random_access_is_exact(path):
    source = Source.parse(path)
    video = ReviewedVideo(source)
    expected_images = []
    with VideoReader(source) as reader:
        for frame in reader:
            result = Result(source.name, frame.index, frame.time, "tiny", size_wh=frame.size_wh)
            video.add_frame(frame, result)
            expected_images.append(frame.pixels)
    renderer = ReviewRenderer(video)
    for index in FRAME_INDICES:
        image = renderer.render_frame(RenderRequest(index, BlurSelection()))
        assert np.array_equal(image, expected_images[index]), f"frame {index} differs"
    renderer.close()


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts", "h264"])
def test_frames_match_sequential_decoding(tmp_path, suffix):
    assert_random_access_is_exact(write_ramp(tmp_path / f"a.{suffix}"))


def test_variable_frame_rate(tmp_path):
    options = ("-vf", "setpts=N*N/10000/TB+N/15/TB", "-fps_mode", "passthrough")
    assert_random_access_is_exact(write_ramp(tmp_path / "a.mkv", 0, FRAME_COUNT, *options))


@pytest.mark.parametrize("offset_seconds", [0, 600])
def test_timestamp_discontinuity(tmp_path, offset_seconds):
    first_path = write_ramp(tmp_path / "1.ts", 0, 200)
    second_path = write_ramp(
        tmp_path / "2.ts", 200, FRAME_COUNT, "-output_ts_offset", offset_seconds
    )
    joined_path = tmp_path / "joined.ts"
    joined_path.write_bytes(first_path.read_bytes() + second_path.read_bytes())
    assert_random_access_is_exact(joined_path)
