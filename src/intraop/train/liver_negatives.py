"""Real images with some or all of their liver replaced by what is not liver.

Every real training image shows a large liver, so the network would otherwise find one in any.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from intraop.geometry import Array
from intraop.train.liver_augment import Stored

_PATCHES = 18
_FEATHER_PX = 6


@dataclass(frozen=True, eq=False)
class Donor:
    """The tissue of a real image that is known not to be liver.

    Attributes
    ----------
    layers
        Uint8 ``[row, column, 3]``: grey over the image's floor with typical tissue at 80, the
        pixels to the edge of that tissue, and per cent of being known to hold no vessel.
    places
        Pixels ``(x, y)`` well inside it, drawn where it has most structure.
    """

    layers: Array
    places: Array

    @classmethod
    def of(cls, real: Stored, rng: np.random.Generator) -> "Donor | None":
        other = (real.truth[..., 0] == 0) & (real.known[..., 0] == 100) & (real.inside > 0)
        grain = cv2.absdiff(real.grey, cv2.blur(real.grey, (5, 5)))
        other &= cv2.blur(grain.astype(np.float32), (9, 9)) > 0.4  # Not the screen beside the fan.
        other = cv2.erode(np.pad(other[1:-1, 1:-1], 1).view(np.uint8), np.ones((11, 11)))
        depth = cv2.distanceTransform(other, cv2.DIST_L2, 3)
        if np.count_nonzero(depth > 8) < 200:
            return None
        floor, typical = _levels(real)
        grey = np.maximum(real.grey - floor, 0) * np.float32(80 / typical)
        detail = np.abs(cv2.GaussianBlur(grey, (0, 0), 1.5) - cv2.GaussianBlur(grey, (0, 0), 6))
        weights = (cv2.blur(np.minimum(detail, 25), (21, 21)) ** 2 * (depth > 8) * depth).ravel()
        if not weights.any():
            return None
        chosen = rng.choice(weights.size, 32, p=weights.astype(float) / weights.sum(dtype=float))
        clear = real.known[..., 1] * (real.truth[..., 1] == 0)
        layers = np.dstack([grey, depth, clear]).clip(0, 255).astype(np.uint8)
        return cls(layers, np.column_stack(np.unravel_index(chosen, grey.shape)[::-1]))


def with_other_organs(
    real: Stored, donors: Sequence[Donor], whole: bool, rng: np.random.Generator
) -> Stored:
    """Bowel, fat and muscle from other images, and at times a kidney, in the liver's place.

    Unless ``whole``, a part of the liver stays, so that the seams do not tell the answer.
    """
    liver = real.truth[..., 0] > 50
    if not donors or not liver.any():
        return real
    shape = liver.shape
    gone = cv2.dilate(liver.view(np.uint8), np.ones((13, 13))) > 0
    gone |= cv2.dilate(real.truth[..., 2], np.ones((5, 5))) > 0
    if not whole:
        rows, columns = np.indices(shape, np.float32)
        angle = rng.uniform(-0.3, np.pi + 0.3)
        beyond = np.cos(angle) * columns + np.sin(angle) * rows + 16 * _noise(rng, shape, 70)
        gone &= beyond > np.quantile(beyond[liver][::7], rng.uniform(0.15, 0.75))

    floor, typical = _levels(real)
    own = np.maximum(real.grey - floor, 0) * np.float32(80 / typical)
    tissue, clear = _patchwork(gone & (real.inside > 0), donors, rng)
    tissue *= np.float32(rng.uniform(0.7, 1.3))
    if rng.random() < 0.5:
        tissue = _with_kidney(tissue, own, gone, liver, rng)
    share = cv2.GaussianBlur(gone.astype(np.float32), (0, 0), rng.uniform(1, 3))
    grey = own + share * (tissue - own)
    if rng.random() < 0.55:
        grey = _behind_gas(grey, gone, liver & ~gone, rng)

    truth, known = real.truth * ~gone[..., None], real.known.copy()
    known[gone] = 100
    known[..., 1][gone] = clear[gone]
    if not whole:  # The new edge is no real capsule.
        edge = cv2.morphologyEx(gone.view(np.uint8), cv2.MORPH_GRADIENT, np.ones((11, 11)))
        known[..., 2][(edge > 0) & liver] = 0
    grey = floor + grey * (typical / 80)
    return Stored(grey.clip(0, 255).astype(np.uint8), real.inside, truth * (not whole), known)


def with_chambers(real: Stored, rng: np.random.Generator) -> Stored:
    """The liver turned into chambers of fluid, as in a heart or a bladder."""
    walls = _noise(rng, real.grey.shape, 85)
    chambers = (real.truth[..., 0] > 50) & (np.abs(walls) > rng.uniform(-0.1, 0.25))
    fluid = cv2.GaussianBlur(chambers.astype(np.float32), (0, 0), rng.uniform(1, 7))
    floor = _levels(real)[0]
    grey = floor + (real.grey - floor) * (1 - rng.uniform(0.7, 1) * fluid)
    return Stored(grey.clip(0, 255).astype(np.uint8), real.inside, 0 * real.truth, real.known)


def _patchwork(
    where: Array, donors: Sequence[Donor], rng: np.random.Generator
) -> tuple[Array, Array]:
    """Grey values and vessel-free per cent over ``where``, from patches that fill its gaps."""
    total, weight = np.zeros((*where.shape, 3), np.float32), np.zeros(where.shape, np.float32)
    for _ in range(_PATCHES):
        gaps = np.argwhere((where & (weight < 0.5))[::3, ::3])
        if not len(gaps):
            break
        donor = donors[int(rng.integers(len(donors)))]
        linear = np.diag(rng.uniform(0.7, 1.35) * np.array([rng.choice([-1.15, 1.15]), 1]))
        offset = 3 * gaps[rng.integers(len(gaps)), ::-1] - linear @ rng.choice(donor.places)
        patch = cv2.warpAffine(donor.layers, np.column_stack([linear, offset]), where.shape[::-1])
        share = np.minimum(patch[..., 1] * np.float32(1 / _FEATHER_PX), 1) * (1 - weight)
        total += share[..., None] * patch
        weight += share
    total[..., 0] += (1 - weight) * 70 * np.exp(0.45 * _noise(rng, where.shape, 3, 4))
    return total[..., 0], total[..., 2].astype(np.uint8)


def _with_kidney(
    tissue: Array, own: Array, gone: Array, liver: Array, rng: np.random.Generator
) -> Array:
    """A cortex of the liver's own speckle, dark pyramids, a bright sinus and a capsule."""
    room = cv2.distanceTransform((gone & liver).view(np.uint8), cv2.DIST_L2, 3)
    if room.max() < 15:
        return tissue
    row, column = rng.choice(np.argwhere(room > 0.55 * room.max()))
    short, angle, shape = rng.uniform(27, 55), rng.normal(0, 0.6), tissue.shape
    y, x = np.indices(shape, np.float32) - np.array([row, column], np.float32)[:, None, None]
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    radius = np.hypot(along / rng.uniform(1, 2.3), across) / short + 0.07 * _noise(rng, shape, 25)
    speckle = (own + 4) / (cv2.GaussianBlur(own, (0, 0), 3) + 4)
    sinus = np.clip(5 * (rng.uniform(0.25, 0.6) - radius + 0.12 * _noise(rng, shape, 9)), 0, 1)
    pyramids = np.clip(_noise(rng, shape, 11), 0, 1) * np.exp(-(((radius - 0.65) / 0.15) ** 2))
    level = rng.uniform(35, 85) * (1 - rng.uniform(0, 0.6) * pyramids)
    level += sinus * rng.uniform(25, 90) * np.exp(0.45 * _noise(rng, shape, 3, 2))
    capsule = np.exp(-(((radius - 1.03) * short / 1.8) ** 2)) * np.abs(y) / (np.hypot(x, y) + 1)
    within = np.clip((1 - radius) * short / rng.uniform(2, 12) + 0.5, 0, 1)
    return tissue + within * (level * speckle - tissue) + capsule * rng.uniform(0, 7) ** 2


def _behind_gas(grey: Array, gone: Array, kept: Array, rng: np.random.Generator) -> Array:
    """Below a ragged line, the echoes fade into the even haze that gas or bone leaves."""
    shape = grey.shape
    rows = np.arange(shape[0], dtype=np.float32)[:, None]
    top = np.flatnonzero(gone.any(axis=1))[0]
    line = top + rng.uniform(15, 130) + rng.uniform(0, 25) * _noise(rng, (1, shape[1]), 50)
    hidden = np.clip((rows - line) / rng.uniform(15, 70), 0, 1)
    hidden *= 1 - cv2.blur(cv2.dilate(kept.astype(np.float32), np.ones((15, 15))), (15, 15))
    haze = rng.uniform(8, 85) * np.exp((line - rows) / rng.uniform(90, 500))
    haze = haze * (1 + rng.uniform(0.02, 0.1) * _noise(rng, shape, 1.3, 2.5))
    return grey + hidden * rng.uniform(0.85, 1) * (haze - grey)


def _levels(real: Stored) -> tuple[np.float32, np.float32]:
    """The darkest grey in the fan, and typical tissue's height over it."""
    floor, typical = np.percentile(real.grey[real.inside > 0][::11], (1, 65))
    return np.float32(floor), np.float32(max(typical - floor, 10))


def _noise(
    rng: np.random.Generator, shape: tuple[int, ...], cell_px: float, stretch: float = 1.0
) -> Array:
    cells = int(shape[0] / cell_px) + 1, int(shape[1] / cell_px / stretch) + 1
    values = rng.standard_normal(cells, np.float32)
    return cv2.resize(values, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC)
