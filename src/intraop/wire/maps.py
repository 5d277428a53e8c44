"""What the network sees of a wire in one frame."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numba.extending import register_jitable

from intraop.geometry import Array, Curve
from intraop.models import Network, logistic
from intraop.wire.preprocess import View, compressed, local_contrast, sample

CELL = 2
"""Pixels in one side of a cell of the maps."""
STEP = 3.0
"""Pixels between the points of a traced path."""

MAPS = 9
GUIDEWIRE, METAL, CATHETER_TIP, WIRE_TIP, EXIT = range(5)
TOWARD_TIP, ORIENTATION = np.s_[5:7], np.s_[7:9]
"""The network's outputs."""
ORIENTATION_GAIN = 5.0
"""The length of a sure orientation, at which the steps of an 8-bit output hardly matter."""

_BLOCK = 32  # The network needs sides that are multiples of this.
_MARGIN = 56
_BAND = 5.0  # The width in pixels of the line that the network draws.
_HIDDEN = 0.045
_FLOOR, _EVEN = 0.04, 0.13
_CLUTTER_RATE = 0.3


def to_cells(points: Array) -> Array:
    return (points - 0.5) / CELL


def to_pixels(cells: Array) -> Array:
    return cells * CELL + 0.5


def drawn(points: Array, shape: tuple[int, ...], thickness: int) -> Array:
    """A map of cells that is one along the line through these pixels, and otherwise zero."""
    cells = np.rint(to_cells(points)).astype(np.int32)
    return cv2.polylines(np.zeros(shape, np.uint8), [cells], False, [1], thickness)


@dataclass(frozen=True, eq=False)
class Evidence:
    """Maps from 0 to 1, in cells, which are zero where the network did not look.

    Attributes
    ----------
    guidewire, metal
        The centre line of a guidewire, and of any thin metal: leads and sternal wires too.
    image, contrast
        The frame and its `local_contrast`, in pixels.
    any_metal
        The wire that the user chose does not look like a guidewire, so all thin metal counts.
    clutter
        Where earlier frames showed lines that were not the wire.
    """

    guidewire: Array
    metal: Array
    catheter_tip: Array
    wire_tip: Array
    image: Array
    contrast: Array
    any_metal: bool = False
    clutter: Array | None = None

    @cached_property
    def visible(self) -> Array:
        """The centre line of everything that looks like the tracked wire."""
        return np.maximum(self.guidewire, self.metal) if self.any_metal else self.guidewire

    @cached_property
    def wire_length(self) -> float:
        """Pixels of line that clearly look like a guidewire, each weighted by how clearly."""
        clear = cv2.threshold(self.guidewire, 0.15, 0, cv2.THRESH_TOZERO)[1]
        return cv2.sumElems(clear)[0] * CELL**2 / _BAND

    @cached_property
    def own(self) -> Array:
        """`visible`, less the clutter."""
        return self.visible if self.clutter is None else self.visible * (1 - self.clutter) ** 2

    @cached_property
    def line(self) -> Array:
        """`own`, but near other metal, which may hide the wire, it is not ruled out."""
        others = cv2.dilate(self.metal - self.own, np.ones((7, 7), np.uint8))
        return np.maximum(self.own, _HIDDEN * others)

    @cached_property
    def reward(self) -> Array:
        return line_reward(self.line)

    def clutter_beside(self, curve: Curve) -> Array:
        """`clutter` for the next frame, now that the wire is known to lie on ``curve``."""
        others = cv2.dilate(self.metal, np.ones((3, 3), np.uint8))
        beside = 1 - drawn(curve.points, others.shape, 7)
        if self.clutter is None:
            return others * beside
        return self.clutter + (others - self.clutter) * beside * np.float32(_CLUTTER_RATE)

    def suited_to(self, curve: Curve) -> "Evidence":
        """This evidence, counting all metal if that is how the network sees ``curve``."""
        cells = to_cells(curve.resampled(2).points)
        near = np.ones((5, 5), np.uint8)
        maps = self.guidewire, self.metal
        wire, metal = (sample(cv2.dilate(values, near), cells) for values in maps)
        throughout = np.quantile(metal, 0.15) > 0.3
        return replace(self, any_metal=bool(throughout and wire.mean() < 0.6 * metal.mean()))


def line_reward(line: Array) -> Array:
    """What a curve gains for each pixel of its length: from -0.6 with no wire, to 1."""
    return 0.5 * np.log((line + _FLOOR) / _EVEN)


@register_jitable
def end_bonus(tips: Any) -> Any:
    """What a curve gains by ending on each of these values of a map of tips."""
    return 8 * np.log1p(tips * 100)


def look(network: Network, view: View, around: Curve | None = None) -> Evidence:
    """Run the network on the whole frame, or only on the part within reach of a curve."""
    size = np.array(view.image.shape[::-1])
    padded = -(-size // _BLOCK) * _BLOCK
    start, extent = np.zeros(2, int), padded
    if around is not None:
        low, high = np.clip([around.points.min(axis=0), around.points.max(axis=0)], 0, size)
        extent = np.minimum(np.ceil((high - low + 2 * _MARGIN) / _BLOCK) * _BLOCK, padded).astype(
            int
        )
        start = (np.clip((low + high - extent) / 2, 0, padded - extent) // CELL * CELL).astype(int)
    (left, top), (right, bottom) = start, np.minimum(start + extent, size)
    window = np.s_[top:bottom, left:right]
    layers = local_contrast(
        view.image[window], None if view.background is None else view.background[window]
    )
    contrast = np.zeros(padded[::-1], np.float32)
    contrast[window] = layers[0]
    spare = start + extent - (right, bottom)
    if spare.any():
        layers = np.pad(layers, [(0, 0), (0, spare[1]), (0, spare[0])])
    logits = network(compressed(layers)[None])[0, :4]

    maps = np.zeros((4, *padded[::-1] // CELL), np.float32)
    left, top, right, bottom = left // CELL, top // CELL, right // CELL, bottom // CELL
    seen = maps[:, top:bottom, left:right]
    seen[:] = logistic(logits)[:, : bottom - top, : right - left]
    if view.field is not None:
        seen *= view.field[::CELL, ::CELL][top:bottom, left:right] > 0
    return Evidence(maps[0], maps[1], maps[2], maps[3], view.image, contrast)
