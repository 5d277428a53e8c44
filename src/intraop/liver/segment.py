"""Vessels, liver and liver boundary in one ultrasound image (Wei et al., section 2.2)."""

import os
from dataclasses import dataclass
from enum import IntEnum

import cv2
import numpy as np

from intraop.geometry import Array, Device
from intraop.liver.fan import Canvas, cut_out, find_fan, normalised
from intraop.models import Network, logistic

CLASSES = ("liver", "vessel", "boundary")
"""The network's outputs. Each is its own yes or no: the liver includes its vessels."""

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

    Examples
    --------
    >>> labels = Segmenter().labels(np.zeros((480, 640), np.uint8))
    >>> labels.shape, bool((labels == Label.LIVER).any())
    ((480, 640), False)
    """

    def __init__(self, model: str | os.PathLike[str] | None = None, device: Device = "cpu") -> None:
        self.network = Network("liver", model, device)

    def segment(self, image: Array) -> Segmentation:
        """Probabilities for a grey image ``[row, column]`` with the probe at the top."""
        canvas = cut_out(image, find_fan(image))
        brightness = normalised(canvas.grey, canvas.inside)
        shares = logistic(self.network(network_input(brightness)[None])[0])
        shares *= canvas.inside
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


def network_input(brightness: Array) -> Array:
    return ((brightness - 0.3) * 4)[None]
