"""An open curve in an image."""

import numpy as np
from numpy.typing import ArrayLike

from intraop.errors import InputError
from intraop.geometry.transforms import Array


class Curve:
    """Pixels ``(x, y)`` joined by straight lines. A wire runs from catheter tip to wire tip."""

    def __init__(self, points: ArrayLike) -> None:
        points = np.array(points, dtype=float, order="C")
        if points.ndim != 2 or points.shape[1] != 2 or not np.isfinite(points).all():
            raise InputError("A curve needs a list of finite (x, y) points.")
        places = _complex(points)
        steps = abs(places[1:] - places[:-1])
        moved = steps > 1e-9
        moves = np.count_nonzero(moved)
        if not moves:
            raise InputError("A curve needs at least two different points.")
        if moves < len(moved):
            points, steps = points[np.concatenate([[True], moved])], steps[moved]
        self.points: Array = points
        self.arc: Array = np.concatenate([[0.0], steps.cumsum()])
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
        places = np.interp(np.asarray(arc, dtype=float), self.arc, _complex(self.points))
        return np.asarray(places)[..., None].view(float)

    def resampled(self, step: float) -> "Curve":
        """Evenly spaced points about ``step`` apart on the same lines, with the same ends."""
        return Curve(self.at(self._stations(step)))

    def spline(self, step: float) -> "Curve":
        """Points about ``step`` apart on the cubic spline through these (Wang et al., Eq. 1)."""
        from scipy.interpolate import CubicSpline  # Slow to import.

        return Curve(CubicSpline(self.arc, self.points, bc_type="natural")(self._stations(step)))

    def tangents(self) -> Array:
        """Unit direction at each point."""
        places = _complex(self.points)
        padded = np.concatenate([places[:1], places, places[-1:]])
        direction = padded[2:] - padded[:-2]
        return (direction / np.maximum(abs(direction), 1e-12))[:, None].view(float)

    def normals(self) -> Array:
        """The tangents turned a quarter turn, from +x toward +y."""
        return (1j * self.tangents().view(complex)).view(float)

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
        count = max(round(self.length / step), 1)
        return np.arange(count + 1) / count * self.length


def _complex(points: Array) -> Array:
    """A view as x + iy, on which one NumPy call does the work of two."""
    return points.view(complex)[:, 0]
