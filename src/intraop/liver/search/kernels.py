"""The arithmetic for one sample, which the CPU's loops and the GPU's share."""

import math

import numpy as np
from numba.extending import register_jitable

from intraop.geometry import Array
from intraop.geometry.sampling import mapped, trilinear, within

GROUP = 8
"""Points are summed this many at a time."""
NO_SCORE = np.iinfo(np.int16).min
FLOOR = (2 - np.log(np.pi + 1)) / 2
"""Eq. 2 for opposite gradients, and wherever the boundary constraint fails."""

Fields = tuple[Array, Array, Array, Array, Array]

"""The smoothed CT, the grown vessel mask and their grid; the liver's surface band and its grid."""


@register_jitable
def group_at(offsets: Array, n: int) -> tuple[int, ...]:
    o = offsets
    return o[n], o[n + 1], o[n + 2], o[n + 3], o[n + 4], o[n + 5], o[n + 6], o[n + 7]


@register_jitable
def group_score(maps: Array, o: tuple[int, ...], cell: int) -> int:
    first = maps[o[0] + cell] + maps[o[1] + cell] + maps[o[2] + cell] + maps[o[3] + cell]
    return first + maps[o[4] + cell] + maps[o[5] + cell] + maps[o[6] + cell] + maps[o[7] + cell]


@register_jitable
def ranked(score: int, cell: int) -> int:
    """One number that sorts by score, and among equal scores by cell."""
    return (np.int64(score) << 32) + np.int64(cell)  # type: ignore[return-value]


@register_jitable
def _is_set(mask: Array, x: float, y: float, z: float) -> bool:
    return within(mask, x, y, z) and mask[int(z + 0.5), int(y + 0.5), int(x + 0.5)] > 0


@register_jitable
def touches(fields: Fields, point: Array, shift: Array) -> bool:
    """Whether a point of the image's liver boundary lies on the CT's."""
    x, y, z = mapped(fields[4], point[0] + shift[0], point[1] + shift[1], point[2] + shift[2])
    return _is_set(fields[3], x, y, z)


@register_jitable
def orientation(fields: Fields, point: Array, plane: Array, shift: Array) -> float:
    """One term of Eq. 2. Off the CT's vessels it is the floor, so a small overlap can't win."""
    x, y, z = mapped(fields[2], point[0] + shift[0], point[1] + shift[1], point[2] + shift[2])
    if not _is_set(fields[1], x, y, z):
        return FLOOR
    _, gx, gy, gz = trilinear(fields[0], x, y, z)
    across = gx * plane[0, 0] + gy * plane[0, 1] + gz * plane[0, 2]
    down = gx * plane[1, 0] + gy * plane[1, 1] + gz * plane[1, 2]
    cosine = (across * point[3] + down * point[4]) / (math.sqrt(across**2 + down**2) + 1e-9)
    return (2 - math.log(math.acos(min(max(cosine, -1.0), 1.0)) + 1)) / 2
