"""The probability that a match is right: a logistic regression on its measures.

The weights stand beside the network, in ``models/liver_score.json``.
"""

import json
import math
from functools import cache
from importlib.resources import files

import numpy as np

from intraop.geometry import Array
from intraop.liver.breathing import ANY_BREATH
from intraop.liver.match import Match

SURFACE_WEIGHT = 0.35
"""Of the liver's outline in a match's score, against the vessels' 1."""
_HALF_VESSEL_MM, _HALF_SURFACE_MM = 50.0, 80.0
_PRECISION = 1 / (np.diag(ANY_BREATH) * [4, 4, 4, 1, 1, 1])


def vessel_amount(vessel_mm: float) -> float:
    """From 0 to 1: how much a frame with this length of vessel outline has to say."""
    return vessel_mm / (vessel_mm + _HALF_VESSEL_MM)


def surface_amount(surface_mm: float) -> float:
    """The same for the liver's outline."""
    return surface_mm / (surface_mm + _HALF_SURFACE_MM)


def surprise(motion: Array, home: Array) -> float:
    """The squared distance between two motions, in standard deviations of a breath."""
    return float((motion - home) ** 2 @ _PRECISION)


def frame_terms(match: Match, home: Array) -> dict[str, float]:
    """``home`` is the motion around which the liver was last known to breathe."""
    vessels = vessel_amount(match.vessel_mm)
    surface = surface_amount(match.surface_mm)
    searched = match.scale_gain is not None
    return {
        "constant": 1.0,
        "vessels": vessels,
        "correlation": vessels * match.correlation,
        "vessel_fit": vessels * match.vessel_fit,
        "surface": surface,
        "surface_fit": surface * match.surface_fit,
        "outside": min(match.outside, 0.3),
        "surprise": math.log1p(surprise(match.motion, home) / 4),
        "searched": float(searched),
        "lead": _lead(match) * searched,
        "scale_gain": min(match.scale_gain or 0.0, 0.3),
    }


def sweep_terms(match: Match) -> dict[str, float]:
    """The score counts as a share of the most that these outlines could have reached."""
    most = 1 + SURFACE_WEIGHT * surface_amount(match.surface_mm)
    return {"constant": 1.0, "score": match.score / most, "lead": _lead(match)}


def frame_probability(match: Match, home: Array, prior_log_odds: float = 0.0) -> float:
    """That a frame lies where the match puts it, to within what the breath and noise allow."""
    return _probability("frame", frame_terms(match, home), prior_log_odds)


def sweep_probability(match: Match) -> float:
    """That a sweep, with the CT bent to it, lies where the match puts it."""
    return _probability("sweep", sweep_terms(match))


def _lead(match: Match) -> float:
    return math.log(min(max(match.peak_ratio, 0.5), 2.5))


def _probability(kind: str, terms: dict[str, float], log_odds: float = 0.0) -> float:
    log_odds += sum(weight * terms[name] for name, weight in _weights()[kind].items())
    return 1 / (1 + math.exp(-min(max(log_odds, -30), 30)))


@cache
def _weights() -> dict[str, dict[str, float]]:
    return json.loads((files("intraop.models") / "liver_score.json").read_text("utf-8"))
