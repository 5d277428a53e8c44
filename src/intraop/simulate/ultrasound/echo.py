"""Echoes along the beams: tissue, bright walls, attenuation, shadows and the mirror at the lung."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from intraop.geometry import Array, Volume
from intraop.geometry.fields import blurred
from intraop.simulate.ultrasound.body import FAR_MM, Body, Organs
from intraop.simulate.ultrasound.needle import echo_and_shadow
from intraop.simulate.ultrasound.scanner import LINES, SAMPLES, Scanner

_TILE = 64


@dataclass(frozen=True)
class Look:
    """How one patient's tissue echoes through one window. Levels are in dB against the liver."""

    blood_db: float
    vessel_wall_db: float
    capsule_db: float
    diaphragm_db: float
    diaphragm_mm: float
    around_db: float
    mottle_db: float
    clutter_db: float
    mass_db: float
    mirror_db: float
    gas: float
    wall_mm: float
    shadows: Array
    """Rows of centre and half width (the fan runs from -1 to 1), starting depth and loss."""
    seed: int

    @classmethod
    def draw(cls, rng: np.random.Generator, wall_mm: float) -> "Look":
        ribs = rng.uniform(
            (-1.15, 0.04, 5, 8), (1.15, 0.16, wall_mm, 36), (rng.binomial(2, 0.3), 4)
        )
        contact = rng.uniform((1, 0.05, 0, 0), (1.25, 0.4, 0, 28), (2, 4))
        contact[0, 0] *= -1
        plain = rng.random() < 0.2  # Low-end and heavily processed images show little texture.
        return cls(
            blood_db=rng.uniform(-34, -12),
            vessel_wall_db=rng.uniform(0, 12) if plain else rng.uniform(8, 26),
            capsule_db=rng.uniform(2, 16),
            diaphragm_db=rng.uniform(12, 27),
            diaphragm_mm=rng.uniform(1, 2.2),
            around_db=rng.uniform(-9, 7) if plain else rng.uniform(-3, 8),
            mottle_db=rng.uniform(0, 0.5 if plain else 1.6),
            clutter_db=rng.uniform(0, 3) if plain else rng.uniform(3, 7),
            mass_db=rng.uniform(-7, 9),
            mirror_db=rng.uniform(-35, -3),
            gas=rng.uniform(0, 1),
            wall_mm=wall_mm,
            shadows=np.vstack([ribs, contact]),
            seed=int(rng.integers(2**31)),
        )


@dataclass(frozen=True)
class Labels:
    """Exact shares, from 0 to 1, of what a frame shows. The liver includes its vessels."""

    liver: Array
    vessel: Array
    boundary: Array
    visible: Array


def render(
    body: Body,
    organs: Organs,
    look: Look,
    scanner: Scanner,
    points: Array,
    normal: Array,
    rng: np.random.Generator,
    probe_from_needle: Array | None = None,
) -> tuple[Array, Labels]:
    """The image, and its labels along the beams, for samples at ``points`` in the CT."""
    depth, step_mm = scanner.depths, float(scanner.depths[1])
    half = cv2.resize(
        points, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA
    )  # For smooth fields.
    coarse, fine, grain = (
        _texture(half[::n, ::n], look, mm) for n, mm in ((2, 7), (1, 2.4), (1, 1))
    )

    skin = _step(6 - depth, 2)
    to_liver = _enlarged(body.liver_distance.sample(half, FAR_MM))
    liver = _step(-to_liver) * (1 - skin)
    wall = _step(look.wall_mm - depth, 4) * (1 - liver)
    around = (1 - liver) * (1 - wall)

    level, blocked = _surroundings(body, look, half, coarse, fine, to_liver)
    kidney = _enlarged(organs.kidney.distance(half))
    level += _step(-kidney) * (-4 + 2 * fine + 13 * _step(-kidney - 14 + 3 * fine, 4) - level)
    layers = _texture(scanner.beams[::8] * (0.1, 1, 1), look, 0.9)
    level = around * level + wall * (look.around_db / 2 + (2 + look.clutter_db) * layers)
    level += liver * look.mottle_db * (0.7 * coarse + 0.6 * fine + 0.6 * grain)
    for mass in organs.masses:
        level += liver * _step(-_enlarged(mass.distance(half)) + fine, 3) * (look.mass_db + fine)
    if organs.tumour is not None:  # Bright, with a dark halo, as metastases often are.
        to_tumour = _enlarged(organs.tumour.distance(half))
        level += _step(-to_tumour, 1.5) * (13 * _step(-to_tumour - 2.5, 2) - 6 + fine)

    to_vessel = body.vessel_distance.sample(points, 4)
    near, beside = to_vessel < 2.5, [to_vessel.copy(), to_vessel.copy()]
    for side, field in zip((-1.2, 1.2), beside, strict=True):  # The slice is not thin.
        field[near] = body.vessel_distance.sample(
            points[near] + side * scanner.slice_mm * normal, 4
        )
    if organs.cava is not None:
        cava = np.maximum(_enlarged(organs.cava.distance(half)), -to_liver) + 10 * wall
        to_vessel, *beside = (np.minimum(each, cava) for each in (to_vessel, *beside))
    vessel = (_step(-to_vessel) + _step(-beside[0]) + _step(-beside[1])) / 3 * (1 - wall)
    to_fluid = np.full_like(to_liver, FAR_MM)
    for pool in organs.fluid:
        to_fluid = np.minimum(to_fluid, np.maximum(_enlarged(pool.distance(half)), 1 - to_liver))
    for cyst in organs.cysts:
        to_fluid = np.minimum(to_fluid, np.maximum(_enlarged(cyst.distance(half)), 1.5 - to_vessel))
    fluid = _step(-to_fluid) * (1 - wall) * (1 - vessel)
    clear = vessel + fluid

    high = _step(
        points[..., 2] - organs.lung_z + 0.3 * (points[..., 1] - float(body.centre[1])), 30
    )
    dome = (
        high
        * _step(depth - look.wall_mm - 15, 20)
        * _step(np.minimum(to_fluid, to_vessel + 4) - 4, 4)
    )
    sheen = look.vessel_wall_db * np.clip(0.65 + 0.4 * coarse, 0.05, 1.1)
    level += sheen * _interface(to_vessel, 0.7, step_mm) * (1 - wall)
    level += look.capsule_db * (
        _interface(to_liver, 0.9, step_mm) * (1 - dome)
        + _interface(to_fluid, 0.8, step_mm) * 0.6
        + _interface(kidney, 1.2, step_mm) * around * 0.6
    )
    level += (
        (look.diaphragm_db + 2 * fine)
        * dome
        * _interface(to_liver, look.diaphragm_mm, step_mm, 0.3)
    )
    echo = _amplitude(level) * (1 - clear) + 10 ** (look.blood_db / 20) * clear

    blocked *= around * _step(np.minimum(np.minimum(to_fluid, kidney), to_vessel + 1) - 3, 2)
    loss = np.cumsum(1.6 * blocked - 0.2 * clear + 0.05 * around, axis=1) * step_mm
    loss += _shadows(look, depth) + scanner.fade_db * depth / scanner.depth_mm
    lung = np.maximum.accumulate(dome * around * _step(to_liver - 4) > 0.5, axis=1)
    echo = np.where(
        lung,
        _mirrored(echo, lung) * 10 ** (look.mirror_db / 20) + 0.15 * _amplitude(4 * coarse),
        echo,
    )
    loss += np.cumsum(lung, axis=1, dtype=np.float32) * (0.15 * step_mm)
    if probe_from_needle is not None:
        steel, shadow = echo_and_shadow(scanner, probe_from_needle)
        echo, loss = echo + steel * _amplitude(shadow), loss + shadow
    loss = cv2.GaussianBlur(loss, (1, 0), 0, sigmaY=1.5)

    image = scanner.picture(echo * _amplitude(-loss), _scatterers(points), rng)
    reach = min(scanner.liver_grey * scanner.range_db, -scanner.noise_db + 4) - 3
    visible = _step(reach - loss, 4) * ~lung
    boundary = _step(2 - np.abs(to_liver)) * (1 - skin)
    return image, Labels(liver * ~lung, vessel * visible, boundary * visible, visible)


def _surroundings(
    body: Body, look: Look, points: Array, coarse: Array, fine: Array, to_liver: Array
) -> tuple[Array, Array]:
    """The level of the tissue around the liver, and where gas or bone blocks the beam."""
    if body.ct is None:
        blocked = _step(coarse - 2.2 + 1.8 * look.gas, 0.4) * _step(to_liver - 9, 4)
        level = look.around_db + look.clutter_db * (0.75 * coarse + 0.7 * fine)
    else:
        units = _enlarged(body.ct.sample(points, -80))
        blocked = (_step(-units - 400, 200) + _step(units - 350, 100)) * _step(to_liver - 3)
        level = np.interp(units, (-120, 0, 40, 120), (7, -2, -6, 0)).astype(np.float32)
        level += look.around_db / 2 + 0.6 * look.clutter_db * fine
    return level + 9 * blocked, blocked


def _shadows(look: Look, depth: Array) -> Array:
    across = np.linspace(-1, 1, LINES, dtype=np.float32)[:, None]
    return sum(
        loss * _step(width - np.abs(across - centre), 0.06 + width) * _step(depth - start, 6)
        for centre, width, start, loss in look.shadows.tolist()
    )  # type: ignore[return-value]


def _mirrored(echo: Array, lung: Array) -> Array:
    """Each beam folded back where it meets the lung."""
    samples = np.arange(echo.shape[1])
    source = np.clip(2 * lung.argmax(axis=1)[:, None] - samples - 10, 0, samples[-1])
    return np.minimum(np.take_along_axis(echo, source, axis=1), 1.5)


def _interface(distance: Array, width_mm: float, step_mm: float, diffuse: float = 0.2) -> Array:
    """A bright line just outside a surface, strongest where the beam meets it squarely."""
    facing = np.minimum(np.abs(cv2.Sobel(distance, -1, 1, 0, ksize=1)) * (0.6 / step_mm), 1)
    line = np.maximum(1 - ((distance - 0.8 * width_mm) / (1.6 * width_mm)) ** 2, 0) ** 2
    return line * (diffuse + (1 - diffuse) * facing**2)


def _step(value: Array, width: float = 1.0) -> Array:
    return np.clip(value / width + 0.5, 0, 1)


def _amplitude(decibels: Array) -> Array:
    return np.exp(decibels * np.float32(np.log(10) / 20))


@cache
def _noise() -> tuple[Array, Array]:
    """Tiles of smooth noise and of complex white noise, each of unit variance."""
    rng = np.random.default_rng(0)
    white = rng.standard_normal((_TILE,) * 3, np.float32)
    smooth = blurred(Volume(np.pad(white, 3, "wrap"), np.eye(4)), 0.7).array[3:-2, 3:-2, 3:-2]
    return smooth / smooth.std(), rng.standard_normal((_TILE**3, 2), np.float32) * 0.5**0.5


def _texture(points: Array, look: Look, cell_mm: float) -> Array:
    """Smooth noise that is fixed to the tissue, stretched to the size of the beams."""
    cells = points / cell_mm + look.seed % 997
    cells -= _TILE * np.floor(cells / _TILE)
    return _enlarged(Volume(_noise()[0], np.eye(4)).sample(cells) * 1.15)


def _enlarged(field: Array) -> Array:
    return cv2.resize(field, (SAMPLES, LINES))


def _scatterers(points: Array) -> Array:
    """Scatterers fixed to the tissue, so that speckle moves with it and repeats at rest."""
    cells = (points * 2.5 + 4096).astype(np.uint32)
    mixed = (cells[..., 0] * 73856093) ^ (cells[..., 1] * 19349663) ^ (cells[..., 2] * 83492791)
    return np.take(_noise()[1], (mixed >> 7) % _TILE**3, axis=0)
