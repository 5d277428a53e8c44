"""Fits the weights by which `intraop.wire.support` tells a whole guidewire from other lines.

python -m benchmarks.wire_likeness DATA

Run it after the shipped network changes. It uses none of the patients that are reported on.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.spatial import KDTree

from benchmarks.wire_cases import LOW_DOSE, USUAL, VARIED, Cases
from intraop.geometry import Array, Curve, Frame
from intraop.models import Network
from intraop.wire.evidence import look
from intraop.wire.find import pieces
from intraop.wire.support import traits
from intraop.wire.view import View


def examples(cases: Cases) -> Iterator[tuple[Frame, Curve | None]]:
    without = replace(USUAL, wire=False), replace(VARIED, wire=False)
    for number in range(cases.runs):
        for conditions in USUAL, VARIED, LOW_DOSE, without[number // 2 % 2]:
            case = cases.case(number, conditions, 15)
            yield from ((case[index], case.truth[index]) for index in (2, 14))
    for run in cases.backgrounds:
        yield from ((run[index], None) for index in range(1, len(run), 8))


def is_right(points: Array, truth: Curve | None) -> bool:
    if truth is None or np.hypot(*(points - truth.points[0]).T).argmin() > len(points) / 2:
        return False
    false, missed = KDTree(truth.points).query(points)[0], KDTree(points).query(truth.points)[0]
    return np.mean(false > 3) < 0.1 and np.mean(missed > 3.5) < 0.1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds xray/")
    cases = Cases(parser.parse_args().data, [f"patient{n}" for n in range(1, 5)], 54, 7000)
    network, choices = Network("wire"), []
    for frame, truth in examples(cases):
        found = list(pieces(look(network, View(frame))))
        right = [is_right(points, truth) for points, _ in found]
        if found and (truth is None or any(right)):
            # The last choice, which scores zero, is that there is no wire.
            table = np.pad([traits(along) for _, along in found], ((0, 1), (0, 0)))
            choices.append((table, np.array([*right, truth is None])))

    def loss(weights: Array) -> float:
        scores = ((table @ weights, right) for table, right in choices)
        misfit = sum(np.logaddexp.reduce(s) - np.logaddexp.reduce(s[right]) for s, right in scores)
        return misfit + 0.03 * weights[1:] @ weights[1:]

    print(minimize(loss, np.zeros(choices[0][0].shape[1])).x.round(1).tolist())


if __name__ == "__main__":
    main()
