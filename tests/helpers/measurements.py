"""Measurements on output images and videos."""

import av
import cv2

PATCH_RADIUS = 20


def measure_detail(image, x, y):
    """Return the standard deviation of the Laplacian around (x, y). Blur makes it near 0."""
    patch = image[y - PATCH_RADIUS : y + PATCH_RADIUS, max(x - PATCH_RADIUS, 0) : x + PATCH_RADIUS]
    return cv2.Laplacian(cv2.cvtColor(patch, cv2.COLOR_BGR2GRAY), cv2.CV_32F).std()


def read_timestamps(path):
    """Return the time of each video frame, in seconds."""
    with av.open(path) as container:
        return [frame.time for frame in container.decode(video=0)]
