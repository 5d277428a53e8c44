"""The report's section on a tracked liver: ultrasound beside the CT, cut where the probe is."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import cv2
import numpy as np

from intraop.geometry import Array, Frame, LiverEstimate, TargetEstimate, Volume
from intraop.geometry.transforms import affine, apply
from intraop.liver import Anatomy
from intraop.report.page import Section
from intraop.report.pictures import data_url
from intraop.report.redact import Redaction
from intraop.report.timeline import Timeline, mark

_ULTRASOUND_SIDE, _CT_SIDE = 640, 192
_AXES = ("left", "back", "head")


def liver_section(
    estimates: Callable[[], Iterable[LiverEstimate]],
    frames: Sequence[Frame] | Mapping[int, Frame],
    redaction: Redaction,
    anatomy: Anatomy,
    start: Array,
    *,
    error_mm: Callable[[int, Array], float] | None = None,
) -> Section:
    """``estimates`` gives them in order, as often as it is called.

    ``frames`` is the recording, or by index the few frames that are left of it. ``start`` is the
    ``ct_from_reference`` that would hold with no compensation. ``error_mm`` knows the truth.
    """
    centre, timeline = anatomy.liver.cropped().corners().mean(axis=0), Timeline()
    for estimate in estimates():
        found = estimate.ct_from_reference
        errors = dict.fromkeys(("error", "error_without"), np.nan)
        if error_mm:
            errors["error"] = np.nan if found is None else error_mm(estimate.frame, found)
            errors["error_without"] = error_mm(estimate.frame, start)
        timeline.add(estimate, **_measures(estimate, start, centre), **errors)
    section = timeline.section("Liver")
    if np.isfinite(timeline["error"]).any():
        series = {"compensated": timeline["error"], "not": timeline["error_without"]}
        timeline.plot("Error against the simulation's truth", "mm", series)
        section.tiles[1:1] = [
            (f"{np.nanmean(timeline['error']):.2f} mm", "mean error"),
            (f"{np.mean(timeline['error_without']):.1f} mm", "without compensation"),
        ]
    timeline.plot("Liver's shift from the start, toward", "mm", {a: timeline[a] for a in _AXES})
    timeline.plot("Liver's turn from the start", "°", {"angle": timeline["turn"]})
    timeline.plot("Target's distance from the image plane", "mm", {"distance": timeline["plane"]})
    timeline.plot("Target's expected error", "mm", {"error": timeline["expected"]})

    shots = timeline.shots(estimates(), frames, partial(_shot, start, _Cutter(anatomy), redaction))
    source = "Masks" if anatomy.ct is None else "CT"
    panes = ["Ultrasound", f"{source}, compensated", f"{source}, without compensation"]
    layers = {"result": "Vessels and liver, compensated", "other": "Without compensation"}
    if np.isfinite(timeline["expected"]).any():
        layers["target"] = "Target"
    section.player = timeline.player(shots, panes=panes, layers=layers)
    section.notes += redaction.notes
    return section


def _measures(estimate: LiverEstimate, start: Array, centre: Array) -> dict[str, float]:
    measures = dict.fromkeys((*_AXES, "turn", "plane", "expected"), np.nan)
    if estimate.ct_from_reference is not None:
        moved_from_ct = start @ np.linalg.inv(estimate.ct_from_reference)
        measures.update(zip(_AXES, apply(moved_from_ct, centre) - centre, strict=True))
        measures["turn"] = np.degrees(np.arccos(min((np.trace(moved_from_ct) - 2) / 2, 1)))
    for target in estimate.targets[:1]:
        measures["expected"] = target.error_mm
        if target.plane_distance_mm is not None:
            measures["plane"] = target.plane_distance_mm
    return measures


class _Cutter:
    """Pictures and outlines of the anatomy in an image's plane."""

    def __init__(self, anatomy: Anatomy) -> None:
        self._ct, self._masks = anatomy.ct, (anatomy.liver.cropped(2), anatomy.vessels.cropped(2))
        self._low, self._high = (0.0, 1.0) if self._ct is None else self._grey_range(self._ct)

    def __call__(self, ct_from_image: Array, shape: tuple[int, ...]) -> tuple[Array, list[Array]]:
        step = max(shape) / _CT_SIDE
        rows, columns = (max(round(side / step), 1) for side in shape)
        steps = np.array([shape[1] / columns, shape[0] / rows])
        image_from_grid = affine(np.diag([*steps, 1]), [*(steps - 1) / 2, 0])
        grid = Volume(np.empty((1, rows, columns)), ct_from_image @ image_from_grid)
        liver, vessels = (mask.resampled(grid).array[0] for mask in self._masks)
        if self._ct is None:
            grey = np.maximum(0.4 * liver, 0.9 * vessels)
        else:
            grey = self._ct.resampled(grid, self._low).array[0]
        grey = (grey - self._low) * (255 / (self._high - self._low))
        outlines = [
            (outline + 0.5) * steps - 0.5
            for mask in (liver, vessels)
            for outline in _outlines(mask)
        ]
        return grey.clip(0, 255).astype(np.uint8), outlines

    def _grey_range(self, ct: Volume) -> tuple[float, float]:
        """Around the liver's own values, so that an MR serves as well."""
        liver = self._masks[0]
        coarse = liver.array[::6, ::6, ::6]
        values = ct.sample(apply(liver.world_from_voxel, 6 * np.argwhere(coarse)[:, ::-1]), order=0)
        low, middle, high = np.percentile(values, (5, 50, 99)) if values.size else (0, 0, 0)
        reach = max(high - low, 1e-6)
        return float(middle - 1.8 * reach), float(middle + 1.4 * reach)


def _outlines(mask: Array) -> list[Array]:
    """The half-way contours of a soft mask, found on a finer grid."""
    fine = cv2.resize(cv2.convertScaleAbs(mask, alpha=255), None, fx=3, fy=3) > 127
    contours = cv2.findContours(fine.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    return [(cv2.approxPolyDP(c, 1.0, True)[:, 0] - 1) / 3 for c in contours if len(c) > 5]


def _shot(
    start: Array,
    cut: _Cutter,
    redaction: Redaction,
    frame: Frame,
    estimate: LiverEstimate,
    most_bytes: int,
) -> dict[str, Any]:
    ultrasound = redaction.picture(frame.image, _ULTRASOUND_SIDE)
    images: list[str | None] = [data_url(ultrasound, most_bytes * 6 // 10)]
    outlines: list[dict[str, Any]] = []
    for layer, ct_from_reference in (("result", estimate.ct_from_reference), ("other", start)):
        if ct_from_reference is None or frame.reference_from_image is None:
            images.append(None)
            continue
        grey, loops = cut(ct_from_reference @ frame.reference_from_image, frame.image.shape)
        images.append(data_url(grey, most_bytes * 15 // 100))
        outlines[:0] = [mark(layer, loop, "loop") for loop in loops[:60]]
    targets = [
        mark("target", target.image_px, "cross", _target_label(target))
        for target in estimate.targets[:20]
        if target.image_px is not None
    ]
    return {
        "frame": estimate.frame,
        "size": frame.image.shape[::-1],
        "images": images,
        "marks": [outlines + targets, targets, []],
    }


def _target_label(target: TargetEstimate) -> str:
    return f"{abs(target.plane_distance_mm or 0):.0f} mm off plane, ±{target.error_mm:.1f}"
