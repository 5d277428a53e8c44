"""Covers text burned into the margins of a run's pictures, where names and dates are written.

Writing is told from anatomy by three things together: it stays put from frame to frame, its
strokes run every way within a small window (a wire or a field edge runs one way), and it goes on
for several letters.
"""

from collections import defaultdict
from collections.abc import Sequence

import cv2
import numpy as np

from intraop.geometry import Array, Frame
from intraop.report.pictures import Window, shrink, spread

_MARGIN = 0.2
"""The share of each side in which writing is looked for. A line that begins there is followed."""

_SAMPLES = 12
_GROWTH = np.array([-2, -0.5, 2, 0.5])
"""Of each box, in letters, for those at its ends that were too plain to be found."""


class Redaction:
    """The places of writing in a run, and the ``window`` that its frames are shown in.

    With ``keep_text`` it covers nothing. In the fan of ``ultrasound``, whose speckle looks like
    faint writing when it stands still, only bold writing counts.
    """

    def __init__(
        self, frames: Sequence[Frame], keep_text: bool = False, ultrasound: bool = False
    ) -> None:
        images = [frames[i].image for i in spread(len(frames), _SAMPLES)]
        self.window = Window(images)
        by_size = defaultdict(list)
        for image in [] if keep_text else images:
            by_size[image.shape].append(self.window(shrink(image, 640)))
        self.boxes = [
            box for alike in by_size.values() for box in _writing(np.stack(alike), ultrasound)
        ]
        """Left, top, right and bottom, as shares of the width and height."""

    @property
    def notes(self) -> list[str]:
        covered = "Patches at the margin that may hold writing are covered; --keep-text shows them."
        return [covered] if self.boxes else []

    def picture(self, image: Array, longest_side: int) -> Array:
        """The image as it may be shown: no larger than that, in 0..255, with writing covered."""
        return self.cover(self.window(shrink(image, longest_side)))

    def cover(self, image: Array) -> Array:
        """A copy, of any size, with each box filled by the median of what it covers."""
        image = image.copy()
        for box in self.boxes:
            left, top, right, bottom = np.round(box * (image.shape[1::-1] * 2)).astype(int)
            if (covered := image[top:bottom, left:right]).size:
                covered[:] = np.median(covered[::3, ::3])
        return image


def _strokes(image: Array, letter: int) -> Array:
    """Around each pixel, the contrast across the direction that has least; 0 along a line."""
    dx, dy = (cv2.Sobel(image, cv2.CV_32F, *order, scale=0.25) for order in ((1, 0), (0, 1)))
    xx, xy, yy = (cv2.blur(product, (letter, letter)) for product in (dx * dx, dx * dy, dy * dy))
    mean, half_gap = (xx + yy) / 2, cv2.magnitude((xx - yy) / 2, xy)
    return np.sqrt(np.maximum(mean - half_gap, 0)) * (half_gap < 0.8 * mean)


def _writing(stack: Array, ultrasound: bool) -> list[Array]:
    rows, columns = stack.shape[1:]
    letter = max(round(max(rows, columns) / 56), 7) | 1
    still, some = stack.mean(axis=0, dtype=np.float32), stack[spread(len(stack), 4)]
    fan = _fan(still) if ultrasound else np.zeros(still.shape, bool)
    middle = np.zeros(still.shape, bool)
    top, left = round(_MARGIN * rows), round(_MARGIN * columns)
    middle[top : rows - top, left : columns - left] = True
    margin = ~(middle & fan) if ultrasound else ~middle

    strokes, changes = _strokes(still, letter), [_strokes(each - still, letter) for each in some]
    texture = strokes[middle & (still > 8)]
    usual = float(np.median(texture)) if texture.size else 0.0
    least = np.where(ultrasound | _calm(still, letter, 6), 6, max(3 * usual, 6))
    steady = strokes > np.maximum(least, np.mean(changes, axis=0))
    steady &= _near_ink(some, still, letter, faintest=np.where(fan, 100, 14))
    # Writing that comes and goes counts where it is bolder and longer.
    bold = np.zeros(still.shape, bool)
    for image, change in zip(some, changes, strict=True):
        bold |= _calm(image, letter, 24 + 6 * usual) & (change > max(5 * usual, 24))
    return _lines(steady, margin, letter, 2.5) + _lines(bold, margin, letter, 5, upright=False)


def _fan(image: Array) -> Array:
    from intraop.liver.fan import find_fan  # Late, so that X-ray jobs do not load the liver.

    inside = cv2.fillConvexPoly(
        np.zeros(image.shape, np.uint8), find_fan(image).astype(np.int32), [1]
    )
    return cv2.dilate(inside, np.ones((11, 11), np.uint8)) > 0


def _calm(image: Array, letter: int, step: float) -> Array:
    """Where most pixels around differ from their neighbours by less than ``step``."""
    even = cv2.morphologyEx(image, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) < step
    return cv2.blur(even.view(np.uint8) * 255, (3 * letter, 3 * letter)) > 127


def _near_ink(images: Array, still: Array, letter: int, faintest: Array) -> Array:
    """Ink makes narrow stems, which stand out from their ground by far more than they flicker."""
    across = np.ones((1, letter), np.uint8)
    stems = [cv2.morphologyEx(still, hat, across) for hat in (cv2.MORPH_TOPHAT, cv2.MORPH_BLACKHAT)]
    ink = np.maximum(*stems) > faintest + 8 * np.abs(images - still).mean(axis=0)
    return cv2.blur(ink.view(np.uint8) * 255, (letter, letter)) > 12


def _lines(
    found: Array, margin: Array, letter: int, letters: float, upright: bool = True
) -> list[Array]:
    """Boxes around the runs of ``found`` that reach into the margin and are that many letters."""
    joined = cv2.dilate(found.view(np.uint8), np.ones((3, letter), np.uint8))
    _, runs, extents, _ = cv2.connectedComponentsWithStats(joined)
    boxes = []
    for left, top, width, height, _ in extents[np.unique(runs[found & margin])]:
        if max(width - letter, height * upright) > letters * letter:
            box = np.add([left, top, left + width, top + height], letter * _GROWTH)
            boxes.append((box / (found.shape[::-1] * 2)).clip(0, 1))
    return boxes
