"""The paper's search: rigid for the whole wire, rigid by segment, then point by point."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from numba import njit

from intraop.geometry import Array, Curve
from intraop.wire.maps import CELL, drawn, to_cells, to_pixels
from intraop.wire.preprocess import bilinear, compressed
from intraop.wire.search.paper.measure import REACH, Measurements
from intraop.wire.search.paper.trees import Detectors

_CONTROL_SPACING = 17.0
_POINTS_PER_SPAN = 5
_SPANS_PER_SEGMENT = 4
_SIGMA_SHAPE, _SIGMA_SHRINKING = 60.0, 90.0
# Bandwidth, step and number of steps each way, from coarse to fine.
_WHOLE_LEVELS = (6.0, 6.0, REACH // 6), (3.0, 3.0, 2)
_SEGMENT_LEVELS = (3.0, 3.0, 3), (1.5, 1.5, 1)
_POINT_LEVELS = (3.0, 3.5, 2), (1.5, 1.5, 2), (1.5, 0.6, 2)
_SWEEPS = 3


@dataclass(frozen=True)
class Settings:
    """The paper's weights.

    Attributes
    ----------
    alpha, beta
        Of stretching and of bending, in Eq. 13.
    tip_weight
        ω₁ and ω_N of Eq. 6.
    appearance
        P_a of Eq. 10. Zero leaves only the learned detectors.
    """

    alpha: float = 0.01
    beta: float = 0.08
    tip_weight: float = 0.12
    appearance: float = 0.3


def follow_paper(
    previous: Curve, before: Array, contrast: Array, detectors: Detectors, settings: Settings
) -> Curve:
    """The wire that maximises Eq. 13, given where it was.

    ``before`` and ``contrast`` are the `local_contrast` of the last frame and of this one.
    """
    images = compressed(before), compressed(contrast)
    measurements = Measurements(previous, *images, detectors, settings.appearance)
    posterior = _Posterior(previous, measurements, settings.tip_weight)
    control = _control_points(previous)
    points = _basis(len(control)) @ control
    control = _rigid(control, points, posterior, _WHOLE_LEVELS, (True, True))
    control = _by_segments(control, posterior)
    length = previous.length / CELL
    for level in _POINT_LEVELS:
        control = _non_rigid(control, posterior, level, settings, length)
        control = _control_points(Curve(to_pixels(_basis(len(control)) @ control)))
    return Curve(to_pixels(control)).spline(2.0)


class _Posterior:
    """Eq. 3 to 6, for candidates ``[candidate, point, (x, y)]`` in cells."""

    def __init__(self, previous: Curve, measurements: Measurements, tip_weight: float) -> None:
        self._maps, self._tip_weight = cache(measurements.smoothed), tip_weight
        off_wire = 1 - drawn(previous.points, self._maps(_WHOLE_LEVELS[0][0]).shape[1:], 1)
        self._distance = CELL * cv2.distanceTransform(off_wire, cv2.DIST_L2, 5)

    def __call__(
        self, candidates: Array, bandwidth: float, ends: tuple[bool, bool] = (True, True)
    ) -> Array:
        """``ends`` says whether the first and last points are the catheter tip and wire tip."""
        first, last = (self._tip_weight * end for end in ends)
        return _posteriors(candidates, self._maps(bandwidth), self._distance, first, last)


def _control_points(curve: Curve) -> Array:
    count = max(round(curve.length / _CONTROL_SPACING), 3) + 1
    return to_cells(curve.at(np.linspace(0, curve.length, count)))


@cache
def _basis(count: int) -> Array:
    """The matrix that gives the spline's points from its control points: Eq. 1."""
    from scipy.interpolate import CubicSpline  # Slow to import.

    spline = CubicSpline(np.arange(count), np.eye(count), bc_type="natural")
    return spline(np.linspace(0, count - 1, (count - 1) * _POINTS_PER_SPAN + 1))


@cache
def _grid(steps: int) -> Array:
    """Shifts as complex numbers, the smallest first so that a tie moves nothing."""
    axis = np.arange(-steps, steps + 1)
    shifts = (axis + 1j * axis[:, None]).ravel()
    return shifts[np.argsort(abs(shifts), kind="stable")]


def _pairs(points: Array) -> Array:
    return points.view(float).reshape(*points.shape, 2)


def _rigid(
    control: Array,
    points: Array,
    posterior: _Posterior,
    levels: tuple[tuple[float, float, int], ...],
    ends: tuple[bool, bool],
) -> Array:
    """``control`` under the shift and turn of ``points`` that maximises Eq. 12."""
    moved, carried = points @ [1, 1j], control @ [1, 1j]
    for bandwidth, step, steps in levels:
        centre, shifts = moved.mean(), _grid(steps) * step / CELL
        # One step of turning moves the furthest point by about one step of shifting.
        angle = min(step / CELL / abs(moved - centre).max(), 0.1)
        turns = np.exp(1j * angle * np.array([0, -1, 1, -2, 2]))
        candidates = (moved - centre) * turns[:, None, None] + centre + shifts[:, None]
        scores = posterior(_pairs(candidates.reshape(-1, len(moved))), bandwidth, ends)
        turn, shift = divmod(int(scores.argmax()), len(shifts))
        moved = candidates[turn, shift]
        carried = (carried - centre) * turns[turn] + centre + shifts[shift]
    return _pairs(carried)


def _by_segments(control: Array, posterior: _Posterior) -> Array:
    """Move each segment rigidly, and blend the moves of neighbours."""
    spans, points = len(control) - 1, _basis(len(control)) @ control
    borders = np.linspace(0, spans, max(round(spans / _SPANS_PER_SEGMENT), 1) + 1)
    middles = (borders[:-1] + borders[1:]) / 2
    blended = np.zeros_like(control)
    for index, own in enumerate(np.eye(len(middles))):
        first, last = np.rint(borders[index : index + 2] * _POINTS_PER_SPAN).astype(int)
        ends = bool(own[0]), bool(own[-1])
        moved = _rigid(control, points[first : last + 1], posterior, _SEGMENT_LEVELS, ends)
        blended += np.interp(np.arange(spans + 1), middles, own)[:, None] * moved
    return blended


def _non_rigid(
    control: Array,
    posterior: _Posterior,
    level: tuple[float, float, int],
    settings: Settings,
    length: float,
) -> Array:
    """Eq. 13, one control point at a time: along its normal, and a tip along its tangent too."""
    bandwidth, step, steps = level
    basis, moved = _basis(len(control)), control @ [1, 1j]
    spacing = abs(np.diff(moved)).mean() + 1e-9
    across = 1j * np.array(sorted(range(-steps, steps + 1), key=abs))
    for _ in range(_SWEEPS):
        start = moved.copy()
        tangents = np.exp(1j * np.angle(np.gradient(moved))) * step / CELL
        for index, tangent in enumerate(tangents):
            moves = tangent * (across if 0 < index < len(moved) - 1 else _grid(2 * steps))
            candidates = _pairs(basis @ moved + moves[:, None] * basis[:, index])
            penalties = _roughness(candidates, spacing, settings.alpha, settings.beta)
            scores = posterior(candidates, bandwidth) * _length_prior(candidates, length)
            moved[index] += moves[(scores - penalties).argmax()]
        if (moved == start).all():
            break
    return _pairs(moved)


@njit(cache=True, fastmath=True)
def _posteriors(
    candidates: Array, maps: Array, distance: Array, first: float, last: float
) -> Array:
    result = np.empty(len(candidates))
    count, body_map = candidates.shape[1], maps[1]
    for k in range(len(candidates)):
        body = apart = 0.0
        for i in range(count):
            x, y = candidates[k, i, 0], candidates[k, i, 1]
            body += bilinear(body_map, x, y, 0.0) * (0 < i < count - 1)
            apart += bilinear(distance, x, y, REACH)
        likelihood = (1 - first - last) * body / (count - 2)
        likelihood += first * bilinear(maps[0], candidates[k, 0, 0], candidates[k, 0, 1], 0.0)
        likelihood += last * bilinear(maps[2], candidates[k, -1, 0], candidates[k, -1, 1], 0.0)
        result[k] = likelihood * np.exp(-0.5 * (apart / count / _SIGMA_SHAPE) ** 2)
    return result


@njit(cache=True, fastmath=True)
def _length_prior(candidates: Array, length: float) -> Array:
    """The half of Eq. 4 that it lacks: its one-way distance lets a curve shrink for nothing."""
    result = np.empty(len(candidates))
    for k, points in enumerate(candidates):
        total = 0.0
        for i in range(1, len(points)):
            total += np.sqrt(
                (points[i, 0] - points[i - 1, 0]) ** 2 + (points[i, 1] - points[i - 1, 1]) ** 2
            )
        result[k] = np.exp(-0.5 * (min(total - length, 0.0) * CELL / _SIGMA_SHRINKING) ** 2)
    return result


@njit(cache=True, fastmath=True)
def _roughness(candidates: Array, spacing: float, alpha: float, beta: float) -> Array:
    """The two integrals of Eq. 13 per unit length, with the control points one unit apart."""
    result = np.zeros(len(candidates))
    count = candidates.shape[1]
    for k in range(len(candidates)):
        for axis in range(2):
            before = 0.0
            for i in range(1, count):
                slope = (candidates[k, i, axis] - candidates[k, i - 1, axis]) * _POINTS_PER_SPAN
                bend = (slope - before) * _POINTS_PER_SPAN * (i > 1)
                result[k] += (alpha * slope**2 + beta * bend**2) / (spacing**2 * count)
                before = slope
    return result
