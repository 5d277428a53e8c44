"""How likely a line is to be one whole guidewire, and not a piece of one, a lead or a vessel."""

import numpy as np
from numba import njit

from intraop.geometry import Array, Curve
from intraop.wire.maps import CELL, STEP, Evidence, to_cells
from intraop.wire.preprocess import bilinear

WIRE, METAL, CATHETER_TIP, WIRE_TIP, BEND, BORDER = range(6)
"""The rows of `profiles`."""

# Of the `features`. `python -m benchmarks.wire_score_fit` fits them to the network.
_WEIGHTS = np.array([-6.0, 2.4, -0.7, 6.0, 8.0, 4.6, 3.8, -1.8, 0.9,
                     -0.2, 4.4, -0.1, -0.4, 1.6, -0.2, -1.1, -1.8, -2.8])  # fmt: skip
_END = 7  # points


def profiles(points: Array, evidence: Evidence) -> Array:
    """Along points that are `STEP` apart: the four maps, the bend, and the image's border."""
    maps = evidence.guidewire, evidence.metal, evidence.catheter_tip, evidence.wire_tip
    return _profiles(to_cells(points), maps, evidence.image.shape)


def candidate_logit(along: Array, evidence: Evidence) -> float:
    """That the curve with these `profiles` is 90% right both ways, from catheter to tip."""
    return float(features(along, evidence) @ _WEIGHTS)


def curve_logit(curve: Curve, evidence: Evidence) -> float:
    return candidate_logit(profiles(curve.resampled(STEP).points, evidence), evidence)


def features(along: Array, evidence: Evidence) -> Array:
    return _features(np.ascontiguousarray(along), evidence.wire_length)


@njit(cache=True, fastmath=True)
def _profiles(cells: Array, maps: tuple[Array, ...], shape: tuple[int, int]) -> Array:
    along, last = np.zeros((6, len(cells))), len(cells) - 1
    for n in range(len(cells)):
        x, y = cells[n, 0], cells[n, 1]
        for row in range(4):
            along[row, n] = bilinear(maps[row], x, y, 0.0)
        if 2 <= n <= last - 2:
            dx, dy = cells[n + 2] - 2 * cells[n] + cells[n - 2]
            along[BEND, n] = np.hypot(dx, dy) * CELL / (2 * STEP)
        along[BORDER, n] = min(x, y, shape[1] / CELL - x, shape[0] / CELL - y) < 5
    return along


@njit(cache=True, fastmath=True)
def _features(along: Array, all_wire: float) -> Array:
    wire, catheter_tip, wire_tip = along[WIRE], along[CATHETER_TIP], along[WIRE_TIP]
    seen, gap, worst_gap, kinks = STEP * wire.sum(), 0.0, 0.0, 0.0
    stray_catheter = stray_tip = 0.0
    for n in range(len(wire)):
        gap = max(gap + STEP * (0.25 - wire[n]), 0.0)
        worst_gap = max(worst_gap, gap)
        kinks += max(along[BEND, n] - 0.2, 0.0) * (n < len(wire) - _END)
        stray_catheter = max(stray_catheter, catheter_tip[n] * (n >= 5))
        stray_tip = max(stray_tip, wire_tip[n] * (n < len(wire) - 5))
    return np.array(
        [
            1.0,
            np.log(STEP * len(wire) / 100),
            wire.mean(),
            np.log(wire + 0.04).mean(),
            (along[METAL] - wire).mean(),
            np.sqrt(catheter_tip[:2].max()),
            np.sqrt(wire_tip[-2:].max()),
            np.sqrt(stray_catheter),
            np.sqrt(stray_tip),
            np.sqrt(seen / 100),
            min(seen / (all_wire + 1), 1.0),
            np.sqrt(worst_gap),
            np.sqrt(kinks),
            along[BORDER, 0],
            along[BORDER, -1],
            np.sqrt(wire[:_END].mean()),
            np.sqrt(wire[-_END:].mean()),
            np.sqrt(np.maximum(along[METAL] - wire - 0.1, 0.0).sum() * STEP / 100),
        ]
    )
