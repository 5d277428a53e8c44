"""A frame at the size that the trackers work in."""

import cv2
import numpy as np

from intraop.geometry import Array, Curve, Frame

WORKING_SIDE = 512


class View:
    """A frame in square *working pixels*, about `WORKING_SIDE` on its shorter side.

    Frames up to a quarter larger than that keep their own pixels. Every length in the wire
    package is in working pixels unless it says otherwise.
    """

    def __init__(self, frame: Frame) -> None:
        image = np.asarray(frame.image)
        if image.dtype not in (np.uint8, np.uint16):
            image = np.nan_to_num(image.astype(np.float32), posinf=0, neginf=0)
        size = np.array(image.shape[::-1])
        pixel = np.array(frame.spacing_mm or (1.0, 1.0))
        square = size * pixel / pixel.max()
        shrink = square.min() / WORKING_SIDE
        working = np.maximum(np.rint(square / (shrink if shrink > 1.25 else 1)), 1).astype(int)
        self.input_shape = image.shape
        self.zoom: Array = size / working
        """Input pixels in a working pixel, ``(x, y)``."""
        self.image = _shrunk(image, working).astype(np.float32)
        self.background: Array | None = None
        """What `RunningAverage` gives for this frame, in a run."""
        self.field = None
        if frame.field is not None:
            self.field = _shrunk(np.asarray(frame.field, np.uint8), working)

    def from_input(self, points: Array) -> Array:
        return (np.asarray(points, float) + 0.5) / self.zoom - 0.5

    def holds(self, points: Array, margin: float = 1.0) -> Array:
        """Whether each point is in the image, or within ``margin`` of it."""
        size = np.array(self.image.shape[::-1])
        return (abs(points - (size - 1) / 2) <= size / 2 + margin).all(axis=-1)

    def to_input(self, curve: Curve) -> Curve:
        return Curve((curve.points + 0.5) * self.zoom - 0.5)


def _shrunk(image: Array, size: Array) -> Array:
    # Whole factors are many times faster than the general case, so they go first.
    factor = int(min(image.shape[::-1] // size))
    if factor > 1 and not any(side % factor for side in image.shape):
        image = cv2.resize(image, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
    if image.shape[::-1] == tuple(size):
        return image
    return cv2.resize(image, size.tolist(), interpolation=cv2.INTER_AREA)
