"""A pose for some evidence, and the measures by which it is believed."""

from dataclasses import dataclass

import numpy as np

from intraop.geometry import Array
from intraop.liver.agreement import agreement
from intraop.liver.anatomy import Anatomy
from intraop.liver.evidence import LENGTH, POINT, Evidence
from intraop.liver.refine import WIDE, Fits, Prior, refine
from intraop.liver.threads import in_parts

_CHANCE = 0.12
_SCALES = np.array([1.0, 0.8, 0.86, 0.92, 1.08, 1.16, 1.25])


@dataclass(frozen=True, eq=False)
class Match:
    """
    Attributes
    ----------
    pose, motion, information
        As in `Fits`.
    correlation, outside
        As `agreement` gives them.
    surface_fit
        The share of the liver's outline that lies on the CT's.
    score
        All of these in one number, by which poses are ranked.
    lead
        The score over that of the best rival, or over what chance gives.
    wrong_scale
        See `wrong_scale`. Only a search everywhere asks.
    """

    pose: Array
    motion: Array
    information: Array
    correlation: float
    outside: float
    surface_fit: float
    score: float
    lead: float
    wrong_scale: bool = False


def scores(anatomy: Anatomy, evidence: Evidence, fits: Fits) -> tuple[Array, Array, Array]:
    """For each fit: its score, correlation and share outside the liver."""
    correlation, outside = agreement(anatomy, evidence, fits.poses)
    vessel_mm, surface_mm = evidence.vessel_mm, evidence.surface[:, LENGTH].sum()
    vessels = (0.7 * correlation + 0.3 * fits.fitting[:, 0]) * vessel_mm / (vessel_mm + 25)
    surface = 0.35 * fits.fitting[:, 1] * surface_mm / (surface_mm + 80)
    return vessels + surface - 0.7 * outside, correlation, outside


def best_match(
    anatomy: Anatomy,
    evidence: Evidence,
    fits: Fits,
    rival_mm: float = 8.0,
    cost: Array | float = 0.0,
) -> Match:
    """The fit with the best score, after taking off a ``cost`` for each.

    Its rivals are the fits that put the evidence over ``rival_mm`` away.
    """
    score, correlation, outside = scores(anatomy, evidence, fits)
    score = score - cost
    best = int(np.argmax(score))
    rivals = score[apart_mm(evidence, fits.poses, fits.poses[best]) > rival_mm]
    lead = score[best] / rivals.max(initial=_CHANCE)
    return Match(
        fits.poses[best],
        fits.motions[best],
        fits.information[best],
        correlation=correlation[best],
        outside=outside[best],
        surface_fit=fits.fitting[best, 1],
        score=float(score[best]),
        lead=float(lead),
    )


def finalists(
    anatomy: Anatomy, evidence: Evidence, fits: Fits, count: int, gap_mm: float
) -> list[int]:
    """The best fits that lie ``gap_mm`` apart, so that copies of one can't crowd out rivals."""
    ranked, chosen = np.argsort(-scores(anatomy, evidence, fits)[0]), list[int]()
    while len(ranked) and len(chosen) < count:
        chosen.append(ranked[0])
        ranked = ranked[apart_mm(evidence, fits.poses[ranked], fits.poses[ranked[0]]) > gap_mm]
    return chosen


def wrong_scale(anatomy: Anatomy, evidence: Evidence, pose: Array) -> bool:
    """Whether the evidence fits clearly better at another size.

    That is what a calibration for another depth setting looks like. The match at the wrong size
    can still seem fair, with the target a centimetre off.
    """
    sample = evidence.thinned(300, 80, 900)
    prior = Prior(sample.centre, np.zeros(6), np.diag(np.square([0.03] * 3 + [20.0] * 3)))

    def score(factor: float) -> float:
        scaled = sample.scaled(factor)
        fits = refine(anatomy, scaled, pose, np.zeros((1, 6)), prior, WIDE)
        return scores(anatomy, scaled, fits)[0][0]

    found = np.concatenate(in_parts(lambda part: list(map(score, _SCALES[part])), len(_SCALES), 3))
    return bool(max(found) > found[0] + 0.06)


def least_sure(*margins: float) -> float:
    """A confidence from 0 to 1 that is above one half when every margin is positive."""
    return float(1 / (1 + np.exp(-np.clip(min(margins), -20, 20))))


def apart_mm(evidence: Evidence, poses: Array, pose: Array) -> Array:
    """The root-mean-square distance between where ``poses`` and ``pose`` put the evidence."""
    points = evidence.cells[:: max(len(evidence.cells) // 24, 1), POINT]
    gaps = (poses - pose)[..., :3, :] @ np.vstack([points.T, np.ones(len(points))])
    return np.sqrt((gaps**2).sum(axis=-2).mean(axis=-1))
