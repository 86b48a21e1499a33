"""Turn training patches into crops as the app might cut them from another frame."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from agecam.core.transforms import PADDING_COLOR, transform_points
from agecam.detection.crop_network import CROP_SCALE, CROP_SIZE
from training.crop_network.data import PATCH_SCALE, PATCH_SIZE

_PATCH_FACE_SIZE = PATCH_SIZE / PATCH_SCALE
_CROP_FACE_SIZE = CROP_SIZE / CROP_SCALE
_CROP_WH = (CROP_SIZE, CROP_SIZE)
_SEPIA_GAINS = np.array([0.65, 0.9, 1.1])
_LUMA_WEIGHTS = np.array([0.114, 0.587, 0.299])
_MAX_ROLL = 1.0  # Radians.


def _draw_silhouette(head_scale: float) -> np.ndarray:
    """Return a float32 mask of a patch's head, neck and shoulders."""
    mask = np.zeros((PATCH_SIZE, PATCH_SIZE), np.float32)
    # Vertical offset and both radii, in face sizes.
    head = (-0.15, 0.72 * head_scale, 0.9 * head_scale)
    for offset, radius_x, radius_y in (head, (0.6, 0.4, 0.5), (1.7, 1.3, 0.95)):
        center = (PATCH_SIZE // 2, round(PATCH_SIZE / 2 + offset * _PATCH_FACE_SIZE))
        axes = (round(radius_x * _PATCH_FACE_SIZE), round(radius_y * _PATCH_FACE_SIZE))
        cv2.ellipse(mask, center, axes, 0, 0, 360, (1,), cv2.FILLED)
    return cv2.blur(mask, (5, 5))


# The tighter ones remove the background that is next to the hair.
_SILHOUETTES = [_draw_silhouette(head_scale) for head_scale in (0.78, 0.88, 1.0, 1.1)]


class CropSource(NamedTuple):
    """What to cut one crop from.

    Attributes:
        patch: uint8 BGR array of shape (PATCH_SIZE, PATCH_SIZE, 3).
        mask_outline: Polygon on which a face mask may be drawn, in patch pixels.
        offset_xy: Center of the crop before jitter, in face sizes from the patch's center.
        roll: Rotation of the patch before jitter, in radians.
    """

    patch: np.ndarray
    mask_outline: np.ndarray
    offset_xy: tuple[float, float] = (0, 0)
    roll: float = 0


class CropAugmenter:
    """Applies random geometry, backgrounds, occlusion, lighting and degradation.

    Args:
        people: Face patches that serve as other people in the scene.
        backgrounds: Patches without a face that serve as backgrounds.
        rng: Source of all randomness.
    """

    def __init__(self, people: np.ndarray, backgrounds: np.ndarray, rng: np.random.Generator):
        self._people = people
        self._backgrounds = backgrounds
        self._rng = rng

    def augment_group(
        self, sources: Sequence[CropSource], is_clear: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Cut crops that share their background, lighting and padding, as if from one camera.

        The contrastive loss then penalizes an embedding that depends on any of the three.

        Args:
            sources: What to cut.
            is_clear: Whether to omit occlusion, degradation and padding. The tracker compares
                every view with clear ones, so each training pair has one.

        Returns:
            uint8 BGR crops of shape (N, 64, 64, 3), and the box of each patch in its crop, of shape
            (N, 4): x and y from the center in face sizes, log size, and roll.
        """
        rng = self._rng
        background = self._sample_background() if rng.random() < 0.55 else None
        samples = [self._compose_crop(source, background, is_clear) for source in sources]
        crops, boxes = zip(*samples, strict=True)
        lit_crops = np.split(self._change_lighting(np.vstack(crops)), len(sources))
        if is_clear:
            return np.array(lit_crops), np.array(boxes)
        group = np.array([self._degrade_crop(crop) for crop in lit_crops])
        # The app pads a crop that crosses an edge of the frame, or every edge of a tight portrait.
        if rng.random() < 0.22:
            side = np.rot90(group, rng.integers(4), (1, 2))
            side[:, : rng.integers(4, int(0.45 * CROP_SIZE))] = PADDING_COLOR
        elif rng.random() < 0.05:
            for quarter_turns in range(4):
                np.rot90(group, quarter_turns, (1, 2))[:, : rng.integers(6, 16)] = PADDING_COLOR
        return group, np.array(boxes)

    def hide_face(self, patch: np.ndarray) -> np.ndarray:
        """Return a patch whose face is covered by its own hair, like the back of a head."""
        center = PATCH_SIZE // 2
        radius = round(0.3 * _PATCH_FACE_SIZE)
        top = round(center - 0.9 * _PATCH_FACE_SIZE)
        hair = cv2.resize(
            patch[top : top + radius, center - radius : center + radius], (center,) * 2
        )
        texture = cv2.copyMakeBorder(hair, *(center // 2,) * 4, cv2.BORDER_REFLECT)
        mask = _SILHOUETTES[0].copy()
        mask[round(center + 0.55 * _PATCH_FACE_SIZE) :] = 0
        mask = cv2.blur(mask, (5, 5))
        return cv2.blendLinear(texture, patch, mask, 1 - mask)

    def _compose_crop(
        self, source: CropSource, background: np.ndarray | None, is_clear: bool
    ) -> tuple[np.ndarray, list[float]]:
        """Return one crop with its occlusions, and its box."""
        rng = self._rng
        matrix, box = self._sample_transform(source.offset_xy, source.roll)
        crop, silhouette = self._warp_patch(source.patch, matrix)
        if not is_clear and rng.random() < 0.18:
            self._draw_mask(crop, transform_points(source.mask_outline, matrix))
        if background is not None:
            if rng.random() < 0.2:
                background = self._add_person(background, min_distance=0.5)
            crop = cv2.blendLinear(crop, background, silhouette, 1 - silhouette)
        if is_clear:
            return crop, box
        if rng.random() < 0.22:
            crop = self._add_person(crop, min_distance=0.75)
        elif rng.random() < 0.2:
            crop = self._add_object(crop)
        return crop, box

    def _sample_transform(
        self, offset_xy: tuple[float, float], roll: float
    ) -> tuple[np.ndarray, list[float]]:
        """Return a jittered, possibly mirrored matrix from patch to crop, and the resulting box."""
        rng = self._rng
        # A proposal is usually accurate, and a track's predicted box sometimes is not.
        jitter = 1.0 if rng.random() < 0.7 else 2.0
        x, y = jitter * rng.normal(0, 0.06, 2)
        log_size = jitter * rng.normal(0, 0.08)
        roll += rng.normal(0, 0.17) if rng.random() < 0.85 else rng.uniform(-_MAX_ROLL, _MAX_ROLL)
        rotation = np.array([[math.cos(roll), -math.sin(roll)], [math.sin(roll), math.cos(roll)]])
        # A symmetric strain approximates a small change of head pose, and keeps size and roll.
        stretch, shear = rng.normal(0, 0.03, 2)
        strain = np.array([[1 + stretch, shear], [shear, 1 - stretch]])
        scale = _CROP_FACE_SIZE / _PATCH_FACE_SIZE * math.exp(log_size)
        linear = scale * rotation @ strain * (1 if rng.random() < 0.5 else -1, 1)
        patch_center = (PATCH_SIZE - 1) / 2 + _PATCH_FACE_SIZE * np.array(offset_xy)
        crop_center = (CROP_SIZE - 1) / 2 + _CROP_FACE_SIZE * np.array([x, y])
        matrix = np.column_stack([linear, crop_center - linear @ patch_center])
        return matrix, [x, y, log_size, roll]

    def _warp_patch(self, patch: np.ndarray, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the crop and a matching silhouette."""
        silhouette = _SILHOUETTES[self._rng.integers(len(_SILHOUETTES))]
        crop = cv2.warpAffine(patch, matrix, _CROP_WH, borderMode=cv2.BORDER_REPLICATE)
        return crop, cv2.warpAffine(silhouette, matrix, _CROP_WH)

    def _sample_background(self) -> np.ndarray:
        rng = self._rng
        if rng.random() < 0.2:
            return np.full((*_CROP_WH, 3), rng.integers(256, size=3), np.uint8)
        patch = self._backgrounds[rng.integers(len(self._backgrounds))]
        size = rng.integers(8, CROP_SIZE)
        corner = np.rot90(patch, rng.integers(4))[:size, :size]
        if rng.random() < 0.5:
            corner = corner[..., rng.permutation(3)]
        return cv2.resize(np.ascontiguousarray(corner), _CROP_WH)

    def _add_person(self, image: np.ndarray, min_distance: float) -> np.ndarray:
        """Paste another person at least `min_distance` face sizes to one side of the center."""
        rng = self._rng
        angle = rng.normal(0, 0.5)
        distance = rng.uniform(min_distance, 1.4)
        offset_xy = (rng.choice((-1, 1)) * distance * math.cos(angle), distance * math.sin(angle))
        matrix, _ = self._sample_transform(offset_xy, roll=0)
        person, mask = self._warp_patch(self._people[rng.integers(len(self._people))], matrix)
        return cv2.blendLinear(person, image, mask, 1 - mask)

    def _add_object(self, crop: np.ndarray) -> np.ndarray:
        """Cover one side of the face with a textured ellipse, like a hand, a hat or a shoulder."""
        rng = self._rng
        angle = rng.uniform(0, math.tau)
        radii = _CROP_FACE_SIZE * rng.uniform((0.2, 0.25), (0.5, 0.9))
        distance = radii[0] + _CROP_FACE_SIZE * rng.uniform(0, 0.3)
        center = CROP_SIZE / 2 + distance * np.array([math.cos(angle), math.sin(angle)])
        mask = np.zeros(_CROP_WH, np.float32)
        ellipse = (center.tolist(), (2 * radii).tolist(), math.degrees(angle))
        cv2.ellipse(mask, ellipse, (1,), cv2.FILLED)
        cv2.blur(mask, (2, 2), dst=mask)
        return cv2.blendLinear(self._sample_background(), crop, mask, 1 - mask)

    def _draw_mask(self, crop: np.ndarray, outline: np.ndarray) -> None:
        """Fill a jittered `outline` with the color of a face mask."""
        rng = self._rng
        color = rng.choice((15, 130, 230)) + rng.normal(0, rng.uniform(0, 35), 3)
        points = (outline + rng.normal(0, 0.7, outline.shape)).round().astype(np.int32)
        cv2.fillPoly(crop, [points], color.clip(0, 255).tolist(), cv2.LINE_AA)

    def _change_lighting(self, image: np.ndarray) -> np.ndarray:
        """Vary exposure, gamma, white balance, saturation and black level."""
        rng = self._rng
        saturation = 0 if rng.random() < 0.2 else rng.uniform(0.7, 1.2)
        gains = np.exp(rng.normal(-0.1, 0.35) + rng.normal(0, 0.07, 3) * saturation)
        if saturation == 0 and rng.random() < 0.5:
            gains *= _SEPIA_GAINS
        mixing = saturation * np.eye(3) + (1 - saturation) * _LUMA_WEIGHTS
        image = cv2.transform(image, gains[:, None] * mixing)
        black_level = rng.uniform(0, 80) if rng.random() < 0.15 else 0
        curve = np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.2))
        return cv2.LUT(image, (black_level + (255 - 1.5 * black_level) * curve).astype(np.uint8))

    def _degrade_crop(self, crop: np.ndarray) -> np.ndarray:
        """Simulate a small face, motion blur, sensor noise and compression."""
        rng = self._rng
        if rng.random() < 0.4:
            size = int(rng.integers(20, CROP_SIZE))
            crop = cv2.resize(crop, (size, size), interpolation=cv2.INTER_AREA)
        if rng.random() < 0.15:
            crop = cv2.blur(crop, (3, 1) if rng.random() < 0.5 else (3, 3))
        if rng.random() < 0.25:
            noise = rng.standard_normal(crop.shape, np.float32) * rng.uniform(2, 12)
            crop = (crop + noise).clip(0, 255).astype(np.uint8)
        if rng.random() < 0.25:
            options = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(30, 90))]
            crop = np.asarray(
                cv2.imdecode(cv2.imencode(".jpg", crop, options)[1], cv2.IMREAD_COLOR)
            )
        return cv2.resize(crop, _CROP_WH)
