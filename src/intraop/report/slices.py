"""The CT and its outlines in the plane of an ultrasound image."""

from collections.abc import Callable
from functools import cache

import cv2
import numpy as np

from intraop.geometry import Array, Volume
from intraop.geometry.transforms import apply
from intraop.liver import Anatomy

_SIDE = 192
_MOST_OUTLINES = 60
_KNOTS = 17
"""Along each side of the image. The liver bends so gently that the map between them is linear."""


class Slice:
    """A grid over an image of ``shape``, and its place in the CT.

    ``to_ct`` maps pixels (n, 2) to the CT. With deformation, the slice is a curved surface there.
    """

    def __init__(self, to_ct: Callable[[Array], Array], shape: tuple[int, ...]) -> None:
        size = np.array(shape[::-1])
        columns, rows = np.maximum(np.rint(size * _SIDE / size.max()), 2).astype(int)
        self._steps = size / (columns, rows)
        x, y = (np.linspace(0, count - 1, _KNOTS) for count in (columns, rows))
        knots = to_ct(self._pixels(np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)))
        along_rows = _interpolation(columns) @ knots.reshape(_KNOTS, _KNOTS, 3)
        self.points = (_interpolation(rows) @ along_rows.reshape(_KNOTS, -1)).reshape(rows, -1, 3)

    def outlines(self, soft_mask: Array) -> list[Array]:
        """The half-way contours of values from 0 to 1 on the grid, in the image's pixels."""
        # With a margin, a contour that meets the image's edge is closed out of sight.
        levels = cv2.convertScaleAbs(soft_mask, alpha=255)
        left, top, width, height = cv2.boundingRect(levels)
        padded = cv2.copyMakeBorder(levels, 2, 2, 2, 2, cv2.BORDER_REPLICATE)
        fine = cv2.resize(padded[top:, left:][: height + 4, : width + 4], None, fx=3, fy=3) > 127
        corner = np.array([left, top]) - 2 - 1 / 3
        contours = cv2.findContours(fine.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
        return [
            self._pixels(cv2.approxPolyDP(contour, 0.8, True)[:, 0] / 3 + corner)
            for contour in sorted(contours, key=len, reverse=True)[:_MOST_OUTLINES]
            if len(contour) > 5
        ]

    def _pixels(self, grid_points: Array) -> Array:
        return (grid_points + 0.5) * self._steps - 0.5


@cache
def _interpolation(count: int) -> Array:
    """The matrix that takes values at the knots to ``count`` points over the same stretch."""
    places = np.linspace(0, _KNOTS - 1, count)
    return np.maximum(1 - np.abs(places[:, None] - np.arange(_KNOTS)), 0)


class Slicer:
    """Cuts the anatomy. Without a CT, the picture is made of the masks."""

    def __init__(self, anatomy: Anatomy) -> None:
        self._ct, self._masks = anatomy.ct, (anatomy.liver.cropped(2), anatomy.vessels.cropped(2))
        self._low, self._high = (0.0, 1.0) if self._ct is None else self._grey_range(self._ct)
        self._masks[0].sample(np.zeros(3))  # So that no live frame waits for the compiler.

    def cut(self, plane: Slice) -> tuple[Array, list[Array]]:
        """The picture, and the outlines of the liver and its vessels."""
        liver, vessels = (mask.sample(plane.points) for mask in self._masks)
        if self._ct is None:
            grey = np.maximum(0.4 * liver, 0.9 * vessels)
        else:
            grey = self._ct.sample(plane.points, self._low)
        grey = (grey - self._low) * (255 / (self._high - self._low))
        return grey.clip(0, 255).astype(np.uint8), plane.outlines(liver) + plane.outlines(vessels)

    def _grey_range(self, ct: Volume) -> tuple[float, float]:
        """Around the liver's own values, so that an MR serves as well."""
        liver = self._masks[0]
        coarse = liver.array[::6, ::6, ::6]
        values = ct.sample(apply(liver.world_from_voxel, 6 * np.argwhere(coarse)[:, ::-1]), order=0)
        low, middle, high = np.percentile(values, (5, 50, 99)) if values.size else (0, 0, 0)
        reach = max(high - low, 1e-6)
        return float(middle - 1.8 * reach), float(middle + 1.4 * reach)
