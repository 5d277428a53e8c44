"""Makes one labelled image look like many scanners' images."""

from dataclasses import dataclass

import cv2
import numpy as np

from intraop.geometry import Array
from intraop.liver.fan import CANVAS, cut_out, find_fan, normalised
from intraop.liver.segment import network_input
from intraop.train.liver_examples import Example

_STORED = (320, 280)


@dataclass(frozen=True, eq=False)
class Stored:
    """An example cut to its fan. ``truth`` and ``known`` are per cent, ``[row, column, class]``."""

    grey: Array
    inside: Array
    truth: Array
    known: Array

    @classmethod
    def of(cls, example: Example) -> "Stored":
        canvas = cut_out(example.image, find_fan(example.image), _STORED)
        matrix = np.column_stack([np.diag(canvas.scale), canvas.offset])
        truth, known = (
            cv2.warpAffine(
                each.astype(np.uint8),
                matrix,
                _STORED,
                flags=cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR,
            )
            for each in (np.maximum(example.truth, 0), 100 * (example.truth >= 0))
        )
        return cls(canvas.grey, canvas.inside, truth, known)


def augmented(stored: Stored, block: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """The network's input, and truth and weights in per cent, each ``[channel, row, column]``."""
    matrix = _placement(rng)
    grey, inside, truth, known = (
        cv2.warpAffine(each, matrix, CANVAS)
        for each in (stored.grey, stored.inside, stored.truth, stored.known)
    )
    if rng.random() < 0.1:
        grey = _with_needle(grey, rng)
    grey = _other_scanner(grey.astype(np.float32) / 255, rng)
    if rng.random() < 0.25:
        loss = _shadow(matrix, rng)
        floor = grey[inside > 0].min(initial=1)
        grey = floor + (grey - floor) * (1 - loss)
        known[(loss > 0.55)[..., None] & (truth > 0)] = 0
    grey = cv2.convertScaleAbs(np.maximum(grey, 0) * inside, alpha=255 * rng.uniform(0.45, 1.3))
    if rng.random() < 0.3:
        _annotate(grey, rng)
    if rng.random() < 0.12:  # The fan was not found.
        inside[:] = 1
    brightness = normalised(grey, inside) ** np.float32(np.exp(rng.normal(0, 0.12)))
    truth, known = truth.transpose(2, 0, 1), known.transpose(2, 0, 1) * inside
    return network_input(brightness, block), truth, known


def with_vessels(real: Stored, donor: Stored, rng: np.random.Generator) -> Stored:
    """A donor's vessels drawn into a real liver: exact labels, faint ones too, on real texture."""
    liver = cv2.blur(real.truth[..., 0], (9, 9)) > 95
    smooth = cv2.GaussianBlur(real.grey, (0, 0), 4).astype(np.float32)
    floor = float(real.grey[real.inside > 0].min())
    lit = smooth - floor > 0.4 * (smooth[liver].mean() - floor if liver.any() else 0)
    lumen = cv2.GaussianBlur(donor.truth[..., 1] * (liver & lit) * np.float32(0.01), (0, 0), 0.7)
    spread = cv2.GaussianBlur(lumen, (0, 0), 1.5, sigmaY=1.0)
    walls = np.abs(cv2.Sobel(spread, -1, 0, 1, ksize=1)) * (1 - lumen) ** 2
    gain = 1 - rng.uniform(0.3, 0.9) * lumen + rng.uniform(-1, 4.5) * walls * (rng.random() < 0.7)
    truth, known = real.truth.copy(), real.known.copy()
    truth[..., 1] = np.maximum(truth[..., 1], 100 * lumen)
    known[..., 1][spread > 0.05] = 100
    grey = np.clip(floor + (real.grey - floor) * gain, 0, 255).astype(np.uint8)
    return Stored(grey, real.inside, truth, known)


def _placement(rng: np.random.Generator) -> Array:
    zoom = np.exp(rng.normal(0.03, 0.13) + rng.normal(0, 0.07, 2)) * CANVAS / _STORED
    angle = rng.normal(0, 0.1)
    linear = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * zoom
    linear[0] *= rng.choice([-1, 1])
    pivot = np.array([0.5, 0.3])
    return np.column_stack(
        [linear, pivot * CANVAS + rng.normal(0, 8, 2) - linear @ (pivot * _STORED)]
    )


def _other_scanner(grey: Array, rng: np.random.Generator) -> Array:
    """Other sharpness, speckle, gain curve and gamma."""
    smooth = cv2.GaussianBlur(grey, (0, 0), rng.uniform(0.6, 1.5))
    grey = np.maximum(smooth + rng.uniform(0.3, 1.9) * (grey - smooth), 0)
    if rng.random() < 0.35:  # Clutter fills small vessels in.
        grey += rng.uniform(0, 0.6) * np.maximum(cv2.blur(smooth, (11, 7)) - smooth, 0)
    if rng.random() < 0.4:
        speckle = _noise(rng, int(rng.integers(80, CANVAS[0])), int(rng.integers(120, CANVAS[1])))
        grey += speckle * rng.uniform(0, 0.2) * (grey if rng.random() < 0.6 else grey.mean())
    gain = (
        rng.uniform(0.05, 0.3) * _noise(rng, 4, 4)
        + np.linspace(0, rng.normal(-0.1, 0.3), CANVAS[1], dtype=np.float32)[:, None]
    )
    return (np.maximum(grey, 0) * np.exp(gain)) ** np.float32(np.exp(rng.normal(0.1, 0.28)))


def _noise(rng: np.random.Generator, columns: int, rows: int) -> Array:
    return cv2.resize(rng.standard_normal((rows, columns), np.float32), CANVAS)


def _shadow(matrix: Array, rng: np.random.Generator) -> Array:
    """The share of the echo lost in a wedge along the beams."""
    apex = matrix @ (_STORED[0] / 2, -0.28 * _STORED[1], 1)
    x = np.arange(CANVAS[0], dtype=np.float32) - float(apex[0])
    y = np.arange(CANVAS[1], dtype=np.float32)[:, None]
    across = (x / (y - float(min(apex[1], -10))) - rng.uniform(-0.6, 0.6)) / rng.uniform(
        0.12, 0.4
    ) ** 2
    start = np.clip((y - rng.uniform(0, 11) ** 2) / 8, 0, 1)
    return rng.uniform(0.4, 1) * start * np.clip(rng.uniform(1.2, 3) * (1 - np.abs(across)), 0, 1)


def _with_needle(grey: Array, rng: np.random.Generator) -> Array:
    """A bright shaft that enters from one side, with its reverberations and a faint shadow."""
    tip = rng.uniform(0.25, 0.75, 2) * CANVAS
    angle = rng.uniform(0.25, 1.2)
    hub = tip - 300 * np.array([rng.choice([-1, 1]) * np.cos(angle), np.sin(angle)])
    shaft, shadow = np.zeros((2, *grey.shape), np.uint8)
    gap = np.array([0, rng.uniform(2, 5)])
    for echo in range(rng.integers(1, 4)):
        ends = (np.array([hub, tip]) + echo * gap).astype(np.int32)
        cv2.polylines(shaft, [ends], False, 255 >> echo, int(rng.integers(1, 3)), cv2.LINE_AA)
    below = np.array([hub, tip, (tip[0], CANVAS[1]), (hub[0], CANVAS[1])], np.int32)
    cv2.fillPoly(shadow, [below], 1)
    shaded = grey * (1 - rng.uniform(0, 0.35) * cv2.blur(shadow.astype(np.float32), (5, 5)))
    return shaded + rng.uniform(0.15, 0.7) * cv2.GaussianBlur(shaft, (0, 0), 0.8)


def _annotate(grey: Array, rng: np.random.Generator) -> None:
    """Text, callipers and dotted guide lines, as a scanner draws them over the fan."""
    for _ in range(rng.integers(1, 5)):
        x, y, x1, y1 = (int(each) for each in rng.integers(0, CANVAS * 2))
        ink = int(rng.integers(160, 256))
        if rng.random() < 0.7:
            text = "".join(rng.choice(list("ABCDEHILOPRV0123689 cm+x."), rng.integers(1, 10)))
            cv2.putText(grey, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.2, 0.45), ink)
        else:
            for dot in np.linspace((x, y), (x1, y1), 25).astype(int):
                grey[dot[1], dot[0]] = ink
