"""Synthesize frames from two public-domain portraits, and run them through a pipeline.

The portraits show Eileen Collins (NASA), from scikit-image, and Grace Hopper (US Navy), from
Matplotlib.
"""

import functools

import cv2
import numpy as np

from agecam import Frame
from tests.helpers.environment import DATA_DIRECTORY

FPS = 15
BACKGROUND_COLOR = (150, 140, 130)
# Each face's (center_x, center_y, size) in the image of load_portraits().
COLLINS = (244, 193, 100)
HOPPER = (710, 232, 140)


@functools.cache
def load_portraits():
    """Return one BGR image that holds both portraits."""
    return cv2.imdecode(np.fromfile(DATA_DIRECTORY / "portraits.webp", np.uint8), cv2.IMREAD_COLOR)


def paste_portrait(canvas, portrait, center_x, center_y, face_size, roll=0):
    """Draw the head and shoulders of `COLLINS` or `HOPPER` onto `canvas`; `roll` is in degrees."""
    source_x, source_y, source_size = portrait
    margin = int(1.15 * source_size)
    rows = slice(source_y - margin, source_y + 2 * margin)
    columns = slice(source_x - margin, source_x + margin)
    scale = face_size / source_size
    crop = load_portraits()[rows, columns]
    crop = cv2.resize(crop, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    face_offset = margin * scale
    matrix = cv2.getRotationMatrix2D((face_offset, face_offset), roll, 1)
    matrix[:, 2] += center_x - face_offset, center_y - face_offset
    cv2.warpAffine(crop, matrix, canvas.shape[1::-1], canvas, borderMode=cv2.BORDER_TRANSPARENT)


def make_frame(*people, size_wh=(640, 360), background_color=BACKGROUND_COLOR):
    """Return a BGR image. Each person is (portrait, center_x, center_y, face_size[, roll])."""
    width, height = size_wh
    canvas = np.full((height, width, 3), background_color, np.uint8)
    for person in people:
        paste_portrait(canvas, *person)
    return canvas


def make_two_face_frame():
    return make_frame((COLLINS, 170, 130, 90), (HOPPER, 460, 140, 100))


def process_frames(pipeline, frames, fps=FPS):
    """Process BGR images as consecutive frames of one video, and return the results."""
    return [
        pipeline.process(Frame(image, index, index / fps, "clip"))
        for index, image in enumerate(frames)
    ]


def get_track_ids(results):
    return {face.track for result in results for face in result.faces}


def get_face_center(face):
    return face.x + face.width / 2, face.y + face.height / 2
