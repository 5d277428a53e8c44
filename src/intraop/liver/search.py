"""The default search for one frame: near the prediction, or at every shift."""

from dataclasses import replace

import numpy as np

from intraop.geometry import Array, Device
from intraop.geometry.transforms import apply
from intraop.liver.anatomy import Anatomy
from intraop.liver.evidence import Evidence
from intraop.liver.match import Match, best_match, finalists, wrong_scale
from intraop.liver.refine import NARROW, WIDE, Prior, as_it_is, moved, refine
from intraop.liver.shifts import shift_search

REACH_MM = 110.0
"""No shift from the start pose is longer."""

_GROUPS = (24, 16, 6, 6)
_BEST_WRONG_SCORE = 0.55
_PEAKS, _FINALISTS = 56, 10


class FrameSearch:
    """Finds the motion from the pose ``start``."""

    def __init__(self, anatomy: Anatomy, start: Array, device: Device) -> None:
        self._anatomy, self._start = anatomy, start
        self._shifts = shift_search(anatomy, 2.5, device)

    def near(self, evidence: Evidence, prior: Prior) -> Match:
        """From the prediction and, while that is loose, from along its loosest direction."""
        variances, directions = np.linalg.eigh(prior.covariance[3:, 3:])
        spread = np.sqrt(variances[-1])
        starts = prior.mean[None]
        if spread > 1.5:
            steps = np.linspace(-2.5, 2.5, 2 * min(int(spread / 2) + 1, 7) + 1)
            along = prior.covariance[:, 3:] @ directions[:, -1] / spread
            starts = self._rough(evidence, prior.mean + steps[:, None] * along, prior, 3)
        fits = refine(self._anatomy, evidence, self._start, starts, prior, NARROW)
        return best_match(self._anatomy, evidence, fits)

    def anywhere(self, evidence: Evidence, prior: Prior) -> Match:
        """Every shift at the prior's rotation. Its shift only breaks ties."""
        expected = moved(self._start, prior.pivot, prior.mean)
        places = self._shifts.peaks(evidence, expected[:3, :3], _GROUPS, 4 * _PEAKS)
        starts = np.tile(prior.mean, (len(places) + 1, 1))
        starts[1:, 3:] += places - apply(expected, evidence.centre)
        starts = starts[np.linalg.norm(starts[:, 3:], axis=1) <= REACH_MM][:_PEAKS]
        loose = np.diag(np.r_[np.diag(prior.covariance)[:3], [50.0**2] * 3])
        free = Prior(prior.pivot, prior.mean, loose)
        starts = self._rough(
            evidence, starts if len(starts) else prior.mean[None], free, _FINALISTS
        )
        fits = refine(self._anatomy, evidence, self._start, starts, free, NARROW)
        gaps = fits.motions - prior.mean
        surprise = np.einsum("ni,ij,nj->n", gaps, np.linalg.inv(prior.covariance), gaps)
        match = best_match(self._anatomy, evidence, fits, cost=0.06 * np.log1p(surprise / 8))
        return replace(match, wrong_scale=wrong_scale(self._anatomy, evidence, match.pose))

    def at(self, evidence: Evidence, prior: Prior, motion: Array) -> Match:
        """The measures of a motion that was found by other means, which is left as it is.

        No rival is tried, so its lead is over the score that wrong places reach at best.
        """
        fits = as_it_is(self._anatomy, evidence, self._start, motion, prior)
        match = best_match(self._anatomy, evidence, fits)
        lead = match.score / _BEST_WRONG_SCORE
        return replace(
            match, lead=lead, wrong_scale=wrong_scale(self._anatomy, evidence, match.pose)
        )

    def _rough(self, evidence: Evidence, starts: Array, prior: Prior, count: int) -> Array:
        """The best motions after a quick fit to part of the evidence."""
        sample = evidence.thinned(140, 30, 500)
        fits = refine(self._anatomy, sample, self._start, starts, prior, WIDE[4:])
        return fits.motions[finalists(self._anatomy, sample, fits, count, 2.0)]
