"""How well the evidence bears out a curve, and the status that follows."""

from dataclasses import dataclass

import numpy as np

from intraop.geometry import Curve, Status
from intraop.wire.evidence import Evidence, end_bonus, to_cells
from intraop.wire.view import sample

NOT_SEEN = "No wire is seen."
SHORTEST = 15.0
"""Anything shorter is not taken for a wire."""

_STEP = 2.0
_SEEN = 0.15


def merit(curve: Curve, evidence: Evidence) -> float:
    """The reward along a curve and the bonus at its ends, by which rival curves are ranked."""
    cells = to_cells(curve.resampled(_STEP).points)
    tips = sample(evidence.catheter_tip, cells[:1]), sample(evidence.wire_tip, cells[-1:])
    return float(_STEP * sample(evidence.reward, cells).sum() + end_bonus(np.array(tips)).sum())


@dataclass(frozen=True)
class Support:
    """What the network sees along a curve.

    Attributes
    ----------
    strength
        Mean of the centre-line map.
    share
        The part of the curve on which a wire is seen.
    gap
        The longest stretch on which none is, in pixels.
    catheter_tip, wire_tip
        The map of each tip, at that end.
    """

    length: float
    strength: float
    share: float
    gap: float
    catheter_tip: float
    wire_tip: float

    @classmethod
    def of(cls, curve: Curve, evidence: Evidence) -> "Support":
        cells = to_cells(curve.resampled(_STEP).points)
        line = sample(evidence.visible, cells)
        seen = np.flatnonzero(np.r_[True, line > _SEEN, True])
        return cls(
            curve.length,
            float(line.mean()),
            (len(seen) - 2) / len(line),
            _STEP * float(np.diff(seen).max() - 1),
            float(sample(evidence.catheter_tip, cells[:1])[0]),
            float(sample(evidence.wire_tip, cells[-1:])[0]),
        )

    def verdict(self, expected: bool) -> tuple[Status, float, str | None]:
        """Status, confidence and reason. A wire found afresh must prove more than one ``expected``."""
        confidence = self.share * min(self.strength / 0.6, 1)
        if self.share < 0.4 or self.length < SHORTEST:
            return Status.LOST, 0.0, NOT_SEEN
        if self.share < 0.75 or self.gap > 60:
            return Status.UNCERTAIN, confidence, "Part of the wire is not seen."
        if self.strength < 0.4 or (not expected and self.length < 60):
            return Status.UNCERTAIN, confidence, "What is seen may not be a guidewire."
        return Status.OK, confidence, None
