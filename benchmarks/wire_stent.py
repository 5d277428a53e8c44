"""Stent enhancement on simulated runs: what markers and struts keep of their contrast.

python -m benchmarks.wire_stent DATA [--runs N] [--true-curves]

Contrast is the dip below what lies beside the true centre lines, and noise is the deviation of
the fine detail beside the stent. Figures are medians over the runs. The last column counts the
runs in which both keep 90%, at 2.5 times the contrast-to-noise ratio.
"""

import argparse
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from benchmarks.wire_cases import LOW_DOSE, USUAL, Cases
from intraop.errors import JobError
from intraop.geometry import Array, Curve, Status
from intraop.simulate.xray import Conditions, WireCase
from intraop.wire import Enhanced, enhance, track_run


def measure(case: WireCase, enhanced: Enhanced) -> tuple[float, float, float]:
    """The share of their contrast that markers and struts keep, and the gain in their CNR."""
    singles = np.mean([_dips(case[i].image, case, i) for i in enhanced.frames], axis=0)
    markers, struts, noise = _dips(enhanced.image, case, enhanced.reference) / singles
    return markers, struts, min(markers, struts) / noise


def _dips(image: Array, case: WireCase, index: int) -> Array:
    """The dips of the markers and the struts below what lies beside them, and the noise."""
    image = image.astype(np.float32)

    def at(points: Array) -> Array:
        grid = points.astype(np.float32).reshape(1, -1, 2)
        return cv2.remap(image, grid, None, cv2.INTER_LANCZOS4).reshape(points.shape[:-1])

    markers, wire = case.markers(index), case.truth[index].resampled(1)
    arcs = wire.project(markers)[1]
    normals = wire.normals()[np.rint(arcs).astype(int).clip(0, len(wire.points) - 1)]
    marker = (at(markers + 7 * normals) + at(markers - 7 * normals)) / 2 - at(markers)
    struts = []
    for strut in map(Curve, case.struts(index)):
        clear = wire.project(strut.points)[0] > 3.5
        points, aside = strut.points[clear], 2 * strut.normals()[clear]
        struts.append((at(points + aside) + at(points - aside)) / 2 - at(points))
    between = (wire.arc > arcs[0]) & (wire.arc < arcs[1])
    offsets = np.r_[-24:-13, 14:25][:, None, None] * wire.normals()[between]
    x, y = np.rint(wire.points[between] + offsets).astype(int).clip(0, len(image) - 1).T
    detail = (image - cv2.GaussianBlur(image, (0, 0), 3))[y, x]
    return np.array([marker.mean(), np.concatenate(struts).mean(), 1.48 * np.median(abs(detail))])


def _enhanced(
    cases: Cases, conditions: Conditions, true_curves: bool
) -> Iterator[tuple[WireCase, Enhanced]]:
    for number in range(cases.runs):
        case = cases.case(number, conditions)
        frames, curves = list(case), dict(enumerate(case.truth))
        guesses = {}
        if not true_curves:
            estimates = list(track_run(frames, {0: curves[0]}))
            guesses = {e.frame: e.curve for e in estimates if e.curve}
            curves = {e.frame: guesses[e.frame] for e in estimates if e.status is Status.OK}
        with suppress(JobError):  # It then counts as not aligned, and not met.
            yield case, enhance(frames, curves, guesses=guesses)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds xray/")
    parser.add_argument("--runs", type=int, default=Cases.runs)
    parser.add_argument("--true-curves", action="store_true", help="in place of the tracker's")
    arguments = parser.parse_args()
    cases = Cases(arguments.data, runs=arguments.runs)
    print("| Runs | Aligned on markers | Markers keep | Struts keep | Gain in CNR | All met |")
    print("|---|---|---|---|---|---|")
    for name, conditions in ("15 fps", USUAL), ("Low dose, 7.5 fps", LOW_DOSE):
        results = list(_enhanced(cases, replace(conditions, stent=True), arguments.true_curves))
        aligned = sum(enhanced.alignment == "markers" for _, enhanced in results)
        figures = np.array([measure(*each) for each in results])
        markers, struts, gain = np.median(figures, axis=0)
        met = (figures >= [0.9, 0.9, 2.5]).all(axis=1).sum()
        cells = name, f"{aligned} of {cases.runs}", f"{markers:.0%}", f"{struts:.0%}", f"{gain:.1f}"
        print("|", " | ".join(cells), f"| {met} of {cases.runs} |", flush=True)


if __name__ == "__main__":
    main()
