"""For each pixel of a reference frame, where the same piece of a device lies in another frame."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from intraop.geometry import Array, Curve
from intraop.wire.preprocess import sample

_MATCHES = 160  # along the wire
_GRID = 192  # cells on each side of the displacement field
_SHARES = np.linspace(0, 1, 41)[2:-2]  # of the wire between the markers
_RADIUS = 13  # working pixels from the wire that a stent may reach
_BLURS = 1.4, 1.0, 0.8, 0.7, 0.7, 0.7  # in each round of matching
_USUAL_PX = np.array([0.5, 0.5, 1.0, 0.7, 0.8, 0.5])  # of each mode, beyond what the wire tells
_BOWS_PX = np.arange(-4, 5)
_BENDS = slice(2, 4)


class Shot(NamedTuple):
    """A frame, its wire, and its markers ``[2, (x, y)]``."""

    image: Array
    curve: Curve
    markers: Array


class WireWarp:
    """Matches points at equal shares of the wire, so that tip meets tip even if it advances."""

    def __init__(self, curve: Curve, shape: tuple[int, ...]) -> None:
        self._fixed, self._pixels = _matches(curve), _pixels(shape)
        # Near the wire a cell moves with the nearest point, and far from it with all of them.
        y, x = ((np.arange(_GRID) + 0.5) * side / _GRID - 0.5 for side in shape)
        along_x, along_y = self._fixed.T
        squared = (x[:, None] - along_x) ** 2 + (y[:, None, None] - along_y) ** 2
        weights = (squared + (min(shape) / 128) ** 2) ** -3
        self._weights = (weights / weights.sum(axis=-1, keepdims=True)).astype(np.float32)

    def source(self, curve: Curve) -> Array:
        """Float32 places ``[row, column, (x, y)]`` in the frame whose wire is ``curve``."""
        coarse = self._weights @ (_matches(curve) - self._fixed).astype(np.float32)
        return self._pixels + cv2.resize(coarse, self._pixels.shape[1::-1])


class MarkerWarp:
    """Puts marker on marker, and between them bends and squeezes as the stent does.

    Parameters
    ----------
    curve, markers
        The wire and its two markers in the reference frame.
    zoom
        Pixels in a working pixel.
    """

    def __init__(self, curve: Curve, markers: Array, shape: tuple[int, ...], zoom: float) -> None:
        self._markers, self._zoom, self._axis = markers, zoom, _between(curve, markers)
        self._pixels = _pixels(shape)
        self._modes = self._modes_at(self._pixels)
        low = np.minimum(self._axis.min(axis=0), markers.min(axis=0)) - (_RADIUS + 4) * zoom
        high = np.maximum(self._axis.max(axis=0), markers.max(axis=0)) + (_RADIUS + 4) * zoom
        self._patch = low + zoom * _pixels(tuple(((high - low) / zoom).astype(int)[::-1]))
        axis = Curve([markers[0], *self._axis[::4], markers[1]])
        self._near = axis.project(self._patch)[0].reshape(self._patch.shape[:2]) < _RADIUS * zoom

    def fitted(self, shots: Sequence[Shot], reference: int) -> list[Array]:
        """The weights ``[mode, (x, y)]`` for each frame: by its wire, and then by its pixels.

        Each frame is matched to the average of the others, so that its noise can't match itself.
        The shot at ``reference`` is the one that stays still.
        """
        modes = self._modes_at(self._patch)
        fixed = _detail(shots[reference].image, self._patch, _BLURS[0])[self._near]
        first = np.array([self._first_weights(shot, modes, fixed) for shot in shots])
        all_weights = first.copy()
        prior = np.diag(np.repeat(_USUAL_PX * self._zoom, 2) ** -2.0)
        for blur in _BLURS:
            details = [
                _detail(image, self._moved(self._patch, markers) + modes @ weights, blur)
                for (image, _, markers), weights in zip(shots, all_weights, strict=True)
            ]
            total = np.sum(details, axis=0)
            for detail, weights, start, shot in zip(
                details, all_weights, first, shots, strict=True
            ):
                others = (total - detail) / (len(shots) - 1)
                slopes = np.stack(np.gradient(others, self._zoom)[::-1], axis=-1)[self._near]
                slopes = slopes @ _axes(self._markers, True).T @ _axes(shot.markers, True)
                jacobian = (modes[self._near][..., None] * slopes[:, None]).reshape(len(slopes), -1)
                misfit = (others - detail)[self._near]
                noise = 1.48 * np.median(abs(misfit)) + 1e-9
                # Ribs and leads pass behind the stent. Blurred pixels are not independent.
                trust = 1 / (noise**2 + misfit**2 / 9) / (4 * blur**2)
                pull = jacobian.T @ (trust * misfit) - prior @ (weights - start).ravel()
                step = np.linalg.solve(jacobian.T * trust @ jacobian + prior, pull)
                weights += step.reshape(-1, 2)
        return list(all_weights - all_weights[reference])

    def _first_weights(self, shot: Shot, modes: Array, fixed: Array) -> Array:
        """The wire's bend or a plain bow, whichever matches better. A curve may follow a strut."""
        tries = np.zeros((1 + len(_BOWS_PX), len(_USUAL_PX), 2))
        off = _between(shot.curve, shot.markers) - self._moved(self._axis, shot.markers)
        tries[0, _BENDS] = np.linalg.pinv(self._modes_at(self._axis)[:, _BENDS]) @ off
        tries[1:, _BENDS.start] = np.outer(_BOWS_PX * self._zoom, _axes(shot.markers)[1])
        image, places = shot.image.astype(np.float32), self._moved(self._patch, shot.markers)
        details = (_detail(image, places + modes @ each, _BLURS[0]) for each in tries)
        return tries[np.argmin([abs(detail[self._near] - fixed).sum() for detail in details])]

    def source(self, markers: Array, weights: Array) -> Array:
        """Float32 places ``[row, column, (x, y)]`` in the frame with these markers and weights."""
        return (self._moved(self._pixels, markers) + self._modes @ weights).astype(np.float32)

    def _moved(self, points: Array, markers: Array) -> Array:
        """Turned and stretched from marker to marker. Widths stay as they are."""
        return markers[0] + self._on_chord(points) @ _axes(markers)

    def _on_chord(self, points: Array) -> Array:
        """Each point's share of the way from the first marker to the second, and pixels aside."""
        return (points - self._markers[0]) @ np.linalg.inv(_axes(self._markers))

    def _modes_at(self, points: Array) -> Array:
        """Shift, tilt, bow, S-bend, squeeze and twist, each about one at most near the stent."""
        along, across = np.moveaxis(self._on_chord(points), -1, 0)
        reach = abs(self._on_chord(self._axis)[:, 1]).max() + _RADIUS * self._zoom
        u = (2 * along - 1).clip(-1.5, 1.5)
        v, bow = across.clip(-reach, reach) / (_RADIUS * self._zoom), np.maximum(1 - u**2, 0)
        return np.stack([np.ones_like(u), u, bow, 2.6 * u * bow, v, u * v], axis=-1)


def _detail(image: Array, places: Array, blur: float) -> Array:
    """The patch at these places, without its finest noise and without the anatomy."""
    patch = sample(np.asarray(image, np.float32), places)
    return cv2.GaussianBlur(patch, (0, 0), blur) - cv2.GaussianBlur(patch, (0, 0), 2.5 * blur)


def _pixels(shape: tuple[int, ...]) -> Array:
    return np.stack(np.meshgrid(*map(np.arange, shape[::-1])), axis=-1).astype(np.float32)


def _matches(curve: Curve) -> Array:
    return curve.at(np.linspace(0, curve.length, _MATCHES))


def _between(curve: Curve, markers: Array) -> Array:
    first, last = curve.project(markers)[1]
    return curve.at(first + _SHARES * (last - first))


def _axes(markers: Array, unit: bool = False) -> Array:
    """In rows: the chord from the first marker to the second, and its unit normal."""
    chord = markers[1] - markers[0]
    x, y = chord / np.hypot(*chord)
    return np.array([[x, y] if unit else chord, [-y, x]])
