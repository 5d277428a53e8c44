"""The six measures of tracking error in Wang et al., section 3.1."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from intraop.errors import InputError
from intraop.geometry import Curve
from intraop.wire.preprocess import filled_in

METRICS = ("curve_px", "body_px", "wire_tip_px", "catheter_tip_px", "missed_pct", "false_pct")
_TIP_SHARE = 0.05  # of the length at each end, which the body leaves out
_MOST_POINTS = 1000


@dataclass(frozen=True)
class Summary:
    mean: float
    std: float
    median: float

    @classmethod
    def of(cls, values: list[float]) -> "Summary":
        if not values:
            return cls(np.nan, np.nan, np.nan)
        return cls(float(np.mean(values)), float(np.std(values)), float(np.median(values)))


@dataclass(frozen=True)
class Score:
    """Errors over the ``frames`` that have truth.

    A ``lost`` frame has no curve: it counts as wholly missed, and has no other measure.
    """

    frames: int
    lost: int
    metrics: dict[str, Summary]
    per_frame: dict[int, dict[str, float]]


def compare(tracked: Curve | None, truth: Curve, threshold_px: float = 3.0) -> dict[str, float]:
    """The `METRICS` of one frame. The truth may have been drawn from either end, or sparsely."""
    if tracked is None:
        return {"missed_pct": 100.0}
    truth = filled_in(truth)
    ours, theirs = (c.resampled(max(1.0, c.length / _MOST_POINTS)) for c in (tracked, truth))
    error, _ = truth.project(ours.points)
    missed, _ = tracked.project(theirs.points)
    ends = [np.hypot(*(ours.points[[0, -1]] - theirs.points[o]).T) for o in ([0, -1], [-1, 0])]
    catheter_tip, wire_tip = min(ends, key=sum)
    margin = int(_TIP_SHARE * len(error))
    body = error[margin : len(error) - margin]
    rates = 100 * np.mean(missed > threshold_px), 100 * np.mean(error > threshold_px)
    values = error.mean(), body.mean(), wire_tip, catheter_tip, *rates
    return dict(zip(METRICS, map(float, values), strict=True))


def is_found(errors: Mapping[str, float]) -> bool:
    """Whether a frame that was `compare`d is at least 90% right both ways."""
    return errors["missed_pct"] <= 10 and errors["false_pct"] <= 10


def score(
    tracked: Mapping[int, Curve | None], truth: Mapping[int, Curve], threshold_px: float = 3.0
) -> Score:
    """Compare every frame that has truth. One that was not tracked counts as lost."""
    if not truth.keys() & tracked.keys():
        raise InputError("The truth and the tracked result have no frame in common.")
    per_frame = {i: compare(tracked.get(i), truth[i], threshold_px) for i in sorted(truth)}
    metrics = {
        name: Summary.of([errors[name] for errors in per_frame.values() if name in errors])
        for name in METRICS
    }
    return Score(len(truth), sum(tracked.get(i) is None for i in truth), metrics, per_frame)
