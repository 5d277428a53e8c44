"""The liver tracker's accuracy: ``python -m benchmarks.liver --data DIR [PART...]``."""

import argparse
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks import liver_real
from benchmarks.liver_cases import patients
from benchmarks.liver_exams import exams
from benchmarks.liver_peers import mutual_information
from intraop.geometry import Array, Frame, Status
from intraop.geometry.transforms import apply, translation
from intraop.liver import Anatomy, LiverTracker, Segmenter, register_sweep
from intraop.liver.search.paper import GradientOrientation
from intraop.simulate.ultrasound import RIGID, Exam

SUCCESS_MM, NEAR_MM = 5.0, 30.0
RIGID_EXAM = {"frames": 60, "sweep_frames": 40, "fps": 10, "realism": RIGID}


def rigid_copies(data: Path, split: str, windows: int) -> None:
    """The default method on rigid copies of the CT, to compare with the paper."""
    rng, rows = np.random.default_rng(0), defaultdict(list)
    for patient in patients(data, split):
        anatomy = Anatomy(patient.liver, patient.vessels)
        for exam in patient.exams(windows, **RIGID_EXAM):
            registration = register_sweep(exam.sweep, anatomy)
            rows["sweep"].append((exam.sweep_error_mm(_answer(registration)), registration.ok))
            frames, rich = _drawn(exam)
            rows["breathing"] += _tracked(exam, anatomy, registration, frames)
            for frame in rich[::6]:
                rows["single"].append(_single(exam, anatomy, frame, _shift(rng), "default"))
    _print_sweeps("Sweep, any starting pose", rows["sweep"])
    _print_single("Single frames", rows["single"])
    _print_tracking("Sweep, then free breathing", rows["breathing"])


def with_ct(data: Path, windows: int, figures: Path | None) -> None:
    """What needs CT intensities, on the one real CT."""
    patient = next(patients(data, "judge"))
    anatomy, bare = (
        Anatomy(patient.liver, patient.vessels, patient.ct),
        Anatomy(patient.liver, ct=patient.ct),
    )
    peer, rng, rows = mutual_information(patient.ct), np.random.default_rng(1), defaultdict(list)
    for exam in patient.exams(windows, **RIGID_EXAM):
        sweep, (frames, rich) = list(exam.sweep), _drawn(exam)
        for name, given, method in (("bare", bare, "default"), ("paper", anatomy, "paper")):
            registration = register_sweep(sweep, given, method=method)
            rows[f"{name} sweep"].append(
                (exam.sweep_error_mm(_answer(registration)), registration.ok)
            )
            if name == "bare":
                rows["bare"] += _tracked(exam, bare, registration, frames)
        for number, frame in enumerate(rich[::4]):
            shift = np.eye(3)[number % 3] * np.linalg.norm(_shift(rng)) * rng.choice([-1, 1])
            rows["paper"].append((*_single(exam, anatomy, frame, shift, "paper"), number % 3))
            if number % 4 == 0:
                rows["default"].append(_single(exam, anatomy, frame, shift, "default"))
                found = peer(frame, _start(exam, frame, shift))
                rows["peer"].append(
                    (np.linalg.norm(shift), exam.error_mm(frame.index, found), False)
                )
        rows["examples"] += [(exam, frame) for frame in rich[:1]]
    _print_sweeps("Sweep, vessels from the CT", rows["bare sweep"])
    _print_tracking("Free breathing, vessels from the CT", rows["bare"])
    _print_sweeps("Sweep, paper's method", rows["paper sweep"])
    for name, key in (("Paper's method", "paper"), ("Default", "default"), ("SimpleITK", "peer")):
        _print_single(f"{name}, single frames shifted along one axis", rows[key])
    if figures:
        _draw_figures(anatomy, *rows["examples"][0], np.array(rows["paper"]), figures)


def _answer(registration) -> Array:
    """A sweep with no answer counts with the identity, which is far off."""
    return np.eye(4) if registration.ct_from_reference is None else registration.ct_from_reference


def _drawn(exam: Exam) -> tuple[list[Frame], list[Frame]]:
    """All frames, and those whose true vessels fill over 1% of the fan."""
    area = exam.scanner.radius_mm + exam.scanner.depths
    frames, rich = [], []
    for frame, labels in map(exam.frame, range(len(exam.frames))):
        frames.append(frame)
        if np.average(labels.vessel.mean(axis=0), weights=area) > 0.01:
            rich.append(frame)
    return frames, rich


def _tracked(exam: Exam, anatomy: Anatomy, registration, frames: Sequence[Frame]) -> list[tuple]:
    """Error, whether ok, expected error, and the errors with and without predicting one frame.

    A lost frame counts with the last pose given. The tracker is told of the target only to give
    its error estimate, which does not change the pose.
    """
    start = _answer(registration)
    tracker, poses, ahead, rows = (
        LiverTracker(anatomy, registration if registration.ok else start, targets=exam.target),
        [start] * 2,
        [None] * 2,
        [],
    )
    for frame in frames:
        estimate = tracker.update(frame)
        poses.append(
            poses[-1] if estimate.ct_from_reference is None else estimate.ct_from_reference
        )
        ahead.append(tracker.predict(frame.time_s + 1 / exam.fps))
        predicted = poses[-2] if ahead[-2] is None else ahead[-2]
        now, late, early = (
            exam.error_mm(frame.index, pose) for pose in (poses[-1], poses[-2], predicted)
        )
        expected = estimate.targets[0].error_mm if estimate.targets else np.inf
        rows.append((now, estimate.status == Status.OK, expected, late, early))
    return rows


def _shift(rng: np.random.Generator) -> Array:
    direction = rng.normal(size=3)
    return direction / np.linalg.norm(direction) * rng.uniform(1, 80)


def _start(exam: Exam, frame: Frame, shift: Array) -> Array:
    """The sweep's true rotation, which misses the breath's turn, with the target ``shift`` off."""
    now = apply(np.linalg.inv(exam.truth(frame.index)), exam.target)
    return translation(exam.target + shift - apply(exam.sweep_truth, now)) @ exam.sweep_truth


def _single(exam: Exam, anatomy: Anatomy, frame: Frame, shift: Array, method: str) -> tuple:
    tracker = LiverTracker(anatomy, _start(exam, frame, shift), method=method, independent=True)
    estimate = tracker.update(frame)
    pose = estimate.ct_from_reference
    error = np.inf if pose is None else exam.error_mm(frame.index, pose)
    return np.linalg.norm(shift), error, estimate.status == Status.OK


def _print_sweeps(name: str, rows: list) -> None:
    error, ok = np.array(rows).T
    print(
        f"{name}: {(error < 1.5).sum()} of {len(error)} within 1.5 mm, "
        f"{(error < SUCCESS_MM).sum()} within 5 mm, median {np.median(error):.2f} mm; "
        f"{ok.sum():.0f} ok, the worst of them {error[ok > 0].max(initial=0):.2f} mm."
    )


def _print_single(name: str, rows: list) -> None:
    shift, error, ok = np.array(rows).T[:3]
    good, near = error < SUCCESS_MM, shift <= NEAR_MM
    print(
        f"{name} ({len(error)}): within 5 mm {good[near].mean():.1%} up to 30 mm and "
        f"{good[~near].mean():.1%} beyond, "
        f"their mean {error[good].sum() / max(good.sum(), 1):.2f} mm; "
        f"{ok.mean():.1%} ok, {(~good & (ok > 0)).sum()} of them over 5 mm."
    )


def _print_tracking(name: str, rows: list) -> None:
    error, ok, expected, late, early = np.array(rows).T
    ok = ok > 0
    print(
        f"{name} ({len(error)} frames): mean {error.mean():.2f} mm, 99th percentile "
        f"{np.percentile(error, 99):.2f} mm; {ok.mean():.1%} ok, "
        f"{(error[ok] > SUCCESS_MM).mean():.2%} of them over 5 mm; "
        f"{(error < 2 * expected).mean():.1%} within twice the error estimate. "
        f"Shown 100 ms late: {late.mean():.2f} mm, or {early.mean():.2f} mm with prediction."
    )


def _draw_figures(anatomy: Anatomy, exam: Exam, frame: Frame, trials: Array, path: Path) -> None:
    """The form of the paper's Figure 3 (search space) and Figure 4 (success against shift)."""
    from matplotlib.figure import Figure

    seen, steps = Segmenter().segment(frame.image), np.arange(-50.0, 51.0)
    score = GradientOrientation(anatomy).similarity(
        seen, frame.reference_from_image, exam.truth(frame.index)
    )
    figure = Figure((10, 3.4), layout="constrained")
    space, success = figure.subplots(1, 2)
    for axis, name in enumerate("XYZ"):
        space.plot(steps, -score(np.outer(steps, np.eye(3)[axis])), label=name)
        shift, error = trials[trials[:, 3] == axis, :2].T
        bands = (shift // 10).astype(int)
        rates = np.bincount(bands, error < SUCCESS_MM, 8) / np.maximum(
            np.bincount(bands, minlength=8), 1
        )
        success.bar(np.arange(8) * 10 + 2.5 * (axis + 1), 100 * rates, 2.4)
    space.set(xlabel="Shift from the truth, mm", ylabel="−GO", title="Search space of one frame")
    success.set(xlabel="Starting shift, mm", ylabel="Within 5 mm, %", title="Success (simulated)")
    space.legend()
    figure.savefig(path, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", help="any of: exams, rigid, ct, dice, real (default: all)"
    )
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--split", choices=["judge", "tune"], default="judge")
    parser.add_argument("--windows", type=int, default=1, help="probe windows for each patient")
    parser.add_argument("--figures", type=Path, help="a PNG for the paper's Figures 3 and 4")
    options = parser.parse_args()
    data, parts = options.data, options.parts or ["exams", "rigid", "ct", "dice", "real"]
    if "exams" in parts:
        exams(data, options.split, options.windows)
    if "rigid" in parts:
        rigid_copies(data, options.split, options.windows)
    if "ct" in parts:
        with_ct(data, 4 * options.windows, options.figures)
    if "dice" in parts:
        liver_real.dice(data)
    if "real" in parts:
        liver_real.even_and_odd(data)
        liver_real.ultrasound_and_mr(data)
        liver_real.phantoms(data)


if __name__ == "__main__":
    main()
