"""What sets a real patient and a real lab apart from a rigid copy of the CT."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Realism:
    """How far an exam departs from its CT. Change one thing with `dataclasses.replace`.

    Attributes
    ----------
    shape_mm
        The liver's change of shape since the CT: root mean square after the best rigid fit.
    press_mm, press_reach_mm
        How far the probe pushes the skin in, and the distance over which that falls by e.
    thinnest_mm
        The masks lack branches of a smaller radius.
    width_error_mm, outline_error_mm
        By how much the masks' vessel walls and liver outline wander (standard deviations).
    tree_missing
        The vessel mask lacks the portal or the hepatic veins.
    calibration_mm, calibration_deg, calibration_scale
        The probe calibration's error on each axis (standard deviations).
    zoom
        The calibration's pixel size over the true one, on top of that.
    lag_s
        How much later than its exposure an image is stamped.
    """

    shape_mm: float = 0.0
    press_mm: float = 0.0
    press_reach_mm: float = 35.0
    thinnest_mm: float = 0.0
    width_error_mm: float = 0.0
    outline_error_mm: float = 0.0
    tree_missing: bool = False
    calibration_mm: float = 0.3
    calibration_deg: float = 0.15
    calibration_scale: float = 0.0
    zoom: float = 1.0
    lag_s: float = 0.0

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "Realism":
        care = rng.uniform(0.5, 1.5)
        return cls(
            shape_mm=rng.uniform(2, 6),
            press_mm=rng.uniform(3, 12),
            press_reach_mm=rng.uniform(25, 50),
            thinnest_mm=rng.uniform(0.5, 1.8),
            width_error_mm=rng.uniform(0.3, 1.1),
            outline_error_mm=rng.uniform(0.7, 2.3),
            tree_missing=bool(rng.random() < 0.15),
            calibration_mm=0.5 * care,
            calibration_deg=0.4 * care,
            calibration_scale=0.008 * care,
            lag_s=rng.uniform(0.02, 0.16),
        )


RIGID = Realism()
"""A copy of the CT that only breathes, with perfect masks and a very good calibration."""
