"""Tells a new ultrasound image from the last one shown again.

How much two images differ cannot tell: a held breath under a probe on an arm can change less than
a frame grabber's noise does. But a scanner's own noise has passed through its point spread, so it
is shared by neighbouring rows. A grabber's is not, and a codec's ends at the edge of each block.
"""

import cv2
import numpy as np

from intraop.geometry import Array
from intraop.liver.fan import as_bytes, find_fan

_BLOCK = 8
"""The side of a video codec's blocks."""
_LARGE_CHANGE, _LARGE_SHARE = 6, 0.15
"""Neither grabber nor codec moves this share of the echoes by more than so many grey levels."""
_CLIP = 3
"""Changes count up to this many grey levels, so that a moving cursor counts for little."""
_LEAST_COVARIANCE, _LEAST_CORRELATION = 0.02, 0.25


def has_moved(before: Array, image: Array) -> bool:
    """Whether the picture has changed by more than any noise."""
    if before.shape != image.shape:
        return True
    first, second = as_bytes(before[::8]), as_bytes(image[::8])
    changed = np.count_nonzero(cv2.absdiff(first, second) > _LARGE_CHANGE)
    return bool(changed > _LARGE_SHARE * np.count_nonzero(first > _LARGE_CHANGE))


def has_new_echoes(before: Array, image: Array) -> bool:
    """Whether two images of one size differ, however faintly, as only a scanner makes them."""
    outline = find_fan(image)
    left, top, width, height = cv2.boundingRect(outline.astype(np.int32))
    if height <= 2 * _BLOCK:
        return False
    box = np.s_[top : top + height, left : left + width : 2]
    inside = cv2.fillConvexPoly(np.zeros(image.shape, np.uint8), outline.astype(np.int32), 1)[box]
    change = (as_bytes(image)[box].astype(np.float32) - as_bytes(before)[box]) * inside
    counts = np.maximum(inside.sum(axis=1, dtype=np.float32), 1)
    if np.count_nonzero(np.abs(change) > _LARGE_CHANGE) > _LARGE_SHARE * counts.sum():
        return True
    change = change.clip(-_CLIP, _CLIP)
    change -= inside * (change.sum(axis=1) / counts)[:, None]  # Flicker and hum move whole rows.
    shared = np.einsum("ij,ij->i", change[:-1], change[1:])
    covariance = min(shared[row::_BLOCK].sum() / counts[row::_BLOCK].sum() for row in range(_BLOCK))
    variance = np.einsum("ij,ij->", change, change) / counts.sum()
    return bool(covariance > max(_LEAST_COVARIANCE, _LEAST_CORRELATION * variance))
