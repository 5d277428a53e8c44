"""From the network's maps to points: outlines to a fraction of a pixel, and a grid of cells.

``pose`` maps the canvas's pixels to the reference frame. The columns are those of `Features`.
"""

import cv2
import numpy as np
from numba import njit

from intraop.geometry import Array
from intraop.geometry.sampling import mapped
from intraop.liver.anatomy import DETAIL_MM, SURROUND_MM
from intraop.liver.segment import Segmentation

_CELL_PX = 3
_NEAR_FIELD_MM = 40.0
"""The probe presses the liver's surface in about this far from the skin."""
_VESSELS, _SURFACE = 0, 1


def extract(seen: Segmentation, pose: Array, spacing_mm: tuple[float, float]) -> list[Array]:
    """The vessels' outline, the liver's outline, and the cells."""

    def blur(values: Array, sigma_mm: float) -> Array:
        sigmas = [min(max(sigma_mm / (_CELL_PX * mm), 0.1), 12) for mm in spacing_mm]
        across, down = (2 * int(3 * sigma + 0.7) + 1 for sigma in sigmas)
        return cv2.GaussianBlur(values, (across, down), sigmas[0], sigmaY=sigmas[1])

    coarse = _coarse((seen.vessel, seen.liver, seen.brightness))
    detail, around = blur(coarse[..., 0], 0.85 * DETAIL_MM), blur(coarse, SURROUND_MM)
    cells, within = _cells(coarse, detail, around, pose, spacing_mm[0] * spacing_mm[1])
    return [
        _outline(seen.vessel, _crossed(seen.vessel), within, _VESSELS, pose, spacing_mm),
        _outline(seen.liver, _crossed(seen.liver), seen.boundary, _SURFACE, pose, spacing_mm),
        cells,
    ]


def _crossed(shares: Array) -> Array:
    """The flat indexes of the pixels on another side of one half than the next or the one below."""
    high, width = shares.ravel() > 0.5, shares.shape[1]
    here = high[:-width]
    return ((here != high[1 : 1 - width]) | (here != high[width:])).nonzero()[0]


@njit(cache=True, nogil=True, fastmath=True)
def _coarse(maps: tuple[Array, Array, Array]) -> Array:
    """The mean of each map in each cell, ``[row, column, map]``."""
    height, width = maps[0].shape
    means = np.empty((height // _CELL_PX, width // _CELL_PX, 3), np.float32)
    sums = np.empty(width, np.float32)
    for kind in range(3):
        values = maps[kind]
        for row in range(len(means)):
            top = np.uint64(_CELL_PX * row)
            for x in range(width):
                sums[x] = 0
                for down in range(_CELL_PX):
                    sums[x] += values[top + np.uint64(down), x]
            for column in range(means.shape[1]):
                total = np.float32(0)
                for across in range(_CELL_PX):
                    total += sums[np.uint64(_CELL_PX * column + across)]
                means[row, column, kind] = total / np.float32(_CELL_PX**2)
    return means


@njit(cache=True, nogil=True, fastmath=True)
def _cells(
    coarse: Array, detail: Array, around: Array, pose: Array, pixel_mm2: float
) -> tuple[Array, Array]:
    """The cells that count, and for every cell how far it is within the liver, from 0 to 1."""
    cells, within, count = np.empty((detail.size, 7)), np.empty_like(detail), 0
    for row in range(detail.shape[0]):
        for column in range(detail.shape[1]):
            vessel = coarse[row, column, 0]
            # Shadows hide vessels, and masks often leave out those outside the liver, as the cava.
            lit = min(max(8 * around[row, column, 2] - 0.6, 0.0), 1.0)
            within[row, column] = inside = min(max(3 * around[row, column, 1] - 1.5, 0.0), 1.0)
            trust = max(inside * max(lit, vessel), 0.2 * vessel)
            if trust > 0.1:
                x, y, z = mapped(pose, _CELL_PX * column + 1.0, _CELL_PX * row + 1.0, 0.0)
                cells[count, 0], cells[count, 1], cells[count, 2] = x, y, z
                cells[count, 3] = detail[row, column] - around[row, column, 0]
                cells[count, 4], cells[count, 5] = vessel, coarse[row, column, 1]
                cells[count, 6] = trust * pixel_mm2 * _CELL_PX**2
                count += 1
    return cells[:count].copy(), within


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _outline(
    shares: Array, crossed: Array, trust: Array, kind: int, pose: Array, sizes: tuple[float, float]
) -> Array:
    """Where ``shares`` crosses one half, to a fraction of a pixel.

    Vessels weigh by the cells' ``trust``. The liver's surface is taken in every third row and
    column, and weighs by its ``trust`` of being a boundary that the image shows.
    """
    (height, width), every = shares.shape, 1 if kind == _VESSELS else 3
    found, count = np.empty((2 * len(crossed), 7)), 0
    for pixel in crossed:
        row, column = divmod(pixel, width)
        if not (0 < row < height - 2 and 0 < column < width - 2):
            continue
        here = shares[row, column]
        for down in range(2):
            r, c = row + down, column + 1 - down
            if (here > 0.5) == (shares[r, c] > 0.5) or (column if down else row) % every:
                continue
            if kind == _VESSELS:
                rows, columns = trust.shape
                cell = min(row // _CELL_PX, rows - 1), min(column // _CELL_PX, columns - 1)
                weight = 0.15 + 0.85 * trust[cell]
            else:
                weight = min(2 * min(trust[row, column], trust[r, c]) - 0.5, 1.0)
                weight *= min(max(2 * row * sizes[1] / _NEAR_FIELD_MM - 1.5, 0.15), 1.0)
            dx = shares[row, column - 1] - shares[row, column + 1]
            dy = shares[row - 1, column] - shares[row + 1, column]
            dx = (dx + shares[r, c - 1] - shares[r, c + 1]) / sizes[0]
            dy = (dy + shares[r - 1, c] - shares[r + 1, c]) / sizes[1]
            slope = np.sqrt(dx * dx + dy * dy)
            if weight <= 0 or slope == 0:
                continue
            part = (0.5 - here) / (shares[r, c] - here)
            x, y, z = mapped(pose, column + part * (1 - down), row + part * down, 0.0)
            found[count, 0], found[count, 1], found[count, 2] = x, y, z
            for axis in range(3):
                along = pose[axis, 0] * dx / sizes[0] + pose[axis, 1] * dy / sizes[1]
                found[count, 3 + axis] = along / slope
            # Crossings of rows and of columns together add up to the outline's length.
            found[count, 6] = weight * every * sizes[1 - down] * abs(dy if down else dx) / slope
            count += 1
    return found[:count].copy()
