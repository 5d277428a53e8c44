"""Finds writing in a picture."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from intraop.geometry import Array
from intraop.models.network import Network

CELL = 4
"""The side, in pixels, of the square that each of the network's outputs stands for."""

_SURE, _MAYBE = 1.2, -1.5
"""Log-odds. A line of writing has a cell above the first, and goes on while above the second."""

_SURE_OF_TALL = 4.5
"""In the smaller picture, where a mistake covers nine times as much."""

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
    """The shipped text network. One object may serve several threads."""

    def __init__(self, path: Path | None = None) -> None:
        self._network = Network("text", path)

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
        if min(picture.shape) > _TALLEST * _STEP:
            small = cv2.resize(picture, None, None, 1 / _STEP, 1 / _STEP, cv2.INTER_AREA)
            for corner, line in _lines(self.logits(small), _SURE_OF_TALL, _STEP * CELL):
                under = writing[corner[1] :, corner[0] :][: line.shape[0], : line.shape[1]]
                # A block of small writing is seen here too, but has been outlined more closely.
                if under[line[: under.shape[0], : under.shape[1]] > 0].mean() < _OUTLINED:
                    _mark(writing, corner, line)
        return writing.view(bool)

    def logits(self, picture: Array) -> Array:
        """For each `CELL`, the log-odds that it is part of a line of writing."""
        rows, columns = picture.shape
        spare = (0, -rows % _MULTIPLE, 0, -columns % _MULTIPLE)
        contrast = cv2.copyMakeBorder(ink_contrast(picture), *spare, cv2.BORDER_CONSTANT)
        return self._network(contrast[None, None])[0, 0, : -(-rows // CELL), : -(-columns // CELL)]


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
