"""Finds the X-ray image in a capture of a whole screen."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from intraop.errors import InputError
from intraop.geometry import Array

JITTER = 8
"""Pixels by which a panel's box may differ from frame to frame."""

_CELLS = 128  # about this many along the screen's shorter side
_SMALLEST_PANEL = 120  # pixels
_FILLED = 0.35  # of its box. Compression leaves parts of an X-ray even.
_EVEN_LINE = 0.9  # of a row or column that has one grey, if it is no part of a panel
_APART = 24  # pixels, over which no X-ray stays the same
_THUMBNAIL = 0.2  # of the screen's shorter side
_RIVAL = 0.25  # of the largest panel's area
_LIVE = 3.0  # times the change in any other panel


class Box(NamedTuple):
    """The pixels ``image[top:bottom, left:right]``."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def around(cls, image: Array) -> "Box":
        return cls(0, 0, image.shape[1], image.shape[0])

    @classmethod
    def checked(cls, crop: Sequence[int]) -> "Box":
        try:
            box = cls(*(round(side) for side in crop))
            if min(box) >= 0 and box.size.min() > 0:
                return box
        except (TypeError, ValueError, OverflowError):
            pass
        raise InputError(f"`crop` must be left, top, right and bottom, in pixels; it is {crop}.")

    @property
    def size(self) -> Array:
        """Columns and rows."""
        return np.array([self.right - self.left, self.bottom - self.top])

    def of(self, image: Array) -> Array:
        return image[self.top : self.bottom, self.left : self.right]

    def holds(self, points: Array, margin: float = 0.0) -> Array:
        """Whether each point ``(x, y)`` is in the box, or within ``margin`` of it."""
        middle = np.add(self[:2], self[2:]) / 2 - 0.5
        return np.asarray((abs(points - middle) <= self.size / 2 + margin).all(axis=-1))

    def covers(self, other: "Box") -> bool:
        """Whether ``other`` lies in the box, but for the few pixels by which a box may jitter."""
        return bool(self.holds(np.reshape(other, (2, 2)) - 0.5, JITTER).all())


def find_panel(images: Sequence[Array]) -> Box:
    """The X-ray image on a screen; all of the frame if there is nothing else in it.

    Parameters
    ----------
    images
        One or a few frames ``[row, column]`` of a run. Of several panels, such as a live image
        beside a stored one, the one that changes is taken; failing that, the largest.

    Examples
    --------
    >>> screen = np.zeros((1080, 1920), np.uint8)
    >>> screen[300:812, 200:712] = np.random.default_rng(0).normal(120, 5, (512, 512))
    >>> find_panel([screen])
    Box(left=200, top=300, right=712, bottom=812)
    """
    # Some frames may be blank, or collimated more tightly than others.
    panels = max(map(find_panels, images), key=lambda boxes: sum(b.size.prod() for b in boxes))
    return live_panel(panels, images) or next(iter(panels), Box.around(images[0]))


def find_panels(image: Array) -> list[Box]:
    """The pictures on a screen, the largest first, without thumbnails.

    What a program draws is made of even greys, with writing and traces that are thin. An X-ray
    is noisy or shaded nearly everywhere.
    """
    stride = max(round(min(image.shape) / _CELLS / 4), 1)
    thinned = image[::stride, ::stride].astype(np.float32)
    grey_level = float(np.ptp(thinned)) / 255
    if min(image.shape) < _SMALLEST_PANEL or not grey_level > 0:
        return []
    grey_level = max(grey_level, float(image.dtype.kind in "ui"))
    pictured = _pictured(thinned / grey_level)
    cell, panels = 4 * stride, set()
    for x, y, columns, rows, area in cv2.connectedComponentsWithStats(pictured)[2][1:]:
        if area >= _FILLED * columns * rows:
            box = Box(*(cell * np.array([x, y, x + columns, y + rows])).tolist())
            panels |= set(_split(image, _grown(image, box, grey_level), grey_level))
    large = (box for box in panels if box.size.max() > _THUMBNAIL * min(image.shape))
    ranked = sorted(large, key=lambda box: (-box.size.prod(), box))
    return [box for box in ranked if box.size.prod() >= _RIVAL * ranked[0].size.prod()]


def live_panel(panels: Sequence[Box], images: Sequence[Array]) -> Box | None:
    """The panel that changes much more than the others, if there is one."""
    if len(panels) < 2 or len(images) < 2:
        return None
    parts = (np.array([box.of(image)[::4, ::4] for image in images], np.float32) for box in panels)
    changes = np.array([part.var(axis=0).mean() for part in parts])
    second, first = np.sort(changes)[-2:]
    return panels[int(changes.argmax())] if first > _LIVE * second else None


def _pictured(image: Array) -> Array:
    """For each cell of 4 × 4 pixels, whether it is part of a picture. Greys run to 255."""
    rows, columns = np.array(image.shape) // 4
    cells = image[: 4 * rows, : 4 * columns].reshape(rows, 4, columns, 4).swapaxes(1, 2)
    ranked = np.sort(cells.reshape(rows, columns, 16))
    # The half of a cell's pixels that are most alike: under writing, that is the background.
    spreads = ranked[..., 8:] - ranked[..., :8]
    grey = np.take_along_axis(ranked, spreads.argmin(axis=-1)[..., None] + 4, -1)[..., 0]
    near = np.ones((3, 3), np.uint8)
    level = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, near) <= 1.5
    quiet = cv2.blur(spreads.min(axis=-1), (3, 3)) <= 1.5
    pictured = 1 - cv2.dilate((level & quiet).astype(np.uint8), near)
    return cv2.morphologyEx(pictured, cv2.MORPH_OPEN, np.ones((7, 7), np.uint8))


def _grown(image: Array, box: Box, grey_level: float) -> Box:
    """The box out to the nearest even columns and rows. A dim part of an X-ray looks drawn."""

    def reach(lines: Array, start: int, stop: int) -> tuple[int, int]:
        for first, last in _uneven(lines, grey_level).tolist():
            if first < stop and last > start:
                start, stop = min(start, first), max(stop, last)
        return start, stop

    left, right = reach(image[box.top : box.bottom], box.left, box.right)
    top, bottom = reach(image[:, left:right].T, box.top, box.bottom)
    return Box(left, top, right, bottom)


def _split(image: Array, box: Box, grey_level: float) -> Iterator[Box]:
    """The parts of a box between its even columns and rows, which are margins and dividers."""
    for left, right in _uneven(box.of(image), grey_level) + box.left:
        for top, bottom in _uneven(image[box.top : box.bottom, left:right].T, grey_level) + box.top:
            part = Box(int(left), int(top), int(right), int(bottom))
            yield from [part] if part == box else _split(image, part, grey_level)


def _uneven(image: Array, grey_level: float) -> Array:
    """The start and stop of each long stretch of columns that are not of one grey."""
    lines = image[:: max(len(image) // 100, 1)].astype(np.float32)
    ranked, most = np.sort(lines, axis=0), int(_EVEN_LINE * len(lines))
    uneven = (ranked[most:] - ranked[:-most]).min(axis=0) > 4.5 * grey_level
    # A backdrop that fades from top to bottom has the same column over and over.
    differs = (abs(lines[:, _APART:] - lines[:, :-_APART]) > grey_level).mean(axis=0) > 0.05
    uneven[_APART:] &= differs
    uneven[:-_APART] &= differs
    stretches = np.flatnonzero(np.diff(uneven, prepend=False, append=False)).reshape(-1, 2)
    return stretches[np.diff(stretches)[:, 0] >= _SMALLEST_PANEL]
