"""One frame's work, in working pixels: look, propose, score and decide."""

from copy import copy
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from intraop.geometry import Array, Curve, End, Frame, Status
from intraop.wire.catheter import with_catheter
from intraop.wire.identity import Kin
from intraop.wire.maps import Evidence, length_of
from intraop.wire.preprocess import RunningAverage, View
from intraop.wire.schedule import Schedule
from intraop.wire.scoring.features import Context, Measured, measure, without_history
from intraop.wire.scoring.score import Score
from intraop.wire.search import Search
from intraop.wire.search.default.chain import shift_whole
from intraop.wire.search.default.find import find, find_between, oriented
from intraop.wire.search.default.follow import carried, follow
from intraop.wire.sight import Sight
from intraop.wire.state import Candidate, Track, Verdict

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
    scored
        All that was proposed in the last view, from which a score can be fitted.
    """

    def __init__(
        self,
        sight: Sight,
        score: Score,
        search: Search,
        given: Curve | None = None,
        ends: Array | None = None,
    ) -> None:
        self._sight, self._score, self._search = sight, score, copy(search)
        self._given, self._ends = given, ends
        self.track, self._schedule, self._background = Track(), Schedule(), RunningAverage()
        self._last_image = np.zeros((0, 0), np.float32)
        self._any_metal = False  # The user chose a line that the network takes for a lead.
        self.scored: list[Proposal] = []

    def warm_up(self) -> None:
        """Compile and load everything, so that no frame has to wait for it."""
        image = np.random.default_rng(0).normal(120, 3, (320, 320))
        cv2.line(image, (80, 80), (240, 160), [90], 2)
        view, curve = View(Frame(image)), Curve([[80, 80], [240, 160]]).resampled(2)
        self._given = curve
        self.update(view)
        for evidence in self._sight.glance(view, curve), self._sight.study(view, twice=True):
            self._followed(evidence)
        shift_whole(curve, evidence)
        self._candidates(find_between(evidence, curve.points[[0, -1]]), evidence)

    def update(self, view: View) -> Verdict:
        track, self.scored = self.track, []
        view.background = self._background.before(view.image)
        if view.background is None:
            track.new_view = track.trusted is not None
        self._schedule.note_view(steady=view.background is not None)
        if self._given is not None:
            return self._accept(view, self._given)
        candidates, search = [], True
        if track.latest or not self._schedule.due:
            candidates, search = self._glance(view)
        if search:
            candidates = self._searched(view)
        verdict = track.update(candidates, glanced=not search)
        if verdict.curve is None or track.unseen:
            return verdict
        self._last_image = view.image
        if verdict.ok:
            self._ends = None
            self._schedule.succeeded()
        return replace(verdict, curve=self._search.reported(verdict.curve))

    def _glance(self, view: View) -> tuple[list[Candidate], bool]:
        """What the follower makes of the frame, and whether the finder is to look."""
        track, schedule = self.track, self._schedule
        evidence = self._wanted(self._sight.glance(view, track.latest))
        if track.latest is None:
            return [], schedule.for_a_new_wire(length_of(evidence.own))
        candidates = self._candidates(self._followed(evidence), evidence, glanced=True)
        if any(map(track.settles, candidates)):
            return candidates, schedule.for_a_second_wire(self.scored[-1].measured.unexplained)
        return candidates, schedule.for_a_doubt()

    def _searched(self, view: View) -> list[Candidate]:
        """The finder's candidates: near the trusted wire, and unless that is likely, anywhere."""
        track, ours = self.track, []
        self._schedule.searched()
        if track.trusted is None:
            return self._first_found(view)
        if track.latest:
            near = self._wanted(self._sight.check(view, track.latest))
            curves = [*self._followed(near), carried(near.from_frame(track.trusted), near)]
            ours = self._candidates(curves, near, hinted=True)
        if any(map(track.suffices, ours)) and not self._schedule.counting_wires:
            return ours
        self._schedule.searched()  # This takes so much longer that it counts twice.
        curves, evidence = self._anywhere(self._wanted(self._sight.study(view)))
        if track.unsure or track.new_view:
            curves.append(follow(shift_whole(track.trusted, evidence), evidence))
        return ours + self._candidates(curves, evidence)

    def _first_found(self, view: View) -> list[Candidate]:
        """No earlier curve is a hint here, or the finder would be talked into a guess."""
        evidence = self._sight.study(view, twice=True)
        followed = self._followed(evidence)
        found, evidence = self._anywhere(evidence)
        candidates = self._candidates(followed + found, evidence, hinted=self._ends is not None)
        if candidates and self._ends is not None:
            best = max(candidates, key=lambda each: each.rank)
            self._any_metal = self.track.verdict(best).ok and evidence.takes_for_a_lead(best.curve)
        return candidates

    def _anywhere(self, evidence: Evidence) -> tuple[list[Curve], Evidence]:
        """Any wire, or one between the clicks; and the maps, which may have been corrected."""
        search = find if self._ends is None else partial(find_between, clicks=self._ends)
        curves = search(evidence)
        corrected = with_catheter(curves, evidence)
        return (search(corrected), corrected) if corrected else (curves, evidence)

    def _followed(self, evidence: Evidence) -> list[Curve]:
        if self.track.latest is None:
            return []
        before = evidence.window.of(self._last_image)
        return [self._search.follow(evidence.from_frame(self.track.latest), before, evidence)]

    def _candidates(
        self, curves: list[Curve], evidence: Evidence, hinted: bool = False, glanced: bool = False
    ) -> list[Candidate]:
        """Curves in the window of the evidence, scored, and in the frame."""
        track, curves = self.track, [curve for curve in curves if curve.length >= _SHORTEST]
        if not curves:
            return []
        in_frame = list(map(evidence.to_frame, curves))
        kins, matches = zip(*map(track.kin, in_frame), strict=True)
        clicks = None if glanced else self._ends
        context = Context(glanced, hinted or glanced, track.trust, track.unsure, track.pace, clicks)
        measured = measure(curves, matches, context, evidence)
        features = np.array([each.features for each in measured])
        odds = self._score(features)
        if track.unsure and not (context.hinted or track.rivals):
            # The trusted curve grows stale, and must not hold back a wire that is plain by itself.
            afresh = self._score(without_history(features))
            close = [bool(fit and fit.distance < track.limits.plainly_same_px) for fit in matches]
            better = (afresh.prod(axis=1) > odds.prod(axis=1)) & close
            odds[better] = afresh[better]
        candidates = [
            Candidate(curve, kin, present, whole, start, tip, each.leaves)
            for curve, kin, (present, whole, start, tip), each in zip(
                in_frame, kins, odds.tolist(), measured, strict=True
            )
        ]
        self.scored += map(Proposal, candidates, measured)
        return candidates

    def _accept(self, view: View, given: Curve) -> Verdict:
        """The user's own curve, which is ``ok`` if there is a wire along it."""
        track, evidence = self.track, self._sight.study(view)
        self._any_metal = evidence.takes_for_a_lead(given)
        evidence = self._wanted(evidence)
        self._given, self._last_image = None, view.image
        curve = oriented(given, evidence)
        track.accept(curve, 1.0)
        hinted = self._wanted(self._sight.glance(view, curve))
        nearby = hinted.to_frame(follow(hinted.from_frame(curve), hinted))
        [drawn] = self._candidates([hinted.from_frame(curve)], hinted, glanced=True)
        found = self._candidates([nearby, *find(evidence)], evidence)
        self.scored = []  # The truth itself is nothing to fit a score to.
        start, tip = (End.OUTSIDE if leaves else End.SEEN for leaves in drawn.leaves)
        present = max(each.present for each in [drawn, *found[:1]])
        if present < track.limits.present or np.median(nearby.project(curve.points)[0]) > 3:
            track.unsure, reason = 1, "No wire is seen along the given curve."
            return Verdict(curve, Status.UNCERTAIN, 0.0, reason, start, tip)
        track.accept(curve, 1.0, [each for each in found if each.kin is Kin.NEW])
        self._schedule.counted_wires()
        self._search.anchor(curve, nearby)
        return Verdict(curve, Status.OK, present, None, start, tip)

    def _wanted(self, evidence: Evidence) -> Evidence:
        return evidence.with_metal() if self._any_metal else evidence
