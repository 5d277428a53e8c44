"""What the live page shows of a liver, beyond the shot that it shares with the report."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from intraop.geometry import Array, Frame, LiverEstimate, Status
from intraop.geometry.transforms import apply
from intraop.liver import Anatomy
from intraop.liver.fan import find_fan
from intraop.report.liver_view import LiverView
from intraop.report.marks import Shot, flat, mark
from intraop.report.needle_view import needle_line
from intraop.report.scene import scene
from intraop.report.tumours import Tumour

_FAN_EVERY = 15
"""Frames between two looks at the fan's outline."""


class LiverScreen:
    """``targets`` is their number, and ``tumours`` are those of them that have a shape."""

    ultrasound = True
    scripts: tuple[str, ...] = ("guidance", "scene", "trace", "liver_screen")

    def __init__(self, anatomy: Anatomy, targets: int = 0, tumours: Sequence[Tumour] = ()) -> None:
        self._view, self._centre = LiverView(anatomy, tumours), anatomy.centre
        self._setting = {
            "source": f"{self._view.source} in the same plane",
            "scene": scene(anatomy, [each.distance for each in tumours]),
            "targets": targets,
            "margin_mm": tumours[0].margin_mm if tumours else None,
        }
        self._fan = _Fan()
        self._rest_from_reference: Array | None = None

    def setting(self) -> dict[str, Any]:
        return self._setting

    def shot(self, frame: Frame, picture: Array, estimate: LiverEstimate) -> Shot:
        """Nothing of the targets or the needle is shown unless the estimate is ``ok``."""
        if estimate.status is not Status.OK:
            estimate = replace(estimate, targets=(), needle=None)
        shot = self._view.shot(frame, picture, estimate)
        pose, ct_from_reference = frame.reference_from_image, estimate.ct_from_reference
        if pose is None or ct_from_reference is None:
            return shot
        fan = self._fan.outline(picture, frame.image.shape)
        shot["marks"][1].insert(0, mark("fan", fan, "loop"))
        targets = np.reshape([each.reference_mm for each in estimate.targets], (-1, 3))
        shot["scene"] = {
            "fan": flat(apply(ct_from_reference @ pose, fan)),
            "targets": flat(apply(ct_from_reference, targets)),
        }
        if estimate.needle:
            shot["scene"]["needle"] = flat(apply(ct_from_reference, needle_line(estimate.needle)))
        if estimate.status is Status.OK:
            shot["breath_mm"] = self._shift_toward_feet(ct_from_reference)
        return shot

    def _shift_toward_feet(self, ct_from_reference: Array) -> float:
        """Of the liver's centre, since the first frame that was ``ok``."""
        if self._rest_from_reference is None:
            self._rest_from_reference = ct_from_reference
        moved = apply(self._rest_from_reference @ np.linalg.inv(ct_from_reference), self._centre)
        return round(float(self._centre[2] - moved[2]), 2)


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
