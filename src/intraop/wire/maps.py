"""What the network sees of a wire in one frame."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numba import njit
from numba.extending import register_jitable

from intraop.geometry import Array, Curve
from intraop.models import Network, logistic
from intraop.wire.preprocess import View, compressed, local_contrast, sample

CELL = 2
"""Pixels in one side of a cell of the maps."""
STEP = 3.0
"""Pixels between the points of a traced path."""

MAPS = 9
GUIDEWIRE, METAL, CATHETER_TIP, WIRE_TIP, EXIT, PROXIMAL, DISTAL = range(7)
ORIENTATION = np.s_[7:9]
"""The network's outputs."""
ORIENTATION_GAIN = 5.0
"""The length of a sure orientation, at which the steps of an 8-bit output hardly matter."""
NEAR_END = 70.0

_BLOCK = 32  # The network needs sides that are multiples of this.
_MARGIN = 56
_BAND = 5.0  # The width in pixels of the line that the network draws.
_HIDDEN, _ANY_LINE = 0.045, 0.35
_FLOOR, _EVEN = 0.04, 0.13
_CLUTTER_RATE = 0.3


@register_jitable
def to_cells(points: Any) -> Any:
    return (points - 0.5) / CELL


def to_pixels(cells: Array) -> Array:
    return cells * CELL + 0.5


def drawn(points: Array, shape: tuple[int, ...], thickness: int) -> Array:
    """A map of cells that is one along the line through these pixels, and otherwise zero."""
    cells = np.rint(to_cells(points)).astype(np.int32)
    return cv2.polylines(np.zeros(shape, np.uint8), [cells], False, [1], thickness)


def length_of(line: Array, mask: Array | None = None) -> float:
    """Pixels of line in a map, or in a part of it, each weighted by how clear it is."""
    cells = line.size if mask is None else cv2.countNonZero(mask)
    return cv2.mean(line, mask)[0] * cells * CELL**2 / _BAND


@dataclass(frozen=True, eq=False)
class Evidence:
    """Maps from 0 to 1, in cells, which are zero where the network did not look.

    Attributes
    ----------
    guidewire, metal
        The centre line of a guidewire, and of any thin metal: leads and sternal wires too.
    exits
        Where a wire passes the edge of the field.
    proximal, distal
        On a guidewire, how near along it the catheter's tip is, and its own: 1 at that end, and
        falling by e every `NEAR_END` pixels. They show which way a wire runs.
    orientation
        On a line, ``[2, row, column]``: the cosine and sine of twice its angle, times
        `ORIENTATION_GAIN`. They shrink where lines cross.
    image, contrast
        The frame and its `local_contrast`, in pixels.
    clutter
        Where earlier frames showed lines that were not the wire.
    """

    guidewire: Array
    metal: Array
    catheter_tip: Array
    wire_tip: Array
    exits: Array
    proximal: Array
    distal: Array
    orientation: Array
    image: Array
    contrast: Array
    clutter: Array | None = None

    @cached_property
    def black(self) -> float:
        """The grey level of no X-rays at all, as far as the image shows it."""
        return float(self.image[::4, ::4].min())

    @cached_property
    def clear(self) -> Array:
        """`guidewire` without its faint haze."""
        return cv2.threshold(self.guidewire, 0.15, 0, cv2.THRESH_TOZERO)[1]

    @cached_property
    def own(self) -> Array:
        """`guidewire`, less the clutter."""
        if self.clutter is None:
            return self.guidewire
        return self.guidewire * (1 - self.clutter) ** 2

    @cached_property
    def line(self) -> Array:
        """`own`, but near other metal, which may hide the wire, it is not ruled out."""
        others = cv2.dilate(self.metal - self.own, np.ones((7, 7), np.uint8))
        return np.maximum(self.own, _HIDDEN * others)

    @cached_property
    def reward(self) -> Array:
        return line_reward(self.line)

    @cached_property
    def passage(self) -> Array:
        """A `reward` that is nearly the same on any line, so that at a junction it is the smoother
        way that wins, and not the darker or the longer. It costs to pass through a tip."""
        line = np.maximum(self.own, np.float32(_ANY_LINE) * self.metal)
        reward = np.minimum(0.33 * np.log((line + 0.025) / 0.15), 0.25)
        return reward - 1.2 * np.maximum(self.catheter_tip, self.wire_tip)

    @cached_property
    def starts(self) -> Array:
        """Where a curve may begin."""
        return np.maximum(self.catheter_tip, self.exits)

    @cached_property
    def stops(self) -> Array:
        """Where a curve may end."""
        return np.maximum(self.wire_tip, self.exits)

    def clutter_beside(self, curve: Curve) -> Array:
        """`clutter` for the next frame, now that the wire is known to lie on ``curve``."""
        others = cv2.dilate(self.metal, np.ones((3, 3), np.uint8))
        beside = 1 - drawn(curve.points, others.shape, 7)
        if self.clutter is None:
            return others * beside
        return self.clutter + (others - self.clutter) * beside * np.float32(_CLUTTER_RATE)

    def with_metal(self, share: float = 1.0) -> "Evidence":
        """The same, but with this share of any thin metal counted as guidewire."""
        return replace(self, guidewire=np.maximum(self.guidewire, share * self.metal))

    def takes_for_a_lead(self, curve: Curve) -> bool:
        """Whether the network sees metal all along ``curve``, but hardly a guidewire."""
        cells = to_cells(curve.resampled(2).points)
        near = np.ones((5, 5), np.uint8)
        wire, metal = (
            sample(cv2.dilate(each, near), cells) for each in (self.guidewire, self.metal)
        )
        return bool(np.quantile(metal, 0.15) > 0.3 and wire.mean() < 0.6 * metal.mean())


def line_reward(line: Array) -> Array:
    """What a curve gains for each pixel of its length: from -0.6 with no wire, to 1."""
    return 0.5 * np.log((line + _FLOOR) / _EVEN)


@register_jitable
def end_bonus(tips: Any) -> Any:
    """What a curve gains by ending on each of these values of a map of tips."""
    return 8 * np.log1p(tips * 100)


@njit(cache=True, fastmath=True, inline="always")
def astray(orientation: Array, x: float, y: float, dx: float, dy: float) -> float:
    """The squared sine of the angle from the line at a place in cells to a unit step ``(dx, dy)``,
    scaled by how sure the line's orientation is."""
    row = np.uint64(min(max(int(y + 0.5), 0), orientation.shape[1] - 1))
    column = np.uint64(min(max(int(x + 0.5), 0), orientation.shape[2] - 1))
    cos, sin = orientation[0, row, column], orientation[1, row, column]
    along = cos * (dx * dx - dy * dy) + sin * 2 * dx * dy
    return (np.sqrt(cos * cos + sin * sin) - along) / (2 * ORIENTATION_GAIN)


@register_jitable
def directed(reward: float, off_course: float) -> float:
    """The reward for a step that is so far `astray`. A line is no evidence for a step across it."""
    return reward - max(reward + 0.35, 0.0) * min(3 * off_course, 1.0)


def look(
    network: Network, view: View, around: Curve | None = None, twice: bool = False
) -> Evidence:
    """Run the network on the whole frame, or only on the part within reach of a curve.

    With ``twice``, it also sees the frame upside down, and the mean has fewer stray peaks.
    """
    size = np.array(view.image.shape[::-1])
    padded = -(-size // _BLOCK) * _BLOCK
    start, extent = np.zeros(2, int), padded
    if around is not None:
        low, high = np.clip([around.points.min(axis=0), around.points.max(axis=0)], 0, size)
        wanted = np.ceil((high - low + 2 * _MARGIN) / _BLOCK) * _BLOCK
        extent = np.minimum(wanted, padded).astype(int)
        start = (np.clip((low + high - extent) / 2, 0, padded - extent) // CELL * CELL).astype(int)
    (left, top), (right, bottom) = start, np.minimum(start + extent, size)
    window = np.s_[top:bottom, left:right]
    past = None if view.background is None else view.background[window]
    layers = local_contrast(view.image[window], past)
    contrast = np.zeros(padded[::-1], np.float32)
    contrast[window] = layers[0]
    spare = start + extent - (right, bottom)
    if spare.any():
        layers = np.pad(layers, [(0, 0), (0, spare[1]), (0, spare[0])])
    inputs, turned = compressed(layers)[None], np.s_[..., ::-1, ::-1]
    outputs = network(inputs)[0]
    if twice:
        outputs = (outputs + network(np.ascontiguousarray(inputs[turned]))[0][turned]) / 2
    logistic(outputs[: ORIENTATION.start])

    maps = np.zeros((MAPS, *size[::-1] // CELL), np.float32)
    seen = maps[:, top // CELL : bottom // CELL, left // CELL : right // CELL]
    seen[: len(outputs)] = outputs[:, : seen.shape[1], : seen.shape[2]]
    if len(outputs) < MAPS:
        _derive_missing(seen)
    _bound(maps, view.field)
    return Evidence(*maps[: ORIENTATION.start], maps[ORIENTATION], view.image, contrast)  # type: ignore[call-arg]


def _bound(maps: Array, field: Array | None) -> None:
    """Clear the maps outside the field, and let a wire leave by its edge or the image's."""
    rims: list[Any] = [np.s_[:2], np.s_[-2:], np.s_[:, :2], np.s_[:, -2:]]
    if field is not None:
        inside = (field[::CELL, ::CELL][: maps.shape[1], : maps.shape[2]] > 0).astype(np.uint8)
        maps[: EXIT + 1] *= inside
        rims.append(inside > cv2.erode(inside, np.ones((5, 5), np.uint8)))
    for rim in rims:
        maps[EXIT][rim] = np.maximum(maps[EXIT][rim], maps[GUIDEWIRE][rim])


def _derive_missing(maps: Array) -> None:
    """For a model of format 1, which has only the first four maps.

    A line's orientation is that of its own map's ridge.
    Nearness to an end stays zero, so only the tips show which way the wire runs.
    """
    lines = cv2.GaussianBlur(np.maximum(maps[GUIDEWIRE], maps[METAL]), (5, 5), 1)
    xx, yy, xy = (cv2.Sobel(lines, -1, *order) for order in ((2, 0), (0, 2), (1, 1)))
    cos, sin = xx - yy, 2 * xy
    maps[ORIENTATION] = np.array([cos, sin]) * ORIENTATION_GAIN / (cv2.magnitude(cos, sin) + 0.1)
