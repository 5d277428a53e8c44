"""Compares the GPU kernels with the CPU's: on a GPU, or with NUMBA_ENABLE_CUDASIM=1."""

import numpy as np

from intraop.liver.search import paper, shifts
from intraop.liver.search.cuda import GpuOrientation, GpuShifts

rng = np.random.default_rng(0)
maps = rng.integers(-60, 61, 900).astype(np.int8)
runs, offsets = np.array([[3, 70], [90, 170]]), rng.integers(0, 700, (2, 24)).astype(np.uint64)
gpu = GpuShifts(maps, runs)
np.testing.assert_array_equal(gpu.best(offsets), shifts._best(maps, offsets, runs))
found, expected = np.zeros((2, 200), np.int16)
gpu.scores(offsets[0], found)
shifts._scores(maps, offsets[0], runs, expected)
np.testing.assert_array_equal(found, expected)

ct = rng.random((12, 12, 12), np.float32)
near, band = ((rng.random(ct.shape) < share).view(np.uint8) for share in (0.7, 0.15))
fields = (ct, near, np.eye(4), band, np.eye(4))
angles = rng.uniform(0, 7, 40)
outline = np.column_stack([rng.uniform(0, 11, (40, 3)), np.cos(angles), np.sin(angles)])
frame = (outline, np.eye(3)[:2].copy(), rng.uniform(0, 11, (5, 3)), rng.normal(0, 2, (12, 3)))
expected = paper._orientations(fields, *frame)
assert 0 < (expected == paper.FLOOR).sum() < 12  # The boundary constraint bites for some.
np.testing.assert_allclose(GpuOrientation(fields)(*frame), expected, atol=1e-6)
