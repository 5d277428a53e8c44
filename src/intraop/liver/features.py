"""What segmented frames show, as points in the tracker's reference frame."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numba import njit
from numba.extending import register_jitable

from intraop.errors import InputError
from intraop.geometry import Array, Frame
from intraop.geometry.sampling import mapped
from intraop.geometry.transforms import affine, apply
from intraop.liver.anatomy import DETAIL_MM, SURROUND_MM
from intraop.liver.segment import Segmentation

POINT, NORMAL, LENGTH = slice(0, 3), slice(3, 6), 6
"""Columns of an outline: where, the outward direction in the image plane, millimetres of it."""
CONTRAST, VESSEL, LIVER, AREA = 3, 4, 5, 6
"""Columns of cells, after `POINT`: band-passed vessel map, probabilities, square millimetres."""

# For vessels and for the liver's surface. Errors along an outline are not independent, so a
# length of it counts as one measurement.
PER_MM = np.array([1 / (0.5**2 * 8.0), 1 / (1.0**2 * 25.0)])
OUTLIER_SCALE = np.array([1.0, 1.8])

_CELL_PX = 3
_LEAST_LIVER_MM2 = 300.0
_NEAR_FIELD_MM = 40.0
"""The probe presses the liver's surface in about this far from the skin."""


@dataclass(frozen=True, eq=False)
class Features:
    """Outlines of the vessels and of the liver, and a grid of cells over the tissue that is seen.

    ``beam`` is the direction of the middle beam.
    """

    vessels: Array
    surface: Array
    cells: Array
    beam: Array

    @classmethod
    def of(cls, seen: Segmentation, reference_from_image: Array) -> "Features":
        pose = reference_from_image @ image_from_canvas(seen)
        spacing = np.linalg.norm(pose[:3, :2], axis=0)
        size = (seen.liver.shape[1] // _CELL_PX, seen.liver.shape[0] // _CELL_PX)

        def coarse(values: Array) -> Array:
            whole = values[: size[1] * _CELL_PX, : size[0] * _CELL_PX]
            return cv2.resize(whole, size, interpolation=cv2.INTER_AREA)

        def blur(values: Array, sigma_mm: float) -> Array:
            across, down = np.clip(sigma_mm / (_CELL_PX * spacing), 0.1, 12)
            return cv2.GaussianBlur(values, (0, 0), across, sigmaY=down)

        vessel, liver = coarse(seen.vessel), coarse(seen.liver)
        contrast = blur(vessel, 0.85 * DETAIL_MM) - blur(vessel, SURROUND_MM)
        # Shadows hide vessels, and masks often leave out those outside the liver, such as the cava.
        lit = np.clip(8 * blur(coarse(seen.brightness), SURROUND_MM) - 0.6, 0, 1)
        within = np.clip(3 * blur(liver, SURROUND_MM) - 1.5, 0, 1)
        trust = np.maximum(within * np.maximum(lit, vessel), 0.2 * vessel)
        rows, columns = np.nonzero(trust > 0.1)
        cells = np.empty((len(rows), 7))
        cells[:, POINT] = apply(pose, np.column_stack([columns, rows]) * _CELL_PX + 1)
        for column, values in zip(range(3, 7), (contrast, vessel, liver, trust), strict=True):
            cells[:, column] = values[rows, columns]
        cells[:, AREA] *= spacing.prod() * _CELL_PX**2

        depth_mm = np.arange(len(seen.liver), dtype=np.float32)[:, None] * float(spacing[1])
        free = np.clip(depth_mm / _NEAR_FIELD_MM * 2 - 1.5, 0.15, 1)
        surface = _outline(seen.liver, np.clip(2 * seen.boundary - 0.5, 0, 1) * free, pose, 3)
        vessels = _outline(seen.vessel, 0.15 + 0.85 * _enlarged(within, seen.liver.shape), pose, 1)
        return cls(vessels, surface, cells, pose[:3, 1] / spacing[1])

    @classmethod
    def joined(cls, parts: Sequence["Features"]) -> "Features":
        beam = np.sum([part.beam for part in parts], axis=0)
        return cls(
            np.vstack([part.vessels for part in parts]),
            np.vstack([part.surface for part in parts]),
            np.vstack([part.cells for part in parts]),
            beam / max(float(np.linalg.norm(beam)), 1e-9),
        )

    @property
    def vessel_mm(self) -> float:
        """The length of vessel outline."""
        return float(self.vessels[:, LENGTH].sum())

    @property
    def surface_mm(self) -> float:
        """The length of the liver's outline."""
        return float(self.surface[:, LENGTH].sum())

    @property
    def shows_liver(self) -> bool:
        return bool(self.cells[:, AREA] @ self.cells[:, LIVER] > _LEAST_LIVER_MM2)

    @cached_property
    def centre(self) -> Array:
        """The middle of the liver that is seen."""
        areas = self.cells[:, AREA]
        return areas @ self.cells[:, POINT] / areas.sum()

    def mapped(self, move: Callable[[Array], Array]) -> "Features":
        """With every point moved by a map that turns them little."""
        rows = np.vstack([self.vessels, self.surface, self.cells])
        rows[:, POINT] = move(rows[:, POINT])
        first, second = len(self.vessels), len(self.vessels) + len(self.surface)
        return Features(rows[:first], rows[first:second], rows[second:], self.beam)

    def scaled(self, factor: float) -> "Features":
        """Larger or smaller about its centre."""
        return self.mapped(lambda points: self.centre + factor * (points - self.centre))

    def thinned(self, vessels: int, surface: int, cells: int) -> "Features":
        """At most this many of each, weighted to stand for all."""
        interest = 0.03 + np.abs(self.cells[:, CONTRAST])
        return Features(
            _thinned(self.vessels, vessels),
            _thinned(self.surface, surface),
            _thinned(self.cells, cells, interest),
            self.beam,
        )


@dataclass(frozen=True, eq=False)
class Observation:
    """One tracked frame as the searches see it."""

    segmentation: Segmentation
    reference_from_image: Array

    @cached_property
    def features(self) -> Features:
        return Features.of(self.segmentation, self.reference_from_image)


@register_jitable
def squareness(facing: float) -> float:
    """The trust in an outline point, from the cosine between its normal and the CT surface's.

    Where a surface lies nearly in the image plane, the slice's thickness decides where it shows.
    """
    return min(1.1 * facing, 1.0) ** 3


def usable_pose(frame: Frame) -> Array | None:
    """The frame's ``reference_from_image``, unless it is missing, not finite or spans no plane."""
    if frame.reference_from_image is None:
        return None
    pose = np.array(frame.reference_from_image, dtype=float)
    if pose.shape != (4, 4):
        raise InputError(f"Frame {frame.index} has a pose of shape {pose.shape}; it needs 4×4.")
    if not np.isfinite(pose).all():
        return None
    (across, both), (_, down) = pose[:3, :2].T @ pose[:3, :2]
    return pose if across * down - both**2 > 1e-12 * across * down + 1e-16 else None


def image_from_canvas(seen: Segmentation) -> Array:
    return affine(np.diag([*seen.canvas.scale, 1]), [*seen.canvas.offset, 0])


def spread_over(weights: Array, count: int) -> Array:
    """``count`` indexes at even steps through the running total of the weights."""
    total = np.cumsum(weights)
    return np.searchsorted(total, (np.arange(count) + 0.5) / count * total[-1])


def _enlarged(cells: Array, shape: tuple[int, ...]) -> Array:
    return cv2.resize(cells, (shape[1], shape[0]))


def _thinned(rows: Array, count: int, interest: Array | float = 1.0) -> Array:
    if len(rows) <= count:
        return rows
    chances = rows[:, -1] * interest
    chosen = spread_over(chances, count)
    kept = rows[chosen]
    kept[:, -1] *= chances.sum() / count / chances[chosen]
    return kept


@njit(cache=True, nogil=True)
def _outline(shares: Array, trust: Array, pose: Array, every: int) -> Array:
    """Where ``shares`` crosses one half, to a fraction of a pixel, in every n-th row and column."""
    height, width = shares.shape
    found = np.empty((height * width // 8, 7))
    count = 0
    sizes = (np.sqrt(np.sum(pose[:3, 0] ** 2)), np.sqrt(np.sum(pose[:3, 1] ** 2)))
    for row in range(1, height - 2):
        for column in range(1, width - 2):
            here = shares[row, column]
            if (here > 0.5) == (shares[row, column + 1] > 0.5) == (shares[row + 1, column] > 0.5):
                continue
            for down in range(2):
                r, c = row + down, column + 1 - down
                if (here > 0.5) == (shares[r, c] > 0.5) or (column if down else row) % every:
                    continue
                dx = shares[row, column - 1] - shares[row, column + 1]
                dy = shares[row - 1, column] - shares[row + 1, column]
                dx = (dx + shares[r, c - 1] - shares[r, c + 1]) / sizes[0]
                dy = (dy + shares[r - 1, c] - shares[r + 1, c]) / sizes[1]
                weight, slope = min(trust[row, column], trust[r, c]), np.hypot(dx, dy)
                if weight <= 0 or slope == 0 or count == len(found):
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
