"""What is drawn over a picture, as data for ``web/pane.js``."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

Mark = dict[str, Any]
Shot = dict[str, Any]
"""One frame: its ``frame``, its ``size`` in pixels, and for each pane ``images`` and ``marks``."""

Layer = Literal["result", "other", "target", "needle", "fan"]
Shape = Literal["line", "loop", "ring", "dot", "square", "diamond", "cross", "arrow"]


def mark(layer: Layer, points: ArrayLike, shape: Shape = "line", **style: Any) -> Mark:
    """``points`` are in the input's pixels. An arrow lies at the first and aims at the second.

    ``style`` may hold a ``label`` to stand beside it, a ``note`` for the pane's corner, ``dashed``,
    and the number of a ``target``, for its colour.
    """
    return {"layer": layer, "shape": shape, "points": flat(points)} | style


def flat(values: ArrayLike) -> list[float]:
    """To a tenth, in one list, which is the shortest in JSON."""
    return np.ravel(values).astype(float).round(1).tolist()


def pointer(layer: Layer, pixel: ArrayLike, size: ArrayLike, shape: Shape, **style: Any) -> Mark:
    """A mark at a pixel or, if that is outside the image, an arrow toward it at the edge."""
    pixel, half = np.asarray(pixel, float), np.asarray(size) / 2
    offset = pixel - (half - 0.5)
    reach = np.abs(offset / half).max()
    if reach <= 1:
        return mark(layer, pixel, shape, **style)
    edge = half - 0.5 + 0.98 * offset / reach
    if style.get("note"):
        style["note"] += ", outside the image"
    return mark(layer, [edge, pixel], "arrow", **style)


def millimetres(value: float, digits: int = 0) -> str:
    """With a space at which no line is broken."""
    return f"{value:.{digits}f}\N{NO-BREAK SPACE}mm"
