"""The default search: from the wire in one frame to the wire in the next."""

import cv2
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
    cext=0.6,
    cret=0.4,
    far=0.6,
    free=30.0,
    sure=0.4,
    cap=40.0,
    floor=-0.3,
    fam=0.1,
    long=120.0,
)
_FURTHEST = 70.0


def follow(previous: Curve, evidence: Evidence) -> Curve:
    """Shift the body onto the wire, trace each end afresh, and centre the whole."""
    curve = on_line(shift_chain(previous, evidence), evidence)
    points = curve.at(np.linspace(curve.length, 0, max(round(curve.length / STEP), 8) + 1))
    reward = _favouring(points, evidence.reward)
    points = _new_end(points, reward, evidence.catheter_tip, P["cpos"], P["cext"], P["cret"])
    points = _new_end(points[::-1], reward, evidence.wire_tip, P["tpos"], P["text"], P["tret"])
    return centred(Curve(points), evidence)


def _favouring(points: Array, reward: Array) -> Array:
    """The reward, raised along the old shape so that a trace keeps to it where the wire is hidden."""
    familiar = np.zeros(reward.shape, np.uint8)
    cv2.polylines(familiar, [np.rint(to_cells(points)).astype(np.int32)], False, [1], 2)
    return np.where(familiar, np.maximum(reward, P["floor"]) + P["fam"], reward)


def _new_end(
    points: Array, reward: Array, tips: Array, moving: float, growing: float, shrinking: float
) -> Array:
    """Trace on from just before the end; and, unless that finds a tip, from further back too.

    The last three arguments are what the end pays for each pixel of such a change.
    """
    collected = STEP * np.cumsum(sample(reward, to_cells(points)))
    best, best_score = points, -np.inf
    for back in P["back"], P["long"] / 2, P["long"]:
        anchor = max(len(points) - round(back / STEP), len(points) // 3, 2)
        growth = STEP * np.arange(anchor + 1 - len(points), _FURTHEST / STEP)
        costs = np.maximum(growing * growth, -shrinking * growth)
        costs += P["far"] * np.clip(abs(growth) - P["free"], 0, P["cap"])
        dx, dy = points[anchor] - points[anchor - 2]
        behind, headings = points[: anchor + 1], np.arctan2(dy, dx) + np.array([0, -0.2, 0.2])
        path, score = trace(reward, behind, headings, tips, costs, points[-1], moving)
        if score + collected[anchor] > best_score:
            best, best_score = np.vstack([behind, path[1:]]), score + collected[anchor]
        if sample(tips, to_cells(best[-1:]))[0] > P["sure"]:
            break
    return best
