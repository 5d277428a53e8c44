"""The layers that the networks are given."""

from typing import Any

import cv2
import numpy as np
from numba import njit
from numba.extending import register_jitable

from intraop.geometry import Array

INPUTS = 4
CONTRAST, CHANGE, BRIGHTNESS, HINT = range(INPUTS)
"""`compressed` detail, its change, `brightness`, and what `draw_wire` marks."""

FOLD = 4
"""Pixels in one side of the blocks that `folded` makes."""
_START, _TIP, _STRETCHES = 0.6, 2.0, 8
_BRIGHTEST = np.float32(2.5)


@register_jitable
def compressed(contrast: Any) -> Any:
    """`local_contrast` with its large values drawn in."""
    return contrast / np.sqrt(np.float32(1) + np.abs(contrast))


def grey_scale(image: Array) -> tuple[float, float]:
    """The middle of the image's range of greys, and the gain that makes that range three wide."""
    greys = np.sort(image[::8, ::8], axis=None)
    low, high = greys[[len(greys) // 50, -1 - len(greys) // 50]].tolist()
    return (low + high) / 2, 3 / (high - low) if high > low else 0.0


@register_jitable
def brightness(greys: Any, middle: float, gain: float) -> Any:
    """The greys themselves, which show collimators and whatever is too thick to be detail."""
    scaled = (greys - np.float32(middle)) * np.float32(gain)
    return np.minimum(np.maximum(scaled, -_BRIGHTEST), _BRIGHTEST)


@njit(cache=True, fastmath=True, nogil=True, error_model="numpy")
def folded(
    layers: Array, image: Array, greys: tuple, hint: Array, block: int, as_bytes: tuple
) -> Array:
    """The inputs as bytes ``[row, column, (input, down, across)]``, in blocks of `FOLD` pixels.

    The image is padded with zeros to a multiple of ``block``, and by half a `FOLD` all round.

    Parameters
    ----------
    layers, greys
        The image's `local_contrast`, and the `grey_scale` of its frame.
    as_bytes
        The value of one step of a byte, and the byte for zero.
    """
    rows, columns = image.shape
    down, across = -(-rows // block) * block // FOLD + 1, -(-columns // block) * block // FOLD + 1
    steps, zero = np.float32(1 / as_bytes[0]), np.float32(as_bytes[1] + 0.5)
    values, line = np.empty(columns, np.float32), np.full(FOLD * across, as_bytes[1], np.uint8)
    blocks = np.full((down, across, INPUTS * FOLD**2), as_bytes[1], np.uint8)
    # The four bytes of a block's row move as one word.
    words, line_words, pixels = blocks.view(np.uint32), line.view(np.uint32), line[FOLD // 2 :]
    for y in range(rows):
        row, within = divmod(y + FOLD // 2, FOLD)
        for layer in range(INPUTS):
            if layer == BRIGHTNESS:
                for x in range(columns):
                    values[x] = brightness(image[y, x], greys[0], greys[1])
            elif layer == HINT:
                for x in range(columns):
                    values[x] = hint[y, x]
            else:
                for x in range(columns):
                    values[x] = compressed(layers[layer, y, x])
            for x in range(columns):
                byte = min(max(values[x] * steps + zero, np.float32(0)), np.float32(255))
                pixels[x] = np.int32(byte)
            for x in range(across):
                words[row, x, FOLD * layer + within] = line_words[x]
    return blocks


def draw_wire(hint: Array, points: Array) -> Array:
    """Mark where the wire last was, more strongly toward its tip. Its points are evenly spaced."""
    pixels = np.rint(points).astype(np.int32)
    for n in range(_STRETCHES):
        first, last = (k * (len(pixels) - 1) // _STRETCHES for k in (n, n + 1))
        strength = _START + (_TIP - _START) * n / (_STRETCHES - 1)
        cv2.polylines(hint, [pixels[first : last + 1]], False, [strength], 4)
    return hint
