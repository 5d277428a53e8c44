"""Wei et al. 2019: a sweep by vessel overlap, a frame by gradient orientation, both by CMA-ES."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import cv2
import numpy as np
from numba import njit

from intraop.geometry import Array, Device, Volume
from intraop.geometry.fields import blurred
from intraop.geometry.transforms import apply, rigid
from intraop.liver.anatomy import Anatomy
from intraop.liver.compounding import compound_vessels
from intraop.liver.deformation.model import Equipment
from intraop.liver.deformation.views import View
from intraop.liver.features import Features, Observation, image_from_canvas, spread_over
from intraop.liver.match import Match
from intraop.liver.motion import moved
from intraop.liver.search.default_sweep import Placement
from intraop.liver.search.default_sweep import search_sweep as default_sweep
from intraop.liver.search.kernels import FLOOR, Fields, orientation, touches
from intraop.liver.search.ranking import apart_mm, best_match, scale_gain
from intraop.liver.search.refine import Prior, unrefined
from intraop.liver.segment import Segmentation

POPULATION, GENERATIONS, STEP_MM = 100, 100, 25.0

_OUTLINE_POINTS, _BOUNDARY_POINTS = 128, 48
_VESSEL_REACH_MM = 8.0
"""The CT's vessel mask is grown by this much, which widens the range of convergence."""
_AGREED_MM = 6.0
_BAND_MM = 2.0
_SWEEP_STARTS = 6
_BEST_WRONG_SCORE = 0.55


class PaperSearch:
    """Finds a frame's shift from the pose ``start`` by Eq. 3, and leaves the rotation."""

    def __init__(self, anatomy: Anatomy, start: Array, device: Device) -> None:
        self._anatomy, self._start = anatomy, start
        self._orientation = GradientOrientation(anatomy, device)

    def find(self, observation: Observation, prior: Prior) -> Match:
        """The paper has no status, so the default's measures are taken at its answer.

        No rival is tried, so the peak ratio is to the score that wrong places reach at best.
        """
        anatomy, features = self._anatomy, observation.features
        shift = self._orientation.search(
            observation.segmentation,
            observation.reference_from_image,
            moved(self._start, prior.pivot, prior.mean),
        )
        motion = prior.mean + np.r_[0, 0, 0, shift]
        fits = unrefined(anatomy, features, self._start, motion, prior)
        match = best_match(anatomy, features, fits)
        return replace(
            match,
            peak_ratio=match.score / _BEST_WRONG_SCORE,
            scale_gain=scale_gain(anatomy, features, match.pose),
        )


def search_sweep(
    anatomy: Anatomy, views: Sequence[View], guess: Array | None, probe: Equipment, device: Device
) -> Placement:
    """The paper names no start for its search, so it gets the best few of the default's grid.

    It has no status either. Its answer has the default's measures if the two agree.
    """
    frames, best = (
        [view.features for view in views],
        default_sweep(anatomy, views, guess, probe, device),
    )
    starts = best.coarse[:_SWEEP_STARTS] if guess is None else np.array([guess, *best.coarse[:2]])
    pose = overlap_search(anatomy, compound_vessels(frames), starts)
    agreed = apart_mm(Features.joined(frames), pose, best.match.pose) < _AGREED_MM
    match = replace(best.match, pose=pose)
    return Placement(match if agreed else replace(match, correlation=0, peak_ratio=0), best.coarse)


class GradientOrientation:
    """Eq. 2 and 3, over shifts along the CT's axes."""

    def __init__(self, anatomy: Anatomy, device: Device = "cpu") -> None:
        vessels, liver = anatomy.vessel_distance, anatomy.liver_distance
        near = (vessels.array < _VESSEL_REACH_MM).view(np.uint8)
        band = (np.abs(liver.array) < _BAND_MM).view(np.uint8)
        fields = (
            anatomy.smooth_ct.array,
            near,
            vessels.voxel_from_world,
            band,
            liver.voxel_from_world,
        )
        self._score: Callable[..., Array] = lambda *frame: _orientations(fields, *frame)
        if device == "cuda":
            from intraop.liver.search.cuda import GpuOrientation

            self._score = GpuOrientation(fields)

    def similarity(
        self, seen: Segmentation, reference_from_image: Array, ct_from_reference: Array
    ) -> Callable[[Array], Array]:
        """Eq. 2 for this frame, as a function of shifts (n, 3) from the pose."""
        pose = ct_from_reference @ reference_from_image @ image_from_canvas(seen)
        inverted = 1 - cv2.GaussianBlur(seen.brightness, (0, 0), 1.0)
        mask = (seen.vessel > 0.5).view(np.uint8)
        rows, columns = np.nonzero(cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, np.ones((3, 3))))
        slopes = np.column_stack(
            [cv2.Sobel(inverted, -1, *d)[rows, columns] for d in ((1, 0), (0, 1))]
        )
        # The frame's own axes need be neither square nor of equal length.
        plane = np.linalg.qr(pose[:3, :2])[0].T
        slopes = slopes @ np.linalg.inv(plane @ pose[:3, :2])
        strength = np.hypot(*slopes.T)
        strong = _some(
            np.flatnonzero(strength > np.median(strength if len(rows) else 0)), _OUTLINE_POINTS
        )
        points = apply(pose, np.column_stack([columns, rows])[strong])
        outline = np.hstack([points, slopes[strong] / strength[strong, None]])
        boundary = apply(pose, _some(np.argwhere(seen.boundary > 0.5)[:, ::-1], _BOUNDARY_POINTS))
        plane = np.ascontiguousarray(plane)
        return lambda shifts: self._score(outline, plane, boundary, shifts)

    def search(
        self, seen: Segmentation, reference_from_image: Array, ct_from_reference: Array
    ) -> Array:
        """The best shift from the pose."""
        similarity = self.similarity(seen, reference_from_image, ct_from_reference)
        return _maximised(similarity, np.zeros(3), STEP_MM, POPULATION, GENERATIONS, 1.0)[0]


def overlap_search(anatomy: Anatomy, sweep: Volume, starts: Array) -> Array:
    """The rigid ``ct_from_reference`` that puts most of the sweep's vessels inside the CT's."""
    from scipy.spatial.transform import Rotation

    points = _some(sweep.with_array(sweep.array >= min(0.5, sweep.array.max())).points(), 600)
    lumen = blurred(anatomy.vessel_distance.with_array(anatomy.vessel_distance.array < 0), 0.8)

    def climb(start: Array) -> tuple[float, Array]:
        placed = apply(start, points)
        centre = placed.mean(axis=0)

        def overlap(motions: Array) -> Array:  # One unit turns a point 50 mm out by 1 mm.
            turns = Rotation.from_rotvec(motions[:, :3] / 50).as_matrix().transpose(0, 2, 1)
            moved = (placed - centre) @ turns + (centre + motions[:, None, 3:])
            return lumen.sample(moved).mean(axis=1)

        motion, value = _maximised(overlap, np.zeros(6), 4.0, 48, GENERATIONS, 0.15)
        return value, rigid(motion[:3] / 50, motion[3:], centre) @ start

    return max(map(climb, starts), key=lambda result: result[0])[1]


def _maximised(
    function: Callable[[Array], Array],
    start: Array,
    step: float,
    population: int,
    generations: int,
    settled: float,
) -> tuple[Array, float]:
    """The best sample of CMA-ES and its value. It stops once their spread is ``settled``."""
    from cmaes import CMA

    strategy = CMA(start, step, population_size=population, seed=0)
    best, highest = start, float(function(start[None])[0])
    for _ in range(generations):
        samples = np.array([strategy.ask() for _ in range(population)])
        values = function(samples)
        if values.max() > highest:
            best, highest = samples[values.argmax()], float(values.max())
        if samples.std(axis=0).max() < settled:
            break
        strategy.tell(list(zip(samples, (-values).tolist(), strict=True)))
    return best, highest


def _some(rows: Array, count: int) -> Array:
    return rows if len(rows) <= count else rows[spread_over(np.ones(len(rows)), count)]


@njit(cache=True, nogil=True)
def _orientations(
    fields: Fields, outline: Array, plane: Array, boundary: Array, shifts: Array
) -> Array:
    values = np.full(len(shifts), FLOOR)
    for n in range(len(shifts)):
        allowed = len(boundary) == 0
        for point in boundary:
            allowed = allowed or touches(fields, point, shifts[n])
        if allowed and len(outline):
            total = 0.0
            for point in outline:
                total += orientation(fields, point, plane, shifts[n])
            values[n] = total / len(outline)
    return values
