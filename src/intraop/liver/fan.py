"""Finds the scanned fan on a scanner's screen, and brings it to one size and brightness."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from intraop.geometry import Array

CANVAS = (256, 224)
"""Width and height of the picture that the network sees."""

_SEARCH_SIDE, _SEARCH_EVERY = 144, 5
_GREYS = np.arange(256, dtype=np.float32)
_MAX_STRETCH = 1.2
_SQUARE = np.ones((3, 3), np.uint8)


@dataclass(frozen=True, eq=False)
class Canvas:
    """A fan cut out of an image.

    ``grey`` and ``inside`` are uint8. Canvas pixel ``p`` is image pixel ``p * scale + offset``.
    """

    grey: Array
    inside: Array
    scale: Array
    offset: Array

    @property
    def face(self) -> tuple[float, float]:
        """The middle of the probe's face. The fan's outline is convex, so its top is the chord."""
        top = int(self.inside.argmax()) // self.inside.shape[1]
        across = self.inside[min(top + 4, len(self.inside) - 1)].nonzero()[0]
        return (across[0] + across[-1]) / 2 if len(across) else self.inside.shape[1] / 2, top

    def refilled(self, image: Array) -> "Canvas":
        """The same box, cut out of another image."""
        rows, columns = self.inside.shape
        left, top = np.rint(self.offset - (self.scale - 1) / 2).astype(int).tolist()
        width, height = np.rint(self.scale * (columns, rows)).astype(int).tolist()
        box = as_bytes(image[top : top + height, left : left + width])
        return replace(self, grey=resized(box, (columns, rows)))

    def to_image(self, values: Array, shape: tuple[int, ...]) -> Array:
        """Values on the canvas, carried back to an image of this shape; zero beyond."""
        matrix = np.column_stack([np.diag(self.scale), self.offset])
        return cv2.warpAffine(values, matrix, (shape[1], shape[0]))


class FanFollower:
    """Cuts the fan out of a stream's images. It seldom moves, so only some are searched for it."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        """Search the next image."""
        self._last: tuple[Canvas, tuple[int, ...]] | None = None
        self._count = 0

    def cut_out(self, image: Array) -> Canvas:
        self._count += 1
        if self._last and self._last[1] == image.shape and self._count % _SEARCH_EVERY:
            return self._last[0].refilled(image)
        self._last = cut_out(image, find_fan(image)), image.shape
        return self._last[0]


def find_fan(image: Array) -> Array:
    """The corners ``(x, y)`` of the convex outline of the echoes; the whole image if it is blank.

    Echoes are the large patches that are brighter than the screen and not flat, which leaves
    out text, scales and panels.
    """
    return _hull(*echo_patches(image), image.shape)


def echo_patches(image: Array) -> tuple[Array, int]:
    """A uint8 mask of the echoes at every ``step``-th pixel, and that step."""
    step = _search_step(image)
    small = as_bytes(np.ascontiguousarray(image[step // 2 :: step, step // 2 :: step]))
    screen = _quantiles(small, None, [0.02])[0]
    lit = cv2.blur(small, (3, 3)) > screen + 1
    lit &= cv2.morphologyEx(small, cv2.MORPH_GRADIENT, _SQUARE) > 0
    return _opened(lit), step


def changing_region(darkest: Array, brightest: Array) -> Array:
    """The corners of the convex outline of what changes in a recording, as text does not."""
    step = _search_step(darkest)
    changes = (darkest != brightest)[step // 2 :: step, step // 2 :: step].astype(np.uint8)
    changes = cv2.morphologyEx(changes, cv2.MORPH_CLOSE, _SQUARE)
    return (
        _hull(_opened(changes > 0), step, darkest.shape) if changes.any() else find_fan(brightest)
    )


def cut_out(image: Array, fan: Array, size: tuple[int, int] = CANVAS) -> Canvas:
    """The box around ``fan``, resized to ``size``."""
    low, high = fan.min(axis=0), fan.max(axis=0) + 1
    scale = (high - low) / size
    spare = np.maximum(scale, scale.max() / _MAX_STRETCH) * size - (high - low)
    low = np.maximum(low - spare * (0.5, 0.0), 0).astype(int)
    high = np.minimum(high + spare * (0.5, 1.0), image.shape[::-1]).astype(int)
    scale = (high - low) / size
    offset = low + (scale - 1) / 2
    inside = np.zeros(size[::-1], np.uint8)
    cv2.fillConvexPoly(inside, np.rint((fan - offset) / scale).astype(np.int32), 1)
    return Canvas(inside, inside, scale, offset).refilled(image)


def resized(image: Array, size: tuple[int, int]) -> Array:
    """Nearly OpenCV's area average, several times faster."""
    double = cv2.resize(image, (2 * size[0], 2 * size[1]))
    return cv2.resize(double, size, interpolation=cv2.INTER_AREA)


def normalised(grey: Array, inside: Array) -> Array:
    """From 0 to 1 with typical tissue near 0.4, whatever the gain and gamma; 0 outside."""
    low, typical, high = _quantiles(grey[::2], inside[::2], [0.01, 0.65, 0.997])
    span = max(high - low, 24)  # A blank image's noise is not stretched into echoes.
    gamma = math.log(0.4) / math.log(min(max((typical - low) / span, 0.01), 0.99))
    curve = np.minimum(np.maximum(_GREYS - low, 0) / span, 1.2) ** min(max(gamma, 0.45), 1.6)
    return cv2.LUT(grey * inside, curve)


def _search_step(image: Array) -> int:
    return max(min(round(np.sqrt(image.size) / _SEARCH_SIDE), *image.shape), 1)


def _opened(lit: Array) -> Array:
    return cv2.morphologyEx(lit.view(np.uint8), cv2.MORPH_OPEN, _SQUARE, iterations=3)


def _hull(patches: Array, step: int, shape: tuple[int, ...]) -> Array:
    """Around the large patches of a mask that holds every ``step``-th pixel."""
    outlines = cv2.findContours(patches, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    areas = [cv2.contourArea(outline) for outline in outlines]
    if max(areas, default=0) <= 0.01 * patches.size:
        return np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * (np.array(shape[::-1]) - 1)
    large = [each for each, area in zip(outlines, areas, strict=True) if area > 0.2 * max(areas)]
    return cv2.convexHull(np.vstack(large))[:, 0] * step + step // 2


def _quantiles(grey: Array, mask: Array | None, shares: list[float]) -> list[int]:
    counts = cv2.calcHist([grey], [0], mask, [256], [0, 256]).cumsum()
    return counts.searchsorted([share * counts[-1] for share in shares]).tolist()


def as_bytes(image: Array) -> Array:
    """The image as uint8. Any other type is stretched over its own range."""
    if image.dtype == np.uint8:
        return image
    values = np.nan_to_num(image.astype(np.float32), posinf=0, neginf=0)
    return cv2.normalize(values, values, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
