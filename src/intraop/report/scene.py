"""The anatomy as a few thousand points, which ``web/scene.js`` draws in 3D."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from intraop.geometry import Array, Volume
from intraop.geometry.transforms import affine, apply
from intraop.liver import Anatomy
from intraop.report.marks import flat
from intraop.report.pictures import spread

_MOST_POINTS = 6000


def scene(anatomy: Anatomy, tumours: Sequence[Volume]) -> dict[str, Any]:
    """In the CT: the liver as surface points with normals, the rest as balls with radii.

    ``tumours`` are signed distances, as the anatomy's are.
    """
    surface = _surface(_thinned(anatomy.liver_distance, 4.0))
    low, high = surface[:, :3].min(axis=0), surface[:, :3].max(axis=0)
    return {
        "centre": flat((low + high) / 2),
        "radius": float((high - low).max() / 2),
        "liver": flat(surface),
        "vessels": flat(_balls(anatomy.vessel_distance)),
        "tumours": [flat(_balls(each, _MOST_POINTS // 20)) for each in tumours],
    }


def _thinned(volume: Volume, spacing_mm: float) -> Volume:
    step = max(round(spacing_mm / volume.spacing_mm[0]), 1)
    world_from_voxel = volume.world_from_voxel @ affine(np.eye(3) * step)
    return Volume(volume.array[::step, ::step, ::step], world_from_voxel)


def _surface(distance: Volume) -> Array:
    near = np.abs(distance.array) <= distance.spacing_mm[0] / 2
    normals = np.column_stack([slope[near] for slope in np.gradient(distance.array)[::-1]])
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-6)
    points = distance.with_array(near).points() - distance.array[near][:, None] * normals
    return np.hstack([points, normals])[spread(len(points), 2 * _MOST_POINTS)]


def _balls(distance: Volume, most: int = _MOST_POINTS) -> Array:
    """The largest of those that lie along the shape's middle: deepest along two axes of three."""
    inside = np.argwhere(distance.array[1:-1, 1:-1, 1:-1] < 0) + 1
    depth = -distance.array[tuple(inside.T)]
    deepest = sum(
        (depth >= -distance.array[tuple((inside + step).T)])
        & (depth >= -distance.array[tuple((inside - step).T)])
        for step in np.eye(3, dtype=int)
    )
    middle = np.flatnonzero(np.greater_equal(deepest, 2))
    middle = middle[np.argsort(-depth[middle])[:most]]
    centres = apply(distance.world_from_voxel, inside[middle, ::-1])
    return np.column_stack([centres, depth[middle] + 0.5])
