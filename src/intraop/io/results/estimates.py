"""Estimates as the lines of ``frames.jsonl``."""

import json
import math
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from intraop.errors import InputError
from intraop.geometry import (
    Array,
    Curve,
    End,
    LiverEstimate,
    NeedleEstimate,
    Status,
    TargetEstimate,
    WireEstimate,
)
from intraop.geometry.deformation import Shape
from intraop.io.results.deformation import warp_from_json, warp_to_json
from intraop.io.sources import PathLike, reading

FORMAT = 1
"""Of a result folder. It rises only when an older reader would misread a newer folder."""

AnyEstimate = WireEstimate | LiverEstimate
Part = TypeVar("Part", TargetEstimate, NeedleEstimate)


def check_format(path: Path, document: dict[str, Any]) -> None:
    if int(document.get("format", FORMAT)) > FORMAT:
        raise InputError(f"{path} is in format {document['format']}: it needs a newer intraop.")


def rounded(values: Array | float | None, digits: int) -> Any:
    """Plain numbers for JSON, in lists of the array's shape."""
    if isinstance(values, float) and math.isfinite(values):  # The same, in a fifth of the time.
        return round(float(values) * 10**digits) / 10**digits
    return None if values is None else (np.asarray(values, float).round(digits) + 0.0).tolist()


def estimate_to_json(estimate: AnyEstimate) -> dict[str, Any]:
    line = {
        "frame": int(estimate.frame),
        "time_s": rounded(estimate.time_s, 6),
        "status": str(estimate.status),
        "confidence": rounded(estimate.confidence, 4),
        "latency_ms": rounded(estimate.latency_ms, 2),
    }
    if estimate.reason:
        line["reason"] = estimate.reason
    if isinstance(estimate, WireEstimate):
        line["start"], line["tip"] = (end and str(end) for end in (estimate.start, estimate.tip))
        line["points"] = estimate.curve and rounded(estimate.curve.points, 2)
        return line
    line["ct_from_reference"] = rounded(estimate.ct_from_reference, 8)
    if estimate.warp is not None:
        line["lag_ms"], line["scale"] = rounded(estimate.lag_ms, 1), rounded(estimate.scale, 4)
    if estimate.targets:
        line["targets"] = [_figures(target, estimate.guided) for target in estimate.targets]
    if needle := estimate.needle:
        line["needle"] = _figures(needle, True) | {"direction": rounded(needle.direction, 6)}
    elif estimate.guided:
        line["needle"] = None
    return line


def estimate_to_line(estimate: AnyEstimate, last: Shape | None) -> dict[str, Any]:
    """With the deformation too. ``last`` is the liver's shape in the lines before."""
    line = estimate_to_json(estimate)
    if isinstance(estimate, LiverEstimate) and estimate.ct_from_reference is not None:
        if estimate.recalibration is not None:
            line["recalibration"] = rounded(estimate.recalibration, 7)
        if estimate.warp:
            line["deformation"] = warp_to_json(estimate.warp, estimate.ct_from_reference, last)
    return line


def shape_after(estimate: AnyEstimate, last: Shape | None) -> Shape | None:
    """The ``last`` shape for the next line."""
    return estimate.warp.shape if isinstance(estimate, LiverEstimate) and estimate.warp else last


def needle_figures(estimate: LiverEstimate | None) -> dict[str, Any]:
    """The ``needle`` and ``targets`` of a line, for guidance: with no figure unless it is ok."""
    if estimate is None:
        return {"status": str(Status.LOST), "needle": None, "targets": []}
    line = estimate_to_json(estimate)
    figures = {"status": line["status"], "needle": line.get("needle"), "targets": []}
    for target in line.get("targets", ()):
        figures["targets"].append(
            {k: v for k, v in target.items() if k.startswith(("needle", "err"))}
        )
    if estimate.status != Status.OK:
        figures |= {"needle": None, "targets": [dict.fromkeys(each) for each in figures["targets"]]}
    return figures


def _figures(part: TargetEstimate | NeedleEstimate, guided: bool) -> dict[str, Any]:
    figures = vars(part).items()
    return {name: rounded(v, 3) for name, v in figures if guided or not name.startswith("needle_")}


def _from_figures(kind: type[Part], figures: dict[str, Any]) -> Part:
    known: dict[str, Any] = {f.name: figures[f.name] for f in fields(kind) if f.name in figures}
    known |= {name: np.array(value) for name, value in known.items() if isinstance(value, list)}
    return kind(**known)


def estimate_from_json(line: dict[str, Any], last: Shape | None = None) -> AnyEstimate:
    """Only ``frame`` and the value are needed, so that labels can be written in the same form."""
    wire = "ct_from_reference" not in line
    value = line["points" if wire else "ct_from_reference"]
    status = Status(line.get("status", "ok")) if value else Status.LOST
    if not wire and line.get("status") == Status.REGISTERING:
        status, value = Status.REGISTERING, None
    frame = float(line["frame"])
    if frame < 0 or not frame.is_integer():
        raise ValueError(f"the frame is {line['frame']}, but frames count from 0")
    common = (
        int(frame),
        line.get("time_s"),
        status,
        line.get("confidence", float(status is Status.OK)),
        line.get("latency_ms", 0.0),
        line.get("reason"),
    )
    if wire:
        start, tip = (End(line[end]) if line.get(end) else None for end in ("start", "tip"))
        curve = None if status is Status.LOST else Curve(value)
        return WireEstimate(*common, curve=curve, start=start, tip=tip)
    targets = tuple(_from_figures(TargetEstimate, each) for each in line.get("targets", ()))
    needle = _from_figures(NeedleEstimate, line["needle"]) if line.get("needle") else None
    matrix, recalibration = (
        None if status is Status.LOST or not each else np.array(each, dtype=float).reshape(4, 4)
        for each in (value, line.get("recalibration"))
    )
    bent = line.get("deformation")
    return LiverEstimate(
        *common,
        ct_from_reference=matrix,
        warp=warp_from_json(bent, matrix, last) if bent and matrix is not None else None,
        recalibration=recalibration,
        lag_ms=line.get("lag_ms"),
        scale=line.get("scale"),
        targets=targets,
        needle=needle,
        guided="needle" in line,
    )


def read_estimates(path: PathLike) -> Iterator[AnyEstimate]:
    """The lines of a ``frames.jsonl``, or of a result folder's, one at a time."""
    path = Path(path)
    if path.is_dir():
        path /= "frames.jsonl"
    shape = None
    with reading(path), path.open(encoding="utf-8-sig") as stream:
        for number, text in enumerate(stream, 1):
            if not text.strip():
                continue
            try:
                estimate = estimate_from_json(json.loads(text), shape)
            except json.JSONDecodeError as error:
                if number > 1 and not text.endswith(("\n", "}")):
                    return  # A kill cut the last line short.
                raise InputError(f"{path}, line {number}, is not JSON: {error.msg}.") from error
            except KeyError as error:
                raise InputError(f"{path}, line {number}, lacks {error}.") from error
            except (TypeError, ValueError) as error:
                raise InputError(f"{path}, line {number}: {str(error).rstrip('.')}.") from error
            shape = shape_after(estimate, shape)
            yield estimate
