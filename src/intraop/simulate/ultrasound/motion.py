"""Breathing that shifts, turns and bends the liver."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.interpolate import PchipInterpolator

from intraop.geometry import Array
from intraop.geometry.transforms import apply, rigid
from intraop.simulate.ultrasound.body import Body


@dataclass(frozen=True)
class Pose:
    """The liver at one moment, in the CT's axes."""

    rest_from_moved: Array
    waves: Array
    phases: Array
    bends: Array

    def to_rest(self, points: Array) -> Array:
        """Where the tissue at an image of points lay when the CT was taken."""
        points = cv2.transform(points, self.rest_from_moved[:3])
        angles = cv2.transform(points, np.column_stack([self.waves.T, self.phases]))
        return points + cv2.transform(np.sin(angles), self.bends.T)

    def from_rest(self, points: Array) -> Array:
        moved_from_rest = np.linalg.inv(self.rest_from_moved)
        unbent = points
        for _ in range(8):  # The bend is gentle, so each round gains a digit.
            unbent = points - np.sin(unbent @ self.waves + self.phases) @ self.bends
        return apply(moved_from_rest, unbent)


class Breathing:
    """Breaths of uneven depth and length, along a loop rather than a line.

    A full breath shifts the liver by ``shift_mm``, turns it by ``turn_deg`` and bends it by
    ``bend_mm`` (root mean square over the liver). Each is drawn at random unless given.
    """

    def __init__(
        self,
        body: Body,
        rng: np.random.Generator,
        duration_s: float,
        shift_mm: float | None = None,
        turn_deg: float | None = None,
        bend_mm: float | None = None,
    ) -> None:
        drawn = rng.uniform((10, 0, 1), (35, 3, 2))
        self.shift_mm, self.turn_deg, self.bend_mm = (
            default if given is None else given
            for default, given in zip(drawn, (shift_mm, turn_deg, bend_mm), strict=True)
        )
        self._centre = body.centre
        way = rng.uniform((-0.2, -0.5, -1), (0.2, -0.1, -1))  # In: to the feet and the front.
        self._shift = _unit(way) * self.shift_mm
        self._loop = _unit(np.cross(way, rng.normal(size=3))) * self.shift_mm * rng.uniform(0, 0.1)
        self._turn = _unit(rng.normal(size=3)) * np.radians(self.turn_deg)
        self._waves = _unit(rng.normal(size=(3, 4))) * 2 * np.pi / rng.uniform(180, 360, 4)
        self._phases = rng.uniform(0, 2 * np.pi, 4)
        bends = rng.normal(size=(4, 3))
        field = np.sin(body.interior @ self._waves + self._phases) @ bends
        self._bends = bends * self.bend_mm / np.sqrt((field**2).sum(axis=1).mean())

        period, breaths = rng.uniform(3, 5.5), int(duration_s / 2) + 4
        stages = period * np.array([0.2, 0.36, 0.44]) * rng.uniform(0.75, 1.25, (breaths, 3))
        depths = rng.uniform((-0.06, 0.65, 0.0), (0.06, 1.1, 0.14), (breaths, 3))
        times = np.cumsum(stages.ravel()) - period * rng.uniform(1.3, 2.3)
        self.depth = PchipInterpolator(times, depths.ravel())
        """How far in the breath is at a time: 0 out, about 1 in."""

    def at(self, time_s: float) -> Pose:
        depth = float(self.depth(time_s))
        return self.held(depth, float(self.depth(time_s - 0.35)) - depth)

    def held(self, depth: float, lag: float = 0.0) -> Pose:
        moved = rigid(depth * self._turn, depth * self._shift + lag * self._loop, self._centre)
        return Pose(np.linalg.inv(moved), self._waves, self._phases, depth * self._bends)


def _unit(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=0)
