"""A convex probe and its scanner: the beams, and the way from echoes to a picture."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from intraop.geometry import Array
from intraop.geometry.transforms import affine

LINES, SAMPLES = 176, 320


@dataclass(frozen=True)
class Scanner:
    """The probe's frame has its origin on the skin, x across the fan and y along the middle beam.

    Attributes
    ----------
    radius_mm, half_angle
        Of the probe's curved face.
    beam_mm, pulse_mm, slice_mm
        Gaussian widths of the point spread: across the beam, along it and out of the plane.
    smoothing
        The share of speckle that the scanner filters away.
    liver_grey
        How bright the operator has set the liver, from 0 to 1.
    fade_db
        Loss over the whole depth that the gain curve leaves uncorrected.
    noise_db
        Electronic noise at full depth, against the liver.
    """

    size: tuple[int, int]
    radius_mm: float
    half_angle: float
    depth_mm: float
    beam_mm: float
    pulse_mm: float
    slice_mm: float
    smoothing: float
    range_db: float
    liver_grey: float
    gamma: float
    fade_db: float
    noise_db: float

    @classmethod
    def draw(cls, rng: np.random.Generator, size: tuple[int, int] = (640, 480)) -> "Scanner":
        return cls(
            size,
            radius_mm=rng.uniform(30, 75),
            half_angle=np.radians(rng.uniform(26, 39)),
            depth_mm=rng.uniform(130, 190),
            beam_mm=rng.uniform(0.45, 1.15),
            pulse_mm=rng.uniform(0.25, 0.55),
            slice_mm=rng.uniform(0.5, 1.5),
            smoothing=rng.uniform(0.1, 0.9),
            range_db=rng.uniform(45, 70),
            liver_grey=rng.uniform(0.36, 0.58),
            gamma=rng.uniform(0.9, 1.7),
            fade_db=rng.uniform(-2, 14),
            noise_db=rng.uniform(-34, -14),
        )

    @cached_property
    def depths(self) -> Array:
        """Of each sample along a beam."""
        return np.linspace(0, self.depth_mm, SAMPLES, dtype=np.float32)

    @cached_property
    def beams(self) -> Array:
        """Each sample's place ``[line, sample, xyz]`` in the probe's frame."""
        angle = np.linspace(-self.half_angle, self.half_angle, LINES)[:, None]
        reach = self.radius_mm + self.depths
        x, y = reach * np.sin(angle), reach * np.cos(angle) - self.radius_mm
        return np.stack([x, y, 0 * x], axis=-1).astype(np.float32)

    @cached_property
    def probe_from_image(self) -> Array:
        low, high = self.beams.min(axis=(0, 1)), self.beams.max(axis=(0, 1))
        spacing = 1.04 * float(((high - low)[:2] / self.size).max())
        corner = (low + high) / 2 - spacing * (np.array([*self.size, 1]) - 1) / 2
        return affine(np.eye(3) * spacing, corner)

    @cached_property
    def _lookup(self) -> tuple[Array, Array]:
        rows, columns = np.indices(self.size[::-1], np.float32)
        x = columns * self.probe_from_image[0, 0] + self.probe_from_image[0, 3]
        y = rows * self.probe_from_image[1, 1] + self.probe_from_image[1, 3] + self.radius_mm
        sample = (np.hypot(x, y) - self.radius_mm) / self.depth_mm * (SAMPLES - 1)
        line = (np.arctan2(x, y) / self.half_angle + 1) / 2 * (LINES - 1)
        return sample.astype(np.float32), line.astype(np.float32)

    def scan_convert(self, beams: Array) -> Array:
        """Values ``[line, sample]`` as a picture, zero outside the fan."""
        return cv2.remap(beams, *self._lookup, cv2.INTER_LINEAR)

    def spread(self, beams: Array, scale: float = 1.0) -> Array:
        """Blur by the point spread, which widens with depth as the beams diverge."""
        pitch = (self.radius_mm + self.depth_mm / 2) * 2 * self.half_angle / LINES
        along, across = self.pulse_mm / self.depths[1], self.beam_mm / pitch
        return cv2.GaussianBlur(beams, (0, 0), scale * along, sigmaY=scale * across)

    def picture(self, echo: Array, scatterers: Array, rng: np.random.Generator) -> Array:
        """The B-mode image of echo amplitudes (liver is 1) from complex unit scatterers."""
        gain = self.spread(np.pad(np.ones((1, 1), np.float32), 20))
        signal = self.spread(scatterers * echo[..., None]) / np.linalg.norm(gain)
        floor = 10 ** ((self.noise_db + 14 * (self.depths / self.depth_mm - 1)) / 20)
        signal += rng.standard_normal(signal.shape, np.float32) * (0.7 * floor[:, None])
        power = signal[..., 0] ** 2 + signal[..., 1] ** 2
        power += self.smoothing**2 * (self.spread(power, 1.2) - power)
        decibels = 10 * np.log10(power + np.float32(1e-9))
        decibels += self.smoothing * (self.spread(decibels, 1.4) - decibels)
        grey = np.clip(self.liver_grey + decibels / self.range_db, 0, 1) ** self.gamma
        return self.scan_convert((grey * 255).astype(np.uint8))
