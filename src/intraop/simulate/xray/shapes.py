"""Random smooth paths and fields. A scene is `SIDE` pixels square, and paths step one pixel."""

import cv2
import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d

from intraop.geometry import Array

SIDE = 512


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def unit(heading: float) -> Array:
    return np.array([np.cos(heading), np.sin(heading)])


def wander(rng: Generator, count: int, scale: float) -> Array:
    """A smooth random signal of unit variance that changes over about ``scale`` samples."""
    margin = int(3 * scale)
    signal = gaussian_filter1d(rng.standard_normal(count + 2 * margin), scale)
    return signal[margin : margin + count] * np.sqrt(2 * np.sqrt(np.pi) * scale)


def bend(count: int, centre: float, spread: float, angle: float) -> Array:
    """Curvature that turns a path by ``angle`` around its step ``centre``."""
    bump = np.exp(-0.5 * ((np.arange(count) - centre) / spread) ** 2)
    return angle * bump / bump.sum()


def walk(start: Array, heading: float, curvature: Array) -> Array:
    """The path that leaves ``start`` and turns by ``curvature`` radians at each step."""
    headings = heading + np.cumsum(curvature)
    steps = np.column_stack([np.cos(headings), np.sin(headings)])
    return np.vstack([start, start + np.cumsum(steps, axis=0)])


def walk_through(point: Array, heading: float, curvature: Array) -> Array:
    """Like `walk`, with ``point`` in the middle of the path."""
    back, forth = np.array_split(curvature, 2)
    return np.vstack([walk(point, heading + np.pi, back[::-1])[:0:-1], walk(point, heading, forth)])


def clouds(rng: Generator, scale: float) -> Array:
    """A smooth random image of about unit variance, with features ``scale`` pixels wide."""
    cells = int(SIDE / scale) + 2
    coarse = rng.standard_normal((cells, cells), dtype=np.float32)
    return cv2.resize(coarse, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
