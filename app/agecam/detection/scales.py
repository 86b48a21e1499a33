"""The resolution of a search, by image size."""

import numpy as np

# Search size by the image's long side. Values in between are interpolated. YuNet proposes faces
# from about 12 px, which is 17 px in an image of 1024 px, and 33 px in one of 4000 px.
_STILL_SEARCH_SIZES = {1500: 704, 4000: 1440}
# Minimum face size in pixels by the frame's shorter side. Values in between are interpolated.
_VIDEO_FACE_SIZES = {264: 26, 440: 40, 720: 42, 1080: 44, 2160: 72, 4320: 120}


def get_still_search_size(long_side: float) -> float:
    """Return the long side, in pixels, to which a still image is scaled for the search."""
    search_size = np.interp(
        long_side, list(_STILL_SEARCH_SIZES), list(_STILL_SEARCH_SIZES.values())
    )
    return min(float(search_size), long_side)


def get_min_video_face_size(size_wh: tuple[int, int]) -> float:
    """Return the size in pixels for video frames of this width and height."""
    short_sides = list(_VIDEO_FACE_SIZES)
    face_sizes = list(_VIDEO_FACE_SIZES.values())
    return float(np.interp(min(size_wh), short_sides, face_sizes))
