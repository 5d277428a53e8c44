"""A frame at the size that the trackers work in."""

from dataclasses import dataclass

import cv2
import numpy as np

from intraop.errors import InputError
from intraop.geometry import Array, Frame
from intraop.wire.preprocess.panel import Box

WORKING_SIDE = 512

_SMALLEST_SIDE = 32
_MOST_ENLARGED = 2.0
_NEARLY_SAME = 1.28  # A frame within this factor of the working size keeps its own pixels.


@dataclass(frozen=True)
class Framing:
    """How a frame becomes a `View`.

    Attributes
    ----------
    box
        The part of the frame that is used.
    size
        Its columns and rows in working pixels.
    inverted
        The frame shows a wire as light.
    """

    input_shape: tuple[int, ...]
    box: Box
    size: tuple[int, int]
    inverted: bool = False

    @classmethod
    def usual(cls, frame: Frame, box: Box | None = None, scale: float = 1.0) -> "Framing":
        """Square pixels, with about ``scale`` times `WORKING_SIDE` across the field."""
        rows, columns = shape = np.shape(frame.image)
        box = box or Box(0, 0, columns, rows)
        if box.right > columns or box.bottom > rows:
            raise InputError(f"`crop` {tuple(box)} reaches outside the {columns}×{rows} frame.")
        if box.size.min() < _SMALLEST_SIDE:
            size = "×".join(map(str, box.size))
            raise InputError(f"Frame {frame.index} is {size}: too small to show a wire.")
        pixel = np.array(frame.spacing_mm or (1.0, 1.0))
        pixel = pixel / pixel.min()
        # A collimator narrows the field one way, and a wide screen pads it the other.
        across = min((box.size * pixel).max(), (pixel * (columns, rows)).min())
        factor = min(scale * WORKING_SIDE / across, _MOST_ENLARGED)
        factor = 1.0 if 1 / _NEARLY_SAME < factor < _NEARLY_SAME else factor
        width, height = np.maximum(np.rint(box.size * pixel * factor), _SMALLEST_SIDE)
        return cls(shape, box, (int(width), int(height)))

    def from_input(self, points: Array) -> Array:
        return (points - self.box[:2] + 0.5) * (self.size / self.box.size) - 0.5

    def to_input(self, points: Array) -> Array:
        return (points + 0.5) * (self.box.size / self.size) - 0.5 + self.box[:2]


class View:
    """A frame's X-ray image in square *working pixels*, with a dark wire.

    Every length in the wire package is in working pixels unless it says otherwise.
    """

    def __init__(self, frame: Frame, framing: Framing | None = None) -> None:
        self.framing = framing = framing or Framing.usual(frame)
        image = _resized(finite(framing.box.of(np.asarray(frame.image))), framing.size)
        self.image = image.max() - image if framing.inverted else image
        self.zoom: Array = framing.box.size / framing.size
        """Input pixels in a working pixel, ``(x, y)``."""
        self.background: Array | None = None
        """What `RunningAverage` gives for this frame, in a run."""
        self.field = None
        if frame.field is not None:
            field = framing.box.of(np.asarray(frame.field, np.uint8))
            self.field = cv2.resize(field, framing.size, interpolation=cv2.INTER_NEAREST_EXACT)

    def from_input(self, points: Array) -> Array:
        return self.framing.from_input(np.asarray(points, float))

    def holds(self, points: Array, margin: float = 1.0) -> Array:
        """Whether each point is in the image, or within ``margin`` of it."""
        return Box.around(self.image).holds(points, margin)


def finite(image: Array) -> Array:
    """The image in a type that OpenCV takes, with zero for any value that is no number."""
    if image.dtype in (np.uint8, np.uint16):
        return image
    return np.nan_to_num(image.astype(np.float32), posinf=0, neginf=0)


def _resized(image: Array, size: tuple[int, int]) -> Array:
    """As float32. Each side is averaged if it shrinks, and interpolated if it grows."""
    smaller = np.minimum(image.shape[::-1], size)
    # Whole factors are many times faster than the general case, so they go first.
    factor = int(min(image.shape[::-1] // smaller))
    if factor > 1 and not any(side % factor for side in image.shape):
        image = cv2.resize(image, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
    if image.shape[::-1] != tuple(smaller):
        image = cv2.resize(image, smaller.tolist(), interpolation=cv2.INTER_AREA)
    image = image.astype(np.float32)
    if image.shape[::-1] != size:
        image = cv2.resize(image, size, interpolation=cv2.INTER_CUBIC)
    return image
