"""The text of a face's label, in variants of increasing length, and its rendering as a pill.

The font is the one bundled with Pillow. Qt's fonts require an application object, which a library
must not create inside another program.
"""

import functools
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

from agecam.annotators.colors import DARK_COLOR, GENDER_COLORS
from agecam.annotators.sprite import SUPERSAMPLING, Sprite
from agecam.core.types import Gender, Label

_GENDER_INITIALS: dict[Gender, str] = {"female": "F", "male": "M", "uncertain": "?"}
_PROVISIONAL_PREFIX = "~"

# Dimensions, as multiples of the font size.
_PILL_HEIGHT = 1.55
_PILL_PADDING = 0.42
_PILL_RADIUS = 0.45
_BOLD_STROKE_WIDTH = 0.025
_BASELINE = 1.02
_METER_TOP = 1.27
_METER_HEIGHT = 0.13

# The confidence meter is quantized, so that a label is rendered again only when it visibly changes.
_METER_STEP_COUNT = 10
_METER_TRACK_ALPHA = 60


class LabelText(NamedTuple):
    """One variant of a label: a bold part and then a regular part, at a font size in pixels."""

    bold: str
    regular: str
    font_size: int


class LabelAppearance(NamedTuple):
    """Everything that determines the pixels of a label.

    Attributes:
        text: The variant to show.
        color: The gender's color, as "#rrggbb".
        confidence: Filled fraction of the confidence meter, from 0 to 1.
        is_provisional: Whether the pill is hollow, because a slower model has yet to answer.
    """

    text: LabelText
    color: str
    confidence: float
    is_provisional: bool


def format_label(label: Label) -> str:
    """Return the gender and the age, as in "Female, 28"."""
    return f"{label.gender.capitalize()}, {label.age}"


def format_age_range(label: Label) -> str:
    """Return the bounds of the age interval, joined by an en dash."""
    return f"{label.age_low}\u2013{label.age_high}"


def build_label_variants(
    label: Label, font_size: int, min_font_size: int, *, show_age_range: bool, is_provisional: bool
) -> list[LabelText]:
    """Return the variants of a label, from the narrowest to the widest.

    The narrowest shows only the age; its color still indicates the gender.
    """
    prefix = _PROVISIONAL_PREFIX if is_provisional else ""
    abbreviated = f"{prefix}{_GENDER_INITIALS[label.gender]} {label.age}"
    full = f"{prefix}{format_label(label)}"
    variants = [
        LabelText(f"{prefix}{label.age}", "", max(font_size // 2, min_font_size)),
        LabelText(abbreviated, "", max(round(0.7 * font_size), min_font_size)),
        LabelText(abbreviated, "", font_size),
        LabelText(full, "", font_size),
    ]
    if show_age_range:
        # A hyphen, because the font has no en dash.
        variants.append(LabelText(full, f" ({label.age_low}-{label.age_high})", font_size))
    return variants


def build_appearance(label: Label, text: LabelText, is_provisional: bool) -> LabelAppearance:
    """Return the appearance of a variant. The meter is empty at `p_female` 0.5, full at 0 and 1."""
    confidence = abs(2 * label.p_female - 1)
    quantized_confidence = round(confidence * _METER_STEP_COUNT) / _METER_STEP_COUNT
    return LabelAppearance(text, GENDER_COLORS[label.gender], quantized_confidence, is_provisional)


@functools.lru_cache(maxsize=8192)
def measure_label(text: LabelText) -> tuple[int, int]:
    """Return the width and height of the pill for `text`, in pixels."""
    text_width = _load_font(text.font_size).getlength(text.bold + text.regular)
    width = round(text_width + 2 * _PILL_PADDING * text.font_size)
    return width, round(_PILL_HEIGHT * text.font_size)


def render_label(appearance: LabelAppearance) -> Sprite:
    """Render a pill with its text and, below the text, the gender confidence meter."""
    text = appearance.text
    if appearance.is_provisional:
        foreground, background = appearance.color, DARK_COLOR
    else:
        foreground, background = DARK_COLOR, appearance.color
    image = _render_pill(text, foreground, background, appearance.confidence)

    # Text is drawn at the final resolution, where the font's hinting keeps it sharp.
    drawing = ImageDraw.Draw(image)
    font = _load_font(text.font_size)
    left = _PILL_PADDING * text.font_size
    baseline = round(_BASELINE * text.font_size)
    stroke_width = _BOLD_STROKE_WIDTH * text.font_size
    drawing.text((left, baseline), text.bold, foreground, font, "ls", stroke_width=stroke_width)
    drawing.text((left + font.getlength(text.bold), baseline), text.regular, foreground, font, "ls")
    return Sprite.from_image(image)


def _render_pill(
    text: LabelText, foreground: str, background: str, confidence: float
) -> Image.Image:
    """Render the shapes of a label as an RGBA image."""
    width, height = (side * SUPERSAMPLING for side in measure_label(text))
    unit = text.font_size * SUPERSAMPLING
    image = Image.new("RGBA", (width, height))
    drawing = ImageDraw.Draw(image)
    # The border separates a label from one that it touches.
    border_width = max(text.font_size // 24, 1) * SUPERSAMPLING
    bounds = (0, 0, width - 1, height - 1)
    drawing.rounded_rectangle(bounds, _PILL_RADIUS * unit, background, foreground, border_width)

    meter = Image.new("RGBA", image.size)
    drawing = ImageDraw.Draw(meter)
    left = _PILL_PADDING * unit
    top = round(_METER_TOP * text.font_size - 0.5) * SUPERSAMPLING
    thickness = max(round(_METER_HEIGHT * text.font_size), 1) * SUPERSAMPLING
    track_color = f"{foreground}{_METER_TRACK_ALPHA:02x}"
    for fraction, color in ((1.0, track_color), (confidence, foreground)):
        if fraction:
            right = left + fraction * (width - 2 * left)
            drawing.rounded_rectangle((left, top, right, top + thickness - 1), thickness / 2, color)
    return Image.alpha_composite(image, meter).reduce(SUPERSAMPLING)


@functools.lru_cache(maxsize=64)
def _load_font(font_size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(font_size)
