"""An open curve in an image."""

import numpy as np
from numpy.typing import ArrayLike

from intraop.errors import InputError
from intraop.geometry.transforms import Array


class Curve:
    """Pixels ``(x, y)`` joined by straight lines. A wire runs from catheter tip to wire tip."""

    def __init__(self, points: ArrayLike) -> None:
        points = np.array(points, dtype=float)
        if points.ndim != 2 or points.shape[1] != 2 or not np.isfinite(points).all():
            raise InputError("A curve needs a list of finite (x, y) points.")
        steps = np.hypot(*(points[1:] - points[:-1]).T)
        moved = steps > 1e-9
        if not moved.any():
            raise InputError("A curve needs at least two different points.")
        self.points: Array = points[np.concatenate([[True], moved])]
        self.arc: Array = np.concatenate([[0.0], np.cumsum(steps[moved])])
        """Distance along the curve of each point."""

    def __repr__(self) -> str:
        return f"Curve({len(self.points)} points, {self.length:.1f} px)"

    @property
    def length(self) -> float:
        return float(self.arc[-1])

    def reversed(self) -> "Curve":
        return Curve(self.points[::-1])

    def at(self, arc: ArrayLike) -> Array:
        """The points at these distances along the curve, held at its ends."""
        along = np.asarray(arc, dtype=float)
        return np.stack([np.interp(along, self.arc, axis) for axis in self.points.T], axis=-1)

    def resampled(self, step: float) -> "Curve":
        """Evenly spaced points about ``step`` apart on the same lines, with the same ends."""
        return Curve(self.at(self._stations(step)))

    def spline(self, step: float) -> "Curve":
        """Points about ``step`` apart on the cubic spline through these (Wang et al., Eq. 1)."""
        from scipy.interpolate import CubicSpline  # Slow to import.

        return Curve(CubicSpline(self.arc, self.points, bc_type="natural")(self._stations(step)))

    def tangents(self) -> Array:
        """Unit direction at each point."""
        padded = np.concatenate([self.points[:1], self.points, self.points[-1:]])
        direction = padded[2:] - padded[:-2]
        return direction / np.maximum(np.hypot(*direction.T), 1e-12)[:, None]

    def normals(self) -> Array:
        """The tangents turned a quarter turn, from +x toward +y."""
        return self.tangents()[:, ::-1] * (-1, 1)

    def project(self, points: ArrayLike) -> tuple[Array, Array]:
        """For each point: its shortest distance to the curve, and how far along that falls."""
        steps, lengths = np.diff(self.points, axis=0), np.diff(self.arc)
        offsets = np.asarray(points, dtype=float).reshape(-1, 1, 2) - self.points[:-1]
        share = np.clip(np.einsum("psd,sd->ps", offsets, steps) / lengths**2, 0, 1)
        gaps = offsets - share[..., None] * steps
        squared = np.einsum("psd,psd->ps", gaps, gaps)
        rows, nearest = np.arange(len(squared)), squared.argmin(axis=1)
        along = self.arc[nearest] + share[rows, nearest] * lengths[nearest]
        return np.sqrt(squared[rows, nearest]), along

    def _stations(self, step: float) -> Array:
        return np.linspace(0, self.length, max(round(self.length / step), 1) + 1)
