"""One frame of a tracked guidewire, as the report and the live page show it."""

import numpy as np

from intraop.geometry import Array, Curve, Frame, WireEstimate
from intraop.report.marks import Mark, Shot, mark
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
    shot: Shot = {"frame": estimate.frame, "size": frame.image.shape[::-1]}
    if estimate.curve:
        marks += _wire(estimate.curve)
        shot["focus"] = estimate.curve.points[-1].round(1).tolist()
    return shot | {"images": [data_url(picture, most_bytes)], "marks": [marks]}


def _wire(curve: Curve) -> list[Mark]:
    count = len(curve.points)
    points = curve.points[np.r_[: count - 1 : count // _MOST_POINTS + 1, -1]]
    return [
        mark("result", points),
        mark("result", points[0], "square", label="catheter tip"),
        mark("result", points[-1], "ring", label="wire tip"),
    ]
