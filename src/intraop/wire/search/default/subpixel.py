"""Puts a curve on the middle of the wire, and its ends on the tips, to a fraction of a pixel."""

from functools import cache

import cv2
import numpy as np
from numba import njit
from scipy.linalg.lapack import dpbsv

from intraop.geometry import Array, Curve
from intraop.wire.field_edge import to_field_edge
from intraop.wire.maps import CELL, Evidence, to_cells
from intraop.wire.preprocess import bilinear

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
_ROUGH_STIFFNESS, _FINAL_STIFFNESS = 40.0, 300.0


def on_line(curve: Curve, evidence: Evidence) -> Curve:
    """The curve drawn to the network's centre line, from up to about three pixels away."""
    points, normals = _even(curve)
    offsets, weights = _to_centre_line(points, normals, evidence)
    return _smoothed(points + offsets[:, None] * normals, weights, _ROUGH_STIFFNESS)


def refined(curve: Curve, evidence: Evidence) -> Curve:
    """The curve on the image's own ridge, where that is clear, and otherwise on the network's."""
    points, normals = _even(_on_tips(on_line(curve, evidence), evidence))
    seen, seen_weights = _to_centre_line(points, normals, evidence)
    profiles = _across(evidence.contrast, points, normals)
    bend = np.maximum(_along(profiles @ _BEND, 9), 1e-3)
    ridge = (-(profiles @ _SLOPE) / bend).clip(-2, 2)
    ridge_weights = np.minimum(100 * bend**2, 1.3) * seen_weights
    # A crossing or a vessel's wall pulls the image's ridge away from where the network has it.
    ridge_weights /= 1 + (_along(ridge - seen, 5) / 0.5) ** 4
    weights = seen_weights + ridge_weights
    offsets = (seen * seen_weights + ridge * ridge_weights) / weights
    centred = _smoothed(points + offsets[:, None] * normals, weights, _FINAL_STIFFNESS)
    return to_field_edge(centred, evidence)


def _along(values: Array, count: int) -> Array:
    return cv2.blur(values[None], (count, 1))[0]


def _even(curve: Curve) -> tuple[Array, Array]:
    """Even points on the curve, and their normals."""
    even = curve.resampled(min(_STEP, curve.length / 6))
    return even.points, even.normals()


@njit(cache=True, fastmath=True)
def _across(image: Array, points: Array, directions: Array) -> Array:
    """For each point, the values at `_ACROSS` times its direction."""
    values = np.empty((len(points), len(_ACROSS)))
    for n in range(len(points)):
        x, y, dx, dy = points[n, 0], points[n, 1], directions[n, 0], directions[n, 1]
        for k, offset in enumerate(_ACROSS):
            values[n, k] = bilinear(image, x + offset * dx, y + offset * dy, 0.0)
    return values


def _to_centre_line(points: Array, normals: Array, evidence: Evidence) -> tuple[Array, Array]:
    """For each point: the offset along its normal, and how far to trust that."""
    offsets, weights = _peaks(_across(evidence.line, to_cells(points), normals / CELL))
    return offsets, weights + _UNSEEN_WEIGHT


@njit(cache=True, fastmath=True)
def _peaks(profiles: Array) -> tuple[Array, Array]:
    offsets, weights = np.empty(len(profiles)), np.empty(len(profiles))
    for n, profile in enumerate(profiles):
        peak = 0
        for k in range(len(_ACROSS)):
            peak = k if profile[k] * _NEAR[k] > profile[peak] * _NEAR[peak] else peak
        height, moment, mass = profile[peak], 0.0, 1e-3
        for k in range(max(peak - _AROUND, 0), min(peak + _AROUND + 1, len(_ACROSS))):
            top = max(profile[k] - 0.4 * height, 0.0)
            moment, mass = moment + top * _ACROSS[k], mass + top
        offsets[n] = moment / mass * min(height / 0.1, 1.0)
        # A profile with no flanks runs along another line, and says nothing of this one.
        weights[n] = max(height - (profile[0] + profile[-1]) / 2, 0.0) ** 2
    return offsets, weights


def _smoothed(points: Array, weights: Array, stiffness: float) -> Curve:
    """Weighted least squares with a penalty on third differences, which leaves arcs unshrunk."""
    bands = stiffness * _penalty(len(points))
    bands[0] += weights
    return Curve(dpbsv(bands, points * weights[:, None], lower=1)[1])


@cache
def _penalty(count: int) -> Array:
    difference, bands = np.array([1.0, -3, 3, -1]), np.zeros((4, count))
    for lag in range(4):
        products = difference[: 4 - lag] * difference[lag:]
        bands[lag, : count - lag] = np.convolve(np.ones(count - 3), products)
    return bands


def _on_tips(curve: Curve, evidence: Evidence) -> Curve:
    """Slide each end along the curve to the middle of the nearby peak in its map of tips."""
    if curve.length < 20:
        return curve
    ends, slides = curve.points[[0, -1]], np.zeros(2)
    outward = ends - curve.at([3, curve.length - 3])
    outward /= np.hypot(*outward.T)[:, None] + 1e-9
    for side, tips in enumerate((evidence.starts, evidence.stops)):
        profile = _across(tips, to_cells(ends), outward / CELL)[side]
        if profile.max() > 0.03:
            top = np.maximum(profile - 0.4 * profile.max(), 0)
            slides[side] = top @ _ACROSS / top.sum()
    kept = (curve.arc > 0.5 - slides[0]) & (curve.arc < curve.length + slides[1] - 0.5)
    ends += slides[:, None] * outward
    return Curve(np.vstack([ends[0], curve.points[kept], ends[1]]))
