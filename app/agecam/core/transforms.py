"""Resizing, cropping and point transforms. Training cuts its crops with these same functions."""

from collections.abc import Sequence

import cv2
import numpy as np

from agecam.core.geometry import FaceBox

# Fill color for the part of a model's crop that lies outside the image.
PADDING_COLOR = (128, 128, 128)

# Side length, in face sizes, of a crop that shows the face alone.
FACE_CROP_SCALE = 1.15

# Above this downscaling ratio, a single bilinear resize aliases visibly.
_MAX_BILINEAR_RATIO = 3.2
# For a wide image and up to this ratio, OpenCV's fast path for halving is the cheaper first pass.
_MAX_HALVING_RATIO = 5
_MIN_HALVING_WIDTH = 960

# One image for all boxes, or one image per box.
Images = np.ndarray | Sequence[np.ndarray]


def broadcast_images(images: Images, box_count: int) -> Sequence[np.ndarray]:
    """Return one image per box, repeating a single image without copying it."""
    return [images] * box_count if isinstance(images, np.ndarray) else images


def downscale_image(image: np.ndarray, size_wh: tuple[int, int]) -> np.ndarray:
    """Resize with at most two bilinear passes, which approximates area averaging at lower cost."""
    width, height = size_wh
    image_height, image_width = image.shape[:2]
    if image_width > _MAX_BILINEAR_RATIO * width:
        first_wh = (2 * width, 2 * height)
        is_even = image_width % 2 == image_height % 2 == 0
        if is_even and _MIN_HALVING_WIDTH <= image_width < _MAX_HALVING_RATIO * width:
            first_wh = (image_width // 2, image_height // 2)
        image = cv2.resize(image, first_wh, interpolation=cv2.INTER_LINEAR)
    return cv2.resize(image, size_wh, interpolation=cv2.INTER_LINEAR)


def to_grayscale(image: np.ndarray) -> np.ndarray:
    """Convert a BGR image to shape (height, width). A grayscale image is returned as it is."""
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)


def warp_crop(
    image: np.ndarray,
    box: FaceBox,
    crop_size: int,
    crop_scale: float,
    border_mode: int = cv2.BORDER_REPLICATE,
    max_samples: int = 2,
) -> np.ndarray:
    """Cut an upright square crop around a box.

    Args:
        image: uint8 array, BGR or grayscale.
        box: Center, size and roll of the face.
        crop_size: Side length of the output, in pixels.
        crop_scale: Side length of the area to cover, in face sizes.
        border_mode: OpenCV border mode for the area outside the image.
        max_samples: Maximum supersampling factor per axis, which reduces aliasing on large faces.

    Returns:
        uint8 array of `crop_size` x `crop_size` pixels, with the channels of `image`.
    """
    downscale_ratio = box.size * crop_scale / crop_size
    sample_count = min(max_samples, int(downscale_ratio + 0.6)) or 1
    sampled_size = crop_size * sample_count
    matrix = box.get_crop_to_image_matrix(sampled_size, crop_scale)
    # OpenCV's origin is the center of the first pixel, and FaceBox's is that pixel's corner.
    matrix[:, 2] += (matrix[:, 0] + matrix[:, 1] - 1) / 2
    crop = cv2.warpAffine(
        image,
        matrix,
        (sampled_size, sampled_size),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=border_mode,
        borderValue=PADDING_COLOR,
    )
    if sample_count == 1:
        return crop
    return cv2.resize(crop, (crop_size, crop_size), interpolation=cv2.INTER_AREA)


def crop_face(image: np.ndarray, box: FaceBox, crop_size: int, crop_scale: float) -> np.ndarray:
    """Cut the `crops` input of an age and gender model. See `warp_crop` for the arguments."""
    return warp_crop(image, box, crop_size, crop_scale, cv2.BORDER_CONSTANT, max_samples=4)


def crop_head(image: np.ndarray, box: FaceBox, crop_size: int, crop_scale: float) -> np.ndarray:
    """Cut the `heads` input of a model, reducing `crop_scale` if the image is too tight for it."""
    image_scale = max(image.shape[:2]) / box.size
    return crop_face(image, box, crop_size, max(min(crop_scale, image_scale), FACE_CROP_SCALE))


def transform_points(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Apply a 2x3 affine matrix to points of shape (N, 2), and return them as float32."""
    return np.asarray(points @ matrix[:, :2].T + matrix[:, 2], np.float32)


def project_points_to_crop(
    points: np.ndarray, box: FaceBox, crop_size: int, crop_scale: float
) -> np.ndarray:
    """Convert points of shape (N, 2) from image coordinates to those of a crop around `box`."""
    crop_to_image = box.get_crop_to_image_matrix(crop_size, crop_scale)
    return transform_points(points, cv2.invertAffineTransform(crop_to_image))
