"""Errors of a stored result against a user's own labels."""

from dataclasses import asdict
from typing import Any

import numpy as np

from intraop import io
from intraop.cli.options import LiverScoreJob, WireScoreJob
from intraop.errors import InputError
from intraop.geometry import Array, LiverEstimate, Status, WireEstimate
from intraop.geometry.transforms import apply


def score_wire(job: WireScoreJob) -> dict[str, Any]:
    from intraop.wire import score

    estimates = {e.frame: e for e in io.read_estimates(job.tracked) if isinstance(e, WireEstimate)}
    if not estimates:
        raise InputError(f"{job.tracked} holds no tracked wire.")
    labels = io.read_wire_labels(job.truth, io.read_layout(job.tracked), job.truth_frame)
    truth = {frame: curve for frame, curve in labels.items() if curve}
    if not truth.keys() & estimates.keys():
        raise InputError(f"{job.truth} has a wire in none of the frames of {job.tracked}.")
    result = score({frame: e.curve for frame, e in estimates.items()}, truth, job.threshold_px)
    summary = f"{result.frames} frames have a true wire; it was lost in {result.lost}."
    empty = (labels.keys() - truth.keys()) & estimates.keys()
    false_ok = sum(estimates[frame].status is Status.OK for frame in empty)
    if empty:
        summary += f" {len(empty)} have none, and {false_ok} of those are ok."
    return {"summary": summary, "ok_without_wire": false_ok, **asdict(result)}


def score_liver(job: LiverScoreJob) -> dict[str, Any]:
    """The target registration error of each landmark, in its own frame or against the sweep."""
    recording = io.read(job.recording, calibration=job.calibration) if job.recording else None
    landmarks = io.read_landmarks(job.landmarks, recording)
    placings = _placings(job, landmarks)
    errors_mm = np.array(
        [
            np.nan if matrix is None else np.linalg.norm(apply(matrix, seen) - in_ct)
            for (_, _, matrix), seen, in_ct in zip(
                placings, landmarks.reference_mm, landmarks.ct_mm, strict=True
            )
        ]
    )
    ok, lost = np.array([status is Status.OK for _, status, _ in placings]), np.isnan(errors_mm)
    return {
        "summary": f"{len(ok)} landmarks: {ok.sum()} in frames that are ok, {lost.sum()} lost.",
        "lost": int(lost.sum()),
        "metrics": {
            "error_mm": _statistics(errors_mm[~lost]),
            "error_when_ok_mm": _statistics(errors_mm[ok]),
        },
        "per_landmark": [
            {"frame": frame, "status": status, "error_mm": error}
            for (frame, status, _), error in zip(placings, errors_mm.tolist(), strict=True)
        ],
    }


def _placings(
    job: LiverScoreJob, landmarks: io.Landmarks
) -> list[tuple[int | None, Status, Array | None]]:
    """The frame, status and ``ct_from_reference`` that each landmark is judged by."""
    tracked = job.tracked.suffix == ".jsonl" or (job.tracked / "frames.jsonl").exists()
    if not tracked:
        return [(None, Status.OK, io.read_transform(job.tracked))] * len(landmarks.ct_mm)
    if landmarks.frames is None:
        raise InputError(
            f"{job.landmarks} has no 'frame' column, and the liver moves from frame to frame. "
            "Add one, or score the sweep by giving its registration.json."
        )
    frames = landmarks.frames.tolist()
    wanted = set(frames)
    found = {
        e.frame: (e.frame, e.status, e.ct_from_reference)
        for e in io.read_estimates(job.tracked)
        if isinstance(e, LiverEstimate) and e.frame in wanted
    }
    if missing := wanted - found.keys():
        raise InputError(f"{job.tracked} has no liver result for frame {min(missing)}.")
    return [found[frame] for frame in frames]


def _statistics(errors: Array) -> dict[str, float]:
    errors = errors if errors.size else np.array([np.nan])
    return {
        "mean": float(errors.mean()),
        "rms": float(np.sqrt(np.mean(errors**2))),
        "median": float(np.median(errors)),
        "max": float(errors.max()),
    }
