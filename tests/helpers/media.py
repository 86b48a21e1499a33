"""Write and read image and video files without using agecam's own code."""

import subprocess

import cv2
import imageio_ffmpeg

from tests.helpers.scenes import FPS

DEFAULT_OUTPUT_OPTIONS = ("-pix_fmt", "yuv420p", "-g", "10")


def run_ffmpeg(*arguments, data=None):
    """Run ffmpeg, with the bytes `data` as its standard input."""
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-y", "-v", "error", *map(str, arguments)]
    subprocess.run(command, input=data, check=True)


def write_video(path, frames, *output_options):
    """Encode BGR `frames` at `FPS`, and return `path`."""
    height, width = frames[0].shape[:2]
    input_options = f"-f rawvideo -pix_fmt bgr24 -s {width}x{height} -r {FPS} -i -".split()
    data = b"".join(frame.tobytes() for frame in frames)
    run_ffmpeg(*input_options, *(output_options or DEFAULT_OUTPUT_OPTIONS), path, data=data)
    return path


def write_image(path, image):
    """Write a BGR `image` as a JPEG, whatever the suffix of `path`, and return `path`."""
    _, encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 95])
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encoded.tobytes())
    return path


def read_frames(path):
    """Return all frames of a video as BGR arrays."""
    capture = cv2.VideoCapture(str(path))
    frames = []
    while (image := capture.read()[1]) is not None:
        frames.append(image)
    return frames
