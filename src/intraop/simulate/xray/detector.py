"""What the X-ray system does to a scene: its field of view, blur, noise and sharpening."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from intraop.geometry import Array
from intraop.simulate.xray.shapes import SIDE, unit


class Field:
    """The part of the image that the beam reaches: all of it, a circle, or between blades."""

    def __init__(self, rng: Generator, chance: float) -> None:
        self._radius = rng.uniform(215, 275) if rng.random() < chance else np.inf
        self._blades = []
        if rng.random() < chance:
            for heading in rng.choice(8, rng.integers(1, 5), replace=False) * np.pi / 4:
                self._blades.append((unit(heading), rng.uniform(180, 250)))
        self._softness, self._leak = rng.uniform(0.7, 6), rng.uniform(0, 0.4)

    def margin(self, x: Array, y: Array) -> Array:
        """How far inside the field these places are; negative outside."""
        edge = np.minimum(np.minimum(x, y), SIDE - 1 - np.maximum(x, y))
        return np.minimum(edge, np.minimum(self._to_circle(x, y), self._to_blades(x, y)))

    def masks(self) -> tuple[Array | float, Array | float]:
        """What the blades let through before the noise, and the round mask applied after it."""
        x = np.arange(SIDE, dtype=np.float32)
        y = x[:, None]
        beam: Array | float = 1.0
        if self._blades:
            passed = 0.5 + 0.5 * np.tanh(self._to_blades(x, y) / self._softness)
            beam = (self._leak + (1 - self._leak) * passed).astype(np.float32)
        if np.isinf(self._radius):
            return beam, 1.0
        return beam, np.clip(self._to_circle(x, y) + 0.5, 0, 1)

    def _to_circle(self, x: Array, y: Array) -> Array:
        return self._radius - np.sqrt((x - SIDE / 2) ** 2 + (y - SIDE / 2) ** 2)

    def _to_blades(self, x: Array, y: Array) -> Array:
        margin = np.full_like(x, np.inf)
        for (dx, dy), distance in self._blades:
            outward = (x - SIDE / 2) * float(dx) + (y - SIDE / 2) * float(dy)
            margin = np.minimum(margin, distance - outward)
        return margin


@dataclass(frozen=True)
class Detector:
    """Lengths are in pixels.

    Attributes
    ----------
    grain
        The blur of the noise: 0 is white.
    sharpening, halo
        Gain and radius of the unsharp mask, which puts a bright band beside a wire.
    quantum
        Noise grows as brightness to this power: 0.5 for counts, less after a display curve.
    """

    blur: float = 0.0
    grain: float = 0.0
    sharpening: float = 0.0
    halo: float = 2.0
    gamma: float = 1.0
    quantum: float = 0.5

    @classmethod
    def random(cls, rng: Generator, varied: bool) -> "Detector":
        if not varied:
            return cls(grain=rng.uniform(0, 0.7))
        return cls(
            blur=rng.uniform(0.3, 0.9) * (rng.random() < 0.3),
            grain=rng.uniform(0.3, 1.0) * (rng.random() < 0.7),
            sharpening=rng.uniform(0.3, 2.0) * (rng.random() < 0.3),
            halo=rng.uniform(1.2, 5),
            gamma=float(np.exp(rng.normal(0, 0.25))),
            quantum=rng.uniform(-0.1, 0.6),
        )

    def expose(self, rng: Generator, clean: Array, level: float, noise: float) -> Array:
        """Add noise whose deviation is ``noise`` where the brightness is ``level``."""
        grains = _blurred(rng.standard_normal(clean.shape, dtype=np.float32), self.grain)
        deviation = (clean / level + 0.02) ** self.quantum * (noise / float(grains.std()))
        image = _blurred(clean, self.blur) + grains * deviation
        if self.sharpening:
            image += self.sharpening * (image - _blurred(image, self.halo))
        return level * (np.maximum(image, 0) / level) ** self.gamma


def _blurred(image: Array, sigma: float) -> Array:
    return cv2.GaussianBlur(image, (0, 0), sigma) if sigma > 0.2 else image
