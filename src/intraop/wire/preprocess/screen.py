"""Chooses where on a screen the X-ray is, which way its greys run, and at what size to work."""

from dataclasses import replace

import cv2
import numpy as np

from intraop.geometry import Array, Frame
from intraop.wire.preprocess.panel import JITTER, Box, find_panels, live_panel
from intraop.wire.preprocess.view import Framing, finite

# A large frame is also tried at this multiple of the working size, for a fine wire in a wide
# field. No frame is tried smaller, since a catheter or a vessel would then look like a wire.
_FINER = 1.5
_EVERY = 10  # frames of doubt between two looks at the screen's layout
_RETRY = 10, 30, 70, 150  # frames of doubt at which every framing is tried, over and over
_NEW_GREY, _NEW_AREA = 0.25, 0.03  # A new picture changes this share of the screen by so much.
_MAYBE_LIGHT, _CLEARLY = 0.05, 0.15  # of `dark_lines`
_RIM_CHANGE = 0.04  # of the panel's range of greys


class Screen:
    """Proposes the framings of each frame in turn, and keeps to one once it has shown a wire.

    Attributes
    ----------
    settled
        The wire has been ``ok`` in the kept framing, and the screen's layout is as it was then.
    """

    def __init__(self, crop: Box | None = None) -> None:
        self.settled = False
        self._crop = crop
        self._kept: Framing | None = None
        self._doubts = 0  # frames since the wire was ok, or the layout new
        self._dark_lines = 0.0
        self._thumbnail: Array | float = 0.0
        self._rim: Array | None = None
        self._rim_tolerance = 0.0
        self._undecided: Array | None = None  # the last frame, while any panel may be the live one

    def framings(self, frame: Frame, near: Array | None) -> list[Framing]:
        """Those worth trying, the likeliest first. The wire is known to pass ``near`` points."""
        image, kept = np.asarray(frame.image), self._kept
        due = self._doubts % _EVERY == _EVERY - 1
        if kept and not (due or self._may_have_moved(image, kept.box) or self._is_new(image)):
            return [kept]
        image = finite(image)
        self._thumbnail = _thumbnail(image)
        box = self._crop or self._panel(image, None if self.settled else near)
        usual = Framing.usual(frame, box)
        self._rim = _rim(image, box)
        self._rim_tolerance = _RIM_CHANGE * float(np.ptp(box.of(image)[::4, ::4]))
        same = kept is not None and kept.box == box
        middle = _middle(box.of(image))
        before, now = self._dark_lines, dark_lines(middle)
        if self.settled:
            again = before * now < 0 and min(abs(before), abs(now)) > _CLEARLY
        else:  # The picture may be a new one, as when the X-rays come on.
            retry = self._doubts % _RETRY[-1] + 1 in _RETRY
            kinds = np.digitize([before, now], [-_CLEARLY, _MAYBE_LIGHT])
            again = retry or not before or kinds[0] != kinds[1]
        if kept and same and not again:
            return [kept]
        self.settled, self._dark_lines, self._doubts = False, now, self._doubts * same
        if not now:
            return [kept if kept and same else usual]
        tries = [usual]
        # Over an X-ray that may be either way, a white trace or pointer is no sign of a negative.
        doubtful = now < _MAYBE_LIGHT and not _has_white_marks(middle)
        if now < -_CLEARLY or doubtful or near is not None:
            tries.insert(0 if now < -_CLEARLY else 1, replace(usual, inverted=True))
        if (box.size > usual.size).all():
            tries.append(replace(tries[0], size=Framing.usual(frame, box, _FINER).size))
        return tries

    def keep(self, framing: Framing, ok: bool) -> None:
        """Note the framing that served best in this frame, and whether the wire was ``ok``."""
        self._kept, self.settled = framing, self.settled or ok
        self._doubts = 0 if ok else self._doubts + 1

    def _is_new(self, image: Array) -> bool:
        """Whether a screen that has shown no wire yet now shows something else."""
        if self.settled:
            return False
        now = _thumbnail(image)
        return bool((abs(now - self._thumbnail) > _NEW_GREY * np.ptp(now)).mean() > _NEW_AREA)

    def _may_have_moved(self, image: Array, box: Box) -> bool:
        """A collimator that opens, or a panel that grows, shows first just outside the box."""
        if self._crop or self._rim is None:
            return False
        moved = (abs(_rim(image, box) - self._rim) > self._rim_tolerance).any()
        return bool(moved) or self._undecided is not None

    def _panel(self, image: Array, near: Array | None) -> Box:
        panels, kept = find_panels(image), self._kept.box if self._kept else None
        earlier, self._undecided = self._undecided, None
        if not panels:
            return kept or Box.around(image)
        if _is_bare(image, panels):
            panels = [Box.around(image)]
        elif near is not None:
            panels = [box for box in panels if box.holds(near, JITTER).all()] or [Box.around(image)]
        elif len(panels) > 1 and (kept is None or earlier is not None):
            live = None if earlier is None else live_panel(panels, [earlier, image])
            panels, self._undecided = ([live], None) if live else (panels, image.copy())
        if kept is None:
            return panels[0]
        box = max(panels, key=lambda box: _shared(box, kept))
        # A collimator that closes does no harm, and a panel of its own is worth a new start.
        similar = self.settled or box.size.prod() > kept.size.prod() / 2
        return kept if similar and kept.covers(box) else box


def dark_lines(image: Array) -> float:
    """The log of how much stronger the thin dark lines are than the light ones; 0 if blank.

    Devices, vessels and the edges of bones all absorb, so it is above zero in an X-ray as
    fluoroscopy shows it, and changes sign in its negative.
    """
    zoom = min(192 / max(image.shape), 1)
    small = cv2.resize(image.astype(np.float32), None, None, zoom, zoom, cv2.INTER_AREA)
    smooth, width = cv2.GaussianBlur(small, (0, 0), 0.7), np.ones((5, 5), np.uint8)
    dark, light = (
        np.percentile(cv2.morphologyEx(smooth, hat, width), 97)
        for hat in (cv2.MORPH_BLACKHAT, cv2.MORPH_TOPHAT)
    )
    floor = 1e-4 * float(np.ptp(small))
    return float(np.log((dark + floor) / (light + floor)) or 1e-9) if floor else 0.0


def _thumbnail(image: Array) -> Array:
    some = finite(image[:: -(-len(image) // 64), :: -(-image.shape[1] // 64)]).astype(np.float32)
    return cv2.blur(some, (4, 4))


def _middle(image: Array) -> Array:
    """Without the margins, where borders and the field's rim draw lines of their own."""
    rows, columns = np.array(image.shape) // 8
    return image[rows:-rows, columns:-columns]


def _has_white_marks(image: Array) -> bool:
    """Whether thin strokes of full white are drawn over the image."""
    image, span = image.astype(np.float32), float(np.ptp(image))
    strokes = cv2.morphologyEx(image, cv2.MORPH_TOPHAT, np.ones((7, 7), np.uint8))
    return bool(np.sum((strokes > 0.25 * span) & (image > image.max() - 0.1 * span)) > 100)


def _is_bare(image: Array, panels: list[Box]) -> bool:
    """Whether the frame is a detector's own, with nothing around the field but the collimator."""
    square = max(image.shape) <= 1.2 * min(image.shape)
    return square and len(panels) == 1 and panels[0].size.max() >= 0.7 * min(image.shape)


def _rim(image: Array, box: Box) -> Array:
    """The mean grey of the middle of each line that runs just outside the box."""
    rows, columns = image.shape
    across, down = (
        slice(start + side // 4, start + 3 * side // 4, 4)
        for start, side in zip(box[:2], box.size, strict=True)
    )
    lines = [image[y, across] for y in (box.top - 3, box.bottom + 2) if 0 <= y < rows]
    lines += [image[down, x] for x in (box.left - 3, box.right + 2) if 0 <= x < columns]
    return np.array([line.mean() for line in lines])


def _shared(first: Box, second: Box) -> int:
    sides = np.minimum(first[2:], second[2:]) - np.maximum(first[:2], second[:2])
    return int(np.maximum(sides, 0).prod())
