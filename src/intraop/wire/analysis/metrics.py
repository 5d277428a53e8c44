"""The six measures of tracking error in Wang et al., section 3.1."""

from collections.abc import Collection, Mapping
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

    Attributes
    ----------
    reversed_frames
        Those in which the tracked wire runs against the truth. Their tip errors say so too.
    given_frames
        Those that have truth, but are left out because the tracker was given their wire.
    """

    frames: int
    lost: int
    metrics: dict[str, Summary]
    per_frame: dict[int, dict[str, float]]
    reversed_frames: tuple[int, ...] = ()
    given_frames: tuple[int, ...] = ()


def compare(tracked: Curve | None, truth: Curve, threshold_px: float = 3.0) -> dict[str, float]:
    """The `METRICS` of one frame. Both curves run from catheter to tip; the truth may be sparse.

    Examples
    --------
    >>> truth = Curve([[0, 0], [100, 0]])
    >>> compare(Curve([[0, 2], [100, 2]]), truth)["wire_tip_px"]
    2.0
    >>> compare(truth.reversed(), truth)["wire_tip_px"]
    100.0
    """
    if tracked is None:
        return {"missed_pct": 100.0}
    truth = filled_in(truth)
    ours, theirs = (c.resampled(max(1.0, c.length / _MOST_POINTS)) for c in (tracked, truth))
    error, _ = truth.project(ours.points)
    missed, _ = tracked.project(theirs.points)
    catheter_tip, wire_tip = np.hypot(*(ours.points[[0, -1]] - theirs.points[[0, -1]]).T)
    margin = int(_TIP_SHARE * len(error))
    body = error[margin : len(error) - margin]
    rates = 100 * np.mean(missed > threshold_px), 100 * np.mean(error > threshold_px)
    values = error.mean(), body.mean(), wire_tip, catheter_tip, *rates
    return dict(zip(METRICS, map(float, values), strict=True))


def is_found(errors: Mapping[str, float]) -> bool:
    """Whether a frame that was `compare`d is at least 90% right both ways."""
    return errors["missed_pct"] <= 10 and errors["false_pct"] <= 10


def is_reversed(tracked: Curve, truth: Curve) -> bool:
    """Whether most of the tracked curve's steps go back along the truth, toward the catheter."""
    along = truth.project(tracked.at(np.linspace(0, tracked.length, 100)))[1]
    return bool(np.sign(np.diff(along)).sum() < 0)


def score(
    tracked: Mapping[int, Curve | None],
    truth: Mapping[int, Curve],
    threshold_px: float = 3.0,
    given: Collection[int] = (),
) -> Score:
    """Compare every frame that has truth. One that was not tracked counts as lost.

    Parameters
    ----------
    tracked, truth
        Curves from catheter to tip, by frame.
    threshold_px
        A point further than this from the other curve is missed, or false.
    given
        Frames in which the tracker was given the wire. They say nothing of it, and are left out.
    """
    if not truth.keys() & tracked.keys():
        raise InputError("The truth and the tracked result have no frame in common.")
    frames = sorted(truth.keys() - set(given))
    if not frames:
        raise InputError(
            "The truth holds only frames that the tracker was given as `init`, "
            "so nothing is left to score. Label other frames too."
        )
    per_frame = {i: compare(tracked.get(i), truth[i], threshold_px) for i in frames}
    metrics = {
        name: Summary.of([errors[name] for errors in per_frame.values() if name in errors])
        for name in METRICS
    }
    curves = {i: curve for i in frames if (curve := tracked.get(i))}
    backwards = tuple(i for i, curve in curves.items() if is_reversed(curve, truth[i]))
    left_out = tuple(sorted(truth.keys() & set(given)))
    return Score(len(frames), len(frames) - len(curves), metrics, per_frame, backwards, left_out)
