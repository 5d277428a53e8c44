"""Vessels, liver and liver boundary in one ultrasound image (Wei et al., section 2.2)."""

import json
import os
from dataclasses import dataclass
from enum import IntEnum
from math import isqrt

import cv2
import numpy as np
from numba import njit

from intraop.geometry import Array, Device
from intraop.liver.fan import Canvas, cut_out, find_fan, normalised
from intraop.models import Network, logistic

CLASSES = ("liver", "vessel", "boundary")
"""The network's outputs. Each is its own yes or no: the liver includes its vessels."""

BLOCK_FORMAT = "2"
"""Of a model that takes and gives each square block of pixels as channels, which runs faster."""

MOST_THREADS = 4

_LOGIT_STEPS, _MOST_LOGIT = 64, 8
_LOGISTIC = logistic(
    np.linspace(-_MOST_LOGIT, _MOST_LOGIT, 2 * _MOST_LOGIT * _LOGIT_STEPS + 1, dtype=np.float32)
)
_LEAST_LIVER = 0.02
"""The share of the fan below which an image counts as showing no liver."""


class Label(IntEnum):
    """The values of a label image. A vessel or boundary pixel is not also marked as liver."""

    OTHER = 0
    LIVER = 1
    VESSEL = 2
    BOUNDARY = 3


@dataclass(frozen=True, eq=False)
class Segmentation:
    """Probabilities on the canvas, and the ``brightness`` that they were read from."""

    canvas: Canvas
    brightness: Array
    liver: Array
    vessel: Array
    boundary: Array

    def masks(self, shape: tuple[int, ...]) -> Array:
        """Boolean ``[row, column, class]`` in the pixels of the image, which has this shape."""
        return (
            self.canvas.to_image(cv2.merge([self.liver, self.vessel, self.boundary]), shape) > 0.5
        )


class Segmenter:
    """The shipped network, or the one in the file ``model``.

    Parameters
    ----------
    model
        An ONNX file from ``intraop train liver``.
    device
        ``"cuda"`` runs it on a GPU, if ``onnxruntime-gpu`` is installed.
    most_threads
        It runs on as many threads as OpenCV, up to this number.

    Examples
    --------
    >>> labels = Segmenter().labels(np.zeros((480, 640), np.uint8))
    >>> labels.shape, bool((labels == Label.LIVER).any())
    ((480, 640), False)
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        device: Device = "cpu",
        most_threads: int = MOST_THREADS,
    ) -> None:
        self.network = Network("liver", model, device, most_threads)
        self._block = isqrt(json.loads(self.network.metadata["shape"])["inputs"])

    def segment(self, image: Array) -> Segmentation:
        """Probabilities for a grey image ``[row, column]`` with the probe at the top."""
        return self.segment_canvas(cut_out(image, find_fan(image)))

    def segment_canvas(self, canvas: Canvas) -> Segmentation:
        """The same for a fan that has been cut out."""
        brightness = normalised(canvas.grey, canvas.inside)
        logits = self.network(network_input(brightness, self._block)[None])[0]
        shares = _shares(logits, self._block, canvas.inside, _LOGISTIC)
        if np.count_nonzero(shares[0] > 0.5) < _LEAST_LIVER * np.count_nonzero(canvas.inside):
            shares[:] = 0
        return Segmentation(canvas, brightness, *shares)

    def labels(self, image: Array) -> Array:
        """A `Label` for each pixel, as uint8."""
        masks = self.segment(image).masks(image.shape)
        labels = masks[..., 0].astype(np.uint8)
        labels[masks[..., 2]] = Label.BOUNDARY
        labels[masks[..., 1]] = Label.VESSEL
        return labels


def network_input(brightness: Array, block: int) -> Array:
    """``[pixel of the block, row, column]`` of the square blocks that have this side."""
    rows, columns = (side // block for side in brightness.shape)
    blocks = brightness.reshape(rows, block, columns, block).transpose(1, 3, 0, 2)
    return (blocks.reshape(-1, rows, columns) - 0.3) * 4


@njit(cache=True, nogil=True, fastmath=True)
def _shares(logits: Array, block: int, inside: Array, table: Array) -> Array:
    """Probabilities ``[class, row, column]`` from the blocks' logits; 0 outside the fan."""
    rows, columns = inside.shape
    shares = np.empty((len(logits) // block**2, rows, columns), np.float32)
    for kind in range(len(shares)):
        for row in range(rows):
            line, shown = shares[kind, row], inside[row]
            for across in range(block):
                given = logits[(kind * block + row % block) * block + across, row // block]
                for n in range(len(given)):
                    entry = int((given[n] + _MOST_LOGIT) * _LOGIT_STEPS + 0.5)
                    column = np.uint64(n * block + across)
                    line[column] = table[np.uint64(min(max(entry, 0), len(table) - 1))]
            for x in range(columns):
                line[x] *= shown[x]
    return shares
