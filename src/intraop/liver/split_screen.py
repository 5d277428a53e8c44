"""A scanner's dual view shows two fans side by side, and the calibration is for one of them."""

import cv2
import numpy as np

from intraop.geometry import Array, Frame
from intraop.geometry.transforms import apply
from intraop.liver.fan import echo_patches

AMBIGUOUS = (
    "The screen shows two fans, and the sweep does not tell which of them is calibrated. "
    "Switch the scanner to a single view, or rock the probe a little as you fan it."
)

_WIDEST_PROBE_MM = 85
_LOOK_EVERY = 10


class SplitScreen:
    """Notices a dual view, and gives each of its fans as an image of its own."""

    def __init__(self) -> None:
        self._faces: Array | None = None
        self._border = self._count = 0

    def look(self, image: Array, pose: Array) -> Array | None:
        """The pixels ``(x, y)`` where the left and the right fan begin; ``None`` for one fan.

        A screen seldom changes, so only some frames are examined.
        """
        if self._count % _LOOK_EVERY == 0:
            found = _two_fans(image, float(np.linalg.norm(pose[:3, 0])))
            self._faces, self._border = found or (None, 0)
        self._count += 1
        return self._faces

    def only(self, side: int, image: Array) -> Array:
        """The image with the other side blanked, so that its pixels keep their places."""
        shown = image.copy()
        shown[:, slice(self._border, None) if side == 0 else slice(self._border)] = image.min()
        return shown


class TrackedSide:
    """For tracking. Only the calibrated fan matches the CT, so each is tried until one does."""

    def __init__(self, liver_mm: Array) -> None:
        self._screen, self._liver_mm = SplitScreen(), liver_mm
        self._side: int | None = None
        self._failures = 0

    def image(self, frame: Frame, pose: Array, last_was_ok: bool) -> Array:
        if (faces := self._screen.look(frame.image, pose)) is None:
            return frame.image
        self._failures = 0 if last_was_ok else self._failures + 1
        if self._side is None:
            away = np.linalg.norm(apply(pose, faces) - self._liver_mm, axis=1)
            self._side = int(away.argmin())
        elif self._failures > _LOOK_EVERY:
            self._side, self._failures = 1 - self._side, 0
        return self._screen.only(self._side, frame.image)


class SweptSides:
    """For a sweep, which would match the CT with either fan.

    The probe's face stays near one spot of the skin, while the other fan, far to its side, swings
    with every twist of the hand.
    """

    def __init__(self) -> None:
        self._screen = SplitScreen()
        self._faces_mm: list[Array] = []

    def images(self, image: Array, pose: Array) -> list[Array]:
        """The left and the right view, or the only one."""
        if (faces := self._screen.look(image, pose)) is None:
            return [image]
        self._faces_mm.append(apply(pose, faces))
        return [self._screen.only(side, image) for side in (0, 1)]

    def so_far(self) -> "SweptSides":
        """A copy that later frames leave alone."""
        sides = SweptSides()
        sides._faces_mm = list(self._faces_mm)
        return sides

    def calibrated(self) -> int | None:
        """The index of the probe's own view; ``None`` if the sweep does not tell."""
        if not self._faces_mm:
            return 0
        left, right = np.linalg.norm(np.std(self._faces_mm, axis=0), axis=1)
        return None if max(left, right) < 1.3 * min(left, right) + 0.5 else -int(right < left)


def _two_fans(image: Array, pixel_mm: float) -> tuple[Array, int] | None:
    """Two patches at the top of the echoes that no one probe could span, and a column between."""
    patches, step = echo_patches(image)
    rows = np.flatnonzero(patches.any(axis=1))
    if len(rows) < 10:
        return None
    top = patches[rows[0] : rows[0] + len(rows) // 8].max(axis=0, keepdims=True)
    _, _, boxes, centres = cv2.connectedComponentsWithStats(top)
    if len(boxes) < 3:
        return None
    left, right = np.sort(centres[1:, 0][np.argsort(boxes[1:, cv2.CC_STAT_AREA])[-2:]])
    between = np.arange(round(left + (right - left) / 3), round(right - (right - left) / 3) + 1)
    depths = patches[:, between].sum(axis=0)
    border = int(np.median(between[depths == depths.min()]))
    sides = np.count_nonzero(patches[:, :border]), np.count_nonzero(patches[:, border:])
    if (right - left) * step * pixel_mm < _WIDEST_PROBE_MM or min(sides) < 0.3 * max(sides):
        return None
    return np.array([[left, rows[0]], [right, rows[0]]]) * step, border * step
