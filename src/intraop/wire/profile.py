"""The maps along a path."""

import numpy as np
from numba import njit

from intraop.geometry import Array
from intraop.wire.maps import NEAR_END, STEP, Evidence, astray, directed, end_bonus, to_cells
from intraop.wire.preprocess import bilinear


class Profile:
    """The `Evidence` at points ``[n, (x, y)]`` that are `STEP` apart, toward the supposed tip.

    Attributes
    ----------
    rows
        Each of the maps; what a trace with this ``reward`` has ``collected`` by each point; and
        how far each step is `astray`.
    """

    def __init__(self, points: Array, evidence: Evidence, reward: Array | None = None) -> None:
        tips = evidence.catheter_tip, evidence.wire_tip, evidence.exits
        maps = evidence.guidewire, evidence.metal, *tips, evidence.proximal, evidence.distal
        reward = evidence.passage if reward is None else reward
        self.cells = to_cells(points)
        self.rows = _along(self.cells, (*maps, reward), evidence.orientation)
        self.guidewire, _, self.catheter_tip, self.wire_tip, self.exits = self.rows[:5]
        self.proximal, self.distal, self.collected = self.rows[5:8]

    def merit(self, way: int = 1) -> float:
        """A quick measure for short lists, of the path or (-1) of its reverse.

        A good end counts for more than a little more length.
        """
        return _merit(np.ascontiguousarray(self.rows[:, ::way]), way)

    def tipward(self) -> float:
        """From 1 if the wire clearly runs the same way as the path, to -1 if against it."""
        return _tipward(self.rows)


@njit(cache=True, fastmath=True)
def _along(cells: Array, maps: tuple[Array, ...], orientation: Array) -> Array:
    rows, last, collected = np.zeros((len(maps) + 1, len(cells))), len(cells) - 1, 0.0
    height, width = maps[0].shape
    for n in range(len(cells)):
        x, y = min(max(cells[n, 0], 0), width - 1.001), min(max(cells[n, 1], 0), height - 1.001)
        for row in range(len(maps)):
            rows[row, n] = bilinear(maps[row], x, y, 0.0)
        after, before = min(n + 1, last), max(n - 1, 0)
        dx, dy = cells[after, 0] - cells[before, 0], cells[after, 1] - cells[before, 1]
        length = np.sqrt(dx * dx + dy * dy) + 1e-9
        rows[-1, n] = astray(orientation, x, y, dx / length, dy / length)
        collected += STEP * directed(rows[-2, n], rows[-1, n])
        rows[-2, n] = collected
    return rows


@njit(cache=True, fastmath=True)
def _tipward(rows: Array) -> float:
    wire, proximal, distal, total = rows[0], rows[5], rows[6], 0.0
    for n in range(len(wire)):
        side = np.exp(STEP * (n + 1 - len(wire)) / NEAR_END) - np.exp(-STEP * n / NEAR_END)
        total += wire[n] * side * (distal[n] - proximal[n])
    return total * STEP / NEAR_END


@njit(cache=True, fastmath=True)
def _merit(rows: Array, way: int) -> float:
    wire, catheter_tip, wire_tip, exits, collected = rows[0], rows[2], rows[3], rows[4], rows[-2]
    merit = 3 * np.sqrt(STEP * wire.sum()) + 20 * _tipward(rows)
    merit += max(end_bonus(catheter_tip[:2].max()), 0.8 * end_bonus(exits[:2].max()))
    merit += max(end_bonus(wire_tip[-2:].max()), 0.65 * end_bonus(exits[-2:].max()))
    for n in range(3, len(wire) - 3):
        merit += min(way * (collected[n] - collected[n - 1]) - 0.15, 0.0)
    return merit
