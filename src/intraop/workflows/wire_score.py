"""A wire's errors against a user's own labels."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from intraop import io, wire
from intraop.errors import InputError
from intraop.geometry import Curve, Status, WireEstimate
from intraop.io.results.record import layout_of
from intraop.io.sources import PathLike
from intraop.workflows.arguments import CurvesLike, named
from intraop.workflows.result import Result, Scores, as_result

_ROUNDING_PX = 0.01
_NAMED = 20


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
        The true wire in some frames, from catheter to tip, in any form of ``init`` in
        `track_wire`. Frames that the tracker was given as ``init`` are not scored.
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
    found = {frame: estimate.curve for frame, estimate in estimates.items()}
    score = wire.score(found, curves, threshold_px, _given_frames(result.record, found, curves))
    summary = f"{score.frames} frames have a true wire; it was lost in {score.lost}."
    if score.given_frames:
        summary += f" Not scored, since the wire was given there: {_named(score.given_frames)}."
    if backwards := score.reversed_frames:
        summary += f" It runs against the truth in {len(backwards)}: {_named(backwards)}."
        if len(backwards) == score.frames - score.lost:
            summary += " Check that the truth is drawn from the catheter to the tip."
    empty = (labels.keys() - curves.keys()) & estimates.keys()
    false_ok = sum(estimates[frame].status is Status.OK for frame in empty)
    if empty:
        summary += f" {len(empty)} have none, and {false_ok} of those are ok."
    details: dict[str, Any] = asdict(score) | {"ok_without_wire": false_ok}
    table = [{"frame": frame, **errors} for frame, errors in score.per_frame.items()]
    return Scores(summary, details.pop("metrics"), table, details)


def _given_frames(
    record: Mapping[str, Any], found: Mapping[int, Curve | None], truth: Mapping[int, Curve]
) -> list[int]:
    if "given_frames" in record:
        return list(record["given_frames"])
    if not record.get("settings", {}).get("init"):
        return []
    # A record may say only that there was an `init`. Its frames hold the very curve that was drawn.
    errors = {frame: wire.compare(found.get(frame), curve) for frame, curve in truth.items()}
    return [frame for frame, each in errors.items() if each.get("curve_px", 1) < _ROUNDING_PX]


def _named(frames: Sequence[int]) -> str:
    more = f" and {len(frames) - _NAMED} more" if len(frames) > _NAMED else ""
    return f"frame{'s' * (len(frames) > 1)} {', '.join(map(str, frames[:_NAMED]))}{more}"
