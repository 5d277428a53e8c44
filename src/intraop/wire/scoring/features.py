"""What is measured of a candidate, for the fitted score to weigh."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numba import njit

from intraop.geometry import Array, Curve
from intraop.wire.field_edge import field_edge
from intraop.wire.identity import Match, shared
from intraop.wire.maps import CELL, NEAR_END, STEP, Evidence, drawn, length_of
from intraop.wire.preprocess import bilinear, evenly, sample
from intraop.wire.profile import Profile

_END = 6  # points
_FAN = np.exp(1j * np.linspace(-0.8, 0.8, 9))
_NEAR_END = 30  # cells
_START_DIRECTION, _TIP_DIRECTION = [3, 4, -4, -3, -2, -1], [-2, -1]  # among what `_end` gives
_HISTORY = 11  # The last so many features compare a candidate with the trusted wire.
_AT_EDGE = 14.0
_NO_CONTEST = 80.0


@dataclass(frozen=True, eq=False)
class Context:
    """What was known of a candidate before the frame was looked at.

    Attributes
    ----------
    match, trust, unsure, pace
        If it is like the wire that was last ``ok``: how it differs from that, the confidence
        then, the number of frames between, and how fast it was growing.
    clicks
        The user's points near the two ends, in either order.
    """

    match: Match | None = None
    trust: float = 0.0
    unsure: int = 0
    pace: float = 0.0
    clicks: Array | None = None


@dataclass(frozen=True, eq=False)
class Measured:
    """A candidate's features; whether each end is at the field's edge; and the length of wire in
    view that it does not explain."""

    features: Array
    leaves: tuple[bool, bool]
    unexplained: float
    afresh: Array
    """The features as they would be if nothing were known of earlier frames."""


def measure(
    curves: Sequence[Curve], contexts: Sequence[Context], evidence: Evidence
) -> list[Measured]:
    """Each of one frame's candidates, in the light of the others."""
    # Merit only ranks rivals, so a lone curve spares the work of the map that it rests on.
    reward = evidence.passage if len(curves) > 1 else evidence.reward
    profiles = [Profile(evenly(curve.points, STEP, 4), evidence, reward) for curve in curves]
    merits = [profile.merit() for profile in profiles]
    measured = []
    for curve, context, profile, merit in zip(curves, contexts, profiles, merits, strict=True):
        beside = 1 - drawn(curve.points, evidence.guidewire.shape, 4)
        near = beside & drawn(curve.points[::4], beside.shape, 24)
        unexplained = length_of(evidence.clear, beside)
        contest = max(
            (m - merit for c, m in zip(curves, merits, strict=True) if _contests(c, curve)),
            default=-_NO_CONTEST,
        )
        ends = [_end(curve, profile, evidence, beside, way) for way in (-1, 1)]
        clutter = 0.0
        if evidence.clutter is not None:
            clutter = STEP * float(sample(evidence.clutter, profile.cells).sum())
        around = [
            np.sqrt(unexplained / 100),
            np.sqrt(length_of(evidence.clear, near) / 100),
            np.sqrt(clutter / 100),
            np.clip(contest / _NO_CONTEST, -1, 1),
            profile.tipward(),
        ]
        body, history = _body(profile.rows, profile.cells), _history(context, curve)
        afresh = np.r_[body, *ends, around, history[:-_HISTORY], np.zeros(_HISTORY)]
        if context.match and not context.match.turned:
            # Its direction is known, so a balloon or a catheter seen end on can't put it in doubt.
            ends[0][_START_DIRECTION], ends[1][_TIP_DIRECTION], around[-1] = 0, 0, 0.0
        parts = body, *ends, around, history
        leaves = bool(ends[0][0]), bool(ends[1][0])
        measured.append(Measured(np.r_[parts], leaves, unexplained, afresh))
    return measured


def _contests(other: Curve, curve: Curve) -> bool:
    """Whether two curves are different accounts of one line, so that only one can be right."""
    if other is curve:
        return False
    shares = shared(other, curve), shared(curve, other)
    return max(shares) > 0.3 and min(shares) < 0.9


def _end(curve: Curve, profile: Profile, evidence: Evidence, beside: Array, way: int) -> Array:
    """Of the start (-1) or the tip (1): whether it leaves, its maps, and what lies beyond it."""
    own, other = (profile.catheter_tip, profile.wire_tip)[::-way]
    own, other, exits, wire, cells = (
        each[::way] for each in (own, other, profile.exits, profile.guidewire, profile.cells)
    )
    near = (profile.distal if way == 1 else profile.proximal[::-1]) * (wire > 0.15)
    expected = np.exp(-STEP * np.arange(len(near))[::-1] / NEAR_END)
    tip, leaving = own[-2:].max(), exits[-2:].max()
    x, y = np.clip(cells[-1], 0, np.array(beside.shape[::-1]) - 1).astype(int).tolist()
    at_border = min(x, y, beside.shape[1] - 1 - x, beside.shape[0] - 1 - y) < 2
    edge = field_edge(np.ascontiguousarray(curve.points[::way]), evidence.image, evidence.black)
    at_border |= abs(edge) < _AT_EDGE
    window = np.s_[max(y - _NEAR_END, 0) : y + _NEAR_END, max(x - _NEAR_END, 0) : x + _NEAR_END]
    tips = evidence.wire_tip if way == 1 else evidence.catheter_tip
    elsewhere = cv2.minMaxLoc(tips[window], beside[window])[1]
    heading = complex(*(cells[-1] - cells[-3]))
    beyond = _beyond(evidence.guidewire, evidence.metal, beside, complex(*cells[-1]), heading)
    strengths = [
        tip,
        leaving,
        other[-3:].max(),
        own[:-4].max(initial=0),
        own[-20:-4].max(initial=0),
        elsewhere,
        wire[-_END:].mean(),
        wire[-3 * _END :].min(),
        *beyond,
        near[-_END:].mean(),
        near[-3 * _END : -_END].sum() / (2 * _END),
        np.maximum(near - expected, 0).max(),
        np.maximum(near - expected, 0).sum() / 20,
    ]
    return np.array([at_border or leaving > max(tip, 0.1), *np.sqrt(strengths)])


def _history(context: Context, curve: Curve) -> list[float]:
    clicked = [0.0] * 3
    if context.clicks is not None:
        gaps = (np.hypot(*(curve.points[[0, -1]] - context.clicks[::way]).T) for way in (1, -1))
        clicked = [1.0, *np.log1p(min(gaps, key=sum) / 8)]
    if (fit := context.match) is None:
        return clicked + [0.0] * _HISTORY
    changes = fit.start_growth, -fit.start_growth, fit.tip_growth, -fit.tip_growth
    surprise = abs(fit.start_growth + fit.tip_growth - context.pace * min(context.unsure + 1, 3))
    sizes = np.maximum([2 * fit.misfit, fit.worst, fit.shift / 3, *changes, surprise], 0)
    doubt = np.sqrt(1 - context.trust)
    return [
        *clicked,
        1.0,
        doubt,
        fit.turned,
        *np.log1p(sizes / 8),
    ]


@njit(cache=True, fastmath=True)
def _beyond(guidewire: Array, metal: Array, beside: Array, end: complex, heading: complex) -> Array:
    """The most wire, and the most metal, on any short and any long ray ahead of an end; and the
    other metal that is close to it."""
    most, unit = np.zeros(5), heading / (abs(heading) + 1e-9)
    for turn in _FAN:
        wire = other = 0.0
        for step in range(3, 23):
            place = end + unit * turn * step
            if bilinear(beside, place.real, place.imag, 0.0) > 0.5:
                wire += bilinear(guidewire, place.real, place.imag, 0.0)
                other += bilinear(metal, place.real, place.imag, 0.0)
            if step == 9:
                most[0], most[1] = max(most[0], wire / 7), max(most[1], other / 7)
        most[2], most[3] = max(most[2], wire / 20), max(most[3], other / 20)
    for angle in range(16):
        place = end + 4.5 * np.exp(1j * angle * np.pi / 8)
        if bilinear(beside, place.real, place.imag, 0.0) > 0.5:
            most[4] = max(most[4], bilinear(metal, place.real, place.imag, 0.0))
    return most


@njit(cache=True, fastmath=True)
def _worst_stretch(excess: Array) -> float:
    """The largest sum over any run of points, in pixels."""
    worst = running = 0.0
    for value in excess:
        running = max(running + STEP * value, 0.0)
        worst = max(worst, running)
    return np.sqrt(worst / 10)


@njit(cache=True, fastmath=True)
def _body(rows: Array, cells: Array) -> Array:
    """Length, strength, gaps, stretches across the lines, and kinks."""
    wire, metal, astray = rows[0], rows[1], rows[-1]
    line, bends = np.maximum(wire, metal), np.zeros(len(wire))
    for n in range(2, len(wire) - 2):
        dx, dy = cells[n + 2] - 2 * cells[n] + cells[n - 2]
        bends[n] = np.hypot(dx, dy) * CELL / (2 * STEP)
    return np.array(
        [
            np.log(STEP * len(wire) / 200),
            wire.mean(),
            np.log(wire + 0.04).mean(),
            (line - wire).mean(),
            np.sqrt((wire < 0.15).mean()),
            np.sqrt((wire < 0.5).mean()),
            _worst_stretch(0.25 - wire),
            _worst_stretch(0.6 - wire),
            _worst_stretch(0.25 - line),
            _worst_stretch(line - wire - 0.2),
            _worst_stretch(line * astray - 0.03),
            _worst_stretch((bends - 0.15) * (1 - wire)),
            _worst_stretch(bends[:-_END] - 0.3),
            np.sqrt(bends.mean()),
        ]
    )
