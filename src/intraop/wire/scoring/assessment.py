"""How well the evidence bears out a curve, and the status that follows."""

from dataclasses import dataclass, replace

import numpy as np

from intraop.geometry import Curve, Status
from intraop.wire.maps import STEP, Evidence
from intraop.wire.scoring.features import (
    CATHETER_TIP,
    METAL,
    WIRE,
    WIRE_TIP,
    candidate_logit,
    profiles,
)

DOUBTFUL = "What is seen may not be a whole guidewire."
HIDDEN = "Part of the wire is not seen."
NOT_SEEN = "No wire is seen."
CLEAR_CONFIDENCE = 0.93
"""The confidence of a wire that is seen clearly along its whole length."""
SHORTEST = 15.0
"""Anything shorter is not taken for a wire."""

_SEEN = 0.1  # of the centre-line map
_LOST_SHARE, _OK_SHARE = 0.35, 0.7  # of the curve's length that is seen
_OK_SHARE_WITHOUT_TIPS = 0.9
_LONGEST_GAP, _LONGEST_AT_AN_END = 100, 30
_OK_STRENGTH = 0.22
_LOST_LOGIT, _EXPECTED_LOGIT, _FRESH_LOGIT = -4.0, -3.5, 0.0
_EXPLAINED_SHARE = 0.6  # of all that looks like a guidewire


@dataclass(frozen=True)
class Candidate:
    """A curve, unless the wire is lost, with its status and its `candidate_logit`."""

    curve: Curve | None = None
    status: Status = Status.LOST
    confidence: float = 0.0
    reason: str | None = NOT_SEEN
    logit: float = -np.inf

    def doubted(self, confidence: float) -> "Candidate":
        return replace(self, status=Status.UNCERTAIN, confidence=confidence, reason=DOUBTFUL)

    @property
    def ok(self) -> bool:
        return self.status is Status.OK


def assess(curve: Curve | None, evidence: Evidence, expected: bool) -> Candidate:
    """Less is asked of a wire that is ``expected``: it was here a moment ago, or was pointed at."""
    if curve is None or curve.length < SHORTEST:
        return Candidate()
    along = profiles(curve.resampled(STEP).points, evidence)
    line = np.maximum(along[WIRE], along[METAL]) if evidence.any_metal else along[WIRE]
    seen = np.flatnonzero(np.concatenate([[True], line > _SEEN, [True]]))
    share, gaps = (len(seen) - 2) / len(line), STEP * (seen[1:] - seen[:-1] - 1)
    strength, logit = float(line.mean()), candidate_logit(along, evidence)
    confidence = share * min(strength / 0.5, 1)
    if share < _LOST_SHARE:
        return Candidate()
    if not expected and logit < _FRESH_LOGIT:
        if logit < _LOST_LOGIT and (strength < 0.6 or curve.length < 150):
            return Candidate()
        return Candidate(curve, Status.UNCERTAIN, confidence / 2, DOUBTFUL, logit)
    has_tip = max(along[CATHETER_TIP, 0], along[WIRE_TIP, -1]) > 0.25
    needed = _OK_SHARE if has_tip else _OK_SHARE_WITHOUT_TIPS
    broken = gaps.max() > _LONGEST_GAP or max(gaps[0], gaps[-1]) > _LONGEST_AT_AN_END
    if share < needed or broken or strength < _OK_STRENGTH:
        return Candidate(curve, Status.UNCERTAIN, confidence / 2, HIDDEN, logit)
    # With no tip in view the logit is low, so being clear and most of what is seen also serves.
    explains = (
        evidence.any_metal or strength * curve.length > _EXPLAINED_SHARE * evidence.wire_length
    )
    if logit < _EXPECTED_LOGIT and not (confidence > CLEAR_CONFIDENCE and explains):
        return Candidate(curve, Status.UNCERTAIN, confidence / 2, DOUBTFUL, logit)
    return Candidate(curve, Status.OK, confidence, None, logit)
