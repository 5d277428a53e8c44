"""The kinds of input that jobs take, and the numbers that may also be given as text."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, get_args, get_type_hints

import numpy as np
from numpy.typing import ArrayLike

from intraop.errors import InputError
from intraop.geometry import Array, Curve, Frame, Volume
from intraop.io.sources import PathLike

RunLike = PathLike | Sequence[Frame] | Sequence[Array] | Array
"""A file or folder, frames, or images ``[frame, row, column]``."""
CurvesLike = PathLike | Curve | Mapping[int, Curve | ArrayLike] | ArrayLike
"""A file of curves, one curve or its points (n, 2), or those by frame."""
VolumeLike = PathLike | Volume
CalibrationLike = PathLike | Array
"""A PLUS configuration, or ``probe_from_image`` (4, 4)."""


@cache
def file_arguments(function: Callable[..., Any]) -> frozenset[str]:
    """The names of a function's arguments for which a string is a path."""
    hints = get_type_hints(function)
    return frozenset(name for name, hint in hints.items() if os.PathLike[str] in get_args(hint))


def numbers(name: str, value: str | ArrayLike, counts: tuple[int, ...], example: str) -> Array:
    """An argument's numbers, flat. Text has commas or spaces between them."""
    try:
        given = np.ravel(value).tolist()
        if given and isinstance(given[0], str):
            given = re.split(r"\s*,\s*|\s+", " ".join(given).strip())
        values = np.array(given, dtype=float)
    except (TypeError, ValueError):
        values = np.zeros(0)
    if len(values) not in counts or not np.isfinite(values).all():
        shown = value if isinstance(value, str) else " ".join(map(str, np.atleast_1d(value)))
        raise InputError(f"`{name}` {shown[:60]!r} cannot be read. Give it as in {example}")
    return values


def end_points(ends: str | ArrayLike | None) -> Array | None:
    """Two pixels, of shape (2, 2)."""
    return None if ends is None else numbers("ends", ends, (4,), "180,82 405,330").reshape(2, 2)


def crop_box(crop: str | ArrayLike | None) -> list[int] | None:
    """Left, top, right and bottom."""
    if crop is None:
        return None
    return [round(side) for side in numbers("crop", crop, (4,), "200,300,712,812").tolist()]


def pixel_size(spacing_mm: str | ArrayLike | None) -> tuple[float, float] | None:
    """``(x, y)`` from one number or two."""
    if spacing_mm is None:
        return None
    sizes = numbers("spacing_mm", spacing_mm, (1, 2), "0.25").tolist()
    if min(sizes) <= 0:
        raise InputError("`spacing_mm` must be above 0, with a decimal point, as in 0.25.")
    return sizes[0], sizes[-1]


def named(name: str, value: object) -> str:
    """What an error calls an input: its path or, for an object in memory, the argument."""
    return str(value) if isinstance(value, str | os.PathLike) else f"`{name}`"
