"""Draw the boxes and labels of a result, for the window, saved media and the Python API."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from agecam.annotators import label_text
from agecam.annotators.boxes import BoxStyle, draw_box, draw_points
from agecam.annotators.colors import DARK_COLOR, GENDER_COLORS, WHITE_COLOR
from agecam.annotators.label_layout import LabelLayout, LabelRequest, Rect
from agecam.annotators.label_text import LabelAppearance
from agecam.annotators.sprite import Sprite
from agecam.core.types import Face, Result

_FONT_SIZE_PER_FACE_SIZE = 0.18
# Bounds of the font size, as fractions of the shorter side of the image.
_MIN_FONT_FRACTION = 1 / 60
_MAX_FONT_FRACTION = 1 / 24
# Lower bounds of the font size in device-independent pixels: with free space, and in a crowd.
_MIN_FONT_SIZE = 13
_MIN_CROWD_FONT_SIZE = 10
_FONT_SIZE_HYSTERESIS = 0.2  # Relative change of the target size at which the text is resized.
_LINE_WIDTH_PER_FONT_SIZE = 1 / 8
_MAX_LINE_WIDTH_PER_BOX_WIDTH = 1 / 16
_HAIR_HEIGHT = 0.35  # How far typical hair extends above a box, in face sizes.
_MAX_FRAME_GAP_SECONDS = 1.0  # After a longer gap, or a step backward, the layout starts again.


@dataclass(frozen=True)
class OverlayStyle:
    """The user's choices for the overlay.

    Attributes:
        box_style: "rounded" for closed boxes, or "corners" for their corners alone.
        show_age_range: Whether labels include the age interval where there is space for it.
        show_landmarks: Whether to draw the landmarks of the faces that have them.
    """

    box_style: BoxStyle = "rounded"
    show_age_range: bool = True
    show_landmarks: bool = False


@dataclass(frozen=True)
class _Viewport:
    """The mapping from frame coordinates to the image that is drawn on."""

    size_wh: tuple[int, int]
    frame_size_wh: tuple[int, int]
    is_mirrored: bool
    pixel_ratio: float

    @property
    def scale(self) -> float:
        return self.size_wh[0] / self.frame_size_wh[0]

    def map_points(self, points: np.ndarray) -> np.ndarray:
        """Map frame points with shape (count, 2) to the image."""
        mapped: np.ndarray = points * np.divide(self.size_wh, self.frame_size_wh)
        if self.is_mirrored:
            mapped[:, 0] = self.size_wh[0] - mapped[:, 0]
        return mapped

    def map_box(self, x: int, y: int, width: int, height: int) -> Rect:
        """Map a rectangle in the frame to whole pixels of the image."""
        corners = self.map_points(np.array([(x, y), (x + width, y + height)]))
        return Rect(*(round(value) for value in np.sort(corners, axis=0).ravel().tolist()))


class OverlayAnnotator:
    """Draws boxes and labels, and remembers the previous frame so that labels stay in position.

    Hold one instance for each view or output, and call it from one thread at a time.

    Attributes:
        style: May be replaced between frames.
    """

    def __init__(self, style: OverlayStyle | None = None) -> None:
        """Create an annotator with `style`, or with the default style."""
        self.style = style or OverlayStyle()
        self._layout = LabelLayout((0, 0))
        self._layout_key: tuple[str, _Viewport, OverlayStyle] | None = None
        self._previous_time: float | None = None
        self._font_sizes: dict[int, int] = {}
        self._label_sprites: dict[LabelAppearance, Sprite] = {}

    def draw(
        self,
        image: np.ndarray,
        result: Result,
        *,
        selected_track_id: int | None = None,
        provisional_faces: Sequence[Face] = (),
        mirrored: bool = False,
        pixel_ratio: float = 1.0,
    ) -> None:
        """Draw the overlay in place.

        Args:
            image: The frame at any scale, as contiguous uint8 BGR or BGRA.
            result: The faces of that frame.
            selected_track_id: The track whose box is emphasized.
            provisional_faces: Temporary labels for boxes in `result.unlabelled`.
            mirrored: Whether `image` is flipped horizontally relative to the frame.
            pixel_ratio: Physical pixels per device-independent pixel of the screen.
        """
        viewport = _Viewport(
            (image.shape[1], image.shape[0]), result.size_wh, mirrored, pixel_ratio
        )
        self._reset_on_discontinuity(result, viewport)

        labeled_ids = {face.track for face in result.faces}
        faces = [
            *result.faces,
            *(face for face in provisional_faces if face.track not in labeled_ids),
        ]
        provisional_ids = {face.track for face in faces} - labeled_ids
        self._font_sizes = {face.track: self._choose_font_size(face, viewport) for face in faces}

        unlabeled_rects = [
            viewport.map_box(*box.to_xywh(*result.size_wh))
            for box in result.unlabelled
            if not any(box.overlaps(face.box) for face in provisional_faces)
        ]
        line_width = max(round(pixel_ratio), 1)
        for rect in unlabeled_rects:
            draw_box(image, rect, self.style.box_style, WHITE_COLOR, DARK_COLOR, line_width)

        rects = [viewport.map_box(face.x, face.y, face.width, face.height) for face in faces]
        for face, rect in zip(faces, rects, strict=True):
            self._draw_face(image, face, rect, viewport, face.track == selected_track_id)

        variants = {
            face.track: label_text.build_label_variants(
                face,
                self._font_sizes[face.track],
                round(_MIN_CROWD_FONT_SIZE * pixel_ratio),
                show_age_range=self.style.show_age_range,
                is_provisional=face.track in provisional_ids,
            )
            for face in faces
        }
        requests = [
            LabelRequest(
                face.track,
                rect,
                [label_text.measure_label(text) for text in variants[face.track]],
                round(_HAIR_HEIGHT * face.box.size * viewport.scale),
            )
            for face, rect in zip(faces, rects, strict=True)
        ]
        placements = self._layout.compute_placements(requests, result.time or 0.0, unlabeled_rects)

        labels = []
        for face in faces:
            if placement := placements[face.track]:
                text = variants[face.track][placement.variant_index]
                appearance = label_text.build_appearance(face, text, face.track in provisional_ids)
                labels.append((appearance, placement.rect))
        self._draw_labels(image, labels)

    def _reset_on_discontinuity(self, result: Result, viewport: _Viewport) -> None:
        """Discard the layout unless `result` directly follows the previous one in the same view."""
        layout_key = (result.source, viewport, self.style)
        is_consecutive = (
            self._previous_time is not None
            and result.time is not None
            and 0 <= result.time - self._previous_time <= _MAX_FRAME_GAP_SECONDS
        )
        if not is_consecutive or layout_key != self._layout_key:
            self._layout = LabelLayout(viewport.size_wh)
            self._font_sizes = {}
        self._layout_key = layout_key
        self._previous_time = result.time

    def _choose_font_size(self, face: Face, viewport: _Viewport) -> int:
        shorter_side = min(viewport.size_wh)
        # `face.box`, because `face.width` is clipped at the edge of the frame.
        proportional_size = _FONT_SIZE_PER_FACE_SIZE * face.box.size * viewport.scale
        target_size = max(
            min(proportional_size, _MAX_FONT_FRACTION * shorter_side),
            _MIN_FONT_FRACTION * shorter_side,
            _MIN_FONT_SIZE * viewport.pixel_ratio,
        )
        current_size = self._font_sizes.get(face.track, 0)
        if abs(target_size - current_size) < _FONT_SIZE_HYSTERESIS * current_size:
            return current_size
        return round(target_size)

    def _draw_face(
        self, image: np.ndarray, face: Face, rect: Rect, viewport: _Viewport, is_selected: bool
    ) -> None:
        """Draw the box of a face and, if they are enabled, its landmarks."""
        color = GENDER_COLORS[face.gender]
        target_width = min(
            _LINE_WIDTH_PER_FONT_SIZE * self._font_sizes[face.track],
            _MAX_LINE_WIDTH_PER_BOX_WIDTH * rect.width,
        )
        line_width = max(round(target_width), 1)
        if is_selected:
            draw_box(image, rect, self.style.box_style, color, WHITE_COLOR, 2 * line_width)
        else:
            draw_box(image, rect, self.style.box_style, color, DARK_COLOR, line_width)
        if self.style.show_landmarks and face.landmarks is not None:
            radius = max(rect.width / 100, 0.75)
            draw_points(image, viewport.map_points(face.landmarks), radius, color)

    def _draw_labels(self, image: np.ndarray, labels: list[tuple[LabelAppearance, Rect]]) -> None:
        """Draw labels, reusing the previous frame's sprites because rendering text is slow."""
        sprites: dict[LabelAppearance, Sprite] = {}
        for appearance, rect in labels:
            sprite = sprites.get(appearance) or self._label_sprites.get(appearance)
            sprites[appearance] = sprite or label_text.render_label(appearance)
            sprites[appearance].draw(image, rect.left, rect.top)
        self._label_sprites = sprites
