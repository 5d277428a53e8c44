"""The report's section on a sweep: its vessels over the CT's, from three sides."""

import cv2
import numpy as np

from intraop.geometry import Array, Registration, Status, Volume
from intraop.geometry.transforms import apply
from intraop.liver import Anatomy
from intraop.report.page import Section
from intraop.report.pictures import css_colour, data_url

_SPACING_MM, _FINER = 1.25, 3
_LIVER, _CT, _SWEEP = np.array([44, 50, 62]), np.array([70, 150, 255]), np.array([255, 150, 30])

# Title, the axis of [k, j, i] looked along, whether rows run against their axis, and the sides.
_VIEWS = (
    ("From the front", 1, True, ("right", "head", "left", "feet")),
    ("From the feet", 0, False, ("right", "front", "left", "back")),
    ("From the left", 2, True, ("front", "head", "back", "feet")),
)


def sweep_section(registration: Registration, vessels: Volume | None, anatomy: Anatomy) -> Section:
    """``vessels`` are the sweep's, in the reference frame."""
    verdict = "The sweep matches the CT. Check that its vessels lie on the CT's from every side."
    if not registration.ok:
        verdict = f"Failed. {registration.reason or ''}"
    level = Status.OK if registration.ok else Status.LOST
    section = Section("Sweep", level, verdict, [(f"{registration.confidence:.2f}", "confidence")])
    if vessels is None or registration.ct_from_reference is None:
        return section
    if not registration.ok:
        section.notes.append("The pictures show the best candidate, which is not to be used.")
    grid = Volume.around(anatomy.liver.cropped().corners(), _SPACING_MM, margin_mm=10)
    volumes = [each.resampled(grid).array for each in (anatomy.liver, anatomy.vessels)]
    seen = vessels.array > 0.02
    voxels = apply(grid.voxel_from_world, registration.to_ct(vessels.with_array(seen).points()))
    lumen_mm3 = vessels.array[seen] * abs(np.linalg.det(vessels.world_from_voxel))
    for title, axis, flipped, sides in _VIEWS:
        liver, ct = (
            cv2.resize(v.sum(axis) * _SPACING_MM, None, fx=_FINER, fy=_FINER) for v in volumes
        )
        pixels = (np.delete(voxels[:, ::-1], axis, axis=1) + 0.5) * _FINER
        sweep = np.histogramdd(pixels, ct.shape, [(0, n) for n in ct.shape], weights=lumen_mm3)[0]
        pixel_mm = _SPACING_MM / _FINER
        sweep = cv2.GaussianBlur(sweep, (0, 0), 0.5 * vessels.spacing_mm.max() / pixel_mm)
        picture = _view(liver[..., None], ct[..., None], sweep[..., None] / pixel_mm**2)
        image = data_url(picture[::-1] if flipped else picture)
        section.figures.append({"title": title, "image": image, "sides": sides})
    section.legend = [
        (css_colour(_CT), "Vessels in the CT"),
        (css_colour(_SWEEP), "Vessels in the sweep"),
        (css_colour(np.minimum(_CT + _SWEEP, 255)), "Both"),
    ]
    return section


def _view(liver: Array, ct: Array, sweep: Array) -> Array:
    """Three thicknesses in millimetres, in colours that add up to white."""
    ct, sweep = 1 - np.exp(-ct / 5), 1 - np.exp(-sweep / 5)
    picture = (1 - np.exp(-liver / 25)) * _LIVER * (1 - np.maximum(ct, sweep))
    return (picture + ct * _CT + sweep * _SWEEP).clip(0, 255).astype(np.uint8)
