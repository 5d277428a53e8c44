"""What is drawn over a picture, as data for ``web/pane.js``."""

from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import ArrayLike

from intraop.geometry import Array, Frame

Mark = dict[str, Any]
Shot = dict[str, Any]
"""One frame: its ``frame``, its ``size`` in pixels, and for each pane ``images`` and ``marks``."""

Layer = Literal["result", "other", "target", "needle", "fan"]
Shape = Literal["line", "loop", "ring", "dot", "square", "diamond", "cross", "arrow"]


def mark(layer: Layer, points: ArrayLike, shape: Shape = "line", **style: Any) -> Mark:
    """``points`` are in the input's pixels. An arrow lies at the first and aims at the second.

    ``style`` may hold a ``label`` to stand beside it, a ``note`` for the pane's corner, ``dashed``,
    and the number of a ``target``, for its colour. A mark with a ``note`` that is out of view is
    drawn as an arrow toward it.
    """
    return {"layer": layer, "shape": shape, "points": flat(points)} | style


def flat(values: ArrayLike) -> list[float]:
    """To a tenth, in one list, which is the shortest in JSON."""
    return np.asarray(values, float).ravel().round(1).tolist()


def shot_of(frame: Frame, picture: Array, number: int) -> Shot:
    """What every shot has. Its ``box`` is the part of the image that is not black, if any is."""
    size = frame.image.shape[::-1]
    left, top, width, height = cv2.boundingRect(picture)
    corners = np.array([[left, top], [left + width, top + height]]) * size / picture.shape[::-1]
    return {"frame": number, "size": size, "box": flat(corners - 0.5) if width else None}


def millimetres(value: float, digits: int = 0) -> str:
    """With a space at which no line is broken."""
    return f"{value:.{digits}f}\N{NO-BREAK SPACE}mm"
