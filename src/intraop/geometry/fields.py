"""Smooth fields made from masks on grids with equal spacing."""

import cv2
import numpy as np
from numba import njit

from intraop.geometry.transforms import Array
from intraop.geometry.volume import Volume

_BLOCK = 4096
"""Values at a time, which stay in the cache."""


def blurred(volume: Volume, sigma_mm: float) -> Volume:
    """A Gaussian blur as float32, several times faster than SciPy's."""
    sigma = sigma_mm / volume.spacing_mm[0]
    kernel = cv2.getGaussianKernel(2 * int(3 * sigma + 0.5) + 1, sigma, cv2.CV_32F)
    values = np.array(volume.array, np.float32, order="C")
    for plane in values:
        cv2.sepFilter2D(plane, -1, kernel, kernel, plane, borderType=cv2.BORDER_REPLICATE)
    columns: Array = values.reshape(len(values), -1)
    columns = cv2.sepFilter2D(
        columns, -1, np.ones(1, np.float32), kernel, borderType=cv2.BORDER_REPLICATE
    )
    return volume.with_array(columns.reshape(values.shape))


def signed_distance(mask: Volume, limit_mm: float) -> Volume:
    """Millimetres to the mask's surface, negative inside, and at most ``limit_mm``."""
    spacing = mask.spacing_mm[0]
    limit = int(np.ceil(limit_mm / spacing + 0.5))
    inside = mask.array > 0.5
    squared = _squared_distance(inside, limit)
    squared -= _squared_distance(~inside, limit)
    signed = np.arange(-(limit**2), limit**2 + 1)
    # The surface lies half a voxel short of the nearest voxel across it.
    table = np.sign(signed) * np.minimum((np.sqrt(np.abs(signed)) - 0.5) * spacing, limit_mm)
    squared += limit**2
    return mask.with_array(table.astype(np.float32)[squared])


def _squared_distance(mask: Array, limit: int) -> Array:
    """To the nearest set voxel, in voxels and up to ``limit``, one axis after another."""
    values = np.multiply(~mask, limit**2, dtype=np.int16, order="C")
    spare = np.empty_like(values)
    depth, height, width = mask.shape
    for lines, stride in ((depth * height, 1), (depth, width), (1, height * width)):
        _spread(values.reshape(lines, -1), spare.reshape(lines, -1), stride, limit)
        values, spare = spare, values
    return values


@njit(cache=True, nogil=True)
def _spread(source: Array, target: Array, stride: int, limit: int) -> None:
    """The least of each value within ``limit`` strides along its line, plus the steps squared."""
    size = source.shape[1]
    for line in range(len(source)):
        for first in range(0, size, _BLOCK):
            stop = min(first + _BLOCK, size)
            target[line, first:stop].fill(limit**2)
            for steps in range(1 - limit, limit):
                shift = steps * stride
                low, high = max(first, -shift), min(stop, size - shift)
                if low < high:
                    near, least = source[line, low + shift : high + shift], target[line, low:high]
                    for i in range(len(least)):
                        least[i] = min(least[i], np.int16(near[i] + steps**2))
