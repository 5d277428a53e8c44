"""The runs on which the wire tracker is measured."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from intraop.geometry import Array, Curve, Frame
from intraop.io import read, read_curves
from intraop.simulate.xray import Conditions, WireCase, wire_case

HELD_OUT = ("patient5", "patient6")
USUAL = Conditions(fps=15, dip_over_noise=(2, 6))
LOW_DOSE = Conditions(fps=7.5, dip_over_noise=(1, 2))
VARIED = Conditions(fps=15, dip_over_noise=(2, 8), varied=True)
MOVING_CLUTTER = replace(USUAL, clutter_motion=1.0)
STILL = replace(VARIED, motion=0.02)
TWO_WIRES = replace(USUAL, second_wire=True)
_BEFORE_CONTRAST = 3  # frames at the start of each real background


@dataclass(frozen=True)
class Labelled:
    frames: Sequence[Frame]
    truth: Sequence[Curve | None]
    tips_in_view: Sequence[tuple[bool, bool]] = ()

    def backwards(self) -> "Labelled":
        frames = [replace(frame, index=n) for n, frame in enumerate(self.frames[::-1])]
        return Labelled(frames, self.truth[::-1], self.tips_in_view[::-1])


@dataclass(frozen=True)
class Cases:
    """Simulated wires over the real backgrounds of some patients, and the real runs."""

    data: Path
    patients: Sequence[str] = HELD_OUT
    runs: int = 24
    seed: int = 900_000

    @cached_property
    def backgrounds(self) -> list[Sequence[Frame]]:
        folder = self.data / "xray" / "backgrounds"
        return [read(run) for name in self.patients for run in sorted((folder / name).iterdir())]

    def case(self, number: int, conditions: Conditions, frames: int = 30) -> WireCase:
        """A third have contrast, half a lead or sternal wires, and two thirds advance."""
        contrast = number % 3 == 0
        conditions = replace(
            conditions, contrast=contrast, clutter=number % 2 == 0, advancing=number // 2 % 3 > 0
        )
        run = self.backgrounds[number % len(self.backgrounds)]
        used = (
            range(0, len(run), round(15 / conditions.fps)) if contrast else range(_BEFORE_CONTRAST)
        )
        images: list[Array] = [run[index].image for index in used]
        return wire_case(self.seed + number, frames, conditions, background=images)

    def simulated(self, conditions: Conditions) -> Iterator[Labelled]:
        for number in range(self.runs):
            case = self.case(number, conditions)
            yield Labelled(list(case.frames), case.truth, case.tips_in_view)

    def real(self, noise: float = 0.0) -> Labelled:
        """The clinical run, with Gaussian noise of this many grey levels added."""
        run = read(self.data / "xray" / "wire" / "angioplasty.dcm")
        truth = read_curves(self.data / "xray" / "wire" / "angioplasty.jsonl")
        rng = np.random.default_rng(self.seed)
        frames = [
            replace(f, image=rng.normal(f.image, noise).round().clip(0, 255).astype(np.uint8))
            for f in run
        ]
        return Labelled(frames, [truth[index] for index in range(len(frames))])
