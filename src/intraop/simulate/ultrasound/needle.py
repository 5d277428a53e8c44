"""A tracked needle: its echo and shadow, its tracker's error, and a way in beside the probe."""

from dataclasses import dataclass

import cv2
import numpy as np

from intraop.geometry import Array
from intraop.geometry.transforms import affine, apply
from intraop.simulate.ultrasound.scanner import Scanner

NAME = "NeedleTip"
"""Of its coordinate frame, which has the tip at its origin and the shaft along -z."""
CALIBRATION_ERROR = (np.radians(0.3), 0.3)
"""Standard deviations about and along each axis at the tip, in radians and millimetres."""

_RADIUS_MM = 0.7
_ECHOES = ((1.0, 0.0), (0.3, 1.6), (0.1, 3.2))
"""The amplitude and the delay in mm of the shaft's echo, and of its reverberations."""


@dataclass(frozen=True)
class Approach:
    """A needle that pivots about its ``entry`` in the skin, a point in the room."""

    entry: Array

    @classmethod
    def draw(cls, room_from_probe: Array, rng: np.random.Generator) -> "Approach":
        """Just past one end of the probe, and up to 8 mm out of its plane."""
        place = rng.uniform((32, -2, -8), (45, 4, 8)) * (rng.choice([-1, 1]), 1, 1)
        return cls(apply(room_from_probe, place))

    def pose(self, toward: Array, depth_mm: float) -> Array:
        """``room_from_needle``, aimed at a point and this far in."""
        along = (toward - self.entry) / np.linalg.norm(toward - self.entry)
        across = np.cross(np.eye(3)[np.abs(along).argmin()], along)
        across /= np.linalg.norm(across)
        turn = np.column_stack([across, np.cross(along, across), along])
        return affine(turn, self.entry + depth_mm * along)


def echo_and_shadow(scanner: Scanner, probe_from_needle: Array) -> tuple[Array, Array]:
    """Along the beams ``[line, sample]``: the echo's amplitude (liver is 1), and the loss in dB.

    Steel is a mirror, so the shaft fades as it turns toward the beam. The tip scatters all round.
    """
    x, y, z = cv2.split(cv2.transform(scanner.beams, np.linalg.inv(probe_from_needle)[:3]))
    width_mm = np.hypot(_RADIUS_MM, 0.6 * scanner.slice_mm)
    squared = (x * x + y * y + np.maximum(z, 0) ** 2) / np.float32(width_mm**2)
    steel = np.exp(-np.minimum(squared, 30))
    step_mm = float(scanner.depths[1])
    slant = ((z[:, 1] - z[:, 0]) / step_mm)[:, None]
    bright = steel * (3 + 14 * (1 - slant**2) ** 2 + 10 * np.exp(-np.minimum(z * z, 60) / 4))
    echo = np.zeros_like(bright)
    for amplitude, delay_mm in _ECHOES:
        delay = round(delay_mm / step_mm)
        echo[:, delay:] += amplitude * bright[:, : bright.shape[1] - delay]
    return echo, 7 * np.maximum.accumulate(steel, axis=1)
