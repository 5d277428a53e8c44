"""Finds writing in a picture."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from intraop.geometry import Array
from intraop.models.network import Network

CELL = 4
"""The side, in pixels, of the square that each of the network's outputs stands for."""
GLANCE_CELL = 16
"""The same for the small network, which looks first."""

_SURE, _MAYBE = 1.2, -1.5
"""Log-odds. A line of writing has a cell above the first, and goes on while above the second."""

_SURE_OF_TALL = 4.5
"""In the smaller picture, where a mistake covers nine times as much."""

_SUSPECT, _SURE_IN_A_CUTTING = 0.0, (-0.5, 3.0)
"""For the small network, and for the large one on what that points to, at full and smaller size."""

_SURROUNDINGS = np.ones((5, 7), np.uint8)
"""The small network's cells that are cut out around each suspect one."""

_ROOM = (0.6, 0.15)
"""Added along and across each line, in letters."""

_TALLEST, _STEP = 40, 3
"""Letters taller than the first, in pixels, are looked for in a picture that many times smaller."""

_BOX_LIKE, _OUTLINED = 0.65, 0.8
_MULTIPLE = 16
_COMPRESSED = np.arcsinh((np.arange(256, dtype=np.float32) - 128) / 12)


def ink_contrast(picture: Array) -> Array:
    """The network's input for an 8-bit picture: each pixel against its surroundings."""
    ground = cv2.blur(picture, (31, 31))
    return cv2.LUT(cv2.addWeighted(picture, 1, ground, -1, 128), _COMPRESSED)


class TextFinder:
    """The shipped text networks. Each call takes one core, and several threads may call."""

    def __init__(self, path: Path | None = None) -> None:
        self._network = Network("text", path, most_threads=1)
        self._glance = Network("text_glance", most_threads=1)

    def __call__(self, picture: Array) -> Array:
        """Where an 8-bit grey picture has writing, with room for faint letters at its ends.

        Returns
        -------
        Array
            A boolean mask ``[row, column]`` of the picture's size.

        Examples
        --------
        >>> picture = cv2.putText(np.zeros((96, 256), np.uint8), "DOE^JANE", (40, 50), 0, 0.6, 200)
        >>> bool(TextFinder()(picture)[picture > 0].all())
        True
        """
        writing = np.zeros(picture.shape, np.uint8)
        for corner, line in _lines(self.logits(picture), _SURE, CELL):
            _mark(writing, corner, line)
        if _has_room_for_tall(picture):
            for corner, line in _lines(self.logits(_smaller(picture)), _SURE_OF_TALL, _STEP * CELL):
                under = writing[corner[1] :, corner[0] :][: line.shape[0], : line.shape[1]]
                # A block of small writing is seen here too, but has been outlined more closely.
                if under[line[: under.shape[0], : under.shape[1]] > 0].mean() < _OUTLINED:
                    _mark(writing, corner, line)
        return writing.view(bool)

    def may_show_writing(self, picture: Array, covered: Array) -> bool:
        """Whether a search could find more than is painted over in the copy ``covered``.

        It takes a sixth of a search's time. The small network points to whatever is at all like
        writing, and the large one looks only there.
        """
        sizes = [(picture, covered)]
        if _has_room_for_tall(picture):
            sizes.append((_smaller(picture), _smaller(covered)))
        return any(
            (self.logits(whole[cutting])[_left_open(whole[cutting], shown[cutting])] > least).any()
            for (whole, shown), least in zip(sizes, _SURE_IN_A_CUTTING, strict=False)
            for cutting in self._suspects(shown)
        )

    def logits(self, picture: Array) -> Array:
        """For each `CELL`, the log-odds that it is part of a line of writing."""
        return _run(self._network, picture, CELL)

    def _suspects(self, picture: Array) -> list[tuple[slice, slice]]:
        suspect = (_run(self._glance, picture, GLANCE_CELL) > _SUSPECT).view(np.uint8)
        if not suspect.any():
            return []
        boxes = cv2.connectedComponentsWithStats(cv2.dilate(suspect, _SURROUNDINGS))[2][1:, :4]
        return [np.s_[y : y + height, x : x + width] for x, y, width, height in GLANCE_CELL * boxes]


def _run(network: Network, picture: Array, cell: int) -> Array:
    rows, columns = picture.shape
    contrast = ink_contrast(picture)
    if rows % _MULTIPLE or columns % _MULTIPLE:
        spare = (0, -rows % _MULTIPLE, 0, -columns % _MULTIPLE)
        contrast = cv2.copyMakeBorder(contrast, *spare, cv2.BORDER_CONSTANT)
    return network(contrast[None, None])[0, 0, : -(-rows // cell), : -(-columns // cell)]


def _has_room_for_tall(picture: Array) -> bool:
    return min(picture.shape) > _TALLEST * _STEP


def _smaller(picture: Array) -> Array:
    return cv2.resize(picture, None, None, 1 / _STEP, 1 / _STEP, cv2.INTER_AREA)


def _left_open(picture: Array, covered: Array) -> Array:
    """The cells in which most pixels are as they were."""
    same = cv2.blur(cv2.compare(picture, covered, cv2.CMP_EQ), (CELL, CELL), anchor=(0, 0))
    return same[::CELL, ::CELL] > 127


def _lines(logits: Array, least: float, cell: int) -> Iterator[tuple[Array, Array]]:
    """Each line or block of writing: the corner ``(x, y)`` of its box, and its mask, in pixels."""
    _, numbers, boxes, _ = cv2.connectedComponentsWithStats((logits > _MAYBE).view(np.uint8))
    for number in np.unique(numbers[logits > least]):
        left, top, width, height, _ = boxes[number]
        cells = (numbers[top : top + height, left : left + width] == number).view(np.uint8)
        yield cell * np.array([left, top]), cells.repeat(cell, 0).repeat(cell, 1)


def _mark(writing: Array, corner: Array, line: Array) -> None:
    """Add a line's box or, where several lines have run together, their outline."""
    height, width = line.shape
    room = min(height, width, _TALLEST) * np.array(_ROOM[::-1] if height > 2 * width else _ROOM)
    x, y = np.ceil(room).astype(int)
    grown = np.pad(line | (line.mean() > _BOX_LIKE), ((y, y), (x, x)))
    grown = cv2.dilate(grown, np.ones((2 * y + 1, 2 * x + 1), np.uint8))
    left, top = corner - (x, y)
    grown = grown[max(-top, 0) :, max(-left, 0) :]
    under = writing[max(top, 0) :, max(left, 0) :][: grown.shape[0], : grown.shape[1]]
    under |= grown[: under.shape[0], : under.shape[1]]
