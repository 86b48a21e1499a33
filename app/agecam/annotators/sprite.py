"""Small pre-rendered images with transparency, and their alpha compositing onto a frame."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from PIL import Image

# Pillow's shapes have no antialiasing, so they are drawn this much larger and then downscaled.
SUPERSAMPLING = 4


@dataclass(frozen=True, slots=True)
class Sprite:
    """An image prepared for compositing as `background * transparency / 255 + color`.

    Attributes:
        color: Premultiplied BGRA, uint8, shape (height, width, 4).
        transparency: 255 minus alpha in every channel, with the shape and dtype of `color`.
    """

    color: np.ndarray
    transparency: np.ndarray

    @classmethod
    def from_image(cls, image: Image.Image) -> Self:
        """Convert an RGBA image."""
        color = cv2.cvtColor(np.asarray(image.convert("RGBa")), cv2.COLOR_RGBA2BGRA)
        return cls(color, np.repeat(255 - color[..., 3:], 4, axis=2))

    def crop(self, rows: slice, columns: slice) -> Self:
        """Return a view of part of the sprite."""
        return type(self)(self.color[rows, columns], self.transparency[rows, columns])

    def repeat(self, count: int, axis: int) -> Self:
        """Return the sprite with each row (`axis` 0) or column (`axis` 1) repeated."""
        return type(self)(self.color.repeat(count, axis), self.transparency.repeat(count, axis))

    def draw(self, image: np.ndarray, left: int, top: int) -> None:
        """Composite the sprite in place onto a BGR or BGRA image, clipped to its bounds."""
        height, width = self.color.shape[:2]
        target = image[max(top, 0) : max(top + height, 0), max(left, 0) : max(left + width, 0)]
        if not target.size:
            return
        first_row = max(-top, 0)
        first_column = max(-left, 0)
        visible = np.s_[
            first_row : first_row + target.shape[0],
            first_column : first_column + target.shape[1],
            : target.shape[2],
        ]
        background = cv2.multiply(target, self.transparency[visible], scale=1 / 255)
        target[:] = cv2.add(background, self.color[visible])
