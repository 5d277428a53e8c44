"""What is remembered of the wire, and when a candidate is taken for the same wire."""

from dataclasses import dataclass

import numpy as np

from intraop.geometry import Array, Curve
from intraop.wire.maps import Evidence, to_cells
from intraop.wire.preprocess import sample
from intraop.wire.scoring.assessment import CLEAR_CONFIDENCE, Candidate, assess
from intraop.wire.search.default.chain import shift_whole
from intraop.wire.search.default.find import find
from intraop.wire.search.default.follow import follow

_LEAD = 2.0  # of a rival's logit over that of a wire that is still partly seen
_RETURNING_LOGIT, _RIVAL_LOGIT = 1.0, 2.5
_SUDDEN_FALL, _RESUMING_LOGIT = 9.0, -1.0


@dataclass(frozen=True)
class TrackState:
    """The wire as it was last seen, and that frame's evidence.

    Attributes
    ----------
    unseen, unsure
        Frames since the wire was seen at all, and since it was ``ok``.
    logit
        Its `candidate_logit` when it was last ``ok``.
    """

    curve: Curve
    contrast: Array
    any_metal: bool
    clutter: Array | None
    unseen: int = 0
    unsure: int = 0
    logit: float = -np.inf


def checked_against(seen: Candidate, memory: TrackState) -> Candidate:
    """The wire may have gone, and the search have settled on a catheter or a vessel."""
    fallen = seen.logit < min(memory.logit - _SUDDEN_FALL, -2)
    unproven = (
        memory.unsure > 0 and seen.logit < _RESUMING_LOGIT and seen.confidence <= CLEAR_CONFIDENCE
    )
    if seen.ok and (fallen or unproven):
        return seen.doubted(0.2 if fallen else seen.confidence / 2)
    return seen


def recovered(
    followed: Candidate, last: Candidate, evidence: Evidence, new_view: bool
) -> Candidate:
    """The best of what was followed, the ``last`` shape anywhere in the frame, and any wire at all.

    While a wire is hidden, a vessel, a lead or a second wire may well look more like it than it
    does. So unless the view is new, a rival must be beyond doubt, and no line known from before.
    """
    assert last.curve is not None
    catheter = last.curve.points[0]
    moved = assess(follow(shift_whole(last.curve, evidence), evidence), evidence, expected=True)
    if _is_same(moved, last) and moved.logit > followed.logit + _LEAD:
        return moved

    def replaces(rival: Candidate) -> bool:
        if not rival.ok or rival.curve is None or rival.logit < followed.logit + _LEAD:
            return False
        if new_view:
            return rival.logit > 0
        if _is_clutter(rival.curve, evidence):
            return False
        same_catheter = np.hypot(*(rival.curve.points[0] - catheter)) < 20
        if followed.curve is None:
            return rival.logit > (_RETURNING_LOGIT if same_catheter else _RIVAL_LOGIT)
        return rival.logit > _RIVAL_LOGIT and (
            same_catheter or _overlap(rival.curve, followed.curve)
        )

    rivals = moved, assess(find(evidence), evidence, expected=False)
    return max(filter(replaces, rivals), key=lambda rival: rival.logit, default=followed)


def _is_same(moved: Candidate, last: Candidate) -> bool:
    """Seen as well as ever along all of its old shape, it need not show its tips to be believed."""
    if not (moved.ok and moved.curve and last.curve):
        return False
    as_long = moved.curve.length > 150 and abs(moved.curve.length / last.curve.length - 1) < 0.15
    return as_long and moved.confidence > 0.95 and moved.logit > last.logit - _LEAD


def _is_clutter(curve: Curve, evidence: Evidence) -> bool:
    known = evidence.clutter
    return known is not None and sample(known, to_cells(curve.points)).mean() > 0.25


def _overlap(curve: Curve, other: Curve) -> bool:
    return bool(np.mean(other.resampled(8).project(curve.resampled(8).points)[0] < 4) > 0.3)
