"""Finds a balloon's two markers on the wire, through a run."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from math import log

import cv2
import numpy as np

from intraop.geometry import Array, Curve
from intraop.wire.preprocess import sample

_BLUR = 1.5  # Markers are 3 to 8 working pixels across.
_RING = 7.0 * np.exp(2j * np.pi * np.arange(24) / 24)
_RING = _RING[abs(_RING.imag) > 4.5]  # without the parts that lie on the wire
_CANDIDATES = 6
# Frames that were aligned on noise would add up to false markers. So in most frames both
# must be this many times the noise, and darker than the wire by this share of its own dip.
_LEAST_SIGNAL, _LEAST_DIP = 2.0, 0.3
_FAINT = 0.5  # of that, which serves in the other frames
_SPANS = 14.0, 260.0
_SPAN_CHANGE, _SLIDE = 0.03, 15.0  # usual from frame to frame: of the span, and along the wire
_BEAM = 12


@dataclass(frozen=True, eq=False)
class Pair:
    """Two spots ``[2, (x, y)]`` on the wire.

    Attributes
    ----------
    arc, span
        How far along the wire the first is, and the second beyond it.
    signal
        The weaker one's dip, over the least that a marker has.
    """

    points: Array
    arc: float
    span: float
    signal: float


_Path = tuple[float, dict[int, Pair]]


def marker_pairs(image: Array, curve: Curve) -> list[Pair]:
    """Every pair of spots on a dark wire that could be markers, in working pixels."""
    smooth = cv2.GaussianBlur(image, (0, 0), _BLUR)
    line = curve.resampled(1)
    turned = (line.points @ [1, 1j])[:, None] + (line.tangents() @ [1, 1j])[:, None] * _RING
    places = np.stack([turned.real, turned.imag], axis=-1)
    last = np.array(image.shape[::-1]) - 1
    middle, beside = (sample(smooth, each.clip(0, last)) for each in (line.points, places))
    ground = np.median(beside, axis=1)
    # A line that crosses the wire makes a spot too, but it also crosses the ring around it.
    crossing = ground - beside.reshape(len(beside), 2, -1).min(axis=2).mean(axis=1)
    means = np.convolve(np.pad(middle, 10, mode="edge"), np.ones(6) / 6, "valid")
    behind, ahead = means[:-15], means[15:]
    noise = 1.48 * np.median(abs(middle - (behind + ahead) / 2)) + 1e-9
    dips = np.minimum(behind, ahead) - middle - 2 * np.maximum(crossing - 1.5 * noise, 0)
    least = max(_LEAST_SIGNAL * noise, _LEAST_DIP * np.median(ground - middle))
    highest = cv2.dilate(dips[None], np.ones((1, 11), np.uint8))[0]
    peaks = np.flatnonzero((dips == highest) & (dips > _FAINT * least))
    peaks = np.sort(peaks[np.argsort(-dips[peaks])[:_CANDIDATES]])
    centres = {peak: _centre(smooth, line.points[peak]) for peak in peaks}
    arcs, signals = line.arc.tolist(), (dips / least).tolist()
    pairs = (
        Pair(
            np.array([centres[a], centres[b]]),
            arcs[a],
            arcs[b] - arcs[a],
            min(signals[a], signals[b]),
        )
        for a, b in combinations(peaks, 2)
    )
    return [pair for pair in pairs if _SPANS[0] <= pair.span <= _SPANS[1]]


def same_pair(candidates: Mapping[int, list[Pair]]) -> dict[int, Pair]:
    """One pair that persists, in the frames that show it; empty unless most of them do.

    Noise makes spots that jump about, and a lead that crosses the wire makes one that slides with
    the heartbeat. Markers keep their span, and their place on the wire.
    """
    paths: list[_Path] = [(0.0, {})]
    for frame in sorted(candidates):
        longer = [
            max(((s + _gain(path, pair), path | {frame: pair}) for s, path in paths), key=_score)
            for pair in candidates[frame]
        ]
        paths = [(0.0, {}), *sorted(paths + longer, key=_score)[-_BEAM:]]
    chosen = max(paths, key=_score)[1]
    if len(chosen) < max(len(candidates) / 2, 2):
        return {}
    return chosen if np.median([pair.signal for pair in chosen.values()]) > 1 else {}


def _score(path: _Path) -> float:
    return path[0]


def _gain(path: dict[int, Pair], pair: Pair) -> float:
    gain = 3 + log(min(pair.signal, 3))
    if path:
        last = next(reversed(path.values()))
        gain -= abs(pair.span - last.span) / (1 + _SPAN_CHANGE * pair.span)
        gain -= abs(pair.arc - last.arc) / _SLIDE
    return gain


def _centre(smooth: Array, near: Array) -> Array:
    """The centroid of the spot's darkest part, which the wire through it does not reach."""
    offsets = np.stack(np.meshgrid(*[np.arange(-4, 4.1, 0.5)] * 2), axis=-1).reshape(-1, 2)
    offsets = offsets[np.hypot(*offsets.T) <= 4]
    for _ in range(3):
        values = sample(smooth, near + offsets)
        weights = np.maximum(np.median(values) - values, 0) + 1e-12
        near = near + weights @ offsets / weights.sum()
    return near
