"""Ranks fitted poses, and measures the best against its rivals."""

import numpy as np

from intraop.geometry import Array
from intraop.liver.anatomy import Anatomy
from intraop.liver.features import POINT, Features
from intraop.liver.match import Match
from intraop.liver.scoring import SURFACE_WEIGHT, surface_amount
from intraop.liver.search.correlation import correlate
from intraop.liver.search.refine import WIDE, Fits, Prior, refine
from intraop.liver.threads import in_parts

CHANCE = 0.12
_SCALES = np.array([1.0, 0.8, 0.86, 0.92, 1.08, 1.16, 1.25])


def scores(anatomy: Anatomy, features: Features, fits: Fits) -> tuple[Array, Array, Array]:
    """For each fit: its score, correlation and share outside the liver."""
    correlation, outside = correlate(anatomy, features, fits.poses)
    vessel_mm = features.vessel_mm
    vessels = (0.7 * correlation + 0.3 * fits.fitting[:, 0]) * vessel_mm / (vessel_mm + 25)
    surface = SURFACE_WEIGHT * fits.fitting[:, 1] * surface_amount(features.surface_mm)
    return vessels + surface - 0.7 * outside, correlation, outside


def best_match(
    anatomy: Anatomy,
    features: Features,
    fits: Fits,
    rival_mm: float = 8.0,
    cost: Array | float = 0.0,
) -> Match:
    """The fit with the best score, after taking off a ``cost`` for each.

    Its rivals are the fits that put the features over ``rival_mm`` away.
    """
    score, correlation, outside = scores(anatomy, features, fits)
    score = score - cost
    best, rival = int(score.argmax()), CHANCE
    if len(score) > 1:
        rival = score[apart_mm(features, fits.poses, fits.poses[best]) > rival_mm].max(
            initial=rival
        )
    return Match(
        fits.poses[best],
        fits.motions[best],
        fits.information[best],
        correlation=float(correlation[best]),
        outside=float(outside[best]),
        vessel_fit=float(fits.fitting[best, 0]),
        surface_fit=float(fits.fitting[best, 1]),
        vessel_mm=features.vessel_mm,
        surface_mm=features.surface_mm,
        score=float(score[best]),
        peak_ratio=float(score[best] / rival),
    )


def finalists(
    anatomy: Anatomy, features: Features, fits: Fits, count: int, gap_mm: float
) -> list[int]:
    """The best fits that lie ``gap_mm`` apart, so that copies of one can't crowd out rivals."""
    ranked, chosen = np.argsort(-scores(anatomy, features, fits)[0]), list[int]()
    while len(ranked) and len(chosen) < count:
        chosen.append(ranked[0])
        ranked = ranked[apart_mm(features, fits.poses[ranked], fits.poses[ranked[0]]) > gap_mm]
    return chosen


def scale_gain(anatomy: Anatomy, features: Features, pose: Array) -> float:
    """By how much the features score better at another size.

    A clear gain is what a calibration for another depth setting looks like. The match at the
    wrong size can still seem fair, with the target a centimetre off.
    """
    sample = features.thinned(300, 80, 900)
    prior = Prior(sample.centre, np.zeros(6), np.diag(np.square([0.03] * 3 + [20.0] * 3)))

    def score(factor: float) -> float:
        scaled = sample.scaled(factor)
        fits = refine(anatomy, scaled, pose, np.zeros((1, 6)), prior, WIDE)
        return scores(anatomy, scaled, fits)[0][0]

    found = np.concatenate(in_parts(lambda part: list(map(score, _SCALES[part])), len(_SCALES), 3))
    return float(max(found) - found[0])


def apart_mm(features: Features, poses: Array, pose: Array) -> Array:
    """The root-mean-square distance between where ``poses`` and ``pose`` put the features."""
    points = features.cells[:: max(len(features.cells) // 24, 1), POINT]
    gaps = (poses - pose)[..., :3, :] @ np.vstack([points.T, np.ones(len(points))])
    return np.sqrt((gaps**2).sum(axis=-2).mean(axis=-1))
