"""The default search: from the wire in one frame to the wire in the next."""

import numpy as np

from intraop.geometry import Array, Curve
from intraop.wire.centre import centred, on_line
from intraop.wire.chain import shift_chain
from intraop.wire.evidence import Evidence, to_cells
from intraop.wire.trace import STEP, trace
from intraop.wire.view import sample

P = dict(
    back=24.0,
    tpos=0.1,
    text=0.4,
    tret=0.0,
    cpos=0.3,
    cext=0.3,
    cret=0.4,
    far=0.6,
    free=30.0,
    firm=0.8,
)
_FURTHEST = 70.0


def follow(previous: Curve, evidence: Evidence) -> Curve:
    """Shift the body onto the wire, trace each end afresh, and centre the whole."""
    curve = on_line(shift_chain(previous, evidence), evidence)
    points = curve.at(np.linspace(curve.length, 0, max(round(curve.length / STEP), 8) + 1))
    points = _new_end(points, evidence, evidence.catheter_tip, P["cpos"], P["cext"], P["cret"])
    points = _new_end(points[::-1], evidence, evidence.wire_tip, P["tpos"], P["text"], P["tret"])
    return centred(Curve(points), evidence)


def _new_end(
    points: Array, evidence: Evidence, tips: Array, moving: float, growing: float, shrinking: float
) -> Array:
    """Trace on from the last stretch of the curve that is surely on the wire.

    The last three arguments are what the end pays for each pixel of such a change.
    """
    stop = len(points) - round(P["back"] / STEP)
    start = max(len(points) - round(150 / STEP), 2)
    stop = max(stop, len(points) // 2 + 1)
    cells = to_cells(points)
    # Where the curve runs through a tip, the wire has been pulled back.
    passed = sample(tips, cells)[start:stop]
    if passed.max() > 0.2 and passed.argmax() > 8:
        stop = start + int(passed.argmax()) - 4
    firm = np.convolve(np.minimum(sample(evidence.line, cells), 0.5), np.ones(5), "same")[
        start:stop
    ]
    anchor = start + np.flatnonzero(firm >= P["firm"] * firm.max())[-1]
    dx, dy = points[anchor + 1] - points[anchor - 2]
    growth = STEP * np.arange(anchor + 1 - len(points), _FURTHEST / STEP)
    costs = np.maximum(growing * growth, -shrinking * growth)
    costs += P["far"] * np.maximum(abs(growth) - P["free"], 0)
    behind, headings = points[: anchor + 1], np.arctan2(dy, dx) + np.array([0, -0.2, 0.2])
    path = trace(evidence, behind, headings, tips, costs, points[-1], moving)
    return np.vstack([behind, path[1:]])
