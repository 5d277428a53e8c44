"""A patient as ultrasound meets them: the liver, its vessels and the organs around it."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from intraop.geometry import Array, Volume
from intraop.geometry.fields import blurred, signed_distance

FAR_MM = 40.0
"""Distances to the liver are known this far."""


@dataclass(frozen=True)
class Ellipsoid:
    centre: Array
    radii: Array
    axes: Array

    def distance(self, points: Array) -> Array:
        """Roughly the millimetres from an image of points to the surface, negative inside."""
        linear = (self.axes / self.radii).T
        scaled = cv2.transform(points, np.column_stack([linear, -linear @ self.centre]))
        squared = cv2.transform(scaled * scaled, np.ones((1, 3)))
        return (np.sqrt(squared) - 1) * float(self.radii.min())


@dataclass(frozen=True)
class Organs:
    """What the masks do not show. Lung lies above ``lung_z``, wherever there is no liver."""

    cava: Ellipsoid | None
    fluid: tuple[Ellipsoid, ...]
    kidney: Ellipsoid
    cysts: tuple[Ellipsoid, ...]
    masses: tuple[Ellipsoid, ...]
    lung_z: float
    tumour: Ellipsoid | None = None


class Body:
    """The fields that are sampled for every frame. With a CT, it gives the tissue around."""

    def __init__(self, liver: Volume, vessels: Volume, ct: Volume | None = None) -> None:
        self.liver, self.vessels, self.ct = liver, vessels, ct
        box = liver.cropped().corners()
        coarse = liver.cropped().resampled(Volume.around(box, 1.5, FAR_MM))
        self.liver_distance = blurred(signed_distance(coarse, FAR_MM), 1.5)
        fine = vessels.cropped().resampled(Volume.around(box, 1.0, 25.0))
        self.vessel_distance = blurred(signed_distance(fine, 4.0), 0.5)
        self.interior = coarse.with_array(self.liver_distance.array < -15).points()[::7]
        """Points at least 15 mm inside the liver."""
        self.tissue = coarse.with_array(self.liver_distance.array < -4).points()[::97]
        """Points all over the liver."""
        self.centre: Array = self.interior.mean(axis=0)

    def leave(self, start: Array, direction: ArrayLike, clearance_mm: float) -> Array:
        """The point where a ray from inside has finally left the liver this far behind."""
        direction = np.asarray(direction) / np.linalg.norm(direction)
        ray = start + np.arange(0.0, 300.0)[:, None] * direction
        near = self.liver_distance.sample(ray, FAR_MM) < min(clearance_mm, FAR_MM - 1)
        return ray[np.flatnonzero(near).max(initial=0)]

    def draw_organs(self, rng: np.random.Generator) -> Organs:
        def shape(centre: Array, radii: ArrayLike, tilt: float) -> Ellipsoid:
            axes = Rotation.from_rotvec(rng.normal(0, tilt, 3)).as_matrix()
            return Ellipsoid(centre, np.array(radii) * rng.uniform(0.75, 1.25, 3), axes)

        def beside(way: ArrayLike, clearance: float, radii: ArrayLike, tilt: float) -> Ellipsoid:
            return shape(
                self.leave(self.centre, np.array(way) + rng.normal(0, 0.12, 3), clearance),
                radii,
                tilt,
            )

        def lesions(count: int, largest_mm: float) -> tuple[Ellipsoid, ...]:
            centres = rng.choice(self.interior, count)
            return tuple(shape(at, [rng.uniform(5, largest_mm)] * 3, 1.0) for at in centres)

        gallbladder = beside((0.15, -0.55, -0.8), 8, (15, 34, 15), 0.4)
        heart = beside((0.7, -0.35, 0.75), 36, (36, 30, 26), 0.6)
        return Organs(
            cava=beside((0.65, 0.75, 0), 7, (12, 9, 300), 0.06) if self.ct is None else None,
            fluid=(gallbladder, heart),
            kidney=beside((-0.1, 0.7, -0.75), 20, (29, 24, 55), 0.3),
            cysts=lesions(rng.poisson(0.8), 14),
            masses=lesions(rng.poisson(1.5), 24),
            lung_z=float(self.centre[2]) + rng.uniform(10, 50),
        )
