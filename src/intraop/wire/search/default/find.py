"""Finds the wire in one frame, from nothing or from a click near each end."""

from collections.abc import Iterator
from itertools import product

import cv2
import numpy as np

from intraop.geometry import Array, Curve
from intraop.wire.maps import (
    CELL,
    STEP,
    Evidence,
    drawn,
    end_bonus,
    line_reward,
    to_cells,
    to_pixels,
)
from intraop.wire.preprocess import sample
from intraop.wire.scoring.assessment import SHORTEST
from intraop.wire.scoring.features import (
    CATHETER_TIP,
    WIRE_TIP,
    candidate_logit,
    curve_logit,
    profiles,
)
from intraop.wire.search.default.subpixel import refined
from intraop.wire.search.default.trace import cheapest_path, onward, trace

_TIP_SEEDS, _LINE_SEEDS = 2, 4
_ANY_LENGTH = np.zeros(int(1500 / STEP))
_ANY_HEADING = np.linspace(0, 2 * np.pi, 24, endpoint=False)
_CLICK_REACH = 80.0
_TRODDEN, _METAL = 0.35, 0.8  # The shares of reward on a path already taken, and on other metal.


def find(evidence: Evidence) -> Curve | None:
    """The piece of any traced line that looks most like a whole guidewire."""
    best = max(
        pieces(evidence), key=lambda piece: candidate_logit(piece[1], evidence), default=None
    )
    return best and _best_way(evidence, [best[0]])


def pieces(evidence: Evidence) -> Iterator[tuple[Array, Array]]:
    """Points and `profiles` of each line between any two of its ends and the tips on it.

    A trace may run on past the wire's end, into the catheter or along a lead.
    """
    for points in _lines(evidence):
        along = profiles(points, evidence)
        cuts = []
        for tips in along[[CATHETER_TIP, WIRE_TIP]]:
            padded = np.pad(tips, 1)
            peaks = np.flatnonzero((tips > padded[:-2]) & (tips >= padded[2:]) & (tips > 0.04))
            cuts.append({0, len(points) - 1, *peaks[np.argsort(-tips[peaks])[:3]].tolist()})
        for first, last in product(*cuts):
            if abs(last - first) * STEP > SHORTEST:
                piece = np.arange(first, last + np.sign(last - first), np.sign(last - first))
                yield points[piece], along[:, piece]


def _lines(evidence: Evidence) -> Iterator[Array]:
    """Lines traced from the strongest tips, and both ways from the strongest places."""
    tips = np.maximum(evidence.catheter_tip, evidence.wire_tip)
    starts, stops = (list(_strongest(own)) for own in (evidence.catheter_tip, evidence.wire_tip))
    for seeds, other in (starts, evidence.wire_tip), (stops, evidence.catheter_tip):
        for seed in seeds:
            yield trace(evidence.reward, seed[None], _ANY_HEADING, other, _ANY_LENGTH)[0]
    if starts and stops:  # A free trace would rather follow a long lead than end on a near tip.
        yield from _traced_between(evidence.reward, evidence, [starts[0], stops[0]])
    untried = evidence.line * cv2.blur(evidence.line, (7, 7))
    for _ in range(_LINE_SEEDS):
        _, strength, _, cell = cv2.minMaxLoc(untried)
        if strength < 0.02:
            break
        seed = to_pixels(np.array([cell], float))
        points, _ = trace(evidence.reward, seed, _ANY_HEADING, tips, _ANY_LENGTH)
        if len(points) > 3:
            # The seed may lie off the middle or on a crossing: go back through it, and on.
            points = _traced_on(points[::-1], evidence, tips)
            yield points
        for tried in points, seed:
            untried *= 1 - drawn(np.vstack([tried, tried[-1:]]), untried.shape, 7)


def _strongest(tips: Array) -> Iterator[Array]:
    untried = tips.copy()
    for _ in range(_TIP_SEEDS):
        _, strength, _, cell = cv2.minMaxLoc(untried)
        if strength > 0.08:
            cv2.circle(untried, cell, 6, [0], -1)
            yield to_pixels(np.array(cell, float))


def _traced_between(reward: Array, evidence: Evidence, ends: list[Array]) -> Iterator[Array]:
    """Paths from the first end to the second, traced from each, where they arrive."""
    for order in 1, -1:
        start, end = ends[::order]
        path, _ = trace(
            reward, start[None], _ANY_HEADING, evidence.wire_tip, _ANY_LENGTH, end, 20.0
        )
        if np.hypot(*(path[-1] - end)) < 2 * STEP and len(path) > 2:
            yield np.vstack([path[:-1], end])[::order]


def find_between(evidence: Evidence, clicks: Array) -> Curve | None:
    """The wire whose ends are near two clicks, or the best path between them."""
    tips = 0.6 * end_bonus(np.maximum(evidence.catheter_tip, evidence.wire_tip))
    y, x = (to_pixels(axis) for axis in np.ogrid[: tips.shape[0], : tips.shape[1]])
    distances = [np.hypot(x - click[0], y - click[1]) for click in clicks]
    ends = []
    for own, other in distances, distances[::-1]:
        appeal = tips + 6 * evidence.reward - 0.3 * own - 0.7 * np.minimum(own, 10)
        appeal[(own > _CLICK_REACH) | (own > other)] = -np.inf
        ends.append(to_pixels(np.array(np.unravel_index(appeal.argmax(), appeal.shape))[::-1]))
    if np.hypot(*(ends[0] - ends[1])) < 2 * CELL:
        return None
    # The cheapest path always arrives, but cuts across a loop. A traced one goes round it.
    paths = [cheapest_path(evidence, *ends), *_traced_between(evidence.reward, evidence, ends)]
    return _best_way(evidence, [oriented(Curve(path), evidence).points for path in paths])


def _best_way(evidence: Evidence, paths: list[Array]) -> Curve:
    """The likeliest of these paths, or of detours that keep its ends and explain more wire."""

    def logit(curve: Curve) -> float:
        return curve_logit(curve, evidence)

    best = max((refined(Curve(path), evidence) for path in paths), key=logit)
    if evidence.wire_length < 0.9 * best.length and logit(best) > 0:
        return best
    # With less reward where it has been, a trace turns off into a loop, or keeps off a lead.
    metal = np.maximum(evidence.reward, line_reward(_METAL * evidence.metal))
    reward = np.where(
        drawn(best.points, metal.shape, 3), np.minimum(metal, _TRODDEN * metal), metal
    )
    detours = _traced_between(reward, evidence, list(best.points[[0, -1]]))
    return max([best, *(refined(Curve(path), evidence) for path in detours)], key=logit)


def oriented(curve: Curve, evidence: Evidence) -> Curve:
    """The curve from catheter tip to wire tip. If the image can't tell, it stays as it is."""
    offsets = np.stack(np.meshgrid(*[np.arange(-5.0, 6)] * 2), axis=-1).reshape(-1, 2)
    near_ends = to_cells(curve.points[[0, -1]])[:, None] + offsets
    catheter, wire = (
        sample(tips, near_ends).max(axis=1) for tips in (evidence.catheter_tip, evidence.wire_tip)
    )
    tipward = np.sqrt(wire) - np.sqrt(catheter)
    return curve.reversed() if tipward[0] - tipward[1] > 0.1 else curve


def _traced_on(points: Array, evidence: Evidence, tips: Array) -> Array:
    behind = points[: max(len(points) - 4, 3)]
    path, _ = trace(evidence.reward, behind, onward(behind), tips, _ANY_LENGTH)
    return np.vstack([behind, path[1:]])
