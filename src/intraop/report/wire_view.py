"""One frame of a tracked guidewire, as the report and the live page show it."""

import numpy as np

from intraop.geometry import Array, Curve, End, Frame, WireEstimate
from intraop.report.marks import Mark, Shape, Shot, mark, shot_of
from intraop.report.pictures import data_url

_MOST_POINTS = 400


def wire_shot(
    frame: Frame,
    picture: Array,
    estimate: WireEstimate,
    most_bytes: int = 2**20,
    truth: Curve | None = None,
) -> Shot:
    """``picture`` is the frame's image as it may be shown. ``focus`` is the place to enlarge."""
    marks = [mark("other", truth.resampled(3).points, dashed=True)] if truth else []
    shot = shot_of(frame, picture, estimate.frame)
    if estimate.curve:
        marks += _wire(estimate.curve, estimate.start, estimate.tip)
        shot["focus"] = estimate.curve.points[-1].round(1).tolist()
    return shot | {"images": [data_url(picture, most_bytes)], "marks": [marks]}


def _wire(curve: Curve, start: End | None, tip: End | None) -> list[Mark]:
    count = len(curve.points)
    points = curve.points[np.r_[: count - 1 : count // _MOST_POINTS + 1, -1]]
    return [
        mark("result", points),
        _end(curve.reversed(), start, "square", "catheter tip"),
        _end(curve, tip, "ring", "wire tip"),
    ]


def _end(curve: Curve, end: End | None, shape: Shape, name: str) -> Mark:
    """The curve's last point. Only an end that is seen is drawn as a tip."""
    last = curve.points[-1]
    if end is End.OUTSIDE:
        beyond = 2 * last - curve.at(curve.length - 10)
        return mark("result", [last, beyond], "arrow", label=f"{name} outside")
    if end is End.HIDDEN:
        return mark("result", last, "dot", label=f"{name} hidden")
    return mark("result", last, shape, label=name)
