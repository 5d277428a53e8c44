"""Turns closed outlines into masks: contours on planes, and triangle surfaces."""

from collections.abc import Iterator

import numpy as np

from intraop.geometry import Array

_VOXELS = 24e6
_PAIRS = 1 << 19
# Rays pass a little beside the voxels' centres, so that none meets a corner or an edge exactly.
_BESIDE = np.array([1.2345e-5, 2.7183e-5])


def voxel_size_mm(extent_mm: Array) -> float:
    """Half a millimetre, or more for a box that would take too many voxels at that size."""
    return max(
        0.5, float(np.prod(np.maximum(extent_mm, 0.01 * extent_mm.max())) / _VOXELS) ** (1 / 3)
    )


def fill_contours(contours: list[Array], shape: tuple[int, int]) -> Array:
    """The pixels inside an odd number of polygons ``(x, y)``, so that an inner one is a hole."""
    starts = np.vstack(contours) - _BESIDE
    ends = np.vstack([np.roll(each, -1, axis=0) for each in contours]) - _BESIDE
    low, high = np.ceil(np.sort([starts[:, 1], ends[:, 1]], axis=0)).astype(int)
    crossings = np.zeros(shape, np.uint8)
    for edge, step in _repeated(high - low):
        a, b, y = starts[edge], ends[edge], low[edge] + step
        x = a[:, 0] + (y - a[:, 1]) / (b - a)[:, 1] * (b - a)[:, 0]
        np.add.at(crossings, (y, np.ceil(x).astype(int)), 1)
    return (crossings.cumsum(axis=1, dtype=np.uint8) & 1).astype(bool)


def fill_surface(triangles: Array, shape: tuple[int, ...], oriented: bool) -> Array:
    """The voxels inside a closed surface, whose corners (n, 3, 3) are in voxels ``(i, j, k)``.

    A ray along k counts the faces that it passes. Where they are ``oriented`` alike, it counts
    them in and out, so that shells which overlap, as vessels do, give their union.
    """
    flat = triangles[..., :2] - _BESIDE
    low = np.ceil(flat.min(axis=1)).astype(int)
    sides = np.ceil(flat.max(axis=1)).astype(int) - low
    crossings = np.zeros(shape, np.int8)
    for face, step in _repeated(sides.prod(axis=1)):
        ray = low[face] + np.column_stack(np.divmod(step, sides[face, 1]))
        corners = flat[face] - ray[:, None]
        a, b = np.roll(corners, -1, axis=1), np.roll(corners, -2, axis=1)
        areas = a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
        hit = (areas > 0).all(axis=1) | (areas < 0).all(axis=1)
        areas, ray = areas[hit], ray[hit]
        k = np.ceil((areas * triangles[face[hit], :, 2]).sum(axis=1) / areas.sum(axis=1))
        np.add.at(
            crossings, (k.astype(int), ray[:, 1], ray[:, 0]), np.sign(areas[:, 0]).astype("i1")
        )
    for plane in range(1, len(crossings)):
        crossings[plane] += crossings[plane - 1]
    return (crossings if oriented else crossings & 1) != 0


def _repeated(counts: Array) -> Iterator[tuple[Array, Array]]:
    """Each index ``counts`` times, with a count from 0 beside it, in batches of bounded size."""
    ends = np.cumsum(counts)
    for first in range(0, ends[-1], _PAIRS):
        pairs = np.arange(first, min(first + _PAIRS, ends[-1]))
        index = np.searchsorted(ends, pairs, side="right")
        yield index, pairs - (ends - counts)[index]
