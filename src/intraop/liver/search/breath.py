"""Finds how far in the breath each frame of a sweep is, for one pose of the whole sweep."""

from collections.abc import Sequence

import numpy as np

from intraop.geometry import Array
from intraop.geometry.transforms import apply
from intraop.liver.anatomy import Anatomy
from intraop.liver.deformation.views import View
from intraop.liver.features import LENGTH, POINT, Features
from intraop.liver.motion import USUAL_WAY

_STEPS_MM = np.arange(-27.5, 28, 2.5)
_SPEED_MM_S, _SWING_MM = 11.0, 12.0
# For vessels, and for the liver's surface: how near counts, and the length that makes one nat.
_NEAR_MM, _NAT_MM = (2.0, 3.5), (14.0, 40.0)


class Breaths:
    """Tries each frame at every step of the breath; Viterbi then finds the best smooth path."""

    def __init__(self, views: Sequence[View]) -> None:
        parts = [view.features.thinned(32, 10, 70) for view in views]
        self._features = Features.joined(parts)
        self._frames = [
            np.repeat(np.arange(len(parts)), [len(getattr(part, name)) for part in parts])
            for name in ("vessels", "surface", "cells")
        ]
        self._gaps_s = np.diff([view.time_s for view in views], prepend=views[0].time_s)
        spreads = _SPEED_MM_S * self._gaps_s + 1
        self._costs = ((_STEPS_MM[:, None] - _STEPS_MM) / spreads[:, None, None]) ** 2 / 2

    def undone(self, anatomy: Anatomy, pose: Array) -> tuple[Array, Features]:
        """Each frame's shift toward the head in mm, and all features after those shifts."""
        gains = -np.outer(self._gaps_s.clip(0, 1), (_STEPS_MM / _SWING_MM) ** 2 / 2)
        outlines = self._features.vessels, self._features.surface
        for kind, field in enumerate((anatomy.vessel_distance, anatomy.liver_distance)):
            points = apply(pose, outlines[kind][:, POINT])[:, None]
            distances = field.sample(points + np.outer(_STEPS_MM, USUAL_WAY[3:]), 99)
            fits = outlines[kind][:, LENGTH, None] / (1 + (distances / _NEAR_MM[kind]) ** 2)
            gains += (self._frames[kind] == np.arange(len(gains))[:, None]) @ fits / _NAT_MM[kind]
        best, origins = gains[0], []
        for gain, costs in zip(gains[1:], self._costs[1:], strict=True):
            options = best - costs
            origins.append(options.argmax(axis=1))
            best = gain + options.max(axis=1)
        path = [best.argmax()]
        for origin in reversed(origins):
            path.append(origin[path[-1]])
        shifts_mm = _STEPS_MM[path[::-1]]
        moves = np.outer(shifts_mm[np.concatenate(self._frames)], USUAL_WAY[3:] @ pose[:3, :3])
        return shifts_mm, self._features.mapped(lambda points: points + moves)
