"""Vessels from a contrast CT and its liver mask."""

import numpy as np
from scipy import ndimage

from intraop.errors import InputError
from intraop.geometry import Array, Volume
from intraop.geometry.fields import blurred

_BRIGHTEST_VEIN_HU = 300
"""Over the parenchyma."""
_SPECK_MM3 = 60
_LEAST_TREE_MM3 = 3000


def find_vessels(ct: Volume, liver: Volume) -> Volume:
    """A 1 mm mask of what is brighter than the liver around it and joins up into branches.

    Each vessel is cut at half its own height over the parenchyma, so that its width does not
    depend on the dose or the phase.

    Parameters
    ----------
    ct
        Hounsfield units, best in the portal-venous phase.
    liver
        A mask in the same coordinates (LPS, mm), on any grid.

    Examples
    --------
    >>> liver = intraop.read_mask("liver.nii.gz", "liver")
    >>> find_vessels(intraop.read_volume("ct.nii.gz"), liver).spacing_mm
    array([1., 1., 1.])
    """
    if not liver.array.any():
        raise InputError("The liver mask is empty.")
    liver = liver.cropped()
    grid = Volume.around(liver.corners(), 1.0, 2.0)
    inside = liver.with_array(liver.array != 0).resampled(grid)
    units = ct.resampled(grid, np.nan).array
    # Masks leave out the fissures through which the largest vessels enter.
    fissures = blurred(inside.resampled(Volume.around(liver.corners(), 2.0)), 7.0).resampled(grid)
    inside = grid.with_array((inside.array > 0.5) | (fissures.array > 0.6))
    core = (blurred(inside, 1.5).array > 0.9) & np.isfinite(units)
    if core.sum() < 0.4 * inside.array.sum():
        raise InputError("The liver mask lies mostly outside the CT.")
    typical = np.median(units[core][::5])
    # Ribs, heart and fat outside the mask must not bleed into it.
    values = grid.with_array(np.where(inside.array, np.nan_to_num(units - typical), 0))
    values = blurred(values, 0.9)
    height = values.array - _parenchyma(values, core)
    noise = 1.4826 * np.median(np.abs(height[core][::5]))

    peak = _dilated(height, 2)
    found = core & (height > np.maximum(2.4 * noise, 0.45 * peak))
    # Calcium, clips and lipiodol are brighter than any vein.
    found &= peak < _BRIGHTEST_VEIN_HU
    branches, _ = ndimage.label(found)
    sizes = np.bincount(branches[found], minlength=1)
    strong = np.bincount(branches[found & (height > 4 * noise)], minlength=len(sizes))
    if strong.sum() < _LEAST_TREE_MM3 or strong.max() < _LEAST_TREE_MM3 / 6:
        raise InputError(
            "The CT shows no bright vessels in the liver. "
            "Use its portal-venous phase, or give a vessel mask as `vessels`."
        )
    return grid.with_array(((sizes >= _SPECK_MM3) & (strong > 0))[branches])


def _parenchyma(values: Volume, core: Array) -> Array:
    """The slowly varying level of the liver, from voxels that are neither vessel nor lesion."""
    spread = 1.4826 * np.median(np.abs(values.array[core][::5]))
    plain = core & (np.abs(values.array) <= 2 * spread)
    coarse = Volume(values.array[::3, ::3, ::3], values.world_from_voxel @ np.diag([3, 3, 3, 1]))
    weight = plain[::3, ::3, ::3]
    total, count = (blurred(coarse.with_array(a), 9).array for a in (coarse.array * weight, weight))
    return coarse.with_array(total / (count + 0.02)).resampled(values).array


def _dilated(values: Array, reach: int) -> Array:
    """The maximum within ``reach`` voxels along each axis."""
    values = values.copy()
    for axis in range(3):
        view = np.moveaxis(values, axis, 0)
        for _ in range(reach):
            pairs = np.maximum(view[1:], view[:-1])
            view[1:] = pairs
            np.maximum(view[:-1], pairs, out=view[:-1])
    return values
