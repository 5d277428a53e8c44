"""A frame at the size and contrast that the trackers work in."""

import cv2
import numpy as np

from intraop.geometry import Array, Curve, Frame

WORKING_SIDE = 512

_PAST_RATE = 0.3
_ALIKE = 0.7  # The correlation of two frames of one view.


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
        self.past: Array | None = None
        """What `Past` gives for this frame, in a run."""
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


class Past:
    """A running average of the frames before this one, for as long as they show the same view."""

    def __init__(self) -> None:
        self._average: Array | None = None
        self._latest: Array | None = None
        self._thumbnail: Array | None = None
        self._count = 0

    def before(self, image: Array) -> Array | None:
        """The average up to ``image``, which the next call will count in."""
        latest, self._latest = self._latest, image
        earlier, self._thumbnail = self._thumbnail, cv2.blur(image[::8, ::8], (4, 4))
        if latest is None or earlier is None or not _alike(earlier, self._thumbnail):
            self._average, self._count = None, 0
        elif self._average is None:
            self._average, self._count = latest.copy(), 1
        else:
            self._count += 1
            share = max(1 / self._count, _PAST_RATE)
            cv2.addWeighted(latest, share, self._average, 1 - share, 0, self._average)
        return self._average


def _alike(first: Array, second: Array) -> bool:
    first, second = (values.ravel() - values.mean() for values in (first, second))
    return bool(first @ second > _ALIKE * np.linalg.norm(first) * np.linalg.norm(second))


def filled_in(curve: Curve) -> Curve:
    """A user's curve: if it has few points, the spline through them."""
    sparse = np.diff(curve.arc).max() > 6
    return curve.spline(max(2.0, curve.length / 2000)) if sparse else curve


def _shrunk(image: Array, size: Array) -> Array:
    # Whole factors are many times faster than the general case, so they go first.
    factor = int(min(image.shape[::-1] // size))
    if factor > 1 and not any(side % factor for side in image.shape):
        image = cv2.resize(image, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
    if image.shape[::-1] == tuple(size):
        return image
    return cv2.resize(image, size.tolist(), interpolation=cv2.INTER_AREA)


def local_contrast(image: Array, past: Array | None = None) -> Array:
    """Detail in units of the local noise, the same for any gain or offset, and its change.

    The change is against ``past``, an average of earlier frames, and zero without one. Things that
    stay still vanish from it, so it shows a wire that moves behind a lead.
    """
    image = np.asarray(image, np.float32)
    rough = cv2.absdiff(image, cv2.blur(image, (5, 5)))
    usual = cv2.mean(rough)[0]
    # Without the cap, metal would count as noise, and dim a faint wire beside it.
    noise = cv2.blur(cv2.threshold(rough, 2.5 * usual, 0, cv2.THRESH_TRUNC)[1], (41, 41))
    noise = noise + np.float32(0.15 * usual + 1e-30)
    layers = np.zeros((2, *image.shape), np.float32)
    sources = [image] if past is None else [image, image - past]
    for layer, values in zip(layers, sources, strict=False):
        cv2.divide(values - cv2.blur(values, (25, 25)), noise, layer, 0.3)
    return layers


def compressed(contrast: Array) -> Array:
    """The network's input: `local_contrast` with its large values drawn in."""
    return contrast / np.sqrt(1 + np.abs(contrast))


def sample(image: Array, points: Array) -> Array:
    """Bilinear values at points ``[..., (x, y)]``; zero outside the image."""
    grid = points.astype(np.float32).reshape(len(points), -1, 2)
    return cv2.remap(image, grid, None, cv2.INTER_LINEAR).reshape(points.shape[:-1])  # type: ignore[call-overload]
