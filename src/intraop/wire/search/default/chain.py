"""Moves a whole curve onto the evidence: the best shift of every link at once, by Viterbi."""

import cv2
import numpy as np
from numba import njit

from intraop.geometry import Array, Curve
from intraop.wire.maps import CELL, Evidence, end_bonus, line_reward, to_cells
from intraop.wire.preprocess import evenly

_REACH = 20  # cells that a link may shift each way
_POINTS = 4  # in a link, a cell apart
_SLACK = 2  # cells by which neighbouring links' shifts may differ
_STIFFNESS = 5.0
_INERTIA = 0.004


def shift_chain(curve: Curve, evidence: Evidence) -> Array:
    """Points shifted and bent to collect the most reward, to within a cell or so."""
    links = max(round(curve.length / (_POINTS * CELL)), 2)
    points = evenly(curve.points, np.inf, links * _POINTS - 1)
    cells = np.rint(to_cells(points)).astype(np.int64)
    np.minimum(np.maximum(cells, 0), np.subtract(evidence.own.shape[::-1], 1), out=cells)
    reward, catheter = (
        cv2.copyMakeBorder(each, *[_REACH] * 4, cv2.BORDER_CONSTANT, value=[outside])  # type: ignore[call-overload]
        for each, outside in ((CELL * line_reward(evidence.own), -1), (evidence.catheter_tip, 0))
    )
    x, y = cells[0].tolist()
    first = 0.5 * end_bonus(catheter[y : y + 2 * _REACH + 1, x : x + 2 * _REACH + 1])
    shifts = _viterbi(reward, cells.reshape(links, _POINTS, 2), first).view(complex)[:, 0]
    middles = np.arange(links) * _POINTS + (_POINTS - 1) / 2
    return points + CELL * np.interp(np.arange(len(points)), middles, shifts)[:, None].view(float)


def shift_whole(curve: Curve, evidence: Evidence) -> Curve:
    """The curve shifted as one piece, by any distance, to where it covers the most wire."""
    coarse = cv2.dilate(evidence.line, np.ones((5, 5), np.uint8))[::2, ::2]
    cells = np.rint(to_cells(curve.resampled(2 * CELL).points) / 2).astype(int)
    corner, half = cells.min(axis=0), np.ptp(cells, axis=0) // 2
    shape = np.zeros(np.ptp(cells, axis=0)[::-1] + 1, np.float32)
    shape[tuple((cells - corner).T[::-1])] = 1
    cover = cv2.matchTemplate(np.pad(coarse, np.c_[half, half + 1][::-1]), shape, cv2.TM_CCORR)
    return Curve(curve.points + 2 * CELL * (cv2.minMaxLoc(cover)[3] - half - corner))


@njit(cache=True, fastmath=True, nogil=True)
def _viterbi(reward: Array, links: Array, first: Array) -> Array:
    # `reward` is padded by _REACH, so a cell's window of shifts starts at the cell's own index.
    side = 2 * _REACH + 1
    best = np.full((len(links), side, side + 2 * _SLACK), -1e9, np.float32)
    across = np.full((side + 2 * _SLACK, side), -1e9, np.float32)
    offsets = np.arange(side).astype(np.float32) - np.float32(_REACH)
    inertia = np.float32(_INERTIA) * offsets * offsets
    near, far = np.float32(_STIFFNESS), np.float32(4 * _STIFFNESS)
    for link in range(len(links)):
        for y in range(side if link else 0):
            row, out = best[link - 1, y], across[y + _SLACK]
            for x in range(side):
                one, two = max(row[x + 1], row[x + 3]), max(row[x], row[x + 4])
                out[x] = max(row[x + 2], one - near, two - far)
        for y in range(side):
            out = best[link, y, _SLACK:]
            for x in range(side):
                one = max(across[y + 1, x], across[y + 3, x])
                two = max(across[y, x], across[y + 4, x])
                before = max(across[y + 2, x], one - near, two - far) if link else first[y, x]
                out[x] = before - inertia[x] - inertia[y]
            for point in range(_POINTS):
                row = reward[links[link, point, 1] + y, links[link, point, 0] :]
                for x in range(side):
                    out[x] += row[x]

    shifts = np.empty((len(links), 2))
    y, x = divmod(int(np.argmax(best[-1])), side + 2 * _SLACK)
    for link in range(len(links) - 1, -1, -1):
        shifts[link, 0], shifts[link, 1] = x - _SLACK - _REACH, y - _REACH
        top, from_x, from_y = -np.inf, x, y
        for v in range(max(y - _SLACK, 0), min(y + _SLACK + 1, side) if link else 0):
            for u in range(x - _SLACK, x + _SLACK + 1):
                value = best[link - 1, v, u] - _STIFFNESS * ((u - x) ** 2 + (v - y) ** 2)
                if value > top:
                    top, from_x, from_y = value, u, v
        x, y = from_x, from_y
    return shifts
