"""A frame's features, with what the model of deformation must know of the probe."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from intraop.geometry import Array
from intraop.geometry.transforms import apply, inverse
from intraop.liver.features import Features, Observation

_MOST_POSES = 64
_WINDOW_S, _LONGEST_GAP_S, _BACK_S = 0.75, 0.4, 0.1
"""The probe's velocity is that of a parabola through the poses of this window, this far back.

A plain difference of two poses would hold the tracker's noise, and bias the lag that is fitted.
"""


@dataclass(frozen=True, eq=False)
class View:
    """One frame, as the probe's calibration and the time stamps place it.

    Attributes
    ----------
    probe
        The rigid ``reference_from_probe``: its origin is on the skin, x runs across the image and
        y along the middle beam.
    velocity
        A 4×4 matrix that gives the velocity of any point fixed to the probe, in mm/s.
    """

    time_s: float
    features: Features
    probe: Array
    velocity: Array

    def thinned(self, vessels: int, surface: int, cells: int) -> "View":
        return replace(self, features=self.features.thinned(vessels, surface, cells))


@dataclass(frozen=True, eq=False)
class Probes:
    """The `View.probe` and `View.velocity` of several views, each (n, 4, 4)."""

    poses: Array
    velocities: Array

    @classmethod
    def of(cls, views: Sequence[View]) -> "Probes":
        return cls(np.array([v.probe for v in views]), np.array([v.velocity for v in views]))


class Viewer:
    """Makes the views of a stream, from the poses that came before each frame.

    With a known ``lag_ms``, a velocity leads back exactly to the pose of that long ago.
    """

    def __init__(self, lag_ms: float | None = None) -> None:
        self._lag_ms = lag_ms
        self._times_s, self._poses = np.zeros(0), np.zeros((0, 4, 4))

    def note(self, time_s: float | None, reference_from_image: Array) -> None:
        """Hear of a frame's pose. Without a time it says nothing of the velocity."""
        times_s, poses = self._times_s[1 - _MOST_POSES :], self._poses[1 - _MOST_POSES :]
        if time_s is None or (len(times_s) and not 0 < time_s - times_s[-1] < _LONGEST_GAP_S):
            times_s, poses = times_s[:0], poses[:0]
        if time_s is not None:
            times_s = np.concatenate([times_s, [time_s]])
            poses = np.concatenate([poses, [_upright(reference_from_image)]])
        self._times_s, self._poses = times_s, poses

    def view(self, time_s: float, observation: Observation) -> View:
        """The view of the frame that was noted last."""
        pose, canvas = observation.reference_from_image, observation.segmentation.canvas
        probe = _upright(pose)
        probe[:3, 3] = apply(pose, canvas.face * canvas.scale + canvas.offset)
        return View(time_s, observation.features, probe, self._velocity())

    def _velocity(self) -> Array:
        if len(self._poses) < 2:
            return np.zeros((4, 4))
        ages, back = self._times_s[-1] - self._times_s, inverse(self._poses[-1])
        if self._lag_ms is not None:
            then = int(np.abs(ages[:-1] - abs(self._lag_ms) / 1000).argmin())
            return (np.eye(4) - self._poses[then] @ back) / ages[then]
        times = _BACK_S - ages[ages < _WINDOW_S]
        powers = times[:, None] ** np.arange(2 + (len(times) > 4))
        weights = powers @ inverse(powers.T @ powers)[1]
        return (weights @ self._poses[-len(times) :].reshape(-1, 16)).reshape(4, 4) @ back


def _upright(reference_from_image: Array) -> Array:
    """The rigid transform with the image's origin, its y axis and its plane."""
    across, down, _, (u, v, w) = reference_from_image[:3].T.tolist()
    x, y, z = _unit(*down)
    skew = across[0] * x + across[1] * y + across[2] * z
    a, b, c = _unit(across[0] - skew * x, across[1] - skew * y, across[2] - skew * z)
    rows = [[a, x, b * z - c * y, u], [b, y, c * x - a * z, v], [c, z, a * y - b * x, w]]
    return np.array([*rows, [0, 0, 0, 1.0]])


def _unit(x: float, y: float, z: float) -> tuple[float, float, float]:
    length = math.hypot(x, y, z)
    return x / length, y / length, z / length
