"""Combine blur and overlay into the image that an output shows."""

from dataclasses import dataclass, field

import numpy as np

from agecam.annotators.blur import apply_blur
from agecam.annotators.blur_selection import BlurSelection
from agecam.annotators.overlay import OverlayAnnotator, OverlayStyle
from agecam.core.types import Frame, Result


@dataclass(frozen=True)
class RenderOptions:
    """How an output differs from its source.

    Attributes:
        overlay: The style of the boxes and labels, or None for no overlay.
        blur: Whether to blur faces.
        blur_selection: The user's exceptions to the blur of a video.
    """

    overlay: OverlayStyle | None = None
    blur: bool = False
    blur_selection: BlurSelection = field(default_factory=BlurSelection)


class FrameRenderer:
    """Renders consecutive frames for one output. Call it from one thread at a time."""

    def __init__(self, options: RenderOptions) -> None:
        """Create a renderer. `options.blur_selection` is applied earlier, by a `BlurPlanner`."""
        self._blur = options.blur
        self._annotator = OverlayAnnotator(options.overlay) if options.overlay else None

    def render(self, frame: Frame, result: Result) -> np.ndarray:
        """Return the frame as uint8 BGR, blurred at `result.blur_regions` and with its overlay.

        The frame is not modified. If there is nothing to draw, its own array is returned.
        """
        image = apply_blur(frame.pixels, result.blur_regions) if self._blur else frame.pixels
        if self._annotator:
            if not self._blur:
                image = image.copy()
            self._annotator.draw(image, result)
        return image
