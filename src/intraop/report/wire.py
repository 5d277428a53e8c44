"""The report's section on a tracked guidewire."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from intraop.geometry import Array, Curve, End, Frame, WireEstimate
from intraop.report.marks import Shot
from intraop.report.page import Section
from intraop.report.run_pictures import RunPictures
from intraop.report.timeline import Timeline
from intraop.report.wire_view import wire_shot
from intraop.wire import MotionSignals

_NEXT_STEP = (
    "No frame shows a wire for certain. If you can see one, mark it on any frame of the report, "
    "save the corrections, and track again with them."
)


def wire_section(
    estimates: Sequence[WireEstimate],
    pictures: RunPictures,
    *,
    spacing_mm: tuple[float, float] | None = None,
    signals: MotionSignals | None = None,
    truth: Sequence[Curve | None] | None = None,
    corrections: Sequence[Mapping[str, Any]] = (),
    pictures_from: int | None = None,
) -> Section:
    """``estimates`` are in the order of their frames.

    ``corrections`` are those that the run was tracked with, each a ``frame`` with its ``points`` or
    its ``ends``. Their frames have pictures. So has, as far as there is room, every frame from
    ``pictures_from`` on.
    """
    scale, unit = (np.ones(2), "px") if spacing_mm is None else (np.array(spacing_mm), "mm")
    timeline = Timeline()
    for estimate in estimates:
        true_curve = truth[estimate.frame] if truth else None
        timeline.add(estimate, **_measures(estimate, true_curve, scale))
    section = timeline.section("Guidewire")
    if timeline["level"].all():
        section.verdict += f" {_NEXT_STEP}"
    if truth and np.isfinite(timeline["error"]).any():
        section.tiles.insert(1, (f"{np.nanmean(timeline['error']):.2f} px", "mean error"))
        error = {"curve": timeline["error"]}
        timeline.plot("Error against the simulation's truth", "px", error, "")
    no_motion = "It takes 1.5 s of frames that are ok."
    if np.isnan(timeline["time_s"]).all():
        no_motion = "The run states no frame rate; give it with `fps`."
    breathing = _by_axis(signals.breathing_px * scale) if signals else {}
    heartbeat = _by_axis(signals.heartbeat_px * scale) if signals else {}
    timeline.plot("Breathing", unit, breathing, no_motion)
    timeline.plot("Heartbeat", unit, heartbeat, no_motion)
    if signals and signals.heart_rate_bpm:
        section.tiles.append((f"{signals.heart_rate_bpm:.0f} a minute", "heartbeat"))
    tip = np.column_stack([timeline["tip_x"], timeline["tip_y"]])
    first = tip[np.isfinite(tip[:, 0]).argmax()]
    timeline.plot("Wire tip, from where it began", unit, _by_axis(tip - first), "No tip was seen.")
    timeline.plot(
        "Length of wire in view", unit, {"length": timeline["length"]}, "No wire was found."
    )

    def shot(frame: Frame, picture: Array, estimate: WireEstimate, most_bytes: int) -> Shot:
        true_curve = truth[estimate.frame] if truth else None
        return wire_shot(frame, picture, estimate, most_bytes, true_curve)

    layers = {"result": "Tracked wire"} | ({"other": "Truth"} if truth else {})
    stretch = [] if pictures_from is None else range(pictures_from, len(estimates))
    wanted = [*stretch[:1], *(each["frame"] for each in corrections), *stretch]
    section.player = timeline.player(
        timeline.shots(estimates, pictures, shot, wanted),
        panes=["X-ray"],
        layers=layers,
        corrections=list(corrections),
        recorded=pictures.available is None,
    )
    section.notes += pictures.redaction.notes
    return section


def _by_axis(motion: Array) -> dict[str, Array]:
    return {"right": motion[:, 0], "down": motion[:, 1]}


def _measures(estimate: WireEstimate, truth: Curve | None, scale: Array) -> dict[str, float]:
    if (curve := estimate.curve) is None:
        return dict.fromkeys(("tip_x", "tip_y", "length", "error"), np.nan)
    points = curve.points * scale
    x, y = (np.nan, np.nan) if estimate.tip in (End.OUTSIDE, End.HIDDEN) else points[-1]
    return {
        "tip_x": x,
        "tip_y": y,
        "length": np.hypot(*np.diff(points, axis=0).T).sum(),
        "error": truth.project(curve.points)[0].mean() if truth else np.nan,
    }
