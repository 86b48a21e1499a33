"""Convert FFmpeg's frames to upright 8-bit images with square pixels, on demand."""

import functools
import threading

import av
import cv2
import numpy as np
from av.video.reformatter import ColorTrc, VideoReformatter

_CHROMA_LAYOUTS = ("411", "420", "422", "440", "444")
# Bit depth of each pixel format whose first plane is luma alone.
_LUMA_BIT_DEPTHS = {
    "nv12": 8,
    "gray": 8,
    **{f"yuv{layout}p": 8 for layout in _CHROMA_LAYOUTS},
    **{f"yuvj{layout}p": 8 for layout in _CHROMA_LAYOUTS},
    **{f"yuv{layout}p10le": 10 for layout in _CHROMA_LAYOUTS},
    **{f"yuv{layout}p12le": 12 for layout in _CHROMA_LAYOUTS},
}
# The `cv2.flip` code for each pair (flip horizontally, flip vertically).
_FLIP_CODES = {(True, False): 1, (False, True): 0, (True, True): -1}
_MAX_PIXEL_ASPECT = 5.0  # A more extreme value is treated as corrupt metadata.

_HDR_TRANSFERS = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)  # PQ and HLG.
# From linear BT.2020 to BT.709, in BGR order (ITU-R BT.2407).
_BT2020_TO_BT709 = np.array(
    [[1.1187, -0.1006, -0.0182], [-0.0083, 1.1329, -0.1246], [-0.0728, -0.5876, 1.6605]], np.float32
)
_REFERENCE_WHITE_NITS = 203.0  # The luminance of diffuse white in HDR (ITU-R BT.2408).
_TONE_KNEE = 0.5  # Luminance above this fraction of reference white is compressed, not clipped.
_DISPLAY_GAMMA = 2.4


class FrameConverter:
    """Converts the frames of one video. Any thread may call it.

    `pixel_aspect` arguments are the width of a stored pixel divided by its height, or 0 if unknown.
    """

    def __init__(self, first_frame: av.VideoFrame) -> None:
        """Take the video's rotation and mirroring from the display matrix of its first frame."""
        matrix = np.identity(3, np.int32)
        if side_data := first_frame.side_data.get("DISPLAYMATRIX"):
            matrix = np.frombuffer(side_data, np.int32).reshape(3, 3)
        (xx, xy), (yx, yy) = matrix[:2, :2].tolist()
        self._is_transposed = abs(xy) > abs(xx)
        x_sign, y_sign = (yx, xy) if self._is_transposed else (xx, yy)
        self._flip_code = _FLIP_CODES.get((x_sign < 0, y_sign < 0))

        self._reformatter_lock = threading.Lock()
        self._depth_reformatter = VideoReformatter()
        self._bgr_reformatter = VideoReformatter()

    def extract_luma(self, frame: av.VideoFrame, pixel_aspect: float) -> np.ndarray | None:
        """Return the luma as uint8 with shape (height, width), or None if it has no own plane.

        For 8-bit video without rotation or stretching, this is a view of the decoder's memory.
        """
        bit_depth = _LUMA_BIT_DEPTHS.get(frame.format.name)
        if not bit_depth:
            return None
        luma = _get_plane_view(frame, 0, np.uint8 if bit_depth == 8 else np.uint16)
        if bit_depth > 8:
            luma = cv2.convertScaleAbs(luma, alpha=2 ** (8 - bit_depth))
        return self._apply_geometry(luma, pixel_aspect)

    def convert_to_bgr(self, frame: av.VideoFrame, pixel_aspect: float) -> np.ndarray:
        """Return contiguous uint8 BGR with shape (height, width, 3). HDR is tone mapped."""
        transfer = frame.color_trc
        with self._reformatter_lock:
            if _LUMA_BIT_DEPTHS.get(frame.format.name, 8) > 8:
                # FFmpeg has a fast path to BGR only from 8 bits.
                frame = self._depth_reformatter.reformat(frame, format="yuv420p", threads=1)
            frame = self._bgr_reformatter.reformat(frame, format="bgr24", threads=1)
        image: np.ndarray = frame.to_ndarray()
        if transfer in _HDR_TRANSFERS:
            # The matrix is defined for linear light. Applied after the curve, it is accurate
            # except for saturated colors, and ten times as fast.
            image = cv2.transform(cv2.LUT(image, _build_tone_curve(transfer)), _BT2020_TO_BT709)
        return np.ascontiguousarray(self._apply_geometry(image, pixel_aspect))

    def _apply_geometry(self, image: np.ndarray, pixel_aspect: float) -> np.ndarray:
        height, width = image.shape[:2]
        if _requires_stretch(width, pixel_aspect):
            image = cv2.resize(image, (2 * round(width * pixel_aspect / 2), height))
        if self._is_transposed:
            image = cv2.transpose(image)
        return image if self._flip_code is None else cv2.flip(image, self._flip_code)


def _requires_stretch(width: int, pixel_aspect: float) -> bool:
    """Return whether square pixels would change `width` by at least 2 pixels."""
    is_plausible = 1 / _MAX_PIXEL_ASPECT < pixel_aspect < _MAX_PIXEL_ASPECT
    return is_plausible and abs(pixel_aspect - 1) * width >= 2


def _get_plane_view(frame: av.VideoFrame, index: int, dtype: type[np.generic]) -> np.ndarray:
    """Return one plane without its row padding, and without copying it."""
    plane = frame.planes[index]
    rows = np.frombuffer(memoryview(plane), dtype).reshape(plane.height, -1)
    return rows[:, : plane.width]


@functools.cache
def _build_tone_curve(transfer: int) -> np.ndarray:
    """Return the lookup table from 8-bit PQ or HLG to 8-bit SDR. Constants: ITU-R BT.2100."""
    signal = np.linspace(0, 1, 256)
    if transfer == ColorTrc.SMPTE2084:
        power = signal ** (1 / 78.84375)
        nits = 1e4 * (np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)) ** 6.27739
    else:
        upper_range = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        nits = 1e3 * np.where(signal <= 0.5, signal**2 / 3, upper_range) ** 1.2
    luminance = nits / _REFERENCE_WHITE_NITS
    headroom = 1 - _TONE_KNEE
    compressed = _TONE_KNEE + headroom * np.tanh((luminance - _TONE_KNEE) / headroom)
    mapped = np.where(luminance < _TONE_KNEE, luminance, compressed)
    return np.round(255 * mapped ** (1 / _DISPLAY_GAMMA)).astype(np.uint8)
