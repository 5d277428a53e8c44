"""Checks that masks lie on the liver and the vessels of the CT that they are given with.

Nothing later would notice: the ultrasound registers to the masks wherever they lie, and a target
marked in the CT is then off by as much as they are.
"""

import numpy as np

from intraop.errors import InputError
from intraop.geometry import Array, Volume
from intraop.geometry.fields import blurred

_STEPS = np.arange(-12, 13, 2)
_SHIFTS = np.stack(np.meshgrid(_STEPS, _STEPS, _STEPS), axis=-1).reshape(-1, 3)
"""In voxels of 2 mm."""
_NEAR_MM, _FAR_MM = 4.0, 7.0
_POINTS = 600
_SAME_TISSUE_HU = 20.0
_LEAST_FIT = 0.3
"""Fits run from 0 to 1. A real CT gives right masks 0.45 to 0.85, and mirrored ones up to 0.25."""
_BETTER_EDGE, _BETTER_VESSELS = 0.1, 0.22

_ADVICE = (
    "Check that they were drawn on this series, and that no export moved or mirrored them. "
    "Masks from another scan serve without `ct`, with targets marked on that scan."
)


def check_masks_fit(ct: Volume, liver_distance: Volume, vessel_distance: Volume) -> None:
    """Raise `InputError` unless the masks fit the CT, and fit it no better somewhere else.

    A liver is even up to its outline and different beyond, with or without contrast. Vessels are
    asked only where the CT shows them.
    """
    grid, depth = liver_distance, -liver_distance.array
    units = ct.resampled(grid, np.nan).array
    scanned = np.isfinite(units)
    if scanned[depth > 0].mean() < 0.5:
        raise InputError(f"The liver mask lies outside the CT. {_ADVICE}")
    to_vessel = vessel_distance.resampled(grid, 9.0).array
    parenchyma = scanned & (depth > 2) & (to_vessel > 3)
    if not parenchyma.any():
        return
    # Clipped, so that air and bone do not bleed into the liver.
    level = np.nan_to_num(units - np.median(units[parenchyma]), nan=-150).clip(-150, 150)
    level = blurred(grid.with_array(level), 1.6).array
    unlike = np.abs(level) / _SAME_TISSUE_HU
    liver_like = np.clip(2 - unlike, 0, 1)

    inner = _means(liver_like, parenchyma & (depth < 8))
    edge = inner - _means(liver_like, scanned & (depth < -2) & (depth > -8))
    lumen = scanned & (depth > 6) & (to_vessel < 0)
    # Vessels must stand out from the liver beside them, as they would not in another organ.
    beside = _means(liver_like, scanned & (depth > 6) & (to_vessel > 3) & (to_vessel < 6))
    vessels = beside - _means(np.clip(1.5 - unlike, 0, 1), lumen) if lumen.any() else 0 * edge
    distances = np.linalg.norm(_SHIFTS, axis=1) * grid.spacing_mm[0]
    near = distances <= _NEAR_MM
    for fit, better, name in ((edge, _BETTER_EDGE, "liver"), (vessels, _BETTER_VESSELS, "vessel")):
        best_mm = distances[fit.argmax()]
        if best_mm > _FAR_MM and fit.max() > max(fit[near].max() + better, _LEAST_FIT):
            raise InputError(
                f"The masks do not fit the CT: the {name} mask fits it better about "
                f"{best_mm:.0f} mm from where it lies. {_ADVICE}"
            )
    if max(edge[near].max(), vessels[near].max()) < _LEAST_FIT:
        raise InputError(f"The masks do not fit the CT: it shows no liver there. {_ADVICE}")


def _means(values: Array, where: Array) -> Array:
    """For each shift, the mean of the values at a sample of the voxels ``where``, so shifted."""
    voxels = np.flatnonzero(where)
    if not len(voxels):
        return np.zeros(len(_SHIFTS))
    sample = np.random.default_rng(0).choice(voxels, _POINTS)
    _, height, width = values.shape
    offsets = _SHIFTS @ (height * width, width, 1)
    return values.take(offsets[:, None] + sample, mode="clip").mean(axis=1)
