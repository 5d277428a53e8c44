"""Finds the wire in one frame, from nothing or from a click near each end."""

import cv2
import numpy as np

from intraop.geometry import Array, Curve
from intraop.wire.centre import centred
from intraop.wire.evidence import CELL, Evidence, end_bonus, to_cells, to_pixels
from intraop.wire.support import SHORTEST, merit
from intraop.wire.trace import STEP, cheapest_path, trace
from intraop.wire.view import sample

_SEEDS = 6
_ANY_LENGTH = np.zeros(int(1500 / STEP))
_ANY_HEADING = np.linspace(0, 2 * np.pi, 24, endpoint=False)
_CLICK_REACH = 80.0


def find(evidence: Evidence) -> Curve | None:
    """The most wire-like of the curves traced both ways from the strongest places."""
    tips = np.maximum(evidence.catheter_tip, evidence.wire_tip)
    untried = evidence.line * cv2.blur(evidence.line, (7, 7))
    curves = []
    for _ in range(_SEEDS):
        _, strength, _, cell = cv2.minMaxLoc(untried)
        if strength < 0.02:
            break
        seed = to_pixels(np.array([cell], float))
        points = trace(evidence, seed, _ANY_HEADING, tips, _ANY_LENGTH)
        if len(points) > 3:
            # The seed may lie off the middle or on a crossing: trace back through it, then on.
            for keep in (max(len(points) - 8, 3), None):
                points = _traced_on(points[::-1][:keep], evidence, tips)
        tried = np.rint(to_cells(np.vstack([seed, seed, points]))).astype(np.int32)
        cv2.polylines(untried, [tried], False, [0], 7)
        if len(points) * STEP > SHORTEST:
            curves.append(oriented(Curve(points), evidence))
    if not curves:
        return None
    return centred(max(curves, key=lambda curve: merit(curve, evidence)), evidence)


def find_between(evidence: Evidence, clicks: Array) -> Curve | None:
    """The wire whose ends are near two clicks, or the best path between them."""
    tips = end_bonus(np.maximum(evidence.catheter_tip, evidence.wire_tip))
    y, x = (to_pixels(axis) for axis in np.ogrid[: tips.shape[0], : tips.shape[1]])
    distances = [np.hypot(x - click[0], y - click[1]) for click in clicks]
    ends = []
    for own, other in distances, distances[::-1]:
        appeal = tips + 12 * evidence.reward - 0.3 * own - 0.7 * np.minimum(own, 10)
        appeal[(own > _CLICK_REACH) | (own > other)] = -np.inf
        ends.append(to_pixels(np.array(np.unravel_index(appeal.argmax(), appeal.shape))[::-1]))
    if np.hypot(*(ends[0] - ends[1])) < 2 * CELL:
        return None
    # The cheapest path always arrives, but cuts across a loop. A traced one goes round it.
    paths = [cheapest_path(evidence, *ends)]
    for order in 1, -1:
        start, end = ends[::order]
        path = trace(evidence, start[None], _ANY_HEADING, evidence.wire_tip, _ANY_LENGTH, end, 20.0)
        if np.hypot(*(path[-1] - end)) < 2 * STEP and len(path) > 2:
            paths.append(np.vstack([path[:-1], end])[::order])
    curves = [centred(oriented(Curve(path), evidence), evidence) for path in paths]
    return max(curves, key=lambda curve: merit(curve, evidence))


def oriented(curve: Curve, evidence: Evidence) -> Curve:
    """The curve from catheter tip to wire tip. If the image can't tell, it stays as it is."""
    offsets = np.stack(np.meshgrid(*[np.arange(-5.0, 6)] * 2), axis=-1).reshape(-1, 2)
    near_ends = to_cells(curve.points[[0, -1]])[:, None] + offsets
    catheter, wire = (
        sample(tips, near_ends).max(axis=1) for tips in (evidence.catheter_tip, evidence.wire_tip)
    )
    tipward = np.sqrt(wire) - np.sqrt(catheter)
    return curve.reversed() if tipward[0] - tipward[1] > 0.1 else curve


def _traced_on(points: Array, evidence: Evidence, tips: Array) -> Array:
    behind = points[: max(len(points) - 4, 3)]
    dx, dy = behind[-1] - behind[-3]
    headings = np.arctan2(dy, dx) + np.array([0, -0.2, 0.2])
    return np.vstack([behind, trace(evidence, behind, headings, tips, _ANY_LENGTH)[1:]])
