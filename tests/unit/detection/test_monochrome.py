"""Tests of monochrome restoration."""

import cv2
import numpy as np
import pytest

from agecam.detection.monochrome import restore_monochrome
from tests.helpers.scenes import load_portraits, make_two_face_frame


@pytest.mark.parametrize("gain", [1, 0.3])
def test_color_image_is_not_copied(gain):
    for image in (load_portraits(), make_two_face_frame()):
        scaled = cv2.convertScaleAbs(image, alpha=gain)
        assert restore_monochrome(scaled) is scaled


@pytest.mark.parametrize("tint_bgr", [(1, 1, 1), (0.7, 0.9, 1.1)])
def test_faded_image_is_stretched_and_tinted(tint_bgr):
    gray = cv2.cvtColor(load_portraits(), cv2.COLOR_BGR2GRAY)
    faded = ((60 + 0.5 * gray[..., None]) * tint_bgr).astype(np.uint8)
    restored = restore_monochrome(faded)
    assert restored.shape == faded.shape
    assert restored[..., 1].std() > 1.5 * faded[..., 1].std()
    blue, green, red = restored.mean(axis=(0, 1))
    assert blue < green < red
