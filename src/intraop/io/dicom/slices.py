"""Where the slices of a series lie along their normal: evenly, unevenly, or with a gap."""

import numpy as np

from intraop.geometry import Array

_WIDEST_STEP_MM = 10


def gaps(heights: Array) -> Array:
    """Which steps between sorted slices leave some out.

    A scanner that changes its step keeps the new one for a while. A missing slice makes a step
    of about twice those on both sides of it.
    """
    steps = np.diff(heights)
    if len(steps) < 2 or np.ptp(steps) < 0.2 * steps.min():
        return np.zeros(len(steps), bool)
    beside = np.pad(steps, 1)
    return (steps > 1.7 * np.maximum(beside[:-2], beside[2:])) | (steps > _WIDEST_STEP_MM)


def finest_step(heights: Array) -> float:
    """The smallest step that the slices keep up, as against one where two blocks meet."""
    steps = np.diff(heights)
    kept = steps[1:][np.isclose(steps[1:], steps[:-1], rtol=0.1)]
    return float(kept.min() if kept.size else np.median(steps))
