"""How the liver differs from its CT: another shape, the breath, and the press of the probe.

None of this is the tracker's model of deformation, so the tracker gains nothing by knowing it.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.interpolate import PchipInterpolator

from intraop.geometry import Array
from intraop.geometry.transforms import apply, fit_rigid, rigid, rms_distance
from intraop.simulate.ultrasound.body import Body


@dataclass(frozen=True)
class Waves:
    """A smooth displacement: a sum of plane waves."""

    numbers: Array
    phases: Array
    amplitudes: Array

    @classmethod
    def draw(
        cls, rng: np.random.Generator, count: int, shortest_mm: float, longest_mm: float
    ) -> "Waves":
        """Each wave strains the tissue about as much, so the long ones move it most."""
        lengths = np.exp(rng.uniform(np.log(shortest_mm), np.log(longest_mm), count))
        return cls(
            _unit(rng.normal(size=(3, count))) * 2 * np.pi / lengths,
            rng.uniform(0, 2 * np.pi, count),
            rng.normal(size=(count, 3)) * lengths[:, None] / longest_mm,
        )

    def __call__(self, points: Array) -> Array:
        numbers, phases, amplitudes = (a.astype(points.dtype) for a in vars(self).values())
        angles = numbers.T @ points.reshape(-1, 3).T
        angles += phases[:, None]
        return (np.sin(angles, out=angles).T @ amplitudes).reshape(points.shape)

    def times(self, factor: float) -> "Waves":
        return replace(self, amplitudes=factor * self.amplitudes)


@dataclass(frozen=True)
class Press:
    """The probe pushes tissue along its middle beam, the less the farther from its face."""

    probe: Array
    depth_mm: float
    reach_mm: float

    def __call__(self, points: Array) -> Array:
        beam, face = self.probe[:3, 1].astype(points.dtype), self.probe[:3, 3].astype(points.dtype)
        gaps = points - face
        distance = np.sqrt(np.einsum("...i,...i->...", gaps, gaps))
        return (self.depth_mm * np.exp(-distance / self.reach_mm))[..., None] * beam


@dataclass(frozen=True)
class Pose:
    """The liver at one moment, in the CT's axes."""

    rest_from_moved: Array
    bend: Waves
    shape: Waves
    press: Press | None = None

    def to_rest(self, points: Array) -> Array:
        """Where the tissue at an image of points lay when the CT was taken."""
        if self.press:
            points = points - self.press(points)
        points = cv2.transform(points, self.rest_from_moved[:3])
        points = points + self.bend(points)
        return points + self.shape(points)

    def from_rest(self, points: Array) -> Array:
        """Where points (n, 3) of the CT are now."""
        moved_from_rest = np.linalg.inv(self.rest_from_moved)
        found = apply(moved_from_rest, points)
        for _ in range(60):
            gaps = points - self.to_rest(found[None])[0]
            if np.abs(gaps).max() < 1e-4:
                break
            found += 0.8 * gaps @ moved_from_rest[:3, :3].T
        return found


def change_of_shape(body: Body, rng: np.random.Generator, size_mm: float) -> Waves:
    """A field that leaves ``size_mm`` (root mean square over the liver) to the best rigid fit."""
    waves = Waves.draw(rng, 14, rng.uniform(110, 220), 600)
    moved = body.tissue + waves(body.tissue)
    return waves.times(
        size_mm / rms_distance(apply(fit_rigid(moved, body.tissue), moved), body.tissue)
    )


class Breathing:
    """Breaths of uneven depth and length, along a loop rather than a line.

    A full breath shifts the liver by ``shift_mm``, turns it by ``turn_deg`` and bends it by
    ``bend_mm`` (root mean square over the liver). Each is drawn at random unless given.
    ``trace`` is a measured breath, as rows of seconds, millimetres toward the feet and millimetres
    toward the front. It is played from a random moment, and sets the shift.
    """

    def __init__(
        self,
        body: Body,
        rng: np.random.Generator,
        duration_s: float,
        shape: Waves,
        shift_mm: float | None = None,
        turn_deg: float | None = None,
        bend_mm: float | None = None,
        trace: Array | None = None,
    ) -> None:
        drawn = rng.uniform((10, 0, 1), (35, 3, 2))
        self.shift_mm, self.turn_deg, self.bend_mm = (
            default if given is None else given
            for default, given in zip(drawn, (shift_mm, turn_deg, bend_mm), strict=True)
        )
        self._centre, self._shape = body.centre, shape
        way = rng.uniform((-0.2, -0.5, -1), (0.2, -0.1, -1))  # In: to the feet and the front.
        self._shift = _unit(way) * self.shift_mm
        self._loop = _unit(np.cross(way, rng.normal(size=3))) * self.shift_mm * rng.uniform(0, 0.1)
        self._turn = _unit(rng.normal(size=3)) * np.radians(self.turn_deg)
        bend = Waves.draw(rng, 4, 180, 360)
        self._bend = bend.times(self.bend_mm / rms_distance(bend(body.interior), np.zeros(3)))

        self._forward = None
        if trace is None:
            period, breaths = rng.uniform(3, 5.5), int(duration_s / 2) + 4
            stages = period * np.array([0.2, 0.36, 0.44]) * rng.uniform(0.75, 1.25, (breaths, 3))
            depths = rng.uniform((-0.06, 0.65, 0.0), (0.06, 1.1, 0.14), (breaths, 3)).ravel()
            times = np.cumsum(stages.ravel()) - period * rng.uniform(1.3, 2.3)
        else:
            if (spare_s := trace[-1, 0] - duration_s) < 1:
                raise ValueError(f"The trace must be longer than {duration_s + 1:.0f} s.")
            times, self.shift_mm = trace[:, 0] - rng.uniform(1, spare_s), trace[:, 1].max()
            depths = trace[:, 1] / self.shift_mm
            self._shift = self.shift_mm * np.array([way[0], 0, -1])
            self._forward = PchipInterpolator(times, trace[:, 2])
        self.depth = PchipInterpolator(times, depths)
        """How far in the breath is at a time: 0 out, about 1 in."""

    def at(self, time_s: float) -> Pose:
        depth = float(self.depth(time_s))
        if self._forward is not None:
            return self.held(depth, np.array([0, -self._forward(time_s), 0]))
        return self.held(depth, (float(self.depth(time_s - 0.35)) - depth) * self._loop)

    def held(self, depth: float, aside_mm: Array | float = 0.0) -> Pose:
        moved = rigid(depth * self._turn, depth * self._shift + aside_mm, self._centre)
        return Pose(np.linalg.inv(moved), self._bend.times(depth), self._shape)


def _unit(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=0)
