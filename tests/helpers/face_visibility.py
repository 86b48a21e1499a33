"""Determine which faces of `make_two_face_frame` an output image leaves unblurred."""

from tests.helpers.measurements import measure_detail
from tests.helpers.scenes import make_two_face_frame

FACE_CENTERS = {"left": (170, 130), "right": (460, 140)}
# Blur leaves only codec noise, while an unblurred face keeps most of its detail when compressed.
MAX_BLURRED_DETAIL_RATIO = 1 / 3


def find_visible_faces(image):
    """Return the keys of `FACE_CENTERS` whose face is not blurred in the BGR `image`."""
    original = make_two_face_frame()
    return [
        side
        for side, center in FACE_CENTERS.items()
        if measure_detail(image, *center)
        > MAX_BLURRED_DETAIL_RATIO * measure_detail(original, *center)
    ]
