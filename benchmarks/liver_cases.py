"""Simulated exams on real anatomy. Settings are chosen on ``tune``, and reported on ``judge``."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from intraop.geometry import Volume
from intraop.io import read_mask, read_volume
from intraop.simulate.ultrasound import Body, Exam


@dataclass(frozen=True)
class Patient:
    name: str
    liver: Volume
    vessels: Volume
    ct: Volume | None
    seed: int

    def exams(self, windows: int, **options) -> Iterator[Exam]:
        body = Body(self.liver, self.vessels, self.ct)
        return (Exam(body, self.seed + window, **options) for window in range(windows))


def patients(data: Path, split: str) -> Iterator[Patient]:
    """``judge``: the nine IRCAD patients, whom no model has seen. ``tune``: the eight of MSD."""
    folders = sorted((data / "ct" / "masks").glob("ircad*" if split == "judge" else "msd*"))
    if split == "judge":
        folders.insert(0, data / "ct" / "ircad17")
    for number, folder in enumerate(folders):
        ct = folder / "ct.nii.gz"
        yield Patient(
            folder.name,
            read_mask(folder / "liver.nii.gz", "liver"),
            read_mask(folder / "vessels.nii.gz", "vessels"),
            read_volume(ct) if ct.exists() else None,
            seed=100 * number + (10_000 if split == "judge" else 0),
        )
