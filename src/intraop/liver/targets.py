"""The points in the CT that are to be followed."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from intraop.errors import InputError
from intraop.geometry import Array, Volume
from intraop.geometry.transforms import LPS_FROM_RAS, apply
from intraop.liver.anatomy import Anatomy

MAX_OUTSIDE_MM = 10.0


def target_points(targets: ArrayLike | Volume | None, anatomy: Anatomy) -> Array:
    """Targets as points (n, 3) in LPS millimetres, checked to lie in the liver or just beside it.

    A mask gives the centre of each tumour in it, largest first.
    """
    if isinstance(targets, Volume):
        anatomy.check_same_scan(targets, "tumour")
        if not targets.array.any():
            raise InputError("The mask of the targets is empty.")
        targets = targets.centres()
    points = np.atleast_2d(np.zeros((0, 3)) if targets is None else targets) * 1.0
    if points.shape[1:] != (3,) or not np.isfinite(points).all():
        raise InputError("Targets must be finite (x, y, z) points in the CT.")
    if (anatomy.liver_distance.sample(points, np.inf) <= MAX_OUTSIDE_MM).all():
        return points
    outside, mirrored = _outside_mm(anatomy, np.stack([points, apply(LPS_FROM_RAS, points)]))
    worst = int(outside.argmax())
    if outside[worst] <= MAX_OUTSIDE_MM:
        return points
    place = ", ".join(f"{value:.1f}" for value in points[worst])
    advice = (
        "It would fit with the signs of x and y reversed, so RAS and LPS may have been mixed up: "
        "3D Slicer shows RAS, and x, y, z here are LPS."
        if mirrored[worst] <= MAX_OUTSIDE_MM
        else "Check that it was marked on the same scan as the liver mask."
    )
    raise InputError(
        f"Target {worst + 1}, at ({place}) in LPS, lies {outside[worst]:.0f} mm outside the liver. "
        f"{advice}"
    )


def _outside_mm(anatomy: Anatomy, points: Array) -> Array:
    """From points (..., 3) to the liver, with any tumour that its mask leaves as a hole."""
    field = anatomy.liver_distance
    liver = field.with_array(ndimage.binary_fill_holes(field.array < 0)).points()
    nearest = [np.linalg.norm(liver - point, axis=1).min() for point in points.reshape(-1, 3)]
    return np.reshape(nearest, points.shape[:-1])
