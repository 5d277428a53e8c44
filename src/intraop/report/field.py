"""Which part of a screen is the imaging field: an ultrasound fan, or X-ray panels.

Outlines are convex, with corners ``(x, y)`` in shares of the image's width and height.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from intraop.geometry import Array
from intraop.report.pictures import shrink

_CORNERS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
_FAN_MARGIN, _PANEL_MARGIN = 0.015, 0.006
"""Shown around an outline, as shares of the image's longer side."""

_DIM = 32
"""Of 255. A fan is darker than this where it has no echoes."""


def fans(picture: Array) -> list[Array]:
    """The echoes in an 8-bit picture and, where it is not quite black, the rest of their fan."""
    from intraop.liver.fan import find_fan  # Late, so that a job loads only its own tracker.

    echoes = _grown(find_fan(picture), picture, _FAN_MARGIN)
    small = shrink(picture, 160)
    lit = (small > np.percentile(small, 2) + 1).view(np.uint8)
    patches = cv2.connectedComponents(cv2.morphologyEx(lit, cv2.MORPH_OPEN, np.ones((5, 5))))[1]
    beyond = outside([echoes], small.shape)
    whole = patches == np.bincount(patches[~beyond], minlength=2)[1:].argmax() + 1
    if (whole & beyond).any() and np.median(small[whole & beyond]) < _DIM:
        return [echoes, _grown(np.argwhere(whole)[:, ::-1], small, _FAN_MARGIN)]
    return [echoes]


def panels(picture: Array) -> list[Array]:
    """Every X-ray image on a screen; all of the picture if there is nothing else in it."""
    from intraop.wire.preprocess.panel import Box, find_panels

    boxes = find_panels(picture) or [Box.around(picture)]
    corners = (np.where(_CORNERS < 0, box[:2], np.subtract(box[2:], 1)) for box in boxes)
    return [_grown(each, picture, _PANEL_MARGIN) for each in corners]


def outside(outlines: Sequence[Array], shape: tuple[int, ...]) -> Array:
    """The pixels, in an image of that shape, that no outline holds."""
    beyond = np.ones(shape, np.uint8)
    for outline in outlines:
        cv2.fillConvexPoly(beyond, np.floor(outline * shape[::-1]).astype(np.int32), [0])
    return beyond.view(bool)


def _grown(pixels: Array, picture: Array, margin: float) -> Array:
    hull = cv2.convexHull(pixels.astype(np.float32)).reshape(-1, 1, 2)
    around = (hull + 0.5 + _CORNERS * margin * max(picture.shape)).astype(np.float32)
    return cv2.convexHull(around.reshape(-1, 2)).reshape(-1, 2) / picture.shape[::-1]
