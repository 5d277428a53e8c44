"""Searches the whole frame for a wire that is lost or in doubt."""

import numpy as np

from intraop.geometry import Curve
from intraop.wire.chain import shift_whole
from intraop.wire.evidence import Evidence, to_cells
from intraop.wire.find import find
from intraop.wire.follow import follow
from intraop.wire.support import Sighting, judged
from intraop.wire.view import sample

_LEAD = 2.0  # of a rival's odds over those of a wire that is still partly seen
_RETURNING_ODDS, _RIVAL_ODDS = 1.0, 2.5


def recovered(followed: Sighting, last: Sighting, evidence: Evidence, new_view: bool) -> Sighting:
    """The best of what was followed, the ``last`` shape anywhere in the frame, and any wire at all.

    While a wire is hidden, a vessel, a lead or a second wire may well look more like it than it
    does. So unless the view is new, a rival must be beyond doubt, and no line known from before.
    """
    assert last.curve is not None
    catheter = last.curve.points[0]
    moved = judged(follow(shift_whole(last.curve, evidence), evidence), evidence, expected=True)
    if _is_same(moved, last) and moved.odds > followed.odds + _LEAD:
        return moved

    def replaces(rival: Sighting) -> bool:
        if not rival.ok or rival.curve is None or rival.odds < followed.odds + _LEAD:
            return False
        if new_view:
            return rival.odds > 0
        if _is_clutter(rival.curve, evidence):
            return False
        same_catheter = np.hypot(*(rival.curve.points[0] - catheter)) < 20
        if followed.curve is None:
            return rival.odds > (_RETURNING_ODDS if same_catheter else _RIVAL_ODDS)
        return rival.odds > _RIVAL_ODDS and (same_catheter or _overlap(rival.curve, followed.curve))

    rivals = moved, judged(find(evidence), evidence, expected=False)
    return max(filter(replaces, rivals), key=lambda rival: rival.odds, default=followed)


def _is_same(moved: Sighting, last: Sighting) -> bool:
    """Seen as well as ever along all of its old shape, it need not show its tips to be believed."""
    if not (moved.ok and moved.curve and last.curve):
        return False
    as_long = moved.curve.length > 150 and abs(moved.curve.length / last.curve.length - 1) < 0.15
    return as_long and moved.confidence > 0.95 and moved.odds > last.odds - _LEAD


def _is_clutter(curve: Curve, evidence: Evidence) -> bool:
    known = evidence.clutter
    return known is not None and sample(known, to_cells(curve.points)).mean() > 0.25


def _overlap(curve: Curve, other: Curve) -> bool:
    return bool(np.mean(other.resampled(8).project(curve.resampled(8).points)[0] < 4) > 0.3)
