"""Generate the demo clip from two freely licensed images that ship with scikit-image.

    uv run --with scikit-image python packaging/make_demo.py

`astronaut` shows Eileen Collins (NASA, public domain), and `camera` is by Lav Varshney (CC0).
"""

import math
import subprocess

import cv2
import imageio_ffmpeg
import numpy as np
from skimage import data

from agecam.sources.source import DEMO_PATH

WIDTH = 960
HEIGHT = 540
FPS = 30
FRAME_COUNT = 8 * FPS
BORDER_WIDTHS = (10, 10, 10, 10)
BORDER_COLOR = (245, 245, 245)


def paste_portrait(
    canvas: np.ndarray, portrait: np.ndarray, center: tuple[float, float], scale: float, roll: float
) -> None:
    """Draw `portrait` with a border onto `canvas`, at `center` and rotated by `roll` degrees."""
    bordered = cv2.copyMakeBorder(portrait, *BORDER_WIDTHS, cv2.BORDER_CONSTANT, value=BORDER_COLOR)
    source_center = (bordered.shape[1] / 2, bordered.shape[0] / 2)
    matrix = cv2.getRotationMatrix2D(source_center, roll, scale)
    matrix[:, 2] += np.subtract(center, source_center)
    alpha = cv2.warpAffine(np.ones(bordered.shape, np.float32), matrix, (WIDTH, HEIGHT))
    canvas[:] = canvas * (1 - alpha) + cv2.warpAffine(bordered, matrix, (WIDTH, HEIGHT))


def render_frames() -> list[np.ndarray]:
    """Return the clip's uint8 BGR frames. The motion is periodic, so the clip loops smoothly."""
    astronaut = cv2.resize(data.astronaut()[:400, 60:400, ::-1], None, fx=1.1, fy=1.1)
    cameraman = cv2.resize(
        data.camera()[30:310, 100:338], astronaut.shape[1::-1], interpolation=cv2.INTER_CUBIC
    )
    cameraman = cv2.cvtColor(cameraman, cv2.COLOR_GRAY2BGR)
    background = np.linspace((70, 52, 40), (34, 26, 22), HEIGHT)[:, None].repeat(WIDTH, axis=1)
    frames = []
    for index in range(FRAME_COUNT):
        phase = 2 * math.pi * index / FRAME_COUNT
        slow_wave = math.sin(phase)
        fast_wave = math.sin(2 * phase)
        left_center = (255 + 25 * slow_wave, 270 + 10 * fast_wave)
        right_center = (705 + 20 * fast_wave, 270 - 12 * slow_wave)
        canvas = background.copy()
        paste_portrait(canvas, astronaut, left_center, 0.92 + 0.08 * slow_wave, 6 * fast_wave)
        paste_portrait(canvas, cameraman, right_center, 0.9 - 0.08 * slow_wave, -8 * slow_wave)
        frames.append(canvas.astype(np.uint8))
    return frames


def main() -> None:
    """Encode the frames into the app's assets."""
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-y", "-v", "error"]
    command += f"-f rawvideo -pix_fmt bgr24 -s {WIDTH}x{HEIGHT} -r {FPS} -i -".split()
    command += f"-c:v libx264 -crf 25 -g {FPS} -pix_fmt yuv420p -movflags +faststart".split()
    subprocess.run(
        [*command, str(DEMO_PATH)], input=np.stack(render_frames()).tobytes(), check=True
    )


if __name__ == "__main__":
    main()
