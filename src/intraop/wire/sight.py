"""Runs a model's networks on a frame."""

import json
import os
from typing import Any

import cv2
import numpy as np
from numba import njit

from intraop.geometry import Array, Curve, Device
from intraop.models import Network, logistic
from intraop.models.network import FORMAT
from intraop.wire import maps
from intraop.wire.maps import CELL, MAPS, Evidence
from intraop.wire.preprocess import Box, View, evenly, inputs, local_contrast

FOLLOWER = "follower"
"""The name under which a model file holds its second network."""

_MARGIN = 48  # pixels around the last curve


class Sight:
    """The *finder*, which searches a whole frame, and the *follower*, which is several times as
    fast and needs to be told where the wire was. A model of format 1 has one network for both.

    Attributes
    ----------
    network
        The model, as which the finder is stored.
    """

    def __init__(self, model: str | os.PathLike[str] | None = None, device: Device = "cpu") -> None:
        self.network = network = Network("wire", model, device)
        self._finder: _Folded | _Format1
        if network.metadata["format"] == FORMAT:
            self._finder = self._follower = _Format1(network)
        else:
            self._finder, self._follower = _Folded(network), _Folded(network.inner(FOLLOWER))

    def glance(self, view: View, wire: Curve | None = None) -> Evidence:
        """The follower's maps: of the part within reach of the last ``wire``, or of all."""
        window = _around(wire, view, self._follower.block) if wire else Box.around(view.image)
        return _evidence(self._follower, view, window, wire)

    def check(self, view: View, wire: Curve) -> Evidence:
        """The finder's maps of the part within reach of the last ``wire``."""
        return _evidence(self._finder, view, _around(wire, view, self._finder.block), wire)

    def study(self, view: View, twice: bool = False) -> Evidence:
        """The finder's maps of the whole frame.

        With ``twice``, any wire is also looked at upside down. The mean has fewer stray peaks, and
        is faint where the network is not of one mind.
        """
        return _evidence(self._finder, view, Box.around(view.image), None, twice)


class _Folded:
    """A network that takes `inputs.folded` bytes, and gives bytes for 2×2 cells of every map."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self.block = inputs.FOLD * 2 ** (len(json.loads(network.metadata["shape"])["widths"]) - 1)
        self._input, (scale, zero) = json.loads(network.metadata["bytes"])
        values = ((np.arange(256) - zero) * scale).astype(np.float32)
        self._tables = np.tile(values, (MAPS, 1))
        logistic(self._tables)[maps.ORIENTATION] = values

    def __call__(self, layers: Array, image: Array, greys: tuple, hint: Array) -> Array:
        blocks = inputs.folded(layers, image, greys, hint, self.block, tuple(self._input))
        rows, columns = (side // CELL for side in image.shape)
        return _unfolded(self._network(blocks[None])[0], self._tables, rows, columns)


class _Format1:
    """A network that sees only contrast and change, and gives only the first four maps."""

    block = 32

    def __init__(self, network: Network) -> None:
        self._network = network

    def __call__(self, layers: Array, image: Array, greys: tuple, hint: Array) -> Array:
        padded = np.pad(layers, [(0, 0), *((0, -side % self.block) for side in image.shape)])
        found = np.zeros((MAPS, *(side // CELL for side in image.shape)), np.float32)
        given = logistic(self._network(inputs.compressed(padded)[None])[0])
        found[: len(given)] = given[:, : found.shape[1], : found.shape[2]]
        found[maps.HINTED] = found[maps.GUIDEWIRE]
        # A line's orientation is that of its own map's ridge.
        lines = cv2.GaussianBlur(np.maximum(found[maps.GUIDEWIRE], found[maps.METAL]), (5, 5), 1)
        xx, yy, xy = (cv2.Sobel(lines, -1, *order) for order in ((2, 0), (0, 2), (1, 1)))
        cos, sin = xx - yy, 2 * xy
        found[maps.ORIENTATION] = cos, sin
        found[maps.ORIENTATION] *= maps.ORIENTATION_GAIN / (cv2.magnitude(cos, sin) + 0.1)
        return found


def _around(wire: Curve, view: View, block: int) -> Box:
    """A window that holds the wire and a margin, in whole blocks as far as the frame allows."""
    low, high, sides = wire.points.min(axis=0), wire.points.max(axis=0), []
    for first, last, size in zip(low.tolist(), high.tolist(), view.image.shape[::-1], strict=True):
        first, last = min(max(first - _MARGIN, 0), size), min(max(last + _MARGIN, 0), size)
        extent = max(-int(-(last - first) // block), 2) * block
        start = max(min((first + last - extent) / 2, size - extent + 1), 0) // CELL * CELL
        sides.append((int(start), min(int(start) + extent, size)))
    (left, right), (top, bottom) = sides
    return Box(left, top, right, bottom)


def _evidence(
    network: _Folded | _Format1,
    view: View,
    window: Box,
    hint: Curve | None,
    twice: bool = False,
) -> Evidence:
    image = np.ascontiguousarray(window.of(view.image))
    layers = local_contrast(image, None if view.background is None else window.of(view.background))
    marks = np.zeros(image.shape, np.float32)
    if hint is not None:
        inputs.draw_wire(marks, evenly(hint.points, maps.STEP, 8) - window[:2])
    greys = inputs.grey_scale(view.image)
    found = network(layers, image, greys, marks)
    if twice and maps.length_of(found[maps.GUIDEWIRE]):
        rows, columns = np.multiply(found.shape[1:], CELL)
        turned = np.s_[..., rows - 1 :: -1, columns - 1 :: -1]
        parts = [np.ascontiguousarray(part[turned]) for part in (layers, image, marks)]
        again = network(parts[0], parts[1], greys, parts[2])[:, ::-1, ::-1]
        found = (found + again) / 2
    _bound(found, view, window)
    own = found[maps.GUIDEWIRE if hint is None else maps.HINTED]
    black = float(view.image[::8, ::8].min())
    return Evidence(found, own, image, layers[0], black, window, view.image.shape[::-1])


@njit(cache=True, nogil=True)
def _unfolded(blocks: Array, tables: Array, rows: int, columns: int) -> Array:
    """Maps from bytes ``[row, column, (map, down, across)]``, through a table for each map."""
    found = np.empty((MAPS, rows, columns), np.float32)
    for y in range(rows):
        for index in range(MAPS):
            source, table, out = blocks[y // 2], tables[index], found[index, y]
            first = np.uint64(4 * index + 2 * (y % 2))
            for x in range(np.uint64(columns // 2)):
                out[2 * x] = table[source[x, first]]
                out[2 * x + 1] = table[source[x, first + np.uint64(1)]]
            if columns % 2:
                out[-1] = table[source[columns // 2, first]]
    return found


def _bound(found: Array, view: View, window: Box) -> None:
    """Clear the maps outside the field, and let a wire leave by its edge or the frame's."""
    sides: list[Any] = [np.s_[:, :2], np.s_[:2], np.s_[:, -2:], np.s_[-2:]]
    frame = Box.around(view.image)
    rims = [rim for rim, ours, edge in zip(sides, window, frame, strict=True) if ours == edge]
    if view.field is not None:
        field = window.of(view.field)[::CELL, ::CELL][: found.shape[1], : found.shape[2]]
        inside = (field > 0).astype(np.uint8)
        found[: maps.ORIENTATION.start] *= inside
        rims.append(inside > cv2.erode(inside, np.ones((5, 5), np.uint8)))
    for rim in rims:
        found[maps.EXIT][rim] = np.maximum(found[maps.EXIT][rim], found[maps.GUIDEWIRE][rim])
