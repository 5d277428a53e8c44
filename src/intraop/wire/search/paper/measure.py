"""The paper's measurements of each part of the wire: learned, by appearance, and fused."""

from dataclasses import dataclass

import cv2
import numpy as np
from numba import njit

from intraop.geometry import Array, Curve
from intraop.wire.maps import CELL, to_cells
from intraop.wire.search.paper.trees import HALF_WINDOW, Detectors, Tree

REACH = 36
"""How far from the last frame's wire the measurements go."""

_SEGMENT = 24.0
_SIGMA_A = 0.35
_INDEPENDENT_PIXELS = 12.0
_CLEAR_MATCH = 5.0


def cut(image: Array, centre: Array, heading: float, half: Array) -> Array:
    """The patch that reaches ``half`` pixels along and across ``heading`` from ``centre``."""
    turn = _rotation(heading)
    image_from_patch = np.column_stack([turn, centre - turn @ half])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, image_from_patch, (2 * half + 1).tolist(), flags=flags)


def heading_at(curve: Curve, arc: float) -> float:
    behind, ahead = curve.at([arc - 8, arc + 8])
    return float(np.arctan2(*(ahead - behind)[::-1]))


def _rotation(heading: float) -> Array:
    return np.array([[np.cos(heading), -np.sin(heading)], [np.sin(heading), np.cos(heading)]])


def _shape(along: tuple[int, int], across: int, round_: bool = False) -> Array:
    """The offsets ``(x, y)`` of a template's pixels: S(x) of Eq. 8."""
    x, y = np.meshgrid(np.arange(along[0], along[1] + 1, 2), np.arange(-across, across + 1))
    keep = (x / along[1]) ** 2 + (y / across) ** 2 <= 1 if round_ else np.ones(x.shape, bool)
    return np.column_stack([x[keep], y[keep]])


@dataclass(frozen=True, eq=False)
class _Part:
    shape: Array
    stride: tuple[int, int]
    half: tuple[int, int]
    turns: tuple[float, ...]


_CATHETER_TIP = _Part(_shape((-14, 14), 9, round_=True), (2, 2), (REACH, REACH), (-0.25, 0, 0.25))
_BODY = _Part(_shape((-10, 10), 3), (3, 1), (15, REACH), (0,))
_WIRE_TIP = _Part(_shape((-14, 8), 4), (2, 2), (REACH, REACH), (-0.8, -0.4, 0, 0.4, 0.8))


class Measurements:
    """P(Z|x) for the catheter tip, the body and the wire tip, sampled around ``previous``.

    Parameters
    ----------
    before, image
        The frame in which the wire lay on ``previous``, and the new one.
    appearance
        P_a of Eq. 10, the weight of the appearance models; the detectors have the rest.
    """

    def __init__(
        self, previous: Curve, before: Array, image: Array, detectors: Detectors, appearance: float
    ) -> None:
        self._image, self._appearance = image, appearance
        self._smooth = [cv2.GaussianBlur(frame, (5, 5), 0.9) for frame in (before, image)]
        self._cells = np.array(image.shape) // CELL
        length = previous.length
        start, end = previous.points[[0, -1]]
        backward, forward = heading_at(previous, 0) + np.pi, heading_at(previous, length)
        body = [
            self._measure(detectors.body, _BODY, previous.at(arc), heading_at(previous, arc))
            for arc in np.linspace(0, length, int(length / _SEGMENT) + 2)
        ]
        # The wire may have moved beyond its old ends, where there is no template.
        for point, heading in (start, backward), (end, forward):
            ahead = point + _SEGMENT * _rotation(heading)[:, 0]
            body.append(self._measure(detectors.body, _BODY, ahead, heading, template=False))
        self._parts = [
            self._gathered([self._measure(detectors.catheter_tip, _CATHETER_TIP, start, backward)]),
            self._gathered(body),
            self._gathered([self._measure(detectors.wire_tip, _WIRE_TIP, end, forward)]),
        ]

    def smoothed(self, bandwidth: float) -> Array:
        """Eq. 11 for each part, as maps in cells, each scaled so that its best place has one."""
        maps = np.zeros((3, *self._cells), np.float32)
        for whole, (window, sums) in zip(maps, self._parts, strict=True):
            total, density = cv2.split(cv2.GaussianBlur(sums, (0, 0), bandwidth / CELL))
            values = total / np.maximum(density, density.mean() + 1e-6)
            whole[window] = values / (values.max() + 1e-6)
        return maps

    def _measure(
        self, tree: Tree, part: _Part, centre: Array, heading: float, template: bool = True
    ) -> tuple[Array, Array]:
        """Sample points about ``centre``, and Eq. 10 at each."""
        half = np.array(part.half)
        x, y = (np.arange(-h, h + 1, step) for h, step in zip(half, part.stride, strict=True))
        grid = np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)
        old = cut(self._smooth[0], centre, heading, HALF_WINDOW)
        old = old[tuple((part.shape + HALF_WINDOW).T[::-1])]
        points, learned, misfits = [], [], []
        for turned in heading + np.array(part.turns):
            points.append(centre + grid @ _rotation(turned).T)
            patch = cut(self._image, centre, turned, half + HALF_WINDOW)
            learned.append(tree.scan(patch, part.stride).ravel())
            if template and self._appearance:
                patch = cut(self._smooth[1], centre, turned, half + HALF_WINDOW)
                flat = np.array([1, patch.shape[1]])
                places = (grid + half + HALF_WINDOW) @ flat
                misfits.append(_misfits(patch.ravel(), places, part.shape @ flat, old))
        values = np.concatenate(learned)
        values *= (1 - self._appearance) * (values > 0.5)
        if misfits:
            misfit = np.concatenate(misfits) * _INDEPENDENT_PIXELS / (2 * _SIGMA_A**2)
            # A template of nothing in particular matches noise somewhere: it gets little say.
            say = min((misfit.mean() - misfit.min()) / _CLEAR_MATCH, 1) ** 2
            values += self._appearance * say * np.exp(misfit.min() - misfit)
        return np.vstack(points), values

    def _gathered(self, samples: list[tuple[Array, Array]]) -> tuple[tuple[slice, slice], Array]:
        """The window of cells that holds the samples, with their sum and count in each cell."""
        points, values = map(np.concatenate, zip(*samples, strict=True))
        cells = np.rint(to_cells(points)).astype(int)[:, ::-1]
        inside = ((cells >= 0) & (cells < self._cells)).all(axis=1)
        cells = cells.clip(0, self._cells - 1)
        low, high = cells.min(axis=0), cells.max(axis=0) + 1
        flat = np.ravel_multi_index((cells - low).T, high - low)
        sums = [np.bincount(flat, part * inside, np.prod(high - low)) for part in (values, 1.0)]
        window = slice(low[0], high[0]), slice(low[1], high[1])
        return window, np.stack(sums, axis=-1, dtype=np.float32).reshape(*high - low, 2)


@njit(cache=True, fastmath=True)
def _misfits(patch: Array, places: Array, offsets: Array, template: Array) -> Array:
    """The mean of ρ² (Eq. 9) over the template, at each place in the flattened patch."""
    result = np.empty(len(places))
    for i, place in enumerate(places):
        total = np.float32(0)
        for k in range(len(offsets)):
            difference = patch[np.uint32(place + offsets[k])] - template[k]
            total += min(difference * difference, np.float32(9 * _SIGMA_A**2))
        result[i] = total / len(offsets)
    return result
