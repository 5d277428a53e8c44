"""Puts a curve on the middle of the wire, and its ends on the tips, to a fraction of a pixel."""

import numpy as np
from numba import njit

from intraop.geometry import Array, Curve
from intraop.wire.field_edge import to_field_edge
from intraop.wire.maps import CELL, Evidence, to_cells
from intraop.wire.preprocess import bilinear, evenly

_STEP = 2.0
_UNSEEN_WEIGHT = 0.06  # Keeps a hidden loop from being smoothed away.
_ACROSS = np.arange(-5, 5.1, 0.5)
_NEAR = np.exp(-0.5 * (_ACROSS / 3) ** 2)
_AROUND = 6  # places on each side of a peak that count toward its middle
_RIDGE_SIGMA = 1.4
_BELL = np.exp(-0.5 * (_ACROSS / _RIDGE_SIGMA) ** 2)
# First and second derivatives, across the curve, of the blurred image.
_SLOPE = _ACROSS / _RIDGE_SIGMA**2 * _BELL / _BELL.sum()
_BEND = (_ACROSS**2 / _RIDGE_SIGMA**2 - 1) / _RIDGE_SIGMA**2 * _BELL / _BELL.sum()
_BEND -= _BEND.mean()
_THIRD_DIFFERENCE = np.array([1.0, -3, 3, -1])
_ROUGH_STIFFNESS, _FINAL_STIFFNESS = 40.0, 300.0


def refined(points: Array, evidence: Evidence) -> Curve:
    """The curve on the image's own ridge, where that is clear, and otherwise on the network's."""
    points = _on_tips(on_line(points, evidence.line), evidence.starts, evidence.stops)
    points = _centred(points, evidence.line, evidence.contrast, _FINAL_STIFFNESS)
    return Curve(to_field_edge(points, evidence))


def on_line(points: Array, line: Array) -> Array:
    """Points drawn to the network's centre line, from up to about three pixels away."""
    return _centred(np.ascontiguousarray(points), line, line[:0], _ROUGH_STIFFNESS)


@njit(cache=True, fastmath=True, nogil=True)
def _centred(points: Array, line: Array, contrast: Array, stiffness: float) -> Array:
    """Even points, each moved along its normal, and then smoothed. ``contrast`` may be empty."""
    points = evenly(points, _STEP, 6)
    count = len(points)
    normals, (offsets, weights, slopes, bends) = np.empty((count, 2)), np.zeros((4, count))
    across = np.empty(len(_ACROSS))
    for n in range(count):
        (x, y), after, before = points[n], points[min(n + 1, count - 1)], points[max(n - 1, 0)]
        dx, dy = before[1] - after[1], after[0] - before[0]
        length = np.sqrt(dx * dx + dy * dy) + 1e-12
        normals[n, 0], normals[n, 1] = dx, dy = dx / length, dy / length
        _across(line, to_cells(x), to_cells(y), dx / CELL, dy / CELL, across)
        offsets[n], weights[n] = _peak(across)
        if len(contrast):
            _across(contrast, x, y, dx, dy, across)
            for k in range(len(across)):
                slopes[n] += across[k] * _SLOPE[k]
                bends[n] += across[k] * _BEND[k]
    if len(contrast):
        _toward_ridge(offsets, weights, slopes, bends)
    for n in range(count):
        for axis in range(2):
            points[n, axis] += offsets[n] * normals[n, axis]
    _smooth(points, weights, stiffness)
    return points


@njit(cache=True, fastmath=True)
def _across(image: Array, x: float, y: float, dx: float, dy: float, values: Array) -> None:
    """Fill in the values at `_ACROSS` times a direction from a point."""
    for k in range(len(_ACROSS)):
        values[k] = bilinear(image, x + _ACROSS[k] * dx, y + _ACROSS[k] * dy, 0.0)


@njit(cache=True, fastmath=True)
def _peak(across: Array) -> tuple[float, float]:
    """The offset of the nearest line, and how far to trust that."""
    peak = 0
    for k in range(len(_ACROSS)):
        peak = k if across[k] * _NEAR[k] > across[peak] * _NEAR[peak] else peak
    height, moment, mass = across[peak], 0.0, 1e-3
    for k in range(max(peak - _AROUND, 0), min(peak + _AROUND + 1, len(_ACROSS))):
        top = max(across[k] - 0.4 * height, 0.0)
        moment, mass = moment + top * _ACROSS[k], mass + top
    # A profile with no flanks runs along another line, and says nothing of this one.
    weight = max(height - (across[0] + across[-1]) / 2, 0.0) ** 2
    return moment / mass * min(height / 0.1, 1.0), weight + _UNSEEN_WEIGHT


@njit(cache=True, fastmath=True)
def _toward_ridge(offsets: Array, weights: Array, slopes: Array, bends: Array) -> None:
    """Add the image's own ridge to the network's offsets and their weights."""
    gaps, depths = np.empty((2, len(offsets)))
    for n in range(len(offsets)):
        depths[n] = max(bends[max(n - 4, 0) : n + 5].mean(), 1e-3)
        gaps[n] = min(max(-slopes[n] / depths[n], -2.0), 2.0) - offsets[n]
    for n in range(len(offsets)):
        # A crossing or a vessel's wall pulls the image's ridge away from where the network has it.
        apart = gaps[max(n - 2, 0) : n + 3].mean()
        share = min(100 * depths[n] ** 2, 1.3) / (1 + (apart / 0.5) ** 4)
        offsets[n] += gaps[n] * share / (1 + share)
        weights[n] *= 1 + share


@njit(cache=True, fastmath=True)
def _smooth(points: Array, weights: Array, stiffness: float) -> None:
    """Weighted least squares with a penalty on third differences, which leaves arcs unshrunk."""
    count = len(points)
    bands = np.zeros((count, 4))  # Each row of the matrix, from its diagonal on.
    for n in range(count - 3):
        for i in range(4):
            for lag in range(4 - i):
                bands[n + i, lag] += stiffness * _THIRD_DIFFERENCE[i] * _THIRD_DIFFERENCE[i + lag]
    for n in range(count):
        bands[n, 0] += weights[n]
        for axis in range(2):
            points[n, axis] *= weights[n]
    for n in range(count):
        for i in range(1, min(4, count - n)):
            factor = bands[n, i] / bands[n, 0]
            for lag in range(4 - i):
                bands[n + i, lag] -= factor * bands[n, i + lag]
            for axis in range(2):
                points[n + i, axis] -= factor * points[n, axis]
    for n in range(count - 1, -1, -1):
        for axis in range(2):
            for lag in range(1, min(4, count - n)):
                points[n, axis] -= bands[n, lag] * points[n + lag, axis]
            points[n, axis] /= bands[n, 0]


@njit(cache=True, fastmath=True)
def _on_tips(points: Array, starts: Array, stops: Array) -> Array:
    """Slide each end of even points along them, to the middle of the nearby peak of its tips."""
    across = np.empty(len(_ACROSS))
    for tips in starts, stops:
        if len(points) > 10:
            x, y, dx, dy = points[0, 0], points[0, 1], points[2, 0], points[2, 1]
            length = np.sqrt((dx - x) ** 2 + (dy - y) ** 2) + 1e-9
            dx, dy = (dx - x) / length, (dy - y) / length
            _across(tips, to_cells(x), to_cells(y), dx / CELL, dy / CELL, across)
            height, moment, mass = across.max(), 0.0, 0.0
            for k in range(len(across)):
                top = max(across[k] - 0.4 * height, 0.0)
                moment, mass = moment + top * _ACROSS[k], mass + top
            slide = moment / mass if height > 0.03 else 0.0
            points = points[max(int((slide + 0.5) / _STEP), 0) :]
            points[0, 0], points[0, 1] = x + slide * dx, y + slide * dy
        points = points[::-1].copy()
    return points
