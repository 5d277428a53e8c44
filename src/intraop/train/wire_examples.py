"""Labelled X-ray frames to train on: simulated over a lab's backgrounds, or its own."""

from collections.abc import Callable, Mapping, Sequence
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
from intraop.wire.maps import look
from intraop.wire.preprocess import View, compressed, local_contrast, sample
from intraop.wire.search.default.find import oriented

LabelledRun = tuple[Sequence[Frame], Mapping[int, Curve | None]]
"""A run, and the wire in some of its frames. ``None`` marks a frame known to have no wire."""

_GENERATED_BACKGROUNDS = 200
_LEVEL = 115.0
_WITH_PAST = 0.6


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
    past
        An average of earlier frames, if there were any.
    """

    image: Array
    wire: Array | None
    has_catheter: bool
    lines: list[Array] | None
    inside: Array
    mask: Array
    level: float
    dip: float | None
    past: Array | None

    def shows_both_ends(self) -> bool:
        return self.wire is not None and bool((sample(self.inside, self.wire[[0, -1]]) > 0.5).all())

    def seen(self, rng: Generator, window: tuple[slice, slice], faintest: float = 1.0) -> Array:
        """The network's input for a window of the frame, as a random X-ray system would show it.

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
        gain, treatment, quality = rng.uniform(0.5, 1.2), rng.random(), int(rng.integers(75, 96))

        def exposed(clean: Array, noise: float, gain: float) -> Array:
            image = detector.expose(rng, clean[window], self.level, noise)
            grey = np.clip(image * self.mask[window] * gain, 0, 255).astype(np.uint8)
            if treatment < 0.12:
                jpeg = cv2.imencode(".jpg", grey, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
                return np.asarray(cv2.imdecode(jpeg, 0))
            return cv2.bilateralFilter(grey, 5, 2 * noise, 2) if treatment < 0.18 else grey

        past = None
        if self.past is not None:
            calmer, drift = (
                max(rng.uniform(-0.4, 1), 0.42),
                1 + 0.1 * rng.normal() * rng.random() ** 2,
            )
            past = exposed(self.past, calmer * noise, drift * gain)
        return compressed(local_contrast(exposed(self.image, noise, gain), past))


def simulated(
    rng: Generator,
    backgrounds: Sequence[Sequence[Frame]],
    varied: float = 0.6,
    with_past: float = _WITH_PAST,
) -> Example:
    """A simulated wire.

    The share ``varied`` of them reach beyond the coronary ranges, and the share ``with_past`` come
    with earlier frames.
    """
    conditions = Conditions(
        fps=log_uniform(rng, 6, 30),
        contrast=rng.random() < 0.25,
        clutter=rng.random() < 0.75,
        advancing=rng.random() < 0.65,
        wire=rng.random() < 0.93,
        varied=rng.random() < varied,
        motion=1 if rng.random() < 0.8 else log_uniform(rng, 0.01, 1.5),
        clutter_motion=rng.choice([0, log_uniform(rng, 0.02, 0.5), 1], p=[0.4, 0.35, 0.25]),
    )
    scene, time_s = Scene(rng, conditions), rng.uniform(0.3, 3)
    beam, mask = scene.field.masks()
    whole = np.ones((SIDE, SIDE), np.float32)
    behind, wire = _background(rng, backgrounds), scene.wire(time_s).points
    background, past = behind(0), None
    if rng.random() < with_past:
        lags = [1] if rng.random() < 0.2 else rng.integers([1, 3], [3, 9]).tolist()
        way = int(rng.choice([-1, 1], p=[0.8, 0.2]))  # A run may be tracked backwards.
        earlier = [
            behind(way * lag) * scene.transmission(time_s + way * lag / conditions.fps)
            for lag in lags
        ]
        past = np.mean(earlier, axis=0) * beam
        if rng.random() < 0.05:  # The table has moved.
            past = np.roll(
                past, np.rint(rng.normal(0, log_uniform(rng, 1, 40), 2)).astype(int), (0, 1)
            )
    x, y = np.clip(wire, 0, SIDE - 1).astype(int).T
    return Example(
        image=background * scene.transmission(time_s) * beam,
        wire=wire if conditions.wire else None,
        has_catheter=scene.devices.has_catheter,
        lines=[tube.points for tube in scene.metal(time_s) if np.mean(tube.width) < 7],
        inside=(whole * beam * mask > 0.62).astype(np.float32),
        mask=whole * mask,
        level=float(np.median(background[y, x])) + 1,
        dip=scene.devices.dip * min(scene.devices.width / 2.3, 1),
        past=past,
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
    past = None
    if index and rng.random() < _WITH_PAST:
        before = View(frames[max(index - int(rng.integers(1, 5)), 0)]).image
        if before.shape == view.image.shape:
            past = np.pad(_grey(before), padding, mode="edge")
    return Example(image, wire, True, None, inside, np.ones_like(image), _LEVEL, None, past)


@cache
def _shipped_network() -> Network:
    return Network("wire")


def _grey(image: Array) -> Array:
    image = image.astype(np.float32) - min(float(image.min()), 0)
    return image * (_LEVEL / max(float(image.mean()), 1e-9))


@cache
def _generated(seed: int) -> Array:
    return Anatomy(np.random.default_rng([1, seed])).image(np.zeros(2))


def _background(rng: Generator, runs: Sequence[Sequence[Frame]]) -> Callable[[int], Array]:
    """Real or generated anatomy, as a function of the number of frames from now.

    It is turned and zoomed, has its contrast changed, and may have text on it.
    """
    run = runs[int(rng.integers(len(runs)))] if runs and rng.random() < 0.75 else None
    now = int(rng.integers(len(run) if run else _GENERATED_BACKGROUNDS))
    turn = rng.uniform(0, 360) if rng.random() < 0.6 else 0
    zoom, power = log_uniform(rng, 0.75, 1.4), log_uniform(rng, 0.7, 1.8)
    letters, shade = np.zeros((SIDE, SIDE), np.uint8), float(rng.choice([20, 240]))
    for _ in range(rng.integers(1, 5) if rng.random() < 0.08 else 0):
        text = "".join(map(chr, rng.integers(40, 91, rng.integers(2, 12))))
        place = rng.integers(0, SIDE, 2).tolist()
        cv2.putText(letters, text, place, cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.4, 0.9), [255])

    def later(frames: int) -> Array:
        if run:
            image = _grey(View(run[min(abs(now + frames), len(run) - 1)]).image)
        else:
            image = _generated(now)
        centre = np.array(image.shape[::-1]) / 2
        warp = cv2.getRotationMatrix2D(centre.tolist(), turn, zoom)
        warp[:, 2] += SIDE / 2 - centre
        image = cv2.warpAffine(image, warp, (SIDE, SIDE), borderMode=cv2.BORDER_REFLECT)
        image = _LEVEL * (image / _LEVEL) ** power
        image[letters > 127] = shade
        return image

    return later
