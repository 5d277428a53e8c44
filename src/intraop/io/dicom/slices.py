"""Where the slices of a series lie along their normal: evenly, unevenly, or with a gap."""

import numpy as np

from intraop.geometry import Array

_SAME_PLANE_MM = 0.05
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


def distinct(heights: Array) -> tuple[Array, Array]:
    """The planes that slices lie in, in order, and the index of each slice's."""
    ordered = np.sort(heights)
    planes = ordered[np.r_[True, np.diff(ordered) > _SAME_PLANE_MM]]
    return planes, np.searchsorted(planes, heights, side="right") - 1


def slabs(heights: Array) -> tuple[Array, Array]:
    """The heights between which each plane of a mask holds: halfway to the next, bar gaps."""
    if len(heights) == 1:
        return heights - 1, heights + 1
    steps = np.where(gaps(heights), np.nan, np.diff(heights))
    down, up = np.r_[np.nan, steps], np.r_[steps, np.nan]
    down, up = np.where(np.isnan(down), up, down), np.where(np.isnan(up), down, up)
    usual = np.diff(heights).min()
    return heights - np.nan_to_num(down, nan=usual) / 2, heights + np.nan_to_num(up, nan=usual) / 2


def finest_step(heights: Array) -> float:
    """The smallest step that the slices keep up, as against one where two blocks meet."""
    steps = np.diff(heights)
    kept = steps[1:][np.isclose(steps[1:], steps[:-1], rtol=0.1)]
    return float(kept.min() if kept.size else np.median(steps))
