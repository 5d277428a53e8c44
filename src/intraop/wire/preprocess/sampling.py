"""Values between pixels, and points between a user's points."""

import cv2
import numpy as np
from numba import njit

from intraop.geometry import Array, Curve


def sample(image: Array, points: Array) -> Array:
    """Bilinear values at points ``[..., (x, y)]``; zero outside the image."""
    grid = points.astype(np.float32).reshape(len(points), -1, 2)
    return cv2.remap(image, grid, None, cv2.INTER_LINEAR).reshape(points.shape[:-1])  # type: ignore[call-overload]


@njit(cache=True, fastmath=True, forceinline=True)
def bilinear(image: Array, x: float, y: float, outside: float) -> float:
    # With no branch and unsigned indexes, it is several times as fast.
    inside = (x >= 0) & (x < image.shape[1] - 1) & (y >= 0) & (y < image.shape[0] - 1)
    left, above = int(x * inside), int(y * inside)
    u, v = x - left, y - above
    column, right, row, below = (
        np.uint64(left),
        np.uint64(left + 1),
        np.uint64(above),
        np.uint64(above + 1),
    )
    top = image[row, column] * (1 - u) + image[row, right] * u
    value = top * (1 - v) + (image[below, column] * (1 - u) + image[below, right] * u) * v
    return value if inside else outside


@njit(cache=True, fastmath=True)
def evenly(points: Array, step: float, fewest: int) -> Array:
    """`Curve.resampled` for kernels and for bare points, in no fewer than so many steps."""
    lengths = np.empty(len(points) - 1)
    for n in range(len(lengths)):
        dx, dy = points[n + 1, 0] - points[n, 0], points[n + 1, 1] - points[n, 1]
        lengths[n] = np.sqrt(dx * dx + dy * dy)
    total = lengths.sum()
    count = max(round(total / step), fewest)
    even, piece, passed = np.empty((count + 1, 2)), 0, 0.0
    for n in range(count + 1):
        while piece < len(lengths) - 1 and passed + lengths[piece] < total * n / count:
            piece, passed = piece + 1, passed + lengths[piece]
        share = (total * n / count - passed) / max(lengths[piece], 1e-12)
        for axis in range(2):
            even[n, axis] = points[piece, axis] * (1 - share) + points[piece + 1, axis] * share
    return even


def filled_in(curve: Curve) -> Curve:
    """A user's curve: if it has few points, the spline through them."""
    sparse = np.diff(curve.arc).max() > 6
    return curve.spline(max(2.0, curve.length / 2000)) if sparse else curve
