"""A wire's errors against a user's own labels."""

from dataclasses import asdict
from typing import Any

from intraop import io, wire
from intraop.errors import InputError
from intraop.geometry import Status, WireEstimate
from intraop.io.results.record import layout_of
from intraop.io.sources import PathLike
from intraop.workflows.arguments import CurvesLike, named
from intraop.workflows.result import Result, Scores, as_result


def score_wire(
    tracked: PathLike | Result,
    truth: CurvesLike,
    *,
    truth_frame: int | None = None,
    threshold_px: float = 3.0,
) -> Scores:
    """Compare a result with the true wire, as ``intraop wire score`` does.

    Parameters
    ----------
    tracked
        A result, its folder or its ``frames.jsonl``.
    truth
        The true wire in some frames, in any form of ``init`` in `track_wire`.
    truth_frame
        The frame of a true curve that names none.
    threshold_px
        A point farther than this from the other curve counts as missed or false.

    Examples
    --------
    >>> scores = intraop.score_wire("../wire", "wire-truth.jsonl")
    >>> scores.metrics["curve_px"]["median"] < 1
    True
    """
    result, name = as_result(tracked), named("tracked", tracked)
    estimates = {e.frame: e for e in result.estimates if isinstance(e, WireEstimate)}
    if not estimates:
        raise InputError(f"{name} holds no tracked wire.")
    layout = layout_of(result.record["input"]) if "input" in result.record else None
    labels = io.read_wire_labels(truth, layout, truth_frame)
    curves = {frame: curve for frame, curve in labels.items() if curve}
    if not curves.keys() & estimates.keys():
        raise InputError(f"{named('truth', truth)} has a wire in none of the frames of {name}.")
    score = wire.score({frame: e.curve for frame, e in estimates.items()}, curves, threshold_px)
    summary = f"{score.frames} frames have a true wire; it was lost in {score.lost}."
    empty = (labels.keys() - curves.keys()) & estimates.keys()
    false_ok = sum(estimates[frame].status is Status.OK for frame in empty)
    if empty:
        summary += f" {len(empty)} have none, and {false_ok} of those are ok."
    details: dict[str, Any] = asdict(score) | {"ok_without_wire": false_ok}
    table = [{"frame": frame, **errors} for frame, errors in score.per_frame.items()]
    return Scores(summary, details.pop("metrics"), table, details)
