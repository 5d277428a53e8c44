"""Searches the whole frame for a wire that is lost or in doubt."""

import numpy as np

from intraop.wire.chain import shift_whole
from intraop.wire.evidence import Evidence
from intraop.wire.find import find
from intraop.wire.follow import follow
from intraop.wire.support import Sighting, judged

_LEAD = 2.0  # of a rival's odds over those of a wire that is still partly seen
_RETURNING_ODDS, _RIVAL_ODDS = 1.0, 2.5


def recovered(followed: Sighting, last: Sighting, evidence: Evidence, new_view: bool) -> Sighting:
    """The best of what was followed, the ``last`` shape anywhere in the frame, and any wire at all.

    While a wire is hidden, a vessel or a lead may well look more like one than it does. So a rival
    must be beyond doubt, unless the view is new or a wire that had gone is back at its catheter.
    """
    assert last.curve is not None
    moved = judged(follow(shift_whole(last.curve, evidence), evidence), evidence, expected=True)
    if _is_same(moved, last) and moved.odds > followed.odds + _LEAD:
        return moved
    catheter = last.curve.points[0]

    def replaces(rival: Sighting) -> bool:
        if not rival.ok or rival.curve is None or rival.odds < followed.odds + _LEAD:
            return False
        same_catheter = np.hypot(*(rival.curve.points[0] - catheter)) < 20
        needed = _RETURNING_ODDS if same_catheter and followed.curve is None else _RIVAL_ODDS
        return rival.odds > (0 if new_view else needed)

    rivals = moved, judged(find(evidence), evidence, expected=False)
    return max(filter(replaces, rivals), key=lambda rival: rival.odds, default=followed)


def _is_same(moved: Sighting, last: Sighting) -> bool:
    """Seen as well as ever along all of its old shape, it need not show its tips to be believed."""
    if not (moved.ok and moved.curve and last.curve):
        return False
    as_long = moved.curve.length > 150 and abs(moved.curve.length / last.curve.length - 1) < 0.15
    return as_long and moved.confidence > 0.95 and moved.odds > last.odds - _LEAD
