"""How far a match is to be believed."""

import numpy as np

from intraop.liver.features import Features
from intraop.liver.match import Match

FEW_VESSELS_MM = 25.0
"""Less outline than this can neither find the liver nor contradict a pose."""
MANY_VESSELS_MM = 75.0


def sweep_confidence(match: Match) -> float:
    """From 0 to 1, and above one half when the match is good and no rival comes near it."""
    if match.wrong_scale:
        return 0.0
    return least_sure((match.peak_ratio - 1.5) / 0.15, (match.correlation - 0.25) / 0.05)


def search_confidence(match: Match, features: Features) -> float:
    """From 0 to 1, and above one half when a search everywhere has one clear answer."""
    if match.wrong_scale:
        return 0.0
    return least_sure(
        (match.peak_ratio - 1.12 - 2 * max(0.6 - match.score, 0)) / 0.1,
        (match.correlation - 0.42) / 0.08,
        (features.vessel_mm - 35) / 15,
        (0.2 - match.outside) / 0.05,
    )


def contradicts(match: Match, features: Features) -> bool:
    expected = 0.3 * np.clip(features.vessel_mm / FEW_VESSELS_MM / 2 - 0.5, 0, 1)
    if match.surface_fit > 0.6 and features.vessel_mm < MANY_VESSELS_MM:
        expected = 0
    return match.outside > 0.25 or (expected > 0 and match.correlation < expected)


def least_sure(*margins: float) -> float:
    """A confidence from 0 to 1 that is above one half when every margin is positive."""
    return float(1 / (1 + np.exp(-np.clip(min(margins), -20, 20))))
