"""Needles that a simulated operator steers by the guidance figures alone."""

import argparse
from collections import deque
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.liver_cases import patients
from intraop.geometry import Array, LiverEstimate, Status
from intraop.geometry.transforms import apply
from intraop.liver import Anatomy, LiverTracker, NeedleGuide, register_sweep
from intraop.simulate.ultrasound import Exam
from intraop.simulate.ultrasound.needle import NAME

FPS = 10.0
SUCCESS_MM, PATIENCE_S, REACTION_S = 3.0, 40.0, 0.2


class Operator:
    """Aims and advances only in the pause after a breath, by what the screen showed a moment ago.

    The needle pivots about its entry in the skin. Past 25 mm it can be turned by 5° in all.
    """

    def __init__(self, exam: Exam, number: int, rng: np.random.Generator) -> None:
        self._approach, self._number, self._rng = exam.approach, number, rng
        self._room_from_reference = np.linalg.inv(exam.reference_from_room)[:3, :3]
        self._direction, self._depth_mm = exam.ct_from_probe[:3, 1].copy(), 5.0
        self._bend_left = np.radians(5)
        self._screens: deque[LiverEstimate] = deque(maxlen=round(REACTION_S * FPS) + 1)

    def pose(self) -> Array:
        return self._approach.pose(self._approach.entry + self._direction, self._depth_mm)

    def react(self, estimate: LiverEstimate) -> bool:
        """Move the needle, or say that it has arrived."""
        self._screens.append(estimate)
        seen = self._screens[0]
        if not all(map(_in_pause, self._screens)) or len(self._screens) < 2:
            return False
        if all(_arrived(each.targets[self._number]) for each in (seen, estimate)):
            return True
        # The eye is late on the target, but the hand knows where it has moved the needle since.
        needle = estimate.needle
        gap = seen.targets[self._number].reference_mm - needle.tip_mm
        ahead_mm = gap @ needle.direction
        offset = self._room_from_reference @ (gap - ahead_mm * needle.direction)
        turn = 0.6 * (offset + self._rng.normal(0, 0.2, 3)) / max(self._depth_mm + ahead_mm, 30)
        if self._depth_mm > 25:
            turn *= min(1, self._bend_left / np.linalg.norm(turn))
            self._bend_left -= np.linalg.norm(turn)
        self._direction = (self._direction + turn) / np.linalg.norm(self._direction + turn)
        if self._depth_mm > 25 or np.linalg.norm(offset) < 1.5:
            self._depth_mm += np.clip(0.7 * ahead_mm, -5, 5)
        return False


def _in_pause(estimate: LiverEstimate) -> bool:
    needle = estimate.needle
    shown = estimate.status == Status.OK and needle is not None and needle.breath is not None
    return shown and needle.breath < 0.15


def _arrived(target) -> bool:
    return abs(target.needle_ahead_mm) < 0.7 and target.needle_miss_mm < 1.2


def insertions(exam: Exam, count: int) -> list[tuple[float, float, float]]:
    """For each needle in turn, its tip's distance from the true target, the time that it took, and
    the tracker's own error at that target.

    One that has not arrived in time, or whose sweep was refused, is infinitely far.
    """
    anatomy, targets = Anatomy(exam.liver, exam.vessels), exam.targets(count)
    registration = register_sweep(exam.sweep, anatomy)
    if not registration.ok:
        return [(np.inf, PATIENCE_S, np.nan)] * count
    tracker = LiverTracker(anatomy, registration, targets=targets)
    guide, rng = NeedleGuide(anatomy, NAME), np.random.default_rng(exam.seed)
    frames, results = iter(range(len(exam.frames))), []
    for number in range(count):
        operator, result = Operator(exam, number, rng), (np.inf, PATIENCE_S, np.nan)
        exam.frames.needle = lambda time_s, operator=operator: operator.pose()
        for step, index in zip(range(round(PATIENCE_S * FPS)), frames, strict=False):
            frame = exam.frames[index]
            estimate = guide.update(frame, tracker.update(frame))
            if operator.react(estimate):
                tip = apply(exam.reference_from_room, operator.pose()[:3, 3])
                now = index + exam.realism.lag_s * FPS  # The liver has moved on since the image.
                true = exam.frames.locate(now, targets)[number]
                shown = estimate.targets[number].reference_mm
                result = np.linalg.norm(tip - true), step / FPS, np.linalg.norm(shown - true)
                break
        results.append(result)
    return results


def _to_and_fro(trace: Array | None) -> Array | None:
    """A measured breath, played forward and back until it is five times as long."""
    if trace is None:
        return None
    longer = np.pad(trace, ((0, 4 * len(trace)), (0, 0)), "reflect")
    longer[:, 0] = np.arange(len(longer)) * np.diff(trace[:, 0]).mean()
    return longer


def main(data: Path, split: str, windows: int, needles: int) -> None:
    results = []
    for patient in patients(data, split):
        patient = replace(patient, traces=[_to_and_fro(trace) for trace in patient.traces])
        length = round(needles * PATIENCE_S * FPS)
        for exam in patient.exams(windows, frames=length, sweep_frames=55, fps=FPS, needle=True):
            results += (found := insertions(exam, needles))
            print(patient.name, *(f"{mm:.1f} mm in {s:.0f} s;" for mm, s, _ in found), flush=True)
    errors, seconds, tracking = np.array(results).T
    arrived = np.isfinite(errors)
    print(
        f"{(errors <= SUCCESS_MM).sum()} of {len(errors)} within {SUCCESS_MM:g} mm. "
        f"{arrived.sum()} arrived, in a median of {np.median(seconds[arrived]):.0f} s: "
        f"mean {errors[arrived].mean():.2f} mm, worst {errors[arrived].max():.2f} mm. "
        f"The target was then shown a mean of {np.nanmean(tracking):.2f} mm from where it was."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--split", choices=["judge", "tune"], default="judge")
    parser.add_argument("--windows", type=int, default=1)
    parser.add_argument("--needles", type=int, default=4)
    main(**vars(parser.parse_args()))
