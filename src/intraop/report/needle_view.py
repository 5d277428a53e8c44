"""A tracked needle, as marks on the images and as figures for ``web/guidance.js``."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from intraop.geometry import Array, LiverEstimate, NeedleEstimate, Status, TargetEstimate
from intraop.report.marks import Mark, flat, mark, millimetres
from intraop.report.tumours import MOST_SHOWN

_SHAFT_MM, _AHEAD_MM = 150.0, 150.0
_SIDES = np.array([["right", "left"], ["front", "back"], ["feet", "head"]])
"""Against and along each axis of the CT."""


def needle_line(needle: NeedleEstimate) -> Array:
    """The far end of the shaft, the tip, and the end of the line ahead, in the reference frame."""
    return needle.tip_mm + np.outer([-_SHAFT_MM, 0, _AHEAD_MM], needle.direction)


def needle_marks(needle: NeedleEstimate, pose: Array) -> list[Mark]:
    """The needle seen square to the image, whose ``reference_from_image`` is ``pose``."""
    across, down, _, origin = pose[:3].T
    normal = np.cross(across, down)
    axes = np.column_stack([across, down, normal / np.linalg.norm(normal)])
    shaft, tip, ahead = np.linalg.solve(axes, (needle_line(needle) - origin).T).T
    note = f"Needle tip: {millimetres(abs(tip[2]))} off plane"
    marks = [
        mark("needle", [shaft[:2], tip[:2]]),
        mark("needle", [tip[:2], ahead[:2]], dashed=True),
        mark("needle", tip[:2], "dot", note=note),
    ]
    to_plane = needle.crossing_ahead_mm
    if (
        needle.crossing_px is not None
        and to_plane is not None
        and -_SHAFT_MM < to_plane < _AHEAD_MM
    ):
        where = "ahead" if to_plane >= 0 else "behind the tip"
        note = f"◇ Crosses the plane {millimetres(abs(to_plane))} {where}"
        marks.append(mark("needle", needle.crossing_px, "diamond", note=note))
    return marks


def guidance(
    estimate: LiverEstimate, radii_mm: list[float], names: Sequence[str]
) -> list[dict[str, Any]] | str:
    """The figures for each target, or why there are none. ``radii_mm`` are the tumours'."""
    needle = estimate.needle
    if estimate.status is not Status.OK or estimate.ct_from_reference is None:
        return "No guidance unless the status is ok"
    if needle is None:
        return "The needle is not tracked"
    if not estimate.targets:
        return "No target was given"
    turn = estimate.ct_from_reference[:3, :3]
    axes = _bulls_eye_axes(turn @ needle.direction)
    nearest = np.abs(axes).argmax(axis=1)
    positive = (axes[[0, 1], nearest] > 0).astype(int)
    sides = [*_SIDES[nearest, 1 - positive].tolist(), *_SIDES[nearest, positive].tolist()]
    figures = [
        _figures(target)
        | {
            "target": number,
            "offset_mm": flat(axes @ turn @ (target.reference_mm - needle.tip_mm)),
            "sides": sides,
        }
        for number, target in enumerate(estimate.targets[:MOST_SHOWN], start=1)
    ]
    for each, radius_mm in zip(figures, radii_mm, strict=False):
        each["radius_mm"] = round(radius_mm, 1)
    for each, name in zip(figures, names, strict=False):
        each["name"] = name
    return figures


def _bulls_eye_axes(direction: Array) -> Array:
    """Right and down, for an eye behind the needle. Up is the head, or else the front."""
    down = np.array([0.0, 0, -1] if abs(direction[2]) < 0.9 else [0.0, 1, 0])
    right = np.cross(down, direction)
    right /= np.linalg.norm(right)
    return np.array([right, np.cross(direction, right)])


def _figures(target: TargetEstimate) -> dict[str, Any]:
    names = ("ahead_mm", "miss_mm", "best_miss_mm", "best_breath", "wait_s", "clearance_mm")
    return {name: getattr(target, f"needle_{name}") for name in names} | {
        "error_mm": target.error_mm
    }
