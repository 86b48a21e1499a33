"""People and backgrounds cut from real footage, for compositing into synthetic scenes."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from agecam.core.geometry import FaceBox
from agecam.core.transforms import warp_crop
from agecam.detection.detector import FaceDetector
from training.data.scenes import AnnotatedScene

# Size and center of the face in every sprite, in pixels.
SPRITE_FACE_SIZE = 80
SPRITE_FACE_XY = (120, 100)
SPRITE_FPS = 25

_SPRITE_WIDTH = 2 * SPRITE_FACE_XY[0]
_SPRITE_HEIGHT = 400
# Head, neck and torso: vertical offset, horizontal radius and vertical radius, in face sizes.
_BODY_ELLIPSES = ((-0.15, 0.72, 0.92), (0.7, 0.35, 0.5), (2.4, 1.15, 1.55))

# The frames of one person's head and torso, as uint8 BGRA.
Sprite = Sequence[np.ndarray]


def load_speaker_sprite(path: Path, detector: FaceDetector) -> Sprite:
    """Key a GRID corpus clip out of its blue background, and loop it forward and backward."""
    capture = cv2.VideoCapture(str(path))
    images = []
    while (image := capture.read()[1]) is not None:
        images.append(image)
    (box,) = detector.detect_central_faces(images[:1])
    inner_mask = _draw_silhouette(0.7)
    outer_mask = _draw_silhouette(1.25)
    frames = []
    for image in images:
        body = _crop_body(image, box)
        redness = body[..., 2] / (body[..., :2].max(axis=2) + np.float32(8))
        darkness = (50 - body.max(axis=2).astype(np.float32)) / 15
        key = np.maximum((redness - 0.72) / 0.1, darkness).clip(0, 1)
        frames.append(_add_alpha(body, np.maximum(key, inner_mask) * outer_mask))
    return frames + frames[::-1]


def load_portrait_sprite(path: Path, detector: FaceDetector) -> Sprite | None:
    """Cut a still sprite from a photo, or return None unless it shows one face and a chest."""
    image = np.asarray(cv2.imread(str(path)))
    boxes = detector.detect(image)
    if len(boxes) != 1:
        return None
    (box,) = boxes
    has_chest = box.y + 1.1 * box.size < len(image)
    if box.size < SPRITE_FACE_SIZE or not has_chest:
        return None
    return [_add_alpha(_crop_body(image, box), _draw_silhouette(1))]


def load_background(scene: AnnotatedScene, size_wh: tuple[int, int]) -> np.ndarray:
    """Read a photo, paint out its annotated heads, and resize it."""
    image = np.asarray(cv2.imread(str(scene.path)))
    for corners in scene.boxes_xyxy.reshape(-1, 2, 2):
        margins = np.ptp(corners, axis=0) * [[-0.4], [0.4]]
        (left, top), (right, bottom) = (corners + margins).clip(0).astype(int)
        head = image[top:bottom, left:right]
        if head.size:
            head[:] = head.mean((0, 1))
    return cv2.resize(image, size_wh)


def _crop_body(image: np.ndarray, box: FaceBox) -> np.ndarray:
    """Crop head and torso. Where the image ends, its last row is repeated."""
    offset = (_SPRITE_HEIGHT / 2 - SPRITE_FACE_XY[1]) / SPRITE_FACE_SIZE * box.size
    body_box = FaceBox(box.x, box.y + offset, box.size)
    square = warp_crop(image, body_box, _SPRITE_HEIGHT, _SPRITE_HEIGHT / SPRITE_FACE_SIZE)
    left = (_SPRITE_HEIGHT - _SPRITE_WIDTH) // 2
    return square[:, left : left + _SPRITE_WIDTH]


def _draw_silhouette(scale: float) -> np.ndarray:
    """Return a float32 mask of a person, with every radius multiplied by `scale`."""
    mask = np.zeros((_SPRITE_HEIGHT, _SPRITE_WIDTH), np.float32)
    face_x, face_y = SPRITE_FACE_XY
    unit = scale * SPRITE_FACE_SIZE
    for offset, radius_x, radius_y in _BODY_ELLIPSES:
        center = (face_x, round(face_y + offset * SPRITE_FACE_SIZE))
        axes = (round(radius_x * unit), round(radius_y * unit))
        cv2.ellipse(mask, center, axes, 0, 0, 360, (1,), cv2.FILLED)
    return cv2.blur(mask, (5, 5))


def _add_alpha(image: np.ndarray, opacity: np.ndarray) -> np.ndarray:
    return np.dstack([image, (255 * opacity).astype(np.uint8)])
