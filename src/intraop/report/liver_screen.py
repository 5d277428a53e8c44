"""What the live page shows of a liver, beyond the shot that it shares with the report."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from intraop.geometry import Array, Coverage, Frame, LiverEstimate, Status
from intraop.geometry.transforms import affine, apply, rigid
from intraop.liver import Anatomy
from intraop.liver.fan import find_fan
from intraop.report.liver_view import LiverView
from intraop.report.marks import Shot, flat, mark
from intraop.report.needle_view import needle_line
from intraop.report.scene import scene
from intraop.report.tumours import Tumour

_ASKEW = rigid((0, 0, 0.5))[:3, :3]
"""Turns a fan from facing the eye, so that the thickness of a scan can be seen."""
_FAN_EVERY = 15
"""Frames between two looks at the fan's outline."""


class LiverScreen:
    """``targets`` is their number, and ``tumours`` are those of them that have a shape.

    ``names`` are shown beside their numbers.
    """

    ultrasound = True
    scripts: tuple[str, ...] = ("guidance", "scene", "trace", "liver_screen")

    def __init__(
        self,
        anatomy: Anatomy,
        targets: int = 0,
        tumours: Sequence[Tumour] = (),
        names: Sequence[str] = (),
    ) -> None:
        self._view, self._centre = LiverView(anatomy, tumours, names=names), anatomy.centre
        self._setting = {
            "source": f"{self._view.source} in the same plane",
            "scene": scene(anatomy, [each.distance for each in tumours]),
            "targets": targets,
            "margin_mm": tumours[0].margin_mm if tumours else None,
        }
        self._fan = _Fan()
        self._feet: Array | None = None
        self._scene_from_reference: Array | None = None

    def setting(self) -> dict[str, Any]:
        return self._setting

    def shot(self, frame: Frame, picture: Array, estimate: LiverEstimate) -> Shot:
        """Nothing of the targets or the needle is shown unless the estimate is ``ok``."""
        if estimate.status is not Status.OK:
            estimate = replace(estimate, targets=(), needle=None)
        shot = self._view.shot(frame, picture, estimate)
        shot["time_s"] = estimate.time_s
        pose, fan = estimate.image_pose(frame), self._fan.outline(picture, frame.image.shape)
        if estimate.status is Status.REGISTERING:
            shot["coverage"] = {"share": estimate.coverage.share if estimate.coverage else None}
            if estimate.coverage and pose is not None:
                shot["scene"] = self._covered(estimate.coverage, pose, fan)
        if pose is None or estimate.ct_from_reference is None:
            return shot
        self._scene_from_reference = None
        shot["marks"][1].insert(0, mark("fan", fan, "loop"))
        targets = np.reshape([each.reference_mm for each in estimate.targets], (-1, 3))
        moving = {"fan": apply(pose, fan), "targets": targets}
        if estimate.needle:
            moving["needle"] = needle_line(estimate.needle)
        # Rigidly, so that the fan stays flat and the needle straight. It is exact at target 1.
        shot["scene"] = {k: flat(apply(estimate.ct_from_reference, v)) for k, v in moving.items()}
        if estimate.status is Status.OK:
            if self._feet is None:  # Once, or the least turn would show as a shift.
                self._feet = -estimate.ct_from_reference[2, :3]
            place = targets[0] if len(targets) else estimate.to_reference(self._centre)
            shot["breath_mm"] = round(float(place @ self._feet), 2)
        return shot

    def _covered(self, coverage: Coverage, pose: Array, fan_px: Array) -> dict[str, Any]:
        """On the best match so far or, before there is one, as the probe saw it at first."""
        fan = apply(pose, fan_px)
        if self._scene_from_reference is None:
            across, down = (axis / np.linalg.norm(axis) for axis in pose[:3, :2].T)
            turn = _ASKEW @ np.array([across, np.cross(across, down), -down])
            self._scene_from_reference = affine(turn, self._centre - turn @ fan.mean(axis=0))
        placed = coverage.ct_from_reference
        onto = self._scene_from_reference if placed is None else placed
        seen = {"liver": coverage.liver_mm, "vessels": coverage.vessels_mm}
        return {
            "fan": flat(apply(onto, fan)),
            "seen": {name: flat(apply(onto, points)) for name, points in seen.items()},
            "unplaced": placed is None,
        }


class _Fan:
    """The outline of all that has had echoes, which a passing shadow does not dent."""

    def __init__(self) -> None:
        self._brightest: Array = np.zeros(0)
        self._corners, self._count = np.zeros((0, 2)), 0

    def outline(self, picture: Array, shape: tuple[int, ...]) -> Array:
        """In the pixels of an image of ``shape``, of which ``picture`` is a smaller copy."""
        if self._brightest.shape != picture.shape:
            self._brightest, self._count = picture, 0
        if self._count % _FAN_EVERY == 0:
            self._brightest = cv2.max(self._brightest, picture)
            self._corners = find_fan(self._brightest)
        self._count += 1
        return (self._corners + 0.5) * np.divide(shape, picture.shape)[::-1] - 0.5
