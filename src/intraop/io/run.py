"""A run of frames, whatever file it came from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from intraop.errors import InputError
from intraop.geometry import Array, Frame, LazyFrames
from intraop.io.plus.calibration import Link, pixel_size_mm


@dataclass(frozen=True)
class Layout:
    """What it takes to place an annotation on a run.

    ``slicer_spacing`` is the step between columns, rows and frames when 3D Slicer loads the run.
    """

    frames: int
    size: tuple[int, int]
    slicer_spacing: tuple[float, ...] = (1.0, 1.0, 1.0)


@dataclass(eq=False, repr=False)
class Run(LazyFrames):
    """Frames that are decoded when asked for, one at a time. Use it from one thread at a time.

    Attributes
    ----------
    size
        Columns and rows of the first frame.
    spacing_source
        Where ``spacing_mm`` came from, in words.
    poses
        ``reference_from_image`` of each frame, NaN where it is not valid.
    transforms
        The tracked transforms as the file holds them, a matrix a frame, NaN where not valid.
    chain
        The coordinate frames that the poses pass through.
    no_poses
        Why there are no poses.
    names
        The file name of each frame, when each is a picture.
    notes
        What is suspect, as sentences that hold no identifier.
    """

    path: Path
    kind: str
    length: int
    size: tuple[int, int]
    load: Callable[[int], Array]
    times_s: Array | None = None
    spacing_mm: tuple[float, float] | None = None
    spacing_source: str | None = None
    spacings_mm: Sequence[tuple[float, float] | None] | None = None
    visible: Callable[[int], Array | None] = lambda index: None
    slicer_spacing: Callable[[], tuple[float, ...]] = lambda: (1.0, 1.0, 1.0)
    poses: Array | None = None
    transforms: Mapping[Link, Array] = field(default_factory=dict)
    chain: str | None = None
    no_poses: str = "it is not a tracked recording. Give a PLUS sequence, or pictures with a CSV"
    mixed_sizes: bool = False
    names: list[str] | None = None
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, frames: Sequence[Frame]) -> "Run":
        """Frames from memory or a simulator as a run, for the exporters."""
        first, times = frames[0], [frame.time_s for frame in frames]
        run = cls(
            Path("frames"),
            "frames in memory",
            len(frames),
            first.image.shape[::-1],  # type: ignore[arg-type]
            lambda index: frames[index].image,
            None if None in times else np.array(times),
            first.spacing_mm,
            first.spacing_mm and "given with the frames",
            visible=lambda index: frames[index].field,
        )
        poses = [frame.reference_from_image for frame in frames]
        if any(pose is not None for pose in poses):
            unknown = np.full((4, 4), np.nan)
            run.poses = np.array([unknown if pose is None else pose for pose in poses])
            run.chain = "Image > Reference"
        return run

    def __repr__(self) -> str:
        return f"Run({self.kind}, {len(self)} frames of {self.size[0]}×{self.size[1]})"

    def __len__(self) -> int:
        return self.length

    def _frame(self, index: int) -> Frame:
        spacing = self.spacing_mm if self.spacings_mm is None else self.spacings_mm[index]
        pose = None
        if self.poses is not None and np.isfinite(self.poses[index]).all():
            pose = self.poses[index].copy()
            spacing = pixel_size_mm(pose)
        time_s = None if self.times_s is None else float(self.times_s[index])
        return Frame(self.load(index), index, time_s, spacing, pose, self.visible(index))

    @property
    def fps(self) -> float | None:
        """The mean frame rate."""
        if self.times_s is None or self.times_s[-1] <= self.times_s[0]:
            return None
        return (len(self) - 1) / float(self.times_s[-1] - self.times_s[0])

    @property
    def valid(self) -> Array | None:
        """Whether each frame has a pose."""
        return None if self.poses is None else np.isfinite(self.poses[:, 0, 0])

    @property
    def reference_name(self) -> str | None:
        """The frame that the poses lead to: ``Reference``, or ``Tracker`` without a marker."""
        return self.chain and self.chain.split(" > ")[-1]

    @cached_property
    def layout(self) -> Layout:
        return Layout(len(self), self.size, self.slicer_spacing())

    @cached_property
    def stems(self) -> list[str]:
        """A distinct name for each frame's output: the picture's own where there is one."""
        if self.names is None:
            return [f"frame_{index:04d}" for index in range(len(self))]
        stems = [Path(name).stem for name in self.names]
        return stems if len({stem.casefold() for stem in stems}) == len(stems) else self.names

    def links(self, index: int) -> dict[Link, Array | None]:
        """The tracked transforms of one frame; ``None`` for one that is not valid."""
        return {
            link: matrices[index] if np.isfinite(matrices[index]).all() else None
            for link, matrices in self.transforms.items()
        }

    def require_poses(self) -> None:
        if self.poses is None:
            raise InputError(f"{self.path} gives no probe poses: {self.no_poses}.")

    def require_one_size(self) -> None:
        if self.mixed_sizes:
            raise InputError(f"{self.path} holds pictures of several sizes, so it is not one run.")
