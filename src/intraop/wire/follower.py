"""Follows one wire through frames of one framing, in working pixels."""

from copy import copy
from dataclasses import replace

import cv2
import numpy as np

from intraop.geometry import Array, Curve, Frame, Status
from intraop.models import Network
from intraop.wire.maps import Evidence, look
from intraop.wire.preprocess import RunningAverage, View
from intraop.wire.scoring.assessment import Candidate, assess
from intraop.wire.search import Search
from intraop.wire.search.default.field_exit import to_field_edge
from intraop.wire.search.default.find import find, find_between, oriented
from intraop.wire.search.default.follow import follow
from intraop.wire.state import TrackState, checked_against, recovered

_COASTING_FRAMES = 2
_LONGEST_DOUBT = 60  # frames, after which any sound wire is taken, as in a new view
_SEARCH_BELOW = 0.25  # Below this confidence, the whole frame is searched.
_ANY_METAL_CONFIDENCE = 0.97  # at which a lead between two clicks is taken for the wire


class Follower:
    """Starts from a ``given`` curve, from a point near each of the wire's ``ends``, or unaided."""

    def __init__(
        self,
        network: Network,
        search: Search,
        given: Curve | None = None,
        ends: Array | None = None,
    ) -> None:
        self._network, self._search = network, copy(search)
        self._given, self._ends = given, ends
        self._memory: TrackState | None = None
        self._background = RunningAverage()
        self._new_view = False  # Since the wire was last ok.

    def warm_up(self) -> None:
        """Compile and load everything, so that no frame has to wait for it."""
        image = np.random.default_rng(0).normal(120, 3, (320, 320))
        cv2.line(image, (80, 80), (240, 160), [90], 2)
        evidence = look(self._network, View(Frame(image)))
        curve = Curve([[80, 80], [240, 160]]).resampled(2)
        find_between(evidence, curve.points[[0, -1]])
        recovered(Candidate(), Candidate(curve), evidence, new_view=True)
        self._search.follow(curve, evidence.contrast, evidence)

    def update(self, view: View) -> Candidate:
        view.background = self._background.before(view.image)
        self._new_view |= view.background is None
        if self._given is not None:
            return self._accept(view, self._given)
        return self._find(view) if self._memory is None else self._follow(view, self._memory)

    def _accept(self, view: View, curve: Curve) -> Candidate:
        """The user's own curve, which is ``ok`` if there is a wire along it."""
        evidence = look(self._network, view, curve).suited_to(curve)
        self._given, curve = None, oriented(curve, evidence)
        nearby = follow(curve, evidence)
        seen = assess(nearby, evidence, expected=True)
        if seen.curve is None or np.median(nearby.project(curve.points)[0]) > 3:
            # Whatever turns up near here later has to prove that it is a wire.
            unseen = _COASTING_FRAMES + 1
            self._memory = TrackState(curve, evidence.contrast, False, None, unseen)
            return Candidate(curve, Status.UNCERTAIN, 0.0, "No wire is seen along the given curve.")
        self._new_view = False
        self._search.anchor(curve, nearby)
        return self._remember(replace(seen, curve=curve), evidence)

    def _find(self, view: View) -> Candidate:
        evidence = look(self._network, view)
        if self._ends is None:
            seen = assess(find(evidence), evidence, expected=False)
        else:
            clicks = self._ends
            seen = assess(find_between(evidence, clicks), evidence, expected=True)
            if not seen.ok:
                lenient = replace(evidence, any_metal=True)
                other = assess(find_between(lenient, clicks), lenient, expected=True)
                certain = other.ok and other.confidence > _ANY_METAL_CONFIDENCE
                if certain and other.curve and evidence.suited_to(other.curve).any_metal:
                    seen, evidence = other, lenient
        if seen.ok:
            self._remember(seen, evidence)
        return replace(seen, curve=seen.curve and to_field_edge(seen.curve, evidence))

    def _follow(self, view: View, memory: TrackState) -> Candidate:
        recent = memory.unseen <= _COASTING_FRAMES
        evidence = self._look(view, memory, memory.curve if recent else None)
        curve = self._search.follow(memory.curve, memory.contrast, evidence)
        seen = checked_against(assess(curve, evidence, expected=recent), memory)
        overdue = not recent or (not seen.ok and memory.unsure % 4 == 2)
        if overdue or seen.confidence < _SEARCH_BELOW:
            evidence = self._look(view, memory, None) if recent else evidence
            last = Candidate(memory.curve, logit=memory.logit)
            afresh = self._new_view or memory.unsure > _LONGEST_DOUBT
            seen = recovered(seen, last, evidence, afresh)
        if seen.curve is not None and (seen.ok or recent):
            curve = self._search.reported(seen.curve, evidence)
            self._remember(seen, evidence, memory.unsure + 1)
            return replace(seen, curve=curve)
        self._memory = replace(memory, unseen=memory.unseen + 1, unsure=memory.unsure + 1)
        if memory.unseen < _COASTING_FRAMES:
            return Candidate(memory.curve, Status.UNCERTAIN, 0.0, "The wire was last seen here.")
        return seen

    def _look(self, view: View, memory: TrackState, around: Curve | None) -> Evidence:
        evidence = look(self._network, view, around)
        return replace(evidence, any_metal=memory.any_metal, clutter=memory.clutter)

    def _remember(self, seen: Candidate, evidence: Evidence, unsure: int = 1) -> Candidate:
        assert seen.curve is not None
        clutter, logit = evidence.clutter, self._memory.logit if self._memory else -np.inf
        if seen.ok:
            clutter, unsure = evidence.clutter_beside(seen.curve), 0
            logit, self._new_view = seen.logit, False
        self._memory = TrackState(
            seen.curve, evidence.contrast, evidence.any_metal, clutter, 0, unsure, logit
        )
        return seen
