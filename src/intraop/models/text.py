"""Finds writing in a picture."""

import cv2
import numpy as np

from intraop.geometry import Array

CELL = 4
"""The side, in pixels, of the square that each of the network's outputs stands for."""

_COMPRESSED = np.arcsinh((np.arange(256, dtype=np.float32) - 128) / 12)


def ink_contrast(picture: Array) -> Array:
    """The network's input for an 8-bit picture: each pixel against its surroundings."""
    ground = cv2.blur(picture, (31, 31))
    return cv2.LUT(cv2.addWeighted(picture, 1, ground, -1, 128), _COMPRESSED)
