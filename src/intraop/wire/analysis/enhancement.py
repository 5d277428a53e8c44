"""Averages frames after moving a balloon's markers, or the wire, onto those of one frame."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np

from intraop.errors import InputError, JobError
from intraop.geometry import Array, Curve, Frame
from intraop.wire.analysis.markers import marker_pairs, same_pair
from intraop.wire.analysis.warps import MarkerWarp, Shot, WireWarp
from intraop.wire.preprocess import Framing, View, find_panel, sample

_ACROSS = np.arange(-8, 9)
_STRETCH = 40  # working pixels of wire whose profiles are averaged
_ON_LINE = 0.45  # of those stretches. By chance, a fifth are darkest in the middle.


@dataclass(frozen=True, eq=False)
class Enhanced:
    """A float32 average of ``frames``, in which the wire lies on ``curve`` as in ``reference``.

    Attributes
    ----------
    markers
        The two markers ``[2, (x, y)]`` that the frames were aligned on, the catheter's side first;
        ``None`` if they were aligned on the wire.
    """

    image: Array
    reference: int
    frames: list[int]
    curve: Curve
    markers: Array | None = None

    @property
    def alignment(self) -> Literal["markers", "wire"]:
        return "wire" if self.markers is None else "markers"


def enhance(
    frames: Sequence[Frame],
    curves: Mapping[int, Curve],
    reference: int | None = None,
    count: int = 30,
    guesses: Mapping[int, Curve] | None = None,
) -> Enhanced:
    """Noise falls with the root of the number of frames, and the moving background blurs away.

    Where the wire carries a pair of markers, the frames are aligned on those, so that a stent
    between them stays sharp even while the wire slides through it. Otherwise they are aligned on
    the wire.

    Parameters
    ----------
    curves
        The wire in the frames that may be used: pass only those that are ``ok``.
    reference
        The frame that the others are moved onto; by default the middle one.
    count
        At most this many frames are averaged, the nearest to the reference.
    guesses
        The curves of ``uncertain`` frames. They serve only to look for markers on: a pair that
        persists does not depend on where the wire ends.

    Examples
    --------
    >>> from intraop.simulate.xray import Conditions, wire_case
    >>> case = wire_case(seed=1, frames=6, conditions=Conditions(stent=True))
    >>> enhanced = enhance(case, dict(enumerate(case.truth)))
    >>> enhanced.alignment, enhanced.image.shape
    ('markers', (512, 512))
    """
    every = {**(guesses or {}), **curves}
    middle, chosen = _chosen(len(frames), every, reference, count)
    used = {index: frames[index] for index in chosen}
    framing = _framing(used, every, middle)
    working = {index: Curve(framing.from_input(every[index].points)) for index in chosen}
    pairs = same_pair({i: marker_pairs(View(used[i], framing).image, working[i]) for i in chosen})
    if pairs and reference is None:
        middle = min(pairs, key=lambda index: (index not in curves, abs(index - middle)))
    shape, markers = used[middle].image.shape, None
    if middle in pairs:
        chosen, markers = sorted(pairs), framing.to_input(pairs[middle].points)
        shots = [Shot(used[i].image, every[i], framing.to_input(pairs[i].points)) for i in chosen]
        zoom = float(np.mean(framing.box.size / framing.size))
        warp = MarkerWarp(every[middle], markers, shape, zoom)
        weights = warp.fitted(shots, chosen.index(middle))
        sources = map(warp.source, (shot.markers for shot in shots), weights)
    else:
        middle, chosen = _chosen(len(frames), curves, reference, count)
        sources = map(WireWarp(curves[middle], shape).source, (curves[i] for i in chosen))
    total = np.zeros(shape, np.float32)
    for index, source in zip(chosen, sources, strict=True):
        image = (used.get(index) or frames[index]).image.astype(np.float32)
        total += cv2.remap(image, source, None, cv2.INTER_LANCZOS4, None, cv2.BORDER_REPLICATE)  # type: ignore[call-overload]
    return Enhanced(total / len(chosen), middle, chosen, every[middle], markers)


def _chosen(
    length: int, curves: Mapping[int, Curve], reference: int | None, count: int
) -> tuple[int, list[int]]:
    """The reference frame, and the frames nearest to it."""
    usable = sorted(curves)
    if len(usable) < 2:
        raise JobError("Enhancement needs markers, or a wire that is ok, in at least two frames.")
    if usable[0] < 0 or usable[-1] >= length:
        raise InputError(
            f"The wire was tracked in frame {usable[-1]}, but the run has {length} frames."
        )
    middle = usable[len(usable) // 2] if reference is None else reference
    if middle not in curves:
        raise InputError(f"Frame {middle} can't be the reference: it has no trusted wire.")
    if count < 2:
        raise InputError("Enhancement needs a `count` of at least two frames.")
    return middle, sorted(sorted(usable, key=lambda index: abs(index - middle))[:count])


def _framing(frames: Mapping[int, Frame], curves: Mapping[int, Curve], middle: int) -> Framing:
    """The one in which the curves lie on a dark line. There is none if they are another run's."""
    box = find_panel([frames[middle].image])
    inside = all(box.holds(curves[index].points, 8).all() for index in frames)
    framing = Framing.usual(frames[middle], box if inside else None)
    profiles = np.vstack(
        [
            _profiles(View(frame, framing).image, Curve(framing.from_input(curves[index].points)))
            for index, frame in frames.items()
        ]
    )
    dips = profiles[:, :-6] + profiles[:, 6:] - 2 * profiles[:, 3:-3]
    strongest = abs(dips).argmax(axis=1)
    central = abs(_ACROSS[3:-3][strongest]) <= 1
    dark, light = (np.mean(central & (s * dips[:, dips.shape[1] // 2] > 0)) for s in (1, -1))
    if max(dark, light) < _ON_LINE:
        raise InputError("No wire lies along the tracked curves: they belong to another run.")
    return replace(framing, inverted=bool(light > dark))


def _profiles(image: Array, curve: Curve) -> Array:
    """The mean greys across each stretch of the curve."""
    line = curve.resampled(1)
    places = line.points[:, None] + _ACROSS[:, None] * line.normals()[:, None]
    strip = sample(image, places.clip(0, np.array(image.shape[::-1]) - 1))
    stretches = np.array_split(strip, max(len(strip) // _STRETCH, 1))
    return np.array([stretch.mean(axis=0) for stretch in stretches])
