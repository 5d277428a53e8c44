"""Draws wires, catheters and vessels as X-ray attenuation."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

import numpy as np
from numba import njit
from scipy.ndimage import gaussian_filter1d

from intraop.geometry import Array

Profile = Literal["soft", "rod", "flat", "hollow"]
_SAMPLES = 32  # of a profile, per half width


@dataclass(frozen=True, eq=False)
class Tube:
    """Something long that absorbs X-rays.

    Attributes
    ----------
    width, dip
        Full width at half depth in pixels, and the share of the beam stopped at the centre:
        one number, or one for each point.
    square
        Whether the ends are cut off at the end points, or rounded about them.
    """

    points: Array
    width: float | Array
    dip: float | Array
    profile: Profile = "soft"
    square: bool = False

    def moved(self, points: Array) -> "Tube":
        return replace(self, points=points)

    def draw(self, attenuation: Array, share: float = 1.0) -> None:
        """Add ``share`` of this tube to a float32 image of attenuation."""
        count = len(self.points)
        keep = np.r_[0 : count - 1 : 2, count - 1]
        radius = np.broadcast_to(np.asarray(self.width) / 2, count)[keep]
        depth = np.broadcast_to(-np.log1p(-np.asarray(self.dip)) * share, count)[keep]
        _draw(attenuation, self.points[keep], radius, depth, _table(self.profile), self.square)


@cache
def _table(profile: Profile) -> Array:
    """Attenuation against distance from the centre line, in half widths."""
    distance = np.arange(3 * _SAMPLES) / _SAMPLES

    def chord(radius: float) -> Array:
        return np.sqrt(np.maximum(radius**2 - distance**2, 0))

    table = {
        "soft": 0.5 ** (distance**2),
        "rod": chord(1.15),
        "flat": (distance < 1).astype(float),
        "hollow": chord(1.1) - 0.8 * chord(0.8),
    }[profile]
    if profile != "soft":
        table = gaussian_filter1d(table, 0.15 * _SAMPLES, mode="mirror")
    return table[table > 0.004 * table.max()] / table.max()


@njit(cache=True, fastmath=True, nogil=True)
def _draw(
    image: Array, points: Array, radius: Array, depth: Array, table: Array, square: bool
) -> None:
    # Neighbouring segments overlap, so a pixel takes the largest of a pass. A pass that comes
    # much later along the tube is a crossing, and adds.
    rows, columns = image.shape
    layer = np.empty((rows, columns), np.float32)
    drawn_by = np.zeros((rows, columns), np.int16)
    last = len(points) - 2
    for i in range(last + 1):
        x0, y0 = points[i]
        dx, dy = points[i + 1, 0] - x0, points[i + 1, 1] - y0
        length = np.sqrt(dx * dx + dy * dy) + 1e-9
        reach = radius[i] * len(table) / _SAMPLES + length
        for y in range(max(int(y0 - reach), 0), min(int(y0 + reach) + 1, rows)):
            for x in range(max(int(x0 - reach), 0), min(int(x0 + reach) + 1, columns)):
                along = ((x - x0) * dx + (y - y0) * dy) / length
                share = min(max(along / length, 0.0), 1.0)
                distance = np.sqrt((x - x0 - share * dx) ** 2 + (y - y0 - share * dy) ** 2)
                place = distance / radius[i] * _SAMPLES
                cell = int(place)
                if cell >= len(table) - 1:
                    continue
                value = depth[i] * (table[cell] + (place - cell) * (table[cell + 1] - table[cell]))
                if square:
                    inside = min(along + i * length, (last + 1 - i) * length - along)
                    value *= min(max(inside / 1.5 + 0.5, 0.0), 1.0)
                if drawn_by[y, x] == 0 or i - drawn_by[y, x] > 8:
                    layer[y, x] = 0
                drawn_by[y, x] = i + 1
                if value > layer[y, x]:
                    image[y, x] += value - layer[y, x]
                    layer[y, x] = value
