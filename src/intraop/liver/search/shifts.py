"""Scores every shift of the features at once.

The CT's maps lie end to end in one flat array of bytes. A point of features, placed relative to
the features' centre, is then an offset into it, and the score of putting that centre in a cell
is a sum of bytes. Over a run of cells that is a sum of contiguous rows, which vectorises fully.
A point far outside the liver wraps into another row; such poses fail the checks that follow.
"""

from weakref import WeakKeyDictionary

import numpy as np
from numba import njit

from intraop.geometry import Array, Device
from intraop.geometry.fields import blurred
from intraop.geometry.transforms import apply
from intraop.liver.anatomy import Anatomy
from intraop.liver.features import AREA, CONTRAST, LENGTH, LIVER, POINT, Features, spread_over
from intraop.liver.search.kernels import GROUP, NO_SCORE, group_at, group_score, ranked
from intraop.liver.threads import in_parts

_REACH_MM = 200.0
_LARGEST = 60
"""No byte is larger, so that the sum of up to 512 fits in 16 bits."""
_MADE: WeakKeyDictionary[Anatomy, dict[tuple[float, Device], "ShiftSearch"]] = WeakKeyDictionary()


class ShiftSearch:
    """The maps of one anatomy on a grid of ``spacing_mm``."""

    def __init__(self, anatomy: Anatomy, spacing_mm: float, device: Device = "cpu") -> None:
        self._grid = grid = anatomy.grid(spacing_mm, 24.0)
        contrast = blurred(anatomy.contrast, 0.42 * spacing_mm).resampled(grid).array
        distance = anatomy.liver_distance.resampled(grid, 24.0).array
        vessel = np.tanh(contrast / np.quantile(contrast[distance < 0], 0.99).clip(1e-3))
        outside = np.clip(distance / 8 - 0.3, 0, 1)
        # Bright centre, dark surround, inside the liver, on its surface. All are 0 far away.
        maps = [vessel, -0.8 * vessel, 0.5 * (1 - outside), 0.3 * np.exp(-((distance / 5) ** 2))]
        _, height, width = grid.array.shape
        self._strides = np.array([1, width, width * height])
        self._reach = int(_REACH_MM / spacing_mm)
        margin = self._reach * int(self._strides.sum())
        self._starts = np.arange(len(maps)) * (distance.size + margin) + margin
        self.maps = np.zeros(self._starts[-1] + distance.size + margin, np.int8)
        for start, values in zip(self._starts, maps, strict=True):
            self.maps[start : start + values.size] = np.rint(_LARGEST * values.ravel())
        # The centre of the liver seen lies in the liver: one run of cells for each slice.
        planes = [k * self._strides[2] + np.flatnonzero(p < 4) for k, p in enumerate(distance)]
        self.runs = np.array([(cells[0], cells[-1] + 1) for cells in planes if len(cells)])
        self._gpu = None
        if device == "cuda":
            from intraop.liver.search.cuda import GpuShifts

            self._gpu = GpuShifts(self.maps, self.runs)

    def peaks(self, features: Features, turn: Array, groups: tuple[int, ...], count: int) -> Array:
        """The best separate places in the CT for the features' centre, after one rotation."""
        offsets = self.offsets(features, turn[None], groups)[0]
        scores = np.full(self._grid.array.size, NO_SCORE, np.int16)
        if self._gpu:
            self._gpu.scores(offsets, scores)
        else:
            runs = self.runs
            in_parts(lambda part: _scores(self.maps, offsets, runs[part], scores), len(runs), 8)
        cells = _local_maxima(scores, self._strides)
        if len(cells) > count:
            cells = cells[scores[cells] >= np.partition(scores[cells], -count)[-count]]
        return self._places(cells[np.argsort(scores[cells], kind="stable")[::-1][:count]])

    def best(
        self, features: Features, turns: Array, groups: tuple[int, ...]
    ) -> tuple[Array, Array]:
        """For each rotation: the best place for the features' centre, and its score."""
        offsets = self.offsets(features, turns, groups)
        if self._gpu:
            keys = self._gpu.best(offsets)
        else:
            parts = in_parts(lambda part: _best(self.maps, offsets[part], self.runs), len(turns), 8)
            keys = np.concatenate(parts)
        return self._places(keys & 0xFFFFFFFF), keys >> 32

    def offsets(self, features: Features, turns: Array, groups: tuple[int, ...]) -> Array:
        """``[rotation, point]``, with so many groups of points for each map."""
        cells, surface = features.cells, features.surface
        sources = (
            (cells, cells[:, AREA] * np.maximum(cells[:, CONTRAST], 0)),
            (cells, cells[:, AREA] * np.maximum(-cells[:, CONTRAST], 0)),
            (cells, cells[:, AREA] * cells[:, LIVER]),
            (surface, surface[:, LENGTH]),
        )
        points, starts = [], []
        for (rows, weights), count, start in zip(sources, groups, self._starts, strict=True):
            if weights.any():
                points.append(rows[spread_over(weights, GROUP * count), POINT])
                starts += [start] * (GROUP * count)
        around = (np.vstack(points) - features.centre) / self._grid.spacing_mm
        steps = np.rint(around @ turns.transpose(0, 2, 1)).clip(-self._reach, self._reach)
        return (steps @ self._strides + starts).astype(np.uint64)

    def _places(self, cells: Array) -> Array:
        voxels = np.column_stack(np.unravel_index(cells, self._grid.array.shape)[::-1])
        return apply(self._grid.world_from_voxel, voxels)


def shift_search(anatomy: Anatomy, spacing_mm: float, device: Device) -> ShiftSearch:
    """One that is made once and kept for as long as the anatomy lives."""
    made = _MADE.setdefault(anatomy, {})
    if (spacing_mm, device) not in made:
        made[spacing_mm, device] = ShiftSearch(anatomy, spacing_mm, device)
    return made[spacing_mm, device]


@njit(cache=True, nogil=True)
def _score_run(maps: Array, offsets: Array, first: int, scores: Array) -> None:
    scores.fill(0)
    for n in range(0, len(offsets), GROUP):
        group = group_at(offsets, n)
        for i in range(len(scores)):
            scores[i] += group_score(maps, group, np.uint64(first + i))  # type: ignore[arg-type]


@njit(cache=True, nogil=True)
def _scores(maps: Array, offsets: Array, runs: Array, scores: Array) -> None:
    for run in range(len(runs)):
        _score_run(maps, offsets, runs[run, 0], scores[runs[run, 0] : runs[run, 1]])


@njit(cache=True, nogil=True)
def _best(maps: Array, offsets: Array, runs: Array) -> Array:
    keys = np.full(len(offsets), ranked(NO_SCORE, 0))
    buffer = np.empty(runs[-1, 1], np.int16)
    for run in range(len(runs)):  # Outermost, so that neighbouring slices stay in the cache.
        first = runs[run, 0]
        scores = buffer[: runs[run, 1] - first]
        for n in range(len(offsets)):
            _score_run(maps, offsets[n], first, scores)
            top = np.int16(NO_SCORE)
            for i in range(len(scores)):
                top = max(top, scores[i])
            if top >= keys[n] >> 32:
                last = len(scores) - 1
                while scores[last] != top:
                    last -= 1
                keys[n] = ranked(top, first + last)  # type: ignore[arg-type]
    return keys


@njit(cache=True, nogil=True)
def _local_maxima(scores: Array, strides: Array) -> Array:
    """Over shifted views, with no branch, so that it vectorises."""
    first, count = strides[2], len(scores) - 2 * strides[2]
    middle = scores[first : first + count]
    peaks = middle != NO_SCORE
    for stride in strides:
        before, after = scores[first - stride :], scores[first + stride :]
        for i in range(count):
            peaks[i] &= (middle[i] > before[i]) & (middle[i] >= after[i])
    return first + np.flatnonzero(peaks)
