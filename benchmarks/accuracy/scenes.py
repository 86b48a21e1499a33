"""Seeded synthetic video with ground truth: people walk, pause, cross, leave and return."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from benchmarks.accuracy.sprites import SPRITE_FACE_SIZE, SPRITE_FACE_XY, SPRITE_FPS, Sprite

WIDTH = 960
HEIGHT = 540
DURATION_SECONDS = 12
# A background exceeds the frame by this many pixels on each side, so the camera can move.
_MARGIN = 240
BACKGROUND_WH = (WIDTH + 2 * _MARGIN, HEIGHT + 2 * _MARGIN)
# Exposure, color and resolution alternate with this period.
_SWITCH_SECONDS = 4
_NOISE_MARGIN = 64
_FACE_SIZE_RANGE = (48, 120)


@dataclass(frozen=True)
class SceneConfig:
    """One type of scene.

    Attributes:
        person_count: People per shot.
        fps: Frame rate.
        max_speed: Walking speed in face sizes per second.
        shake: Amplitude of camera shake, in pixels.
        pan: Amplitude of camera pan, in pixels.
        shot_count: Number of shots, separated by hard cuts.
        exposure: Gain of the whole clip.
        noise: Standard deviation of sensor noise, in gray levels.
        switched_exposure: Additional gain during every second period.
        switches_to_gray: Whether every second period is grayscale.
        switched_scale: Resolution factor during every second period.
        has_replacements: Whether people take turns entering and leaving at the same two spots.
        has_jump_cuts: Whether a cut changes only the people, and keeps background and positions.
    """

    person_count: int = 4
    fps: int = 25
    max_speed: float = 2.0
    shake: float = 0.0
    pan: float = 0.0
    shot_count: int = 1
    exposure: float = 1.0
    noise: float = 2.0
    switched_exposure: float = 1.0
    switches_to_gray: bool = False
    switched_scale: float = 1.0
    has_replacements: bool = False
    has_jump_cuts: bool = False


SCENE_CONFIGS = {
    "calm": SceneConfig(person_count=3, max_speed=1.0),
    "busy": SceneConfig(person_count=7, max_speed=3.0),
    "shaking": SceneConfig(shake=40),
    "panning": SceneConfig(pan=190),
    "cuts": SceneConfig(shot_count=3),
    "dim and noisy": SceneConfig(exposure=0.35, noise=7),
    "5 fps": SceneConfig(fps=5),
    "60 fps": SceneConfig(person_count=3, fps=60),
    "exposure change": SceneConfig(switched_exposure=0.45),
    "color change": SceneConfig(switches_to_gray=True),
    "resolution change": SceneConfig(switched_scale=2 / 3),
    "replacement": SceneConfig(person_count=6, has_replacements=True),
    "jump cuts": SceneConfig(person_count=2, max_speed=0.3, shot_count=5, has_jump_cuts=True),
}


class GroundTruth(NamedTuple):
    """One face in one frame.

    Attributes:
        person_id: Unique across the shots of a clip.
        x: Horizontal center in pixels.
        y: Vertical center in pixels.
        size: Side length in pixels.
        visible_fraction: Fraction of the face that is inside the frame and not occluded.
    """

    person_id: int
    x: float
    y: float
    size: float
    visible_fraction: float


def render_frames(
    config: SceneConfig,
    sprites: Sequence[Sprite],
    backgrounds: Sequence[np.ndarray],
    rng: np.random.Generator,
) -> Iterator[tuple[np.ndarray, list[GroundTruth]]]:
    """Yield each uint8 BGR frame of one clip, with its faces. Pass one background per shot."""
    noise_shape = (HEIGHT + _NOISE_MARGIN, WIDTH + _NOISE_MARGIN, 3)
    noise_field = (config.noise * rng.standard_normal(noise_shape, np.float32)).astype(np.int16)
    times = np.arange(0, DURATION_SECONDS, 1 / config.fps)
    shot_sprite_indices = rng.choice(len(sprites), (config.shot_count, config.person_count), False)
    camera_path = _sample_camera_path(config, times, rng)
    for shot_index, indices in enumerate(np.array_split(np.arange(len(times)), config.shot_count)):
        people = [sprites[index] for index in shot_sprite_indices[shot_index].tolist()]
        if shot_index == 0 or not config.has_jump_cuts:
            background = backgrounds[shot_index]
            paths = _sample_paths(config, times, rng)

        for index in indices.tolist():
            left, top = camera_path[index]
            image = background[_MARGIN + top :, _MARGIN + left :][:HEIGHT, :WIDTH].copy()
            poses = paths[:, index] - (left, top, 0, 0)
            visible_fractions = _draw_people(image, people, poses, times[index])
            noise_left, noise_top = rng.integers(_NOISE_MARGIN, size=2)
            noise = noise_field[noise_top:, noise_left:][:HEIGHT, :WIDTH]
            is_switched = times[index] // _SWITCH_SECONDS % 2 == 1
            image = _simulate_sensor(image, noise, config, is_switched)

            geometries = (poses[:, :3] * len(image) / HEIGHT).tolist()
            first_id = shot_index * config.person_count
            faces = [
                GroundTruth(first_id + person, x, y, size, visible_fractions[person])
                for person, (x, y, size) in enumerate(geometries)
            ]
            yield image, faces


def _sample_face_size(rng: np.random.Generator) -> float:
    min_size, max_size = _FACE_SIZE_RANGE
    return float(min_size * (max_size / min_size) ** rng.random())


def _sample_paths(config: SceneConfig, times: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return an array of shape (person count, time count, 4). See `_sample_walking_path`."""
    if config.has_replacements:
        return _sample_replacement_paths(config, times, rng)
    return np.array([_sample_walking_path(config, times, rng) for _ in range(config.person_count)])


def _sample_walking_path(
    config: SceneConfig, times: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return x, y, face size and roll in degrees for each time. Some waypoints are off screen."""
    base_size = _sample_face_size(rng)
    base_y = rng.uniform(0.25, 0.55) * HEIGHT
    waypoints = [(rng.uniform(-0.1, 1.1) * WIDTH, base_y, base_size)]
    waypoint_times = [0.0]
    while waypoint_times[-1] < times[-1]:
        target_x = rng.uniform(-0.2, 1.2) * WIDTH
        speed = base_size * config.max_speed * rng.uniform(0.5, 1)
        arrival_time = waypoint_times[-1] + abs(target_x - waypoints[-1][0]) / speed + 0.5
        waypoint = (target_x, base_y + rng.normal(0, 20), base_size * rng.uniform(0.88, 1.15))
        waypoints += [waypoint, waypoint]
        waypoint_times += [arrival_time, arrival_time + rng.uniform(0, 2)]
    x, y, size = (np.interp(times, waypoint_times, values) for values in np.transpose(waypoints))
    step_bounce = 0.05 * base_size * np.sin(2.5 * x / base_size)
    roll = 8 * np.sin(times * rng.uniform(0.5, 1.5) + rng.uniform(0, 6))
    return np.column_stack([x, y + step_bounce, size, roll])


def _sample_replacement_paths(
    config: SceneConfig, times: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return paths on which each person enters where the previous one has just left."""
    turn_count = config.person_count // 2
    turn_seconds = DURATION_SECONDS / turn_count
    paths = []
    for edge_x, direction in ((0, 1), (WIDTH, -1)):
        size = _sample_face_size(rng)
        y = rng.uniform(0.25, 0.55) * HEIGHT
        for turn in range(turn_count):
            start = turn * turn_seconds + rng.uniform(0, 0.5)
            end = (turn + 1) * turn_seconds
            # Distance from the edge in face sizes: walk in, stand, and walk out.
            depth = np.interp(times, (start, start + 1.3, end - 1.3, end), (-1.6, 1.5, 1.5, -1.6))
            x = edge_x + direction * size * depth
            paths.append(np.column_stack(np.broadcast_arrays(x, y, size, rng.normal(0, 4))))
    return np.array(paths)


def _sample_camera_path(
    config: SceneConfig, times: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return the camera's integer offset (x, y) for each time."""
    phases = times[:, None, None] * rng.uniform(4, 16, (2, 3)) + rng.uniform(0, 6, (2, 3))
    shake = 1.5 * config.shake * np.sin(phases).mean(axis=2)
    pan = config.pan * np.sin(0.9 * times + rng.uniform(0, 6))[:, None] * (1, 0.15)
    return np.asarray(shake + pan, int)


def _draw_people(
    image: np.ndarray, people: Sequence[Sprite], poses: np.ndarray, timestamp: float
) -> list[float]:
    """Composite the people from smallest to largest, and return each face's visible fraction."""
    person_map = np.full((HEIGHT, WIDTH), -1, np.int8)
    for person in np.argsort(poses[:, 2]):
        x, y, size, roll = poses[person].tolist()
        left = max(int(x - 2 * size), 0)
        top = max(int(y - 1.5 * size), 0)
        area = np.s_[top : max(int(y + 4 * size), 0), left : max(int(x + 2 * size), 0)]
        if image[area].size == 0:
            continue
        sprite = people[person]
        frame = sprite[int(SPRITE_FPS * timestamp) % len(sprite)]
        rotation = cv2.getRotationMatrix2D(SPRITE_FACE_XY, roll, size / SPRITE_FACE_SIZE)
        matrix = np.array(rotation, float)
        matrix[:, 2] += np.subtract((x - left, y - top), SPRITE_FACE_XY)
        warped = cv2.warpAffine(frame, matrix, image[area].shape[1::-1])
        alpha = warped[..., 3].astype(np.float32) / 255
        foreground = cv2.cvtColor(warped, cv2.COLOR_BGRA2BGR)
        image[area] = cv2.blendLinear(foreground, image[area], alpha, 1 - alpha)
        person_map[area][alpha > 0.5] = person

    visible_fractions = []
    for person, (x, y, size, _) in enumerate(poses.tolist()):
        radius = 0.4 * size
        rows = slice(max(round(y - radius), 0), max(round(y + radius), 0))
        columns = slice(max(round(x - radius), 0), max(round(x + radius), 0))
        visible_area = int(np.count_nonzero(person_map[rows, columns] == person))
        visible_fractions.append(min(visible_area / (2 * radius) ** 2, 1))
    return visible_fractions


def _simulate_sensor(
    image: np.ndarray, noise: np.ndarray, config: SceneConfig, is_switched: bool
) -> np.ndarray:
    gain = config.exposure * (config.switched_exposure if is_switched else 1)
    image = cv2.addWeighted(image, gain, noise, 1, 0, dtype=cv2.CV_8U)
    if is_switched and config.switches_to_gray:
        image = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
    if is_switched and config.switched_scale != 1:
        image = cv2.resize(image, None, fx=config.switched_scale, fy=config.switched_scale)
    return image
