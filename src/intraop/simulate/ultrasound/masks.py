"""Masks with the faults of a real segmentation."""

import numpy as np
from scipy import ndimage

from intraop.geometry import Array, Volume
from intraop.geometry.fields import blurred, signed_distance
from intraop.simulate.ultrasound.body import Body
from intraop.simulate.ultrasound.realism import Realism


def segmented(body: Body, realism: Realism, rng: np.random.Generator) -> tuple[Volume, Volume]:
    """The liver and vessel masks that a user would have made of this body's CT."""
    liver, vessels = body.liver, body.vessels
    if realism.outline_error_mm:
        distance = body.liver_distance
        wander = _wander(distance, rng.uniform(8, 20), rng) + rng.normal(0, 0.4)
        liver = distance.with_array(distance.array < realism.outline_error_mm * wander)
    if realism.thinnest_mm or realism.width_error_mm or realism.tree_missing:
        distance = body.vessel_distance
        # The field is blurred, so a vessel's axis lies less deep than its radius.
        cores = distance.array < 0.5 - realism.thinnest_mm
        if realism.tree_missing:
            cores &= ~_one_tree(cores, rng)
        kept = signed_distance(distance.with_array(cores), 5.0).array < realism.thinnest_mm + 2
        wander = _wander(distance, rng.uniform(5, 14), rng) + rng.normal(0, 0.4)
        vessels = distance.with_array(kept & (distance.array < realism.width_error_mm * wander))
    return liver, vessels


def _wander(grid: Volume, length_mm: float, rng: np.random.Generator) -> Array:
    """Smooth noise of unit variance."""
    coarse = Volume.around(grid.corners(), length_mm / 2, 2 * length_mm)
    noise = blurred(coarse.with_array(rng.normal(size=coarse.array.shape)), length_mm / 2**0.5)
    values = noise.resampled(grid).array
    return values / values[::4, ::4, ::4].std()


def _one_tree(cores: Array, rng: np.random.Generator) -> Array:
    """One of the two largest trees. Where they have grown together, the upper or lower part."""
    labels = ndimage.label(cores)[0]
    sizes = np.bincount(labels[cores], minlength=3)
    order = np.argsort(-sizes)
    if sizes[order[1]] > 0.15 * sizes.sum():
        return labels == order[rng.integers(2)]
    below = np.cumsum(cores.sum(axis=(1, 2))) < sizes.sum() / 2
    return cores & (below ^ (rng.random() < 0.5))[:, None, None]
