"""Fits the weights that tell a whole guidewire from other lines.

python -m benchmarks.wire_score_fit DATA

Run it after the shipped network changes. It uses none of the patients that are reported on.
"""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.spatial import KDTree

from benchmarks.wire_cases import LOW_DOSE, USUAL, VARIED, Cases
from intraop.geometry import Array, Curve, Frame
from intraop.models import Network
from intraop.wire.maps import look
from intraop.wire.preprocess import RunningAverage, View
from intraop.wire.scoring.features import features
from intraop.wire.search.default.find import pieces

_SHRINK = 0.03


def examples(cases: Cases) -> Iterator[tuple[View, Curve | None]]:
    without = replace(USUAL, wire=False), replace(VARIED, wire=False)
    for number in range(cases.runs):
        for conditions in USUAL, VARIED, LOW_DOSE, without[number // 2 % 2]:
            case = cases.case(number, replace(conditions, clutter_motion=number % 5 // 4), 15)
            chosen = slice(number % 7 * 2, number % 7 * 2 + 3, 2)
            yield from zip(in_turn(case[chosen]), case.truth[chosen], strict=True)
    for run in cases.backgrounds:
        for index in range(1, len(run), 12):
            yield from ((view, None) for view in in_turn(run[index : index + 3 : 2]))


def in_turn(frames: Sequence[Frame]) -> Iterator[View]:
    """The first has no past, as when a wire is first found; the second has, as in a recovery."""
    past = RunningAverage()
    for view in map(View, frames):
        view.background = past.before(view.image)
        yield view


def is_right(points: Array, truth: Curve | None) -> bool:
    if truth is None or np.hypot(*(points - truth.points[0]).T).argmin() > len(points) / 2:
        return False
    false, missed = KDTree(truth.points).query(points)[0], KDTree(points).query(truth.points)[0]
    return np.mean(false > 3) < 0.1 and np.mean(missed > 3.5) < 0.1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds xray/")
    cases = Cases(parser.parse_args().data, [f"patient{n}" for n in range(1, 5)], 90, 7000)
    network, choices = Network("wire"), []
    for view, truth in examples(cases):
        evidence = look(network, view)
        if found := list(pieces(evidence)):
            right = [is_right(points, truth) for points, _ in found]
            # The last choice, which scores zero, is that none of them is the wire.
            table = np.pad([features(along, evidence) for _, along in found], ((0, 1), (0, 0)))
            choices.append((table, np.array([*right, not any(right)])))

    def loss(weights: Array) -> tuple[float, Array]:
        value, slope = _SHRINK * weights @ weights, 2 * _SHRINK * weights
        for table, right in choices:
            for sign, rows in (1, table), (-1, table[right]):
                total = np.logaddexp.reduce(rows @ weights)
                value, slope = (
                    value + sign * total,
                    slope + sign * np.exp(rows @ weights - total) @ rows,
                )
        return value, slope

    print(minimize(loss, np.zeros(choices[0][0].shape[1]), jac=True).x.round(1).tolist())


if __name__ == "__main__":
    main()
