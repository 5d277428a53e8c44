"""A 3D image placed in space."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from intraop.errors import InputError
from intraop.geometry.transforms import Array, affine, apply

_SPECK_MM3 = 10


@dataclass(frozen=True, eq=False)
class Volume:
    """Voxels and where they lie.

    Attributes
    ----------
    array
        Values ``[k, j, i]``: slice, row, column. A mask is boolean.
    world_from_voxel
        Maps ``(i, j, k)`` to millimetres: LPS for a CT or mask, the tracker's reference frame
        for a compounded sweep.
    frame_of_reference
        The DICOM UID of that space, where the file states one.
    """

    array: Array
    world_from_voxel: Array
    frame_of_reference: str | None = None

    def __post_init__(self) -> None:
        if self.array.ndim != 3:
            raise InputError(f"A volume needs three axes; this has shape {self.array.shape}.")

    @classmethod
    def around(cls, points: Array, spacing_mm: float, margin_mm: float = 0.0) -> "Volume":
        """An axis-aligned grid of float32 zeros that covers ``points``."""
        low, high = points.min(axis=0) - margin_mm, points.max(axis=0) + margin_mm
        size = np.ceil((high - low) / spacing_mm).astype(int) + 1
        return cls(np.zeros(size[::-1], np.float32), affine(np.eye(3) * spacing_mm, low))

    @cached_property
    def voxel_from_world(self) -> Array:
        return np.linalg.inv(self.world_from_voxel)

    @property
    def spacing_mm(self) -> Array:
        """Voxel size along ``(i, j, k)``."""
        return np.linalg.norm(self.world_from_voxel[:3, :3], axis=0)

    def with_array(self, array: Array) -> "Volume":
        """Other values on the same grid."""
        return Volume(array, self.world_from_voxel, self.frame_of_reference)

    def corners(self) -> Array:
        """World positions of the eight corner voxels."""
        last = np.array(self.array.shape[::-1]) - 1
        return apply(self.world_from_voxel, np.array(list(np.ndindex(2, 2, 2))) * last)

    def points(self) -> Array:
        """World positions of the non-zero voxels, shape (n, 3)."""
        return apply(self.world_from_voxel, np.argwhere(self.array)[:, ::-1])

    def parts(self) -> list["Volume"]:
        """Each connected part of a mask in a box of its own, largest first.

        Specks beside a larger part are left out.
        """
        from scipy import ndimage  # Slow to import.

        mask = self.cropped()
        labels, _ = ndimage.label(mask.array, np.ones((3, 3, 3)))
        sizes = np.bincount(labels.ravel())[1:] * abs(np.linalg.det(mask.world_from_voxel))
        least, boxes = min(_SPECK_MM3, sizes.max(initial=0)), ndimage.find_objects(labels)
        return [
            Volume(
                np.pad(labels[boxes[n]] == n + 1, 1),
                mask.world_from_voxel @ affine(np.eye(3), [s.start - 1 for s in boxes[n][::-1]]),
            )
            for n in np.argsort(-sizes)
            if sizes[n] >= least
        ]

    def centres(self) -> Array:
        """The centre of each of a mask's `parts`, shape (n, 3)."""
        return np.reshape([part.points().mean(axis=0) for part in self.parts()], (-1, 3))

    def cropped(self, margin: int = 1) -> "Volume":
        """The box of non-zero voxels, and ``margin`` voxels around it where the grid has them."""
        box = []
        for others in ((1, 2), (0, 2), (0, 1)):
            used = np.flatnonzero(self.array.any(axis=others))
            if used.size == 0:
                return self
            box.append(slice(max(used[0] - margin, 0), used[-1] + margin + 1))
        start = [part.start for part in reversed(box)]
        grid = self.world_from_voxel @ affine(np.eye(3), start)
        return Volume(self.array[tuple(box)], grid, self.frame_of_reference)

    def sample(self, points: ArrayLike, outside: float = 0.0, order: int = 1) -> Array:
        """Values at world points (..., 3) as float32: trilinear, or nearest with ``order=0``."""
        from intraop.geometry.sampling import at_points  # Numba is slow to import.

        points = np.asarray(points, dtype=float)
        flat = np.ascontiguousarray(points.reshape(-1, 3))
        values = at_points(self._numbers(), self.voxel_from_world, flat, float(outside), order == 0)
        return values.reshape(points.shape[:-1])

    def resampled(self, grid: "Volume", outside: float = 0.0, order: int = 1) -> "Volume":
        """This volume on another's grid, placed by position, as float32."""
        from intraop.geometry.sampling import on_grid

        own_from_other = self.voxel_from_world @ grid.world_from_voxel
        values = np.empty(grid.array.shape, np.float32)
        on_grid(self._numbers(), own_from_other, values, float(outside), order == 0)
        return grid.with_array(values)

    def _numbers(self) -> Array:
        return self.array.view(np.uint8) if self.array.dtype == bool else self.array
