"""Decides what each frame's search means: alone, or with the memory of earlier frames."""

from concurrent.futures import Future
from dataclasses import dataclass

import numpy as np

from intraop.geometry import Array, Status
from intraop.liver.breathing import ANY_BREATH, BreathingModel
from intraop.liver.features import Features, Observation
from intraop.liver.match import Match
from intraop.liver.scoring import (
    FEW_VESSELS_MM,
    MANY_VESSELS_MM,
    contradicts,
    least_sure,
    search_confidence,
)
from intraop.liver.search import FrameSearch, LocalSearch
from intraop.liver.search.ranking import apart_mm
from intraop.liver.search.refine import Prior
from intraop.liver.threads import in_background

ANY_START = np.diag(np.r_[np.diag(ANY_BREATH)[:3], [40.0**2] * 3])

_OK_MM, _UNLOCK_MM = 2.5, 5.0
_COAST_S = 2.0
_FAIR_SCORE, _STRONG_SCORE = 0.45, 0.62
_PROOF_S = 3.0
_MOVED_S = 1.5
_MAX_TURN = np.radians(9)

FEW_VESSELS = "The image shows too few vessels to be sure."
NO_MATCH = "The vessels in the image do not match the CT."
MOVED = (
    "The liver no longer matches the registration. If the patient or the reference marker has "
    "moved, or the scanner's depth has changed, record a new sweep."
)


@dataclass(frozen=True, eq=False)
class Belief:
    """A motion from the start pose with its covariance; both ``None`` when lost."""

    status: Status
    confidence: float
    motion: Array | None = None
    covariance: Array | None = None
    reason: str | None = None


def judged_alone(match: Match, features: Features) -> Belief:
    """The belief from one frame's search everywhere."""
    covariance = np.linalg.inv(match.information + np.linalg.inv(ANY_START))
    confidence = min(
        search_confidence(match, features), least_sure((match.score - _FAIR_SCORE) / 0.05)
    )
    if confidence >= 0.5 and spread_mm(covariance) < _OK_MM:
        return Belief(Status.OK, confidence, match.motion, covariance)
    reason = FEW_VESSELS if features.vessel_mm < MANY_VESSELS_MM else NO_MATCH
    if match.score < 0.15:
        return Belief(Status.LOST, 0.0, reason=reason)
    return Belief(
        Status.UNCERTAIN, min(confidence, 0.49), match.motion, covariance + ANY_BREATH, reason
    )


class FrameByFrame:
    """Judges each frame alone, with no model of the breathing.

    If ``chained``, each search starts from the last ``ok`` answer, and otherwise from the start.
    """

    def __init__(self, search: FrameSearch, pivot: Array, chained: bool) -> None:
        self._search, self._pivot, self._chained = search, pivot, chained
        self._last = np.zeros(6)

    def predicted(self, time_s: float, reason: str | None = None) -> Belief:
        return Belief(Status.LOST, 0.0, reason=reason)

    def update(self, time_s: float, observation: Observation) -> Belief:
        match = self._search.find(observation, Prior(self._pivot, self._last, ANY_START))
        belief = judged_alone(match, observation.features)
        if belief.status == Status.OK and self._chained:
            self._last = match.motion
        return belief


class Follower:
    """Follows the breathing near its prediction, and searches everywhere when in doubt.

    It is *locked* from a search everywhere that has one clear answer, until the vessels
    contradict it or the prediction grows too loose. In another patient's CT a fair match turns up
    now and then, but does not last. So frames are ``ok`` only once the lock has proved itself, by
    one strong match or by some seconds of fair ones.

    A lock that is only fair is audited each second, by a search everywhere that runs between
    frames. The next frame waits for its answer, so results do not depend on timing.
    """

    def __init__(self, search: LocalSearch, pivot: Array) -> None:
        self._search, self._pivot = search, pivot
        self._breathing = BreathingModel()
        self._locked = False
        self._proof = 0.0
        self._usual = 0.0  # The running correlation.
        self._measured_s = self._searched_s = self._agreed_s = self._seen_s = -np.inf
        self._unmatched_s = 0.0  # For how long plenty of vessels have matched nothing.
        self._audit: Future[bool] | None = None

    def predicted(self, time_s: float, reason: str | None = None) -> Belief:
        """The breathing model's word, for a moment without a measurement."""
        if abs(time_s - self._measured_s) > _COAST_S:
            return Belief(Status.LOST, 0.0, reason=reason)
        motion, covariance = self._breathing.predict(time_s)
        confidence = 0.45 / (1 + (spread_mm(covariance) / _UNLOCK_MM) ** 2)
        return Belief(Status.UNCERTAIN, confidence, motion, covariance, reason)

    def update(self, time_s: float, observation: Observation) -> Belief:
        features = observation.features
        if self._audit is not None:
            self._locked &= not self._audit.result()
            self._audit = None
        prior = self._prior(time_s)
        self._locked &= spread_mm(prior.covariance) < _UNLOCK_MM
        match = self._search.near(features, prior)
        has_vessels = features.vessel_mm > FEW_VESSELS_MM
        if has_vessels and self._in_doubt(match, features):
            match = self._look_everywhere(time_s, features, match)
        elif has_vessels and match.correlation < 0.6 and abs(time_s - self._searched_s) > 1:
            self._searched_s = time_s
            self._audit = in_background(self._is_challenged, features, prior, match)

        contradicted = contradicts(match, features)
        self._locked &= not contradicted
        elapsed_s, self._seen_s = min(abs(time_s - self._seen_s), 0.2), time_s
        if contradicted:
            self._proof = 0.0
        elif self._locked and match.score > _STRONG_SCORE:
            self._proof = 1.0
        elif self._locked and has_vessels and self._proof < 1:
            self._proof += elapsed_s / _PROOF_S * (match.score - 0.25) / 0.15
        if self._locked and has_vessels and match.correlation > 0.3:
            self._agreed_s, self._unmatched_s = time_s, 0.0
        elif not self._locked and features.vessel_mm > MANY_VESSELS_MM:
            self._unmatched_s += elapsed_s
        reason = NO_MATCH if features.vessel_mm > MANY_VESSELS_MM else FEW_VESSELS
        if contradicted:
            belief = self.predicted(time_s, reason)
        else:
            belief = self._corrected(time_s, match, reason)
            self._usual += 0.1 * has_vessels * (match.correlation - self._usual)
        return Belief(Status.LOST, 0.0, reason=MOVED) if self._unmatched_s > _MOVED_S else belief

    def _corrected(self, time_s: float, match: Match, reason: str) -> Belief:
        covariance = self._breathing.correct(time_s, match.motion, match.information)
        self._measured_s, spread = time_s, spread_mm(covariance)
        if np.linalg.norm(match.motion[:3]) > _MAX_TURN:
            reason = MOVED
        elif not self._locked or self._proof < 1:
            covariance = covariance + ANY_BREATH / 4
        elif spread < _OK_MM and abs(time_s - self._agreed_s) < _COAST_S:
            return Belief(Status.OK, 1 - 0.5 * spread / _OK_MM, match.motion, covariance)
        return Belief(Status.UNCERTAIN, 0.45 / (1 + spread / 5), match.motion, covariance, reason)

    def _prior(self, time_s: float) -> Prior:
        return Prior(self._pivot, *self._breathing.predict(time_s))

    def _in_doubt(self, match: Match, features: Features) -> bool:
        slipped = match.correlation < 0.7 * self._usual
        return slipped or not self._locked or contradicts(match, features)

    def _anywhere(self, features: Features, prior: Prior) -> Match:
        loose = Prior(self._pivot, prior.mean, prior.covariance + ANY_BREATH)
        return self._search.anywhere(features, loose)

    def _is_challenged(self, features: Features, prior: Prior, near: Match) -> bool:
        far = self._anywhere(features, prior)
        return far.wrong_scale or far.score > near.score + 0.12

    def _look_everywhere(self, time_s: float, features: Features, near: Match) -> Match:
        self._searched_s = time_s
        far = self._anywhere(features, self._prior(time_s))
        self._locked &= not far.wrong_scale
        sure = search_confidence(far, features) >= 0.5
        gap_mm = apart_mm(features, far.pose, near.pose)
        if gap_mm < 4 and far.score < near.score + 0.1:
            self._locked |= sure
            return near
        if sure and far.score > near.score + (0.12 if self._locked else 0.0):
            self._breathing.restart(time_s, far.motion)
            self._locked, self._proof = True, 0.0
            return self._search.near(features, self._prior(time_s))
        self._locked &= far.score < near.score + 0.15
        return near


def new_state(search: FrameSearch, pivot: Array, independent: bool) -> Follower | FrameByFrame:
    """The breathing is followed wherever the search can refine a prediction."""
    if isinstance(search, LocalSearch) and not independent:
        return Follower(search, pivot)
    return FrameByFrame(search, pivot, chained=not independent)


def spread_mm(covariance: Array) -> float:
    """The expected error of a point some 40 mm from the pivot."""
    return float(np.sqrt(np.diag(covariance) @ [1000, 1000, 1000, 1, 1, 1]))
