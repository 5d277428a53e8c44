"""A tumour's outline, and that of the margin around it that an ablation should take in."""

import numpy as np

from intraop.geometry import Array, Volume
from intraop.geometry.fields import blurred, signed_distance
from intraop.report.slices import Slice

MAX_MARGIN_MM, MOST_SHOWN = 30.0, 20
_SPARE_MM = 4.0


class Tumour:
    """From a mask in the CT. ``distance`` is in millimetres to its surface, negative inside."""

    def __init__(self, mask: Volume, margin_mm: float) -> None:
        self.margin_mm, self._far_mm = margin_mm, margin_mm + _SPARE_MM
        grid = Volume.around(mask.corners(), 1.0, self._far_mm)
        self.distance = blurred(signed_distance(mask.resampled(grid), self._far_mm), 0.6)
        volume_mm3 = np.count_nonzero(mask.array) * abs(np.linalg.det(mask.world_from_voxel))
        self.radius_mm = float(np.cbrt(0.75 * volume_mm3 / np.pi))
        """Of a ball as large."""

    def outlines(self, plane: Slice) -> tuple[list[Array], list[Array]]:
        """Its own and its margin's, in the image's pixels."""
        distance = self.distance.sample(plane.points, self._far_mm)
        if distance.min() >= self.margin_mm:
            return [], []
        own, margin = ((0.5 + (level - distance) / 4).clip(0, 1) for level in (0, self.margin_mm))
        return plane.outlines(own), plane.outlines(margin)


def tumours_in(mask: Volume, margin_mm: float) -> list[Tumour]:
    """In the order of the targets that the mask gives."""
    return [Tumour(part, margin_mm) for part in mask.parts()[:MOST_SHOWN]]
