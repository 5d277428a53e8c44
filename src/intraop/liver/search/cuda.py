"""The exhaustive searches and the paper's population scoring on a GPU.

The arithmetic for each sample is the CPU's own functions. Only the loops differ.
"""

# Numba's annotations describe its intrinsics as Python sees them, not as a kernel does.
# mypy: disable-error-code="call-arg, call-overload, operator, var-annotated"

import numpy as np
from numba import cuda

from intraop.geometry import Array
from intraop.liver.search.kernels import (
    FLOOR,
    GROUP,
    NO_SCORE,
    Fields,
    group_at,
    group_score,
    orientation,
    ranked,
    touches,
)

_THREADS = 128
_CELLS_A_THREAD = 16


class GpuShifts:
    """`ShiftSearch`'s sums, with its maps kept on the device."""

    def __init__(self, maps: Array, runs: Array) -> None:
        self._cells = np.concatenate([np.arange(*run) for run in runs]).astype(np.uint64)
        # Widened, since NumPy's bytes overflow where the CUDA simulator adds them.
        self._maps, self._device_cells = (
            cuda.to_device(maps.astype(np.int16)),
            cuda.to_device(self._cells),
        )

    def scores(self, offsets: Array, scores: Array) -> None:
        found = cuda.device_array(len(self._cells), np.int16)
        blocks = -(-len(self._cells) // _THREADS)
        _scores[blocks, _THREADS](self._maps, cuda.to_device(offsets), self._device_cells, found)
        scores[self._cells] = found.copy_to_host()

    def best(self, offsets: Array) -> Array:
        keys = cuda.to_device(np.full(len(offsets), ranked(NO_SCORE, 0)))
        blocks = (-(-len(self._cells) // (_THREADS * _CELLS_A_THREAD)), len(offsets))
        _best[blocks, (_THREADS, 1)](self._maps, cuda.to_device(offsets), self._device_cells, keys)
        return keys.copy_to_host()


class GpuOrientation:
    """Eq. 2 for a population: one block for each shift, whose threads share the points."""

    def __init__(self, fields: Fields) -> None:
        self._fields = [cuda.to_device(np.ascontiguousarray(field)) for field in fields]

    def __call__(self, outline: Array, plane: Array, boundary: Array, shifts: Array) -> Array:
        if not len(outline):
            return np.full(len(shifts), FLOOR)
        # One transfer for all. Rows: the plane's two, then outline, boundary and shifts.
        parts = (plane, outline, boundary, shifts)
        rows = np.vstack([np.pad(part, ((0, 0), (0, 5 - part.shape[1]))) for part in parts])
        sums = cuda.to_device(np.zeros((len(shifts), 2)))
        counts = len(outline), len(boundary)
        _orientations[len(shifts), 32](*self._fields, cuda.to_device(rows), *counts, sums)
        total, touching = sums.copy_to_host().T
        return np.where((touching > 0) | (len(boundary) == 0), total / len(outline), FLOOR)


@cuda.jit(device=True)
def _score(maps: Array, offsets: Array, cell: int) -> int:
    total = 0
    for n in range(0, len(offsets), GROUP):
        total += group_score(maps, group_at(offsets, n), cell)
    return total


@cuda.jit
def _scores(maps: Array, offsets: Array, cells: Array, found: Array) -> None:
    n = cuda.grid(1)
    if n < len(cells):
        found[n] = _score(maps, offsets, cells[n])


@cuda.jit
def _best(maps: Array, offsets: Array, cells: Array, keys: Array) -> None:
    first, turn = cuda.grid(2)
    key = keys[turn]
    for n in range(first, len(cells), cuda.gridsize(2)[0]):
        key = max(key, ranked(_score(maps, offsets[turn], cells[n]), cells[n]))
    if key > keys[turn]:
        cuda.atomic.max(keys, turn, key)


@cuda.jit
def _orientations(
    ct: Array,
    near: Array,
    fine: Array,
    band: Array,
    coarse: Array,
    rows: Array,
    outline: int,
    boundary: int,
    sums: Array,
) -> None:
    fields, member = (ct, near, fine, band, coarse), cuda.blockIdx.x
    shift = rows[2 + outline + boundary + member]
    total, touching = 0.0, 0.0
    for n in range(cuda.threadIdx.x, outline + boundary, cuda.blockDim.x):
        if n < outline:
            total += orientation(fields, rows[2 + n], rows, shift)
        elif touches(fields, rows[2 + n], shift):
            touching = 1.0
    cuda.atomic.add(sums, (member, 0), total)
    cuda.atomic.add(sums, (member, 1), touching)
