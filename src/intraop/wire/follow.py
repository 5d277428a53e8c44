"""The default search: from the wire in one frame to the wire in the next."""

from dataclasses import dataclass

import numpy as np

from intraop.geometry import Array, Curve
from intraop.wire.centre import centred, on_line
from intraop.wire.chain import shift_chain
from intraop.wire.evidence import Evidence, drawn, to_cells
from intraop.wire.trace import STEP, onward, trace
from intraop.wire.view import sample


@dataclass(frozen=True)
class _Costs:
    """What an end pays for each pixel of change, against a reward of up to one."""

    moving: float
    growing: float
    shrinking: float


_CATHETER_TIP = _Costs(0.3, 0.6, 0.4)
_WIRE_TIP = _Costs(0.2, 0.4, 0.1)
_RETRACED = 24.0, 60.0, 120.0
_USUAL_CHANGE, _GREATEST_GROWTH = 30.0, 70.0
_CLEAR_TIP = 0.25


def follow(previous: Curve, evidence: Evidence) -> Curve:
    """Shift the body onto the wire, trace each end afresh, and centre the whole."""
    curve = on_line(shift_chain(previous, evidence), evidence)
    points = curve.at(np.linspace(curve.length, 0, max(round(curve.length / STEP), 8) + 1))
    # The old shape is favoured, so that a trace keeps to it where the wire is hidden.
    familiar = drawn(points, evidence.reward.shape, 2)
    reward = np.where(familiar, np.maximum(evidence.reward, -0.3) + 0.1, evidence.reward)
    points = _new_end(points, reward, evidence.catheter_tip, _CATHETER_TIP)
    points = _new_end(points[::-1], reward, evidence.wire_tip, _WIRE_TIP)
    return centred(Curve(points), evidence)


def _new_end(points: Array, reward: Array, tips: Array, costs: _Costs) -> Array:
    """Trace on from just before the end; and, unless that finds a tip, from further back too."""
    collected = STEP * np.cumsum(sample(reward, to_cells(points)))
    best, best_score = points, -np.inf
    for back in _RETRACED:
        anchor = max(len(points) - round(back / STEP), len(points) // 3, 2)
        growth = STEP * np.arange(anchor + 1 - len(points), _GREATEST_GROWTH / STEP)
        prices = np.maximum(costs.growing * growth, -costs.shrinking * growth)
        prices += 0.6 * np.clip(abs(growth) - _USUAL_CHANGE, 0, 40)
        behind = points[: anchor + 1]
        path, score = trace(reward, behind, onward(behind), tips, prices, points[-1], costs.moving)
        if score + collected[anchor] > best_score:
            best, best_score = np.vstack([behind, path[1:]]), score + collected[anchor]
        if sample(tips, to_cells(best[-1:]))[0] > _CLEAR_TIP:
            break
    return best
