"""Antialiased face boxes and landmark points."""

import functools
from typing import Literal

import cv2
import numpy as np
from PIL import Image, ImageColor, ImageDraw

from agecam.annotators.label_layout import Rect
from agecam.annotators.sprite import SUPERSAMPLING, Sprite

type BoxStyle = Literal["rounded", "corners"]

_CORNER_FRACTION = 0.22  # Length of a corner's arms, relative to the shorter side of the box.
_OUTLINE_FRACTION = 0.3  # Width of the contrast outline, relative to the line width.
_OUTLINE_ALPHA = 150
_RADIUS_IN_LINE_WIDTHS = 4
_SUBPIXEL_BITS = 4  # OpenCV takes fixed-point coordinates.


def draw_box(
    image: np.ndarray, box: Rect, style: BoxStyle, color: str, outline_color: str, line_width: int
) -> None:
    """Draw a box in place, just inside `box`, with an outline that separates it from the scene.

    Only the corners are rendered, and cached. The straight edges repeat one row or column of
    them, so the cost grows with the perimeter of the box and not with its area.

    Args:
        image: uint8 BGR or BGRA.
        box: Position in pixels of `image`.
        style: "rounded" for a closed box, or "corners" for its corners alone.
        color: Line color, as "#rrggbb".
        outline_color: Outline color, as "#rrggbb".
        line_width: Width in pixels, without the outline.
    """
    outline_width = max(round(_OUTLINE_FRACTION * line_width), 1)
    outer = box.expand_by(outline_width)
    stroke_width = line_width + 2 * outline_width
    shorter_side = min(outer.width, outer.height)
    corner_size = max(round(_CORNER_FRACTION * shorter_side), stroke_width + 1)
    radius = min(_RADIUS_IN_LINE_WIDTHS * line_width + outline_width, corner_size - 1)
    if style == "rounded":
        corner_size = max(radius, stroke_width) + 1
    corner_size = min(corner_size, shorter_side // 2)
    template = _render_template(
        corner_size, radius, line_width, outline_width, color, outline_color
    )

    start = slice(None, corner_size)
    end = slice(-corner_size, None)
    for rows, top in ((start, outer.top), (end, outer.bottom - corner_size)):
        for columns, left in ((start, outer.left), (end, outer.right - corner_size)):
            template.crop(rows, columns).draw(image, left, top)
    if style == "rounded":
        _draw_edges(image, outer, template, corner_size, stroke_width)


def draw_points(image: np.ndarray, points: np.ndarray, radius: float, color: str) -> None:
    """Draw a dot in place at each of `points`, which has shape (count, 2), in pixels."""
    red, green, blue = ImageColor.getrgb(color)[:3]
    scale = 2**_SUBPIXEL_BITS
    for center in np.rint((points - 0.5) * scale).astype(int).tolist():
        cv2.circle(
            image,
            center,
            round(radius * scale),
            (blue, green, red, 255),
            cv2.FILLED,
            cv2.LINE_AA,
            _SUBPIXEL_BITS,
        )


def _draw_edges(
    image: np.ndarray, outer: Rect, template: Sprite, corner_size: int, stroke_width: int
) -> None:
    """Join the corners by repeating the middle row and column of `template`."""
    middle = slice(corner_size, corner_size + 1)
    start = slice(None, stroke_width)
    end = slice(-stroke_width, None)
    for rows, top in ((start, outer.top), (end, outer.bottom - stroke_width)):
        edge = template.crop(rows, middle).repeat(outer.width - 2 * corner_size, axis=1)
        edge.draw(image, outer.left + corner_size, top)
    for columns, left in ((start, outer.left), (end, outer.right - stroke_width)):
        edge = template.crop(middle, columns).repeat(outer.height - 2 * corner_size, axis=0)
        edge.draw(image, left, outer.top + corner_size)


@functools.lru_cache(maxsize=256)
def _render_template(
    corner_size: int, radius: int, line_width: int, outline_width: int, color: str, outline: str
) -> Sprite:
    """Render the smallest box that has four whole corners and one pixel of each edge."""
    size = (2 * corner_size + 1) * SUPERSAMPLING
    image = Image.new("RGBA", (size, size))
    drawing = ImageDraw.Draw(image)
    outline_rgba = (*ImageColor.getrgb(outline)[:3], _OUTLINE_ALPHA)
    strokes = (
        (0, line_width + 2 * outline_width, outline_rgba),
        (outline_width, line_width, color),
    )
    for inset, width, stroke_color in strokes:
        near = inset * SUPERSAMPLING
        far = max(size - 1 - near, near)
        drawing.rounded_rectangle(
            (near, near, far, far),
            max(radius - inset, 0) * SUPERSAMPLING,
            outline=stroke_color,
            width=width * SUPERSAMPLING,
        )
    return Sprite.from_image(image.reduce(SUPERSAMPLING))
