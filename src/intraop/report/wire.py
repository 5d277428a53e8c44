"""The report's section on a tracked guidewire."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from intraop.geometry import Array, Curve, Frame, WireEstimate
from intraop.report.page import Section
from intraop.report.pictures import data_url
from intraop.report.redact import Redaction
from intraop.report.timeline import Timeline, mark
from intraop.wire import MotionSignals

_SIDE = 512


def wire_section(
    estimates: Callable[[], Iterable[WireEstimate]],
    frames: Sequence[Frame] | Mapping[int, Frame],
    redaction: Redaction,
    *,
    spacing_mm: tuple[float, float] | None = None,
    signals: MotionSignals | None = None,
    truth: Sequence[Curve | None] | None = None,
) -> Section:
    """``estimates`` gives them in order, as often as it is called.

    ``frames`` is the run, or by index the few frames that are left of it.
    """
    scale, unit = (np.ones(2), "px") if spacing_mm is None else (np.array(spacing_mm), "mm")
    timeline = Timeline()
    for estimate in estimates():
        true_curve = truth[estimate.frame] if truth else None
        timeline.add(estimate, **_measures(estimate.curve, true_curve, scale))
    section = timeline.section("Guidewire")
    if truth and np.isfinite(timeline["error"]).any():
        section.tiles.insert(1, (f"{np.nanmean(timeline['error']):.2f} px", "mean error"))
        timeline.plot("Error against the simulation's truth", "px", {"curve": timeline["error"]})
    if signals:
        timeline.plot("Breathing", unit, _by_axis(signals.breathing_px * scale))
        timeline.plot("Heartbeat", unit, _by_axis(signals.heartbeat_px * scale))
        if signals.heart_rate_bpm:
            section.tiles.append((f"{signals.heart_rate_bpm:.0f} a minute", "heartbeat"))
    tip = np.column_stack([timeline["tip_x"], timeline["tip_y"]])
    first = tip[np.isfinite(tip[:, 0]).argmax()]
    timeline.plot("Wire tip, from where it began", unit, _by_axis(tip - first))
    timeline.plot("Length of wire in view", unit, {"length": timeline["length"]})

    shots = timeline.shots(estimates(), frames, partial(_shot, truth, redaction))
    layers = {"result": "Tracked wire"} | ({"other": "Truth"} if truth else {})
    section.player = timeline.player(shots, panes=["X-ray"], layers=layers, ends=True)
    section.notes += redaction.notes
    return section


def _by_axis(motion: Array) -> dict[str, Array]:
    return {"right": motion[:, 0], "down": motion[:, 1]}


def _measures(curve: Curve | None, truth: Curve | None, scale: Array) -> dict[str, float]:
    if curve is None:
        return dict.fromkeys(("tip_x", "tip_y", "length", "error"), np.nan)
    points = curve.points * scale
    return {
        "tip_x": points[-1, 0],
        "tip_y": points[-1, 1],
        "length": np.hypot(*np.diff(points, axis=0).T).sum(),
        "error": truth.project(curve.points)[0].mean() if truth else np.nan,
    }


def _shot(
    truth: Sequence[Curve | None] | None,
    redaction: Redaction,
    frame: Frame,
    estimate: WireEstimate,
    most_bytes: int,
) -> dict[str, Any]:
    true_curve = truth[estimate.frame] if truth else None
    marks = [mark("other", true_curve.resampled(3).points)] if true_curve else []
    shot: dict[str, Any] = {"frame": estimate.frame, "size": frame.image.shape[::-1]}
    if estimate.curve:
        points = estimate.curve.points
        points = points[np.r_[: len(points) - 1 : len(points) // 400 + 1, -1]]
        marks += [
            mark("result", points),
            mark("result", points[0], "square", "catheter tip"),
            mark("result", points[-1], "ring", "wire tip"),
        ]
        shot["focus"] = points[-1].round(1).tolist()
    image = data_url(redaction.picture(frame.image, _SIDE), most_bytes)
    return shot | {"images": [image], "marks": [marks]}
