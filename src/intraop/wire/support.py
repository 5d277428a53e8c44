"""How well the evidence bears out a curve, and the status that follows."""

import numpy as np

from intraop.geometry import Array, Curve, Status
from intraop.wire.evidence import Evidence, end_bonus, to_cells
from intraop.wire.trace import STEP
from intraop.wire.view import sample

DOUBTFUL = "What is seen may not be a guidewire."
NOT_SEEN = "No wire is seen."
SHORTEST = 15.0
"""Anything shorter is not taken for a wire."""

_SEEN = 0.1  # of the centre-line map
_LOST_SHARE, _OK_SHARE = 0.35, 0.7  # of the curve's length that is seen
_OK_SHARE_WITHOUT_TIPS = 0.9
_LONGEST_GAP = 100
_OK_STRENGTH = 0.22
_LOST_ODDS, _OK_ODDS = -3.0, 1.0
# Of the `traits`. `python -m benchmarks.wire_likeness` fits them to the network.
_WEIGHTS = np.array([-13.9, 2.0, 2.2, 3.0, -4.0, 6.4, 6.0, 0.7, -1.0, 4.3])


def merit(curve: Curve, evidence: Evidence) -> float:
    """The reward along a curve and the bonus at its ends, by which rival curves are ranked."""
    cells = to_cells(curve.resampled(STEP).points)
    tips = sample(evidence.catheter_tip, cells[:1]), sample(evidence.wire_tip, cells[-1:])
    return float(STEP * sample(evidence.reward, cells).sum() + end_bonus(np.array(tips)).sum())


def profiles(points: Array, evidence: Evidence) -> Array:
    """Guidewire, metal, catheter tip and wire tip along points that are `STEP` apart."""
    cells = to_cells(points)
    maps = evidence.guidewire, evidence.metal, evidence.catheter_tip, evidence.wire_tip
    return np.array([sample(values, cells) for values in maps])


def traits(along: Array) -> Array:
    """What tells a whole guidewire from a piece of one, a lead or a vessel."""
    wire, metal, catheter_tip, wire_tip = along
    length = STEP * len(wire)
    return np.array(
        [
            1,
            np.log(length / 100),
            wire.mean(),
            np.log(wire + 0.04).mean(),
            (metal - wire).mean(),
            np.sqrt(catheter_tip[:2].max()),
            np.sqrt(wire_tip[-2:].max()),
            np.sqrt(catheter_tip[5:].max(initial=0)),
            np.sqrt(wire_tip[:-5].max(initial=0)),
            np.sqrt(wire.sum() * STEP / 100),
        ]
    )


def log_odds(along: Array) -> float:
    """That the curve with these `profiles` is one whole guidewire, from catheter to tip."""
    return float(traits(along) @ _WEIGHTS)


def verdict(curve: Curve, evidence: Evidence, expected: bool) -> tuple[Status, float, str | None]:
    """Status, confidence and reason.

    A wire that is ``expected``, because it was here a moment ago or the user pointed at it, need
    only be seen. One found afresh must also look like a whole guidewire.
    """
    points = curve.resampled(STEP).points
    cells = to_cells(points)
    seen = np.flatnonzero(np.r_[True, sample(evidence.visible, cells) > _SEEN, True])
    share, gap = (len(seen) - 2) / len(cells), STEP * (np.diff(seen).max() - 1)
    strength = float(sample(evidence.line, cells).mean())
    confidence = share * min(strength / 0.5, 1)
    if share < _LOST_SHARE or curve.length < SHORTEST:
        return Status.LOST, 0.0, NOT_SEEN
    along = profiles(points, evidence)
    if not expected and (odds := log_odds(along)) < _OK_ODDS:
        if odds < _LOST_ODDS and (strength < 0.6 or curve.length < 150):
            return Status.LOST, 0.0, NOT_SEEN
        return Status.UNCERTAIN, confidence / 2, DOUBTFUL
    needed = _OK_SHARE if max(along[2, 0], along[3, -1]) > 0.25 else _OK_SHARE_WITHOUT_TIPS
    if share < needed or gap > _LONGEST_GAP or strength < _OK_STRENGTH:
        return Status.UNCERTAIN, confidence / 2, "Part of the wire is not seen."
    return Status.OK, confidence, None
