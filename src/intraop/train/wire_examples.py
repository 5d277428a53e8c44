"""Labelled X-ray frames to train on: simulated over a lab's backgrounds, or its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from intraop.geometry import Array, Curve, Frame
from intraop.models import Network
from intraop.simulate.xray.anatomy import Anatomy
from intraop.simulate.xray.detector import Detector
from intraop.simulate.xray.scene import Conditions, Scene
from intraop.simulate.xray.shapes import SIDE, log_uniform
from intraop.wire.evidence import look
from intraop.wire.find import oriented
from intraop.wire.view import View, sample

LabelledRun = tuple[Sequence[Frame], Mapping[int, Curve | None]]
"""A run, and the wire in some of its frames. ``None`` marks a frame known to have no wire."""

_GENERATED_BACKGROUNDS = 200
_LEVEL = 115.0


@dataclass(frozen=True, eq=False)
class Example:
    """A frame before noise, and what it shows, in working pixels.

    Attributes
    ----------
    wire
        Points from catheter tip to wire tip; ``None`` without a wire.
    lines
        Other thin metal. ``None`` if it was not labelled.
    inside
        Where labels count: 1 in the field and 0 outside it.
    mask
        The round mask that a system applies after the noise.
    level, dip
        Brightness at the wire, and the depth of its body, which set the noise; ``dip`` is
        ``None`` for a frame that has noise of its own.
    """

    image: Array
    wire: Array | None
    has_catheter: bool
    lines: list[Array] | None
    inside: Array
    mask: Array
    level: float
    dip: float | None

    def shows_both_ends(self) -> bool:
        return self.wire is not None and bool((sample(self.inside, self.wire[[0, -1]]) > 0.5).all())

    def exposed(self, rng: Generator, window: tuple[slice, slice], faintest: float = 1.0) -> Array:
        """A window of the frame as a random X-ray system would show it.

        The wire's dip is at least ``faintest`` times the noise: a label on a wire that can't be
        seen would teach a detector to see wires everywhere.
        """
        detector = Detector.random(rng, varied=True)
        if self.dip is None:
            noise = self.level * log_uniform(rng, 0.002, 0.04)
        else:
            dip = self.dip / (1 + detector.blur**2 / 2)
            faintest *= 1 + max(detector.grain - 0.5, 0)
            noise = self.level * min(dip / log_uniform(rng, faintest, 16), 0.2)
        image = detector.expose(rng, self.image[window], self.level, noise)
        grey = np.clip(image * self.mask[window] * rng.uniform(0.5, 1.2), 0, 255).astype(np.uint8)
        treatment = rng.random()
        if treatment < 0.12:
            quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(75, 96))]
            return np.asarray(cv2.imdecode(cv2.imencode(".jpg", grey, quality)[1], 0))
        if treatment < 0.18:
            return cv2.bilateralFilter(grey, 5, 2 * noise, 2)
        return grey


def simulated(
    rng: Generator, backgrounds: Sequence[Sequence[Frame]], varied: float = 0.65
) -> Example:
    """A simulated wire. The share ``varied`` of them reach beyond the coronary ranges."""
    conditions = Conditions(
        contrast=rng.random() < 0.22,
        clutter=rng.random() < 0.7,
        wire=rng.random() < 0.93,
        varied=rng.random() < varied,
    )
    scene, time_s = Scene(rng, conditions), rng.uniform(0.3, 3)
    beam, mask = scene.field.masks()
    whole = np.ones((SIDE, SIDE), np.float32)
    background, wire = _background(rng, backgrounds), scene.wire(time_s).points
    x, y = np.clip(wire, 0, SIDE - 1).astype(int).T
    return Example(
        image=background * scene.transmission(time_s) * beam,
        wire=wire if conditions.wire else None,
        has_catheter=scene.devices.has_catheter,
        lines=[tube.points for tube in scene.metal if np.mean(tube.width) < 7],
        inside=(whole * beam * mask > 0.62).astype(np.float32),
        mask=whole * mask,
        level=float(np.median(background[y, x])) + 1,
        dip=scene.devices.dip * min(scene.devices.width / 2.3, 1),
    )


def labelled(rng: Generator, runs: Sequence[LabelledRun]) -> Example:
    """One of a lab's labelled frames. The shipped network tells which end is the wire's tip."""
    frames, curves = runs[int(rng.integers(len(runs)))]
    index = int(rng.choice(list(curves)))
    view, curve = View(frames[index]), curves[index]
    padding = [(0, max(SIDE - side, side % 2)) for side in view.image.shape]
    image = np.pad(_grey(view.image), padding, mode="edge")
    inside = np.pad(np.ones(view.image.shape, np.float32), padding)
    wire = None
    if curve is not None:
        curve = Curve(view.from_input(curve.points)).spline(1.0)
        wire = oriented(curve, look(_shipped_network(), view, curve)).points
    return Example(image, wire, True, None, inside, np.ones_like(image), _LEVEL, None)


@cache
def _shipped_network() -> Network:
    return Network("wire")


def _grey(image: Array) -> Array:
    image = image.astype(np.float32) - min(float(image.min()), 0)
    return image * (_LEVEL / max(float(image.mean()), 1e-9))


@cache
def _generated(seed: int) -> Array:
    return Anatomy(np.random.default_rng([1, seed])).image(np.zeros(2))


def _background(rng: Generator, runs: Sequence[Sequence[Frame]]) -> Array:
    """Real or generated anatomy: turned, zoomed, with its contrast changed, perhaps with text."""
    if runs and rng.random() < 0.75:
        run = runs[int(rng.integers(len(runs)))]
        image = _grey(View(run[int(rng.integers(len(run)))]).image)
    else:
        image = _generated(int(rng.integers(_GENERATED_BACKGROUNDS)))
    centre = np.array(image.shape[::-1]) / 2
    turn = rng.uniform(0, 360) if rng.random() < 0.6 else 0
    warp = cv2.getRotationMatrix2D(centre.tolist(), turn, log_uniform(rng, 0.75, 1.4))
    warp[:, 2] += SIDE / 2 - centre
    image = cv2.warpAffine(image, warp, (SIDE, SIDE), borderMode=cv2.BORDER_REFLECT)
    image = _LEVEL * (image / _LEVEL) ** log_uniform(rng, 0.7, 1.8)
    for _ in range(rng.integers(1, 5) if rng.random() < 0.08 else 0):
        text = "".join(map(chr, rng.integers(40, 91, rng.integers(2, 12))))
        place, shade = rng.integers(0, SIDE, 2).tolist(), float(rng.choice([20, 240]))
        letters = np.zeros(image.shape, np.uint8)
        cv2.putText(letters, text, place, cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.4, 0.9), [255])
        image[letters > 127] = shade
    return image
