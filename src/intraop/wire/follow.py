"""The default search: from the wire in one frame to the wire in the next."""

import numpy as np

from intraop.geometry import Array, Curve
from intraop.wire.centre import centred, on_line
from intraop.wire.chain import shift_chain
from intraop.wire.evidence import Evidence, end_bonus, to_cells, to_pixels
from intraop.wire.trace import STEP, trace
from intraop.wire.view import sample

P = dict(back=24.0, tipc=0.1, cathc=0.3, far=0.6, free=30.0, ext=0.4, pos=0.1)
_FURTHEST = 70.0


def follow(previous: Curve, evidence: Evidence) -> Curve:
    """Shift the body onto the wire, trace each end afresh, and centre the whole."""
    curve = on_line(shift_chain(previous, evidence), evidence)
    curve = _new_end(curve.reversed(), evidence, evidence.catheter_tip, P["cathc"]).reversed()
    return centred(_new_end(curve, evidence, evidence.wire_tip, P["tipc"]), evidence)


def _new_end(curve: Curve, evidence: Evidence, tips: Array, cost_per_px: float) -> Curve:
    """Trace on from the last stretch of the curve that is surely on the wire.

    The new end pays for being nearer or further along than the old one.
    """
    curve = curve.resampled(min(STEP, curve.length / 4))
    seen = sample(evidence.line, to_cells(curve.points))
    firm = np.convolve(np.minimum(seen, 0.5), np.ones(5) / 5, "same")
    usable = (curve.arc <= curve.length - P["back"]) & (curve.arc >= curve.length - 150)
    usable[:2], usable[len(usable) // 2] = False, usable[len(usable) // 2] or not usable[2:].any()
    # Where the curve runs through a tip, the wire has been pulled back.
    passed = np.where(usable, sample(tips, to_cells(curve.points)), 0)
    if passed.max() > 0.2 and passed.argmax() > 8:
        usable[passed.argmax() - 4 :] = False
    if not usable.any():
        return curve
    anchor = np.flatnonzero(usable & (firm >= 0.8 * firm[usable].max()))[-1]
    dx, dy = curve.points[anchor + 1] - curve.points[anchor - 2]
    expected = curve.length - curve.arc[anchor]
    growth = np.arange(0, expected + _FURTHEST, STEP) - expected
    costs = P["ext"] * np.maximum(growth, 0) + P["far"] * np.maximum(abs(growth) - P["free"], 0)
    y, x = (to_pixels(axis).astype(np.float32) for axis in np.ogrid[: len(tips), : tips.shape[1]])
    old_x, old_y = curve.points[-1].tolist()
    bonus = end_bonus(tips) - cost_per_px * np.sqrt((x - old_x) ** 2 + (y - old_y) ** 2)
    behind = curve.points[: anchor + 1]
    headings = np.arctan2(dy, dx) + np.array([0, -0.2, 0.2])
    path, _ = trace(evidence, behind, headings, bonus, costs)
    return Curve(np.vstack([behind, path[1:]]))
