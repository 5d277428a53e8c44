"""What a training is told."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from intraop.geometry import Device, Method


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The arguments of `job.train` that decide what it makes. ``start`` is its ``from_``."""

    start: Path | None
    from_scratch: bool
    steps: int | None
    held_out: str | None
    seed: int
    no_wire: bool
    vessels: Path | None
    method: Method
    recipe: Method
    anatomy: list[Path]
    leave_one_out: bool
    device: Device


class Files(NamedTuple):
    """The model to write, where to keep checkpoints, and any model to begin with."""

    out: Path
    checkpoint: Path
    start: Path | None
