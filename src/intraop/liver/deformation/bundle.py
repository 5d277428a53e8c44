"""Fits the shared unknowns and each frame's motion together: a bundle adjustment.

Each robust Gauss-Newton round brings the outlines onto the CT's surfaces. A mask's faults are the
same in every frame that shows a place, so each cell of the CT has a small offset and a width of its
own. These and the motions are eliminated, which leaves normal equations for the shared unknowns.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numba import njit
from scipy.linalg import cholesky, solve_triangular
from scipy.sparse import csc_array

from intraop.geometry import Array
from intraop.geometry.deformation import presses
from intraop.geometry.sampling import displaced, mapped, trilinear, unpressed
from intraop.geometry.transforms import apply
from intraop.liver.anatomy import Anatomy
from intraop.liver.deformation.model import (
    ASPECT,
    NAMED,
    ORIGIN,
    PATH,
    PRESS,
    SCALE,
    WAY,
    WEIGHTS,
    WIDTHS,
    Posterior,
    sensitivities,
)
from intraop.liver.deformation.views import Probes, View
from intraop.liver.features import OUTLIER_SCALE, PER_MM, POINT, Features, squareness
from intraop.liver.motion import motion_covariance, motion_slopes, moved

_CELL_MM = 12.0
_SWELLING = 0.03
"""The standard deviation of the change in size, since the CT, of all the tissue that is seen."""
_CELL_ERROR_MM = np.array([[0.45, 0.45, 0.45, 1.2], [0.45, 0.45, 0.45, 6.0]])
"""Standard deviations of a cell's offset along each axis, and of its width: for vessels, and
for the liver's surface."""


@dataclass(frozen=True, eq=False)
class Bundle:
    """Some frames, placed in the CT.

    Attributes
    ----------
    base, motions
        Each frame's rigid pose is ``base`` after its motion (n, 6) about the model's pivot.
    known, posterior
        The belief without these frames, and with them.
    """

    views: Sequence[View]
    base: Array
    motions: Array
    known: Posterior
    posterior: Posterior

    @property
    def poses(self) -> Array:
        return np.array([moved(self.base, self.known.model.pivot, each) for each in self.motions])

    @property
    def mean_pose(self) -> Array:
        return moved(self.base, self.known.model.pivot, self.motions.mean(axis=0))

    @property
    def size(self) -> float:
        """How large what the frames show is in the CT, over how large it was measured."""
        seen = np.vstack([self.unmoved(view).cells[::8, POINT] for view in self.views])
        placed = self.posterior.shape.displaced(apply(self.mean_pose, seen))
        return self.posterior.scale * float(np.sqrt(placed.var(0).sum() / seen.var(0).sum()))

    def motion_at(self, time_s: float) -> Array:
        times = [view.time_s for view in self.views]
        return np.array([np.interp(time_s, times, each) for each in self.motions.T])

    def unmoved(self, view: View) -> Features:
        """The features of a frame among these, with the liver put back in its mean place."""
        pose = moved(self.base, self.known.model.pivot, self.motion_at(view.time_s))
        return view.features.mapped(partial(apply, np.linalg.inv(self.mean_pose) @ pose))

    @property
    def breaths_mm(self) -> Array:
        """How far toward the head of its path's origin the liver is in each frame."""
        return self.motions[:, 5] - self.posterior.mean[ORIGIN][5]

    def straightened(self) -> Features:
        """The features of all frames as they would be with no breath, press or fault of the probe.

        ``base`` and the shape then place them in the CT.
        """
        back, belief = np.linalg.inv(self.base), self.posterior
        each = zip(self.views, self.breaths_mm, back @ self.poses, strict=True)
        return Features.joined(
            [
                belief.corrected(view, breath_mm).mapped(partial(apply, pose))
                for view, breath_mm, pose in each
            ]
        )


def adjust(anatomy: Anatomy, bundle: Bundle, rounds: Sequence[float] | Array) -> Bundle:
    """Refine a bundle. Each round has the distance in mm at which a point becomes an outlier."""
    parts = [(view.features.vessels, view.features.surface) for view in bundle.views]
    counts = np.ravel([(len(vessels), len(surface)) for vessels, surface in parts])
    frames, kinds = np.divmod(np.repeat(np.arange(len(counts)), counts), 2)
    outlines = np.vstack([outline for part in parts for outline in part])
    probes = Probes.of(bundle.views)
    for scale_mm in rounds:
        equations = _linearised(anatomy, bundle, probes, (outlines, frames, kinds), scale_mm)
        bundle = _solved(bundle, *equations)
    return bundle


def _linearised(
    anatomy: Anatomy,
    bundle: Bundle,
    probes: Probes,
    outlines: tuple[Array, Array, Array],
    scale_mm: float,
) -> tuple[Array, ...]:
    """The normal equations in three blocks: each cell's own, each cell's with the rest, and the
    rest's. Then each cell's centre and kind.

    The rest are the motions, the named unknowns and the right-hand side. Every unknown is taken to
    move a cell as a whole, or a change of scale would pass for a change of the vessels' widths.
    """
    belief, poses, breaths = bundle.posterior, bundle.poses, bundle.breaths_mm
    vessels, liver, pivot = anatomy.vessel_distance, anatomy.liver_distance, belief.model.pivot
    placed, slopes, weights = _gaps(
        *outlines,
        np.array([belief.recalibration(view) for view in bundle.views]),
        probes.poses,
        presses(belief.mean[PRESS]),
        poses @ np.array([belief.stretch(each) for each in breaths]),
        (belief.shape.field, belief.shape.grid.voxel_from_world),
        (vessels.array, liver.array),
        (vessels.voxel_from_world, liver.voxel_from_world),
        belief.mean[WIDTHS].copy(),
        scale_mm,
    )
    used = np.flatnonzero(weights > 1e-3)
    placed, slopes, weights, frames, kinds = (
        each[used] for each in (placed, slopes, weights, *outlines[1:])
    )
    keys, cells = np.unique((placed // _CELL_MM) @ (2, 2**16, 2**32) + kinds, return_inverse=True)
    kinds = (keys % 2).astype(int)
    centres = _sums(cells, len(keys), weights[:, None] * placed)
    centres /= np.bincount(cells, weights)[:, None]

    # A group is what one frame shows of one cell.
    groups, members = np.unique(cells * len(poses) + frames, return_inverse=True)
    cells, frames = np.divmod(groups, len(poses))
    products = _sums(members, len(groups), np.einsum("n,na,nb->nab", weights, slopes, slopes))
    turns, levers = poses[frames, :3, :3], centres[cells] - (poses @ np.r_[pivot, 1])[frames, :3]
    points = pivot + np.einsum("nij,ni->nj", turns, levers)
    moves = np.zeros((len(groups), 5, 6 + NAMED + 1))
    moves[:, :3, :6] = motion_slopes(levers)
    moves[:, :3, 6 : 6 + PRESS.stop] = turns @ sensitivities(probes, breaths, frames, points, pivot)
    amounts = products[:, 3:4, 3:4]

    def in_cell(values: Array) -> Array:
        return (_sums(cells, len(keys), amounts * values) / _sums(cells, len(keys), amounts))[cells]

    # Two frames of one cell tell the scale only by how far the probe slid within the image plane.
    faces, planes = probes.poses[frames, :3, 3:], probes.poses[frames, :3, :2]
    slid = turns @ planes @ planes.transpose(0, 2, 1) @ (in_cell(faces) - faces)
    moves[..., 6 + SCALE : 6 + ASPECT + 1] = in_cell(moves[..., 6 + SCALE : 6 + ASPECT + 1])
    moves[:, :3, 6 + SCALE] += slid[..., 0]
    moves[np.arange(len(groups)), 3, 6 + WIDTHS.start + kinds[cells]] = moves[:, 4, -1] = 1
    weighted, count = products @ moves, bundle.motions.size
    shared = np.zeros((len(keys), 4, count + NAMED + 1))
    columns = 6 * frames[:, None] + np.arange(6)
    shared[cells[:, None], :, columns] = weighted[:, :4, :6].transpose(0, 2, 1)
    shared[..., count:] = _sums(cells, len(keys), weighted[:, :4, 6:])
    blocks = _sums(frames, len(poses), moves.transpose(0, 2, 1) @ weighted)
    system, each = np.zeros((shared.shape[-1],) * 2), np.arange(count).reshape(-1, 6)
    system[each[..., None], each[:, None]] = blocks[:, :6, :6]
    system[count:, count:] = blocks[:, 6:, 6:].sum(axis=0)
    system[:count, count:] = blocks[:, :6, 6:].reshape(count, -1)
    system[count:, :count] = system[:count, count:].T
    return _sums(cells, len(keys), products[:, :4, :4]), shared, system, centres, kinds


def _solved(
    bundle: Bundle, own: Array, shared: Array, system: Array, centres: Array, kinds: Array
) -> Bundle:
    belief, model, count = bundle.posterior, bundle.posterior.model, bundle.motions.size
    # Eliminate the cells. What a cell's offset keeps of its equations passes to the shape.
    tight = _CELL_ERROR_MM[kinds, None] ** -2 * np.eye(4)
    halves = np.linalg.inv(np.linalg.cholesky(own + tight))
    whitened = halves @ shared
    flat = whitened.reshape(-1, len(system))
    system -= flat.T @ flat
    passed = (halves @ tight)[..., :3].transpose(0, 2, 1)
    stiffness = tight[:, :3, :3] - passed @ passed.transpose(0, 2, 1)
    basis = model.basis(centres)
    coupling = (basis.T @ (passed @ whitened).transpose(1, 0, 2)).reshape(-1, len(system))
    blocks = {
        (a, b): basis.T @ (stiffness[:, a, b, None] * basis) for a in range(3) for b in range(a + 1)
    }
    bending = np.block([[blocks[max(a, b), min(a, b)] for b in range(3)] for a in range(3)])

    # Eliminate the motions. The last column of `system` and `coupling` is the right-hand side.
    times = np.array([view.time_s for view in bundle.views])
    way, breaths = belief.mean[WAY], bundle.breaths_mm[:, None]
    swings = bundle.motions - belief.mean[ORIGIN]
    drift = (swings - breaths * way).mean(axis=0) if bundle.known.placed else None
    precision = np.linalg.inv(motion_covariance(times, bundle.motions, way, drift))
    by_path = np.kron(np.hstack([np.ones_like(breaths), breaths]), np.eye(6))
    tied = precision @ by_path
    lower = cholesky(system[:count, :count] + precision, lower=True, check_finite=False)
    sides = np.hstack([system[:count, count:-1], coupling[:, :count].T, -tied, system[:count, -1:]])
    sides[:, -1] -= precision @ swings.ravel()
    sides = solve_triangular(lower, sides, lower=True, check_finite=False)
    information = -sides[:, :-1].T @ sides[:, :-1]
    information[:NAMED, :NAMED] += system[count:-1, count:-1]
    information[WEIGHTS, :NAMED] += coupling[:, count:-1]
    information[:NAMED, WEIGHTS] += coupling[:, count:-1].T
    information[WEIGHTS, WEIGHTS] += bending
    information[PATH, PATH] += by_path.T @ tied
    evidence = np.r_[system[count:-1, -1], coupling[:, -1], swings.ravel() @ tied]
    evidence += information @ belief.mean - sides[:, :-1].T @ sides[:, -1]

    known = bundle.known
    if not known.evidence.any() and len(centres):
        # Tissue keeps its volume, which helps to tell the scale. Only the first fit says so.
        spokes = centres - centres.mean(axis=0)
        swelling = (spokes.T @ basis).ravel() / ((spokes**2).sum() + _CELL_MM**2) / _SWELLING
        information[WEIGHTS, WEIGHTS] += np.outer(swelling, swelling)
    posterior = Posterior(model, known.information + information, known.evidence + evidence)
    rest = sides[:, -1] - sides[:, :-1] @ (posterior.mean - belief.mean)
    steps = solve_triangular(lower, rest, lower=True, trans="T", check_finite=False)
    return Bundle(
        bundle.views, bundle.base, bundle.motions + steps.reshape(-1, 6), known, posterior
    )


def _sums(labels: Array, count: int, values: Array) -> Array:
    """The sum of the rows of ``values`` that have each label."""
    size = len(labels)
    members = csc_array((np.ones(size), labels, np.arange(size + 1)), (count, size))
    flat = values.reshape(size, np.prod(values.shape[1:]))
    return (members @ flat).reshape(count, *values.shape[1:])


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _gaps(
    outlines: Array,
    frames: Array,
    kinds: Array,
    recalibrations: Array,
    probes: Array,
    press: Array,
    poses: Array,
    bend: tuple[Array, Array],
    fields: tuple[Array, Array],
    grids: tuple[Array, Array],
    widths: Array,
    scale_mm: float,
) -> tuple[Array, Array, Array]:
    """For each point: its place before the change of shape; the slopes of its distance from the
    CT's surface along each axis and the width, then minus that distance; and its weight."""
    count = len(outlines)
    placed, slopes, weights = np.empty((count, 3)), np.empty((count, 5)), np.zeros(count)
    for n in range(count):
        kind, pose, probe, grid = kinds[n], poses[frames[n]], probes[frames[n]], grids[kinds[n]]
        x, y, z = mapped(recalibrations[frames[n]], outlines[n, 0], outlines[n, 1], outlines[n, 2])
        x, y, z = unpressed(probe, press, x, y, z)
        x, y, z = mapped(pose, x, y, z)
        placed[n, 0], placed[n, 1], placed[n, 2] = x, y, z
        x, y, z = displaced(bend[0], bend[1], x, y, z)
        x, y, z = mapped(grid, x, y, z)
        distance, gx, gy, gz = trilinear(fields[kind], x, y, z)
        gx, gy, gz, gap = gx * grid[0, 0], gy * grid[1, 1], gz * grid[2, 2], distance - widths[kind]
        slopes[n, 0], slopes[n, 1], slopes[n, 2], slopes[n, 3], slopes[n, 4] = gx, gy, gz, -1, -gap
        x, y, z = mapped(pose, outlines[n, 3], outlines[n, 4], outlines[n, 5])
        facing = gx * (x - pose[0, 3]) + gy * (y - pose[1, 3]) + gz * (z - pose[2, 3])
        if facing > 0:  # Otherwise the nearest wall in the CT is the opposite one.
            outlier = 1 + (gap / (scale_mm * OUTLIER_SCALE[kind])) ** 2
            weights[n] = PER_MM[kind] * outlines[n, 6] * squareness(facing) / outlier**3
    return placed, slopes, weights
