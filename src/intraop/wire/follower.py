"""One frame's work, in working pixels: look, propose, score and decide."""

from copy import copy
from dataclasses import dataclass, replace

import cv2
import numpy as np

from intraop.geometry import Array, Curve, End, Frame, Status
from intraop.models import Network
from intraop.wire.catheter import with_catheter
from intraop.wire.identity import Kin
from intraop.wire.maps import Evidence, look
from intraop.wire.preprocess import RunningAverage, View
from intraop.wire.scoring.features import Context, Measured, measure
from intraop.wire.scoring.parts import are_parts
from intraop.wire.scoring.score import OUTCOMES, Score
from intraop.wire.search import Search
from intraop.wire.search.default.chain import shift_whole
from intraop.wire.search.default.find import find, find_between, oriented
from intraop.wire.search.default.follow import carried, follow
from intraop.wire.state import Candidate, Track, Verdict

_ANOTHER_WIRE = 70.0  # pixels of unexplained wire, from which it is worth looking for a second
_CENSUS_FRAMES = 12
_PART = 0.5  # Part of a longer wire is at best an even chance, unless the user chose it.
_SHORTEST = 15.0


@dataclass(frozen=True, eq=False)
class Proposal:
    candidate: Candidate
    measured: Measured


class Follower:
    """Follows one wire through views of one size.

    It starts from the curve ``given`` for the first view, from a point near each of the wire's
    ``ends``, or unaided.

    Attributes
    ----------
    proposals
        Those of the last view, from which a score can be fitted.
    """

    def __init__(
        self,
        network: Network,
        score: Score,
        search: Search,
        given: Curve | None = None,
        ends: Array | None = None,
    ) -> None:
        self._network, self._score, self._search = network, score, copy(search)
        self._given, self._ends = given, ends
        self.track, self._background = Track(), RunningAverage()
        self._contrast = np.zeros((0, 0), np.float32)
        self._clutter: Array | None = None
        self._any_metal = False  # The user chose a line that the network takes for a lead.
        self._since_census = _CENSUS_FRAMES
        self.proposals: list[Proposal] = []

    def warm_up(self) -> None:
        """Compile and load everything, so that no frame has to wait for it."""
        image = np.random.default_rng(0).normal(120, 3, (320, 320))
        cv2.line(image, (80, 80), (240, 160), [90], 2)
        view, curve = View(Frame(image)), Curve([[80, 80], [240, 160]]).resampled(2)
        self._given = curve
        self.update(view)
        evidence = look(self._network, view)
        self._scored(
            find_between(evidence, curve.points[[0, -1]]) + self._anywhere(evidence), evidence
        )
        self._search.follow(curve, evidence.contrast, evidence)

    def update(self, view: View) -> Verdict:
        track = self.track
        view.background = self._background.before(view.image)
        if view.background is None:
            track.new_view, self._clutter = track.trusted is not None, None
        if self._given is not None:
            return self._accept(view, self._given)
        evidence = self._propose(view)
        verdict = track.update([proposal.candidate for proposal in self.proposals])
        if verdict.curve is None or track.unseen:
            return verdict
        self._contrast = evidence.contrast
        if verdict.ok:
            if self._ends is not None:
                self._ends, self._any_metal = None, evidence.takes_for_a_lead(verdict.curve)
            self._clutter = evidence.clutter_beside(verdict.curve)
        return replace(verdict, curve=self._search.reported(verdict.curve))

    def _propose(self, view: View) -> Evidence:
        """Follow the wire, looking only near it; and unless that settles it, search the frame."""
        track, curves = self.track, []
        near = track.latest if track.trusted and not track.unsure else None
        evidence = self._look(view, near)
        self._since_census += 1
        if track.latest:
            curves = [self._search.follow(track.latest, self._contrast, evidence)]
        if track.trusted:
            self.proposals = self._scored(curves, evidence)
            if any(map(self._suffices, self.proposals)):
                return evidence
        self._since_census = 0
        evidence = self._look(view) if near else evidence
        found = self._anywhere(evidence)
        if corrected := with_catheter(found, evidence):
            evidence, found = corrected, self._anywhere(corrected)
        self.proposals = self._scored(curves + found, evidence)
        return evidence

    def _suffices(self, followed: Proposal) -> bool:
        """Other wires have to be known before ours is hidden, so now and then they are sought."""
        due = self._since_census >= _CENSUS_FRAMES and followed.measured.unexplained > _ANOTHER_WIRE
        return self.track.settles(followed.candidate) and not due

    def _anywhere(self, evidence: Evidence) -> list[Curve]:
        """Any wire at all, and the trusted shape wherever it now fits best."""
        if self._ends is not None:
            return find_between(evidence, self._ends)
        curves, trusted = find(replace(evidence, clutter=None)), self.track.trusted
        if trusted:
            curves.append(carried(trusted, evidence))
        if trusted and (self.track.unsure or self.track.new_view):
            curves.append(follow(shift_whole(trusted, evidence), evidence))
        return curves

    def _scored(self, curves: list[Curve], evidence: Evidence) -> list[Proposal]:
        track, curves = self.track, [curve for curve in curves if curve.length >= _SHORTEST]
        if not curves:
            return []
        kins, matches = zip(*map(track.kin, curves), strict=True)
        contexts = [
            Context(fit, track.trust, track.unsure, track.pace, self._ends) for fit in matches
        ]
        measured = measure(curves, contexts, evidence)
        odds = self._score(np.array([each.features for each in measured]))
        alone = np.array([kin is Kin.NEW for kin in kins])
        if track.unsure and track.trusted and not track.rivals:
            # The trusted curve grows stale, and must not hold back a wire that is plain by itself.
            afresh = self._score(np.array([each.afresh for each in measured]))
            close = [bool(fit and fit.distance < track.limits.plainly_same_px) for fit in matches]
            alone |= (afresh.prod(axis=1) > odds.prod(axis=1)) & close
            odds[alone] = afresh[alone]
        if self._ends is None and alone.any():
            odds[alone & are_parts(curves, evidence), OUTCOMES.index("whole")] *= _PART
        return [
            Proposal(Candidate(curve, kin, present, whole, start, tip, each.leaves), each)
            for curve, kin, (present, whole, start, tip), each in zip(
                curves, kins, odds.tolist(), measured, strict=True
            )
        ]

    def _accept(self, view: View, given: Curve) -> Verdict:
        """The user's own curve, which is ``ok`` if there is a wire along it."""
        track, evidence = self.track, self._look(view)
        self._any_metal = evidence.takes_for_a_lead(given)
        evidence = evidence.with_metal() if self._any_metal else evidence
        self._given, self._contrast = None, evidence.contrast
        curve = oriented(given, evidence)
        track.accept(curve, 1.0)
        nearby = follow(curve, evidence)
        drawn, *found = self._scored([curve, nearby, *find(evidence)], evidence)
        start, tip = (End.OUTSIDE if leaves else End.SEEN for leaves in drawn.measured.leaves)
        present = max(each.candidate.present for each in [drawn, *found[:1]])
        if present < track.limits.present or np.median(nearby.project(curve.points)[0]) > 3:
            track.unsure, reason = 1, "No wire is seen along the given curve."
            return Verdict(curve, Status.UNCERTAIN, 0.0, reason, start, tip)
        track.accept(
            curve, 1.0, [each.candidate for each in found if each.candidate.kin is Kin.NEW]
        )
        self._since_census = 0
        self._search.anchor(curve, nearby)
        self._clutter = evidence.clutter_beside(nearby)
        return Verdict(curve, Status.OK, present, None, start, tip)

    def _look(self, view: View, around: Curve | None = None) -> Evidence:
        searching = self.track.trusted is None  # The first sight decides much: look twice.
        evidence = replace(look(self._network, view, around, searching), clutter=self._clutter)
        return evidence.with_metal() if self._any_metal else evidence
