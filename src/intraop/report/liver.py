"""The report's section on a tracked liver: ultrasound beside the CT, cut where the probe is."""

from collections.abc import Callable, Sequence

import numpy as np

from intraop.geometry import Array, LiverEstimate, Status
from intraop.geometry.transforms import apply
from intraop.liver import Anatomy
from intraop.report.liver_view import LiverView
from intraop.report.page import Section
from intraop.report.run_pictures import RunPictures
from intraop.report.timeline import Timeline
from intraop.report.tumours import Tumour

_AXES = ("left", "back", "head")


def liver_section(
    estimates: Sequence[LiverEstimate],
    pictures: RunPictures,
    anatomy: Anatomy,
    start: Array,
    *,
    error_mm: Callable[[int, Array], float] | None = None,
    tumours: Sequence[Tumour] = (),
    names: Sequence[str] = (),
) -> Section:
    """``estimates`` are in the order of their frames.

    ``start`` is the ``ct_from_reference`` that would hold with no compensation. ``error_mm`` knows
    the truth. ``tumours`` and ``names`` belong to the targets.
    """
    centre, timeline = anatomy.liver.cropped().corners().mean(axis=0), Timeline()
    for estimate in estimates:
        found = estimate.ct_from_reference
        errors = dict.fromkeys(("error", "error_without"), np.nan)
        if error_mm:
            errors["error"] = np.nan if found is None else error_mm(estimate.frame, found)
            errors["error_without"] = error_mm(estimate.frame, start)
        timeline.add(estimate, **_measures(estimate, start, centre), **errors)
    section = timeline.section("Liver")
    if np.isfinite(timeline["error"]).any():
        series = {"compensated": timeline["error"], "not": timeline["error_without"]}
        timeline.plot("Error against the simulation's truth", "mm", series, "")
        section.tiles[1:1] = [
            (f"{np.nanmean(timeline['error']):.2f} mm", "mean error"),
            (f"{np.mean(timeline['error_without']):.1f} mm", "without compensation"),
        ]
    never = "The liver was never found."
    no_target = "No target was given." if np.isfinite(timeline["turn"]).any() else never
    for title, unit, series, why_empty in (
        ("Liver's shift from the start, toward", "mm", {a: timeline[a] for a in _AXES}, never),
        ("Liver's turn from the start", "°", {"angle": timeline["turn"]}, never),
        ("Target 1's distance from the image plane", "mm", {"": timeline["plane"]}, no_target),
        ("Target 1's expected error", "mm", {"": timeline["expected"]}, no_target),
    ):
        timeline.plot(title, unit, series, why_empty)
    needle = bool(timeline["needle"].any())
    if needle:
        no_figures = "No frame that is ok has both the needle and a target."
        timeline.plot("Needle's depth to target 1", "mm", {"": timeline["ahead"]}, no_figures)
        timeline.plot("Needle's miss of target 1", "mm", {"": timeline["miss"]}, no_figures)

    view = LiverView(anatomy, tumours, start, names)
    shots = timeline.shots(estimates, pictures, view.shot)
    panes = ["Ultrasound", f"{view.source}, compensated", f"{view.source}, without compensation"]
    layers = {"result": "Vessels and liver", "other": "Without compensation"}
    if np.isfinite(timeline["expected"]).any():
        margin = f" and {tumours[0].margin_mm:g} mm margin" if tumours else ""
        layers["target"] = f"Targets{margin}"
    if needle:
        layers["needle"] = "Needle"
    section.player = timeline.player(shots, panes=panes, layers=layers, needle=needle)
    section.notes += pictures.redaction.notes
    return section


def _measures(estimate: LiverEstimate, start: Array, centre: Array) -> dict[str, float]:
    measures = dict.fromkeys((*_AXES, "turn", "plane", "expected", "ahead", "miss"), np.nan)
    if estimate.ct_from_reference is not None:
        moved_from_ct = start @ np.linalg.inv(estimate.ct_from_reference)
        measures.update(zip(_AXES, apply(moved_from_ct, centre) - centre, strict=True))
        measures["turn"] = np.degrees(np.arccos(min((np.trace(moved_from_ct) - 2) / 2, 1)))
    for target in estimate.targets[:1]:
        measures["expected"] = target.error_mm
        if target.plane_distance_mm is not None:
            measures["plane"] = target.plane_distance_mm
        if estimate.status is Status.OK and target.needle_miss_mm is not None:
            measures.update(ahead=target.needle_ahead_mm or 0, miss=target.needle_miss_mm)
    return measures | {"needle": estimate.guided}
