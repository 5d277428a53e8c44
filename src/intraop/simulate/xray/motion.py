"""Heartbeat, breathing, and the hand that pushes and pulls the wire."""

import numpy as np
from numpy.random import Generator

from intraop.geometry import Array
from intraop.simulate.xray.shapes import SIDE, unit


class Motion:
    """Moves points of the resting scene to where they are at a time, in seconds."""

    def __init__(self, rng: Generator, size: float = 1.0) -> None:
        self._heart_hz, self._breath_hz = rng.uniform(0.9, 1.6), rng.uniform(0.2, 0.33)
        self._phases = rng.uniform(0, 2 * np.pi, 6)
        self._breath = size * rng.uniform(6, 20) * unit(np.pi / 2 + rng.normal(0, 0.3))
        # The beat has three harmonics. Each shifts, squeezes and bends the heart in its own way.
        sizes = size * rng.uniform(4, 12) * np.array([1, 0.4, 0.15])
        self._shifts = sizes[:, None] * np.array([unit(h) for h in rng.uniform(0, 7, 3)])
        self._strains = sizes[:, None, None] * rng.normal(0, 0.0025, (3, 2, 2))
        self._waves = rng.normal(0, 2 * np.pi / 330, (3, 2))
        self._bends = sizes[:, None] * rng.normal(0, 0.25, (3, 2))
        self._stroke_hz = rng.uniform(0.12, 0.5)

    def breathing(self, time_s: float) -> Array:
        """The shift that breathing gives to the whole heart."""
        phase = 2 * np.pi * self._breath_hz * time_s + self._phases[3]
        return self._breath * (np.cos(phase) + 0.15 * np.cos(2 * phase))

    def move(self, points: Array, time_s: float) -> Array:
        phase = 2 * np.pi * self._heart_hz * time_s + 0.4 * np.sin(0.9 * time_s + self._phases[4])
        beat = np.sin(np.arange(1, 4) * phase + self._phases[:3])
        centred = points - SIDE / 2
        squeeze = centred @ np.tensordot(beat, self._strains, 1)
        bending = (np.sin(centred @ self._waves.T + self._phases[:3]) * beat) @ self._bends
        return points + beat @ self._shifts + squeeze + bending + self.breathing(time_s)

    def pulled_back(self, time_s: float) -> float:
        """How far the wire is withdrawn, from 0 to 1, in uneven strokes."""
        phase = 2 * np.pi * self._stroke_hz * time_s + self._phases[5]
        return float(0.5 + 0.5 * np.sin(phase + 0.25 * np.sin(3 * phase)))
