"""Every published figure of the wire tracker's accuracy, as Markdown tables.

python -m benchmarks.wire DATA [SECTION ...]
"""

import argparse
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from benchmarks.wire_cases import LOW_DOSE, MOVING_CLUTTER, STILL, USUAL, VARIED, Cases, Labelled
from benchmarks.wire_peers import active_contour, optical_flow
from intraop.geometry import Curve, Frame, Method, Status, WireEstimate
from intraop.models import shipped
from intraop.wire import METRICS, Summary, WireTracker, compare, enhance, motion_signals, track_run
from intraop.wire.analysis.metrics import is_found
from intraop.wire.preprocess import local_contrast, sample
from intraop.wire.search.paper import Detectors, Settings, follow_paper

Row = Sequence[object]
Errors = list[dict[str, float]]
COLUMNS = "Curve, px", "Body, px", "Wire tip, px", "Catheter tip, px", "Missed, %", "False, %"


def tracking(cases: Cases) -> Iterator[Row]:
    """From the true curve in the first frame, which is not counted."""
    statuses = "`ok`, %", "Of those, over 3 px, %", "Of those, tip over 15 px, %", "Lost, %"
    yield "Runs", *COLUMNS, "Median curve, px", *statuses
    rows: list[tuple[str, Iterable[Labelled], Method]] = [
        ("Simulated, 15 fps", cases.simulated(USUAL), "default"),
        ("Simulated, low dose, 7.5 fps", cases.simulated(LOW_DOSE), "default"),
        ("Simulated, 15 fps, clutter moves too", cases.simulated(MOVING_CLUTTER), "default"),
        ("Simulated, varied systems", cases.simulated(VARIED), "default"),
        ("Simulated, varied systems, nearly still", cases.simulated(STILL), "default"),
        ("Simulated, 15 fps, `--method paper`", cases.simulated(USUAL), "paper"),
        ("Real", [cases.real()], "default"),
        ("Real, noise of 12 grey levels", [cases.real(12)], "default"),
        ("Real, `--method paper`", [cases.real()], "paper"),
    ]
    for name, runs, method in rows:
        pairs = [
            p for run in runs for p in zip(_tracked(run, method)[1:], run.truth[1:], strict=True)
        ]
        errors = [compare(estimate.curve, truth) for estimate, truth in pairs]
        ok = [
            e
            for e, (estimate, _) in zip(errors, pairs, strict=True)
            if estimate.status is Status.OK
        ]
        wrong = _percent(e["curve_px"] > 3 for e in ok)
        wrong_tip = _percent(e["wire_tip_px"] > 15 for e in ok)
        lost = _percent("curve_px" not in e for e in errors)
        median = _summary(errors, "curve_px").median
        yield name, *_means(errors), median, 100 * len(ok) / len(errors), wrong, wrong_tip, lost


def peers(cases: Cases) -> Iterator[Row]:
    """Stock methods on the same runs."""
    yield "Method", "Runs", *COLUMNS
    for name, runs in ("Simulated, 15 fps", list(cases.simulated(USUAL))), ("Real", [cases.real()]):
        yield "OpenCV optical flow", name, *_means(_followed(runs, optical_flow))
        yield "scikit-image active contour", name, *_means(_followed(runs, active_contour))


def finding(cases: Cases) -> Iterator[Row]:
    """Percent of frames 90% right both ways, each on its own. Clicks are 3 px off (one σ)."""
    yield "Runs", "Two clicks", "Unaided", "Unaided and `ok`", "Unaided, `ok` and over 3 px"
    tracker, rng = WireTracker(), np.random.default_rng(0)
    for name, runs, every in [
        ("Simulated, 15 fps", cases.simulated(USUAL), 3),
        ("Simulated, low dose", cases.simulated(LOW_DOSE), 3),
        ("Simulated, varied systems", cases.simulated(VARIED), 3),
        ("Real", [cases.real()], 1),
        ("Real, noise of 12 grey levels", [cases.real(12)], 1),
    ]:
        rows = []
        for run in runs:
            for frame, truth in zip(run.frames[::every], run.truth[::every], strict=True):
                tracker.reset(ends=rng.normal(truth.points[[0, -1]], 3).clip(0, 511))
                clicked = compare(tracker.update(frame).curve, truth)
                tracker.reset()
                estimate = tracker.update(frame)
                unaided, ok = compare(estimate.curve, truth), estimate.status is Status.OK
                rows.append(
                    (is_found(clicked), is_found(unaided), ok, ok and unaided["curve_px"] > 3)
                )
        yield name, *(100 * np.mean(rows, axis=0))


def absence(cases: Cases) -> Iterator[Row]:
    """Frames that have no wire, searched unaided."""
    yield "Runs", "Frames", "`ok`", "`uncertain`"
    injection, *backgrounds = cases.real_without_wire()
    simulated = (cases.case(n, replace(USUAL, wire=False))[::3] for n in range(cases.runs))
    for name, runs in [
        ("Real injection, another system", [injection]),
        ("Real backgrounds", backgrounds),
        ("Simulated catheter, leads and contrast", simulated),
    ]:
        statuses = [estimate.status for run in runs for estimate in track_run(run, {})]
        yield name, len(statuses), statuses.count(Status.OK), statuses.count(Status.UNCERTAIN)


def recovery(cases: Cases) -> Iterator[Row]:
    """Runs in which the wire is `ok` and 90% right again within three frames of the event."""
    yield "Event", "Runs", "Recovered", "Frames `ok` while it was away"
    returned, moved, false_ok = 0, 0, 0
    for number in range(cases.runs):
        case, empty = cases.case(number, USUAL), cases.case(number, replace(USUAL, wire=False))
        estimates = _tracked(Labelled(case[:8] + empty[8:18] + case[18:21], case.truth))
        false_ok += sum(estimate.status is Status.OK for estimate in estimates[8:18])
        returned += _any_found(estimates[18:], case.truth[18:21])
        # The table moves the wire 90 px toward the middle of the image, and the C-arm turns it.
        middle = case.truth[8].points.mean(axis=0)
        warp = cv2.getRotationMatrix2D(middle, 12, 1)
        warp[:, 2] += 90 * (256 - middle) / np.hypot(*(256 - middle))
        after = [Frame(cv2.warpAffine(frame.image, warp, (512, 512))) for frame in case[8:11]]
        truth = [Curve(curve.points @ warp[:, :2].T + warp[:, 2]) for curve in case.truth[8:11]]
        moved += _any_found(_tracked(Labelled(case[:8] + after, case.truth))[8:], truth)
    yield "The wire returns after 10 frames", cases.runs, returned, false_ok
    yield "The view jumps 90 px and turns 12°", cases.runs, moved, ""


def drift(cases: Cases) -> Iterator[Row]:
    """One simulated run of 2,000 frames, with injections, clutter and an advancing wire."""
    yield "Frames", *COLUMNS
    case = cases.case(18, USUAL, frames=2000)
    estimates = _tracked(Labelled(case, case.truth))
    errors = [compare(e.curve, truth) for e, truth in zip(estimates, case.truth, strict=True)]
    # Each stretch holds two whole cycles of injection.
    for first, stop in (1, 241), (1760, 2000), (1, 2000):
        yield f"{first} to {stop - 1}", *_means(errors[first:stop])


def uses(cases: Cases) -> Iterator[Row]:
    """Enhancement and breathing, from the tracker's own curves."""
    yield "Measure", "Runs", "Mean", "Worst"
    for name, runs in [
        ("simulated low dose", cases.simulated(LOW_DOSE)),
        ("real, noise of 12 grey levels", [cases.real(12)]),
    ]:
        gains = []
        for run in runs:
            curves = {e.frame: e.curve for e in _tracked(run) if e.status is Status.OK}
            result = enhance(run.frames, curves)
            before = np.mean([_cnr(run.frames[i].image, run.truth[i]) for i in result.frames])
            gains.append(_cnr(result.image, run.truth[result.reference]) / before)
        yield f"Gain in contrast-to-noise ratio, {name}", len(gains), np.mean(gains), min(gains)
    for frames in 30, 120:
        errors = []
        for number in range(cases.runs if frames == 30 else cases.runs // 2):
            case = cases.case(number, USUAL, frames)
            signals = motion_signals(_tracked(Labelled(case, case.truth)))
            if signals is not None:
                difference = signals.breathing_px - case.breathing_px
                difference -= np.nanmean(difference, axis=0)
                errors.append(np.sqrt(2 * np.nanmean(difference**2)) * case[0].spacing_mm[0])
        yield (
            f"Breathing error over {frames // 15} s, RMS mm",
            len(errors),
            np.mean(errors),
            max(errors),
        )


def table1(cases: Cases) -> Iterator[Row]:
    """The paper's search alone, with no recovery: mean, standard deviation and median."""
    yield "Measure", "Combined", "Learned only"
    runs = list(cases.simulated(USUAL))
    both = [_followed(runs, _paper(s)) for s in (Settings(), Settings(appearance=0))]
    for column, name in zip(COLUMNS, METRICS, strict=True):
        summaries = (_summary(errors, name) for errors in both)
        yield column, *(f"{s.mean:.2f}, {s.std:.2f}, {s.median:.2f}" for s in summaries)


def figure8(cases: Cases) -> Iterator[Row]:
    """The paper's search alone, one weight at a time, on the first third of the runs."""
    yield "Weight", "Value", *COLUMNS
    runs = list(replace(cases, runs=max(cases.runs // 3, 1)).simulated(USUAL))
    yield "as shipped", "", *_means(_followed(runs, _paper(Settings())))
    sweeps = {"alpha": (0, 0.05, 0.1, 0.5), "beta": (0, 0.02, 0.2, 0.5), "tip_weight": (0.05, 0.2)}
    for name, values in sweeps.items():
        for value in values:
            yield name, str(value), *_means(_followed(runs, _paper(Settings(**{name: value}))))


Follower = Callable[[Iterable[Frame], Curve], Iterator[Curve]]


def _paper(settings: Settings) -> Follower:
    detectors = Detectors.load(shipped("wire_trees.npz"))

    def follower(frames: Iterable[Frame], curve: Curve) -> Iterator[Curve]:
        before = None
        for frame in frames:
            contrast = local_contrast(frame.image)[0]
            if before is not None:
                curve = follow_paper(curve, before, contrast, detectors, settings)
            before = contrast
            yield curve

    return follower


def _followed(runs: Iterable[Labelled], follower: Follower) -> Errors:
    return [
        compare(*pair)
        for run in runs
        for pair in list(zip(follower(run.frames, run.truth[0]), run.truth, strict=True))[1:]
    ]


def _tracked(run: Labelled, method: Method = "default") -> list[WireEstimate]:
    return list(track_run(run.frames, {0: run.truth[0]}, method=method))


def _any_found(estimates: Sequence[WireEstimate], truth: Sequence[Curve]) -> bool:
    pairs = zip(estimates, truth, strict=True)
    return any(e.status is Status.OK and is_found(compare(e.curve, t)) for e, t in pairs)


def _cnr(image: np.ndarray, wire: Curve) -> float:
    """The wire's mean dip, over the deviation of the same difference taken beside the wire."""
    wire = wire.resampled(1)
    across = np.arange(-20, 21)[:, None, None]
    strip = sample(image.astype(np.float32), (wire.points + across * wire.normals()).clip(0, 511))
    dips = (strip[:-10] + strip[10:]) / 2 - strip[5:-5]
    beside = np.r_[dips[:6], dips[-6:]]
    return float(dips[15].mean() / (1.48 * np.median(abs(beside - np.median(beside)))))


def _summary(errors: Errors, name: str) -> Summary:
    return Summary.of([frame[name] for frame in errors if name in frame])


def _means(errors: Errors) -> list[float]:
    return [_summary(errors, name).mean for name in METRICS]


def _percent(flags: Iterable[bool]) -> float:
    return 100 * float(np.mean(list(flags)))


SECTIONS = {
    section.__name__: section
    for section in (tracking, peers, finding, absence, recovery, drift, uses, table1, figure8)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds xray/")
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; all by default")
    parser.add_argument("--runs", type=int, default=Cases.runs, help="simulated runs in each row")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"there is no section {', '.join(unknown)}")
    for name in arguments.sections or SECTIONS:
        print(f"\n## {name}\n\n{SECTIONS[name].__doc__}\n")
        for number, row in enumerate(SECTIONS[name](Cases(arguments.data, runs=arguments.runs))):
            cells = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row)
            print("|", " | ".join(cells), "|", flush=True)
            if number == 0:
                print("|" + "---|" * len(row))


if __name__ == "__main__":
    main()
