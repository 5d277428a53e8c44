"""A frame's features, with what the model of deformation must know of the probe."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from intraop.geometry import Array
from intraop.geometry.transforms import affine, apply
from intraop.liver.features import Features, Observation, image_from_canvas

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
        self._poses: deque[tuple[float, Array]] = deque(maxlen=64)

    def note(self, time_s: float | None, reference_from_image: Array) -> None:
        """Hear of a frame's pose. Without a time it says nothing of the velocity."""
        if time_s is None or (self._poses and not 0 < time_s - self._poses[-1][0] < _LONGEST_GAP_S):
            self._poses.clear()
        if time_s is not None:
            self._poses.append((time_s, _upright(reference_from_image)))

    def view(self, time_s: float, observation: Observation) -> View:
        """The view of the frame that was noted last."""
        pose, inside = observation.reference_from_image, observation.segmentation.canvas.inside
        top = int(inside.any(axis=1).argmax())
        # The fan's outline is convex, so its top is the chord of the probe's face.
        middle = np.flatnonzero(inside[min(top + 4, len(inside) - 1)] >= inside[top].max())
        face = (middle.mean() if len(middle) else inside.shape[1] / 2, top)
        probe = _upright(pose)
        probe[:3, 3] = apply(pose @ image_from_canvas(observation.segmentation), face)
        return View(time_s, observation.features, probe, self._velocity())

    def _velocity(self) -> Array:
        if len(self._poses) < 2:
            return np.zeros((4, 4))
        now_s, now = self._poses[-1]
        ages = now_s - np.array([time_s for time_s, _ in self._poses])
        if self._lag_ms is not None:
            then = int(np.abs(ages[:-1] - abs(self._lag_ms) / 1000).argmin())
            return (np.eye(4) - self._poses[then][1] @ np.linalg.inv(now)) / ages[then]
        times = _BACK_S - ages[ages < _WINDOW_S]
        powers = np.vander(times, 2 + (len(times) > 4), increasing=True)
        weights = np.linalg.solve(powers.T @ powers, powers.T)[1]
        poses = np.array([self._poses[n][1] for n in range(-len(times), 0)])
        return (weights @ poses.reshape(-1, 16)).reshape(4, 4) @ np.linalg.inv(now)


def _upright(reference_from_image: Array) -> Array:
    """The rigid transform with the image's origin, its y axis and its plane."""
    across, down, _, origin = reference_from_image[:3].T
    down = down / np.sqrt(down @ down)
    across = across - (across @ down) * down
    (a, b, c), (x, y, z) = (across / np.sqrt(across @ across)).tolist(), down.tolist()
    return affine([[a, x, b * z - c * y], [b, y, c * x - a * z], [c, z, a * y - b * x]], origin)
