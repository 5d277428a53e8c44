"""Simulated exams on real anatomy. Settings are chosen on ``tune``, and reported on ``judge``."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from intraop.geometry import Array, Volume
from intraop.io import read_mask, read_volume
from intraop.simulate.ultrasound import Body, Exam


@dataclass(frozen=True)
class Patient:
    name: str
    liver: Volume
    vessels: Volume
    ct: Volume | None
    seed: int
    traces: list[Array | None]
    """The measured breaths that its exams take in turn; ``None`` for a generated one."""

    def exams(self, windows: int, **options) -> Iterator[Exam]:
        body = Body(self.liver, self.vessels, self.ct)
        for window in range(windows):
            trace = self.traces[(self.seed // 100 + window) % len(self.traces)]
            yield Exam(body, self.seed + window, trace=trace, **options)


def patients(data: Path, split: str) -> Iterator[Patient]:
    """``judge``: the nine IRCAD patients, whom no model has seen, with four volunteers' breaths.

    ``tune``: the eight of MSD, with generated breaths.
    """
    folders = sorted((data / "ct" / "masks").glob("ircad*" if split == "judge" else "msd*"))
    traces: list[Array | None] = [None]
    if split == "judge":
        measured = sorted((data / "breathing").glob("*.csv"))
        traces = [np.loadtxt(path, delimiter=",", skiprows=1) for path in measured]
        folders.insert(0, data / "ct" / "ircad17")
    for number, folder in enumerate(folders):
        ct = folder / "ct.nii.gz"
        yield Patient(
            folder.name,
            read_mask(folder / "liver.nii.gz", "liver"),
            read_mask(folder / "vessels.nii.gz", "vessels"),
            read_volume(ct) if ct.exists() else None,
            seed=100 * number + (10_000 if split == "judge" else 0),
            traces=traces,
        )
