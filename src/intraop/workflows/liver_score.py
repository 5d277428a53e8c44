"""A liver's errors at a user's own landmarks."""

from pathlib import Path

import numpy as np

from intraop import io
from intraop.errors import InputError
from intraop.geometry import Array, LiverEstimate, Registration, Status
from intraop.io.results.transforms import read_start
from intraop.io.sources import PathLike
from intraop.workflows.arguments import CalibrationLike, RunLike, named
from intraop.workflows.result import Result, Scores, open_result

Placing = tuple[int | None, Status, LiverEstimate | Registration]
"""The frame, the status and the map that a landmark is judged by."""


def score_liver(
    tracked: PathLike | Result,
    landmarks: PathLike | io.Landmarks,
    *,
    recording: RunLike | None = None,
    calibration: CalibrationLike | None = None,
) -> Scores:
    """The target registration error at each landmark, as ``intraop liver score`` gives it.

    Parameters
    ----------
    tracked
        A result or its folder, in which each landmark is judged in its own frame; or a
        registration, to score the sweep alone.
    landmarks
        The same points in the ultrasound and in the CT, in millimetres.
    recording, calibration
        For landmarks that are given as pixels.

    Examples
    --------
    >>> scores = intraop.score_liver("../liver", "landmarks.csv")
    >>> sorted(scores.metrics["error_mm"])
    ['max', 'mean', 'median', 'rms']
    """
    run = None if recording is None else io.read(recording, calibration=calibration)
    pairs = io.read_landmarks(landmarks, run)
    placings = _placings(tracked, pairs, named("landmarks", landmarks))
    errors_mm = np.array(
        [
            np.nan if found.ct_from_reference is None else np.linalg.norm(found.to_ct(seen) - in_ct)
            for (_, _, found), seen, in_ct in zip(
                placings, pairs.reference_mm, pairs.ct_mm, strict=True
            )
        ]
    )
    ok, lost = np.array([status is Status.OK for _, status, _ in placings]), np.isnan(errors_mm)
    table = [
        {"frame": frame, "status": str(status), "error_mm": error}
        for (frame, status, _), error in zip(placings, errors_mm.tolist(), strict=True)
    ]
    return Scores(
        f"{len(ok)} landmarks: {ok.sum()} in frames that are ok, {lost.sum()} lost.",
        {"error_mm": _statistics(errors_mm[~lost]), "error_when_ok_mm": _statistics(errors_mm[ok])},
        table,
        {"lost": int(lost.sum()), "per_landmark": table},
    )


def _placings(tracked: PathLike | Result, pairs: io.Landmarks, pairs_name: str) -> list[Placing]:
    if isinstance(tracked, Result):
        result = tracked
    elif Path(tracked).suffix == ".jsonl" or Path(tracked).is_dir():
        result = open_result(tracked)
    else:
        return [(None, Status.OK, read_start(tracked))] * len(pairs.ct_mm)
    if result.registration and not result.estimates:
        return [(None, Status.OK, _placed(result.registration, tracked))] * len(pairs.ct_mm)
    if pairs.frames is None:
        raise InputError(
            f"{pairs_name} has no 'frame' column, and the liver moves from frame to frame. "
            "Add one, or score the sweep by giving its registration.json."
        )
    frames = pairs.frames.tolist()
    found = {e.frame: e for e in result.estimates if isinstance(e, LiverEstimate)}
    if missing := set(frames) - found.keys():
        raise InputError(
            f"{named('tracked', tracked)} has no liver result for frame {min(missing)}."
        )
    return [(frame, found[frame].status, found[frame]) for frame in frames]


def _placed(registration: Registration, tracked: object) -> Registration:
    if not registration.ok:
        raise InputError(f"The registration in {named('tracked', tracked)} failed.")
    return registration


def _statistics(errors: Array) -> dict[str, float]:
    errors = errors if errors.size else np.array([np.nan])
    return {
        "mean": float(errors.mean()),
        "rms": float(np.sqrt(np.mean(errors**2))),
        "median": float(np.median(errors)),
        "max": float(errors.max()),
    }
