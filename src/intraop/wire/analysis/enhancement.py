"""Averages frames after moving the wire in each onto the wire in one of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from intraop.errors import InputError, JobError
from intraop.geometry import Array, Curve, Frame

_MATCHES = 160  # along the wire
_GRID = 192  # cells on each side of the displacement field


@dataclass(frozen=True, eq=False)
class Enhanced:
    """A float32 average of ``frames``, in which the wire lies on ``curve`` as in ``reference``."""

    image: Array
    reference: int
    frames: list[int]
    curve: Curve


def enhance(
    frames: Sequence[Frame],
    curves: Mapping[int, Curve],
    reference: int | None = None,
    count: int = 30,
) -> Enhanced:
    """Noise falls with the root of the number of frames, and the moving background blurs away.

    Parameters
    ----------
    curves
        The wire in the frames that may be used: pass only those that are ``ok``.
    reference
        The frame whose wire the others are moved onto; by default the middle one.
    count
        At most this many frames are averaged, the nearest to the reference.
    """
    usable = sorted(curves)
    if len(usable) < 2:
        raise JobError("Enhancement needs the wire in at least two frames.")
    if usable[0] < 0 or usable[-1] >= len(frames):
        raise InputError(
            f"The wire was tracked in frame {usable[-1]}, but the run has {len(frames)} frames."
        )
    middle = usable[len(usable) // 2] if reference is None else reference
    if middle not in curves:
        raise InputError(f"Frame {middle} can't be the reference: it has no trusted wire.")
    if count < 2:
        raise InputError("Enhancement needs a count of at least two frames.")
    chosen = sorted(sorted(usable, key=lambda index: abs(index - middle))[:count])
    rows, columns = frames[middle].image.shape
    fixed = _matches(curves[middle])
    weights = _weights(fixed, rows, columns)
    pixels = np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), axis=-1).astype(np.float32)
    total = np.zeros((rows, columns), np.float32)
    for index in chosen:
        coarse = weights @ (_matches(curves[index]) - fixed).astype(np.float32)
        source = pixels + cv2.resize(coarse, (columns, rows))
        image = frames[index].image.astype(np.float32)
        total += cv2.remap(image, source, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]
    return Enhanced(total / len(chosen), middle, chosen, curves[middle])


def _matches(curve: Curve) -> Array:
    """Points at equal shares of the length, so that tip meets tip even if the wire advances."""
    return curve.at(np.linspace(0, curve.length, _MATCHES))


def _weights(points: Array, rows: int, columns: int) -> Array:
    """How much each point moves each cell: near the wire the nearest, far from it all of them."""
    y, x = ((np.arange(_GRID) + 0.5) * side / _GRID - 0.5 for side in (rows, columns))
    squared = (x[:, None] - points[:, 0]) ** 2 + (y[:, None, None] - points[:, 1]) ** 2
    weights = (squared + (min(rows, columns) / 128) ** 2) ** -3
    return (weights / weights.sum(axis=-1, keepdims=True)).astype(np.float32)
