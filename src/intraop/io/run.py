"""A run of frames, whatever file it came from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from intraop.errors import InputError
from intraop.geometry import Array, Frame, LazyFrames

Link = tuple[str, str]
"""The coordinate frames that a transform maps from and to."""

Spacing = tuple[float, float]

_NO_IMAGE = np.zeros((1, 1))

PLUS_IN_SLICER = (-1.0, -1.0, 1.0)
"""SlicerIGSIO shows a PLUS recording's pixels as millimetres in RAS."""


def pixel_size_mm(reference_from_image: Array) -> Spacing:
    x, y = np.linalg.norm(reference_from_image[:3, :2], axis=0)
    return float(x), float(y)


@dataclass(frozen=True)
class Layout:
    """What it takes to place an annotation on a run.

    ``slicer_spacing`` is the step in LPS between columns, rows and frames when 3D Slicer loads
    the run, and ``slicer_origin`` the place of its first pixel.
    """

    frames: int
    size: tuple[int, int]
    slicer_spacing: tuple[float, ...] = (1.0, 1.0, 1.0)
    slicer_origin: tuple[float, ...] = (0.0, 0.0, 0.0)


@dataclass(frozen=True, eq=False)
class Images:
    """A run's pixels, decoded by frame number.

    Attributes
    ----------
    size
        Columns and rows of the first frame.
    field
        The part of a frame that is inside the shutters, if the file states them.
    names
        The file name of each frame, when each is a picture.
    slicer_spacings
        `Layout.slicer_spacing` for each way in which Slicer can load the run, the usual first.
    """

    count: int
    size: tuple[int, int]
    load: Callable[[int], Array]
    field: Callable[[int], Array | None] | None = None
    names: list[str] | None = None
    mixed_sizes: bool = False
    slicer_spacings: tuple[tuple[float, ...], ...] = ((1.0, 1.0, 1.0),)
    slicer_origin: tuple[float, ...] = (0.0, 0.0, 0.0)


@dataclass(frozen=True, eq=False)
class Scale:
    """The pixel size ``(x, y)`` and, in words, its source. ``per_frame`` is for one that varies."""

    spacing_mm: Spacing
    source: str
    per_frame: Sequence[Spacing | None] | None = None


@dataclass(frozen=True, eq=False)
class Tracking:
    """Where the probe was. Each array has a 4×4 matrix a frame, NaN where it is not valid.

    Attributes
    ----------
    poses
        ``reference_from_image``, or ``None`` for the reason in ``fault``.
    chain
        The coordinate frames that the poses pass through.
    transforms
        Every tracked transform, as the file holds it.
    depth_settings
        The scanner's depth at each frame, if it was recorded.
    tools
        ``reference_from_tool`` of the needle, by its name, if one was asked for.
    """

    poses: Array | None = None
    chain: str | None = None
    transforms: Mapping[Link, Array] = field(default_factory=dict)
    depth_settings: Sequence[str | None] | None = None
    tools: Mapping[str, Array] = field(default_factory=dict)
    fault: str = "it is not a tracked recording. Give a PLUS sequence, or images with a CSV"


@dataclass(frozen=True, eq=False, repr=False)
class Run(LazyFrames):
    """A sequence of `Frame`s, decoded when asked for. Use it from one thread at a time.

    ``notes`` say what is suspect, in sentences that hold no identifier.
    """

    path: Path
    kind: str
    images: Images
    times_s: Array | None = None
    scale: Scale | None = None
    tracking: Tracking = field(default_factory=Tracking)
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, frames: Sequence[Frame]) -> "Run":
        """Frames from memory or a simulator as a run. They are numbered anew, from 0."""
        # A simulator makes each frame when it is asked for, so it is asked once.
        bare = [(replace(f, image=_NO_IMAGE, field=None), f.image.shape[::-1]) for f in frames]
        sizes, times = [size for _, size in bare], [f.time_s for f, _ in bare]
        spacings, poses = [f.spacing_mm for f, _ in bare], [f.reference_from_image for f, _ in bare]
        images = Images(
            len(frames),
            (sizes[0][0], sizes[0][1]),
            lambda index: frames[index].image,
            lambda index: frames[index].field,
            mixed_sizes=len(set(sizes)) > 1,
        )
        tracking = Tracking(fault="its frames have no reference_from_image")
        if any(pose is not None for pose in poses):
            names = dict.fromkeys(name for f, _ in bare for name in f.tools)
            tools = {name: _stacked([f.tools.get(name) for f, _ in bare]) for name in names}
            chain = f"Image > {next((f.reference for f, _ in bare if f.reference), 'Reference')}"
            depths = [f.depth_setting for f, _ in bare]
            tracking = Tracking(_stacked(poses), chain, depth_settings=depths, tools=tools)
        return cls(
            Path("frames"),
            "frames in memory",
            images,
            None if None in times else np.array(times),
            spacings[0] and Scale(spacings[0], "given with the frames", spacings),
            tracking,
        )

    @classmethod
    def of_stream(
        cls, kept: Sequence[Frame], *, count: int, duration_s: float, spacing_source: str
    ) -> "Run":
        """What a live source sent, for the record and the exporters. Its images are gone."""
        first = cls.of(kept[:1])
        return cls(
            Path("stream"),
            "OpenIGTLink",
            replace(first.images, count=count, slicer_spacings=(PLUS_IN_SLICER,)),
            np.linspace(0, duration_s, count),
            first.scale and Scale(first.scale.spacing_mm, spacing_source),
        )

    def map_images(self, change: Callable[[Array], Array]) -> "Run":
        """The same run, with each image passed through ``change`` as it is decoded."""
        images = replace(self.images, load=lambda index: change(self.images.load(index)))
        return replace(self, images=images)

    def noting(self, *notes: str) -> "Run":
        return replace(self, notes=(*self.notes, *notes))

    def __repr__(self) -> str:
        return f"Run({self.kind}, {len(self)} frames of {self.size[0]}×{self.size[1]})"

    def __len__(self) -> int:
        return self.images.count

    def _frame(self, index: int) -> Frame:
        poses, depths = self.tracking.poses, self.tracking.depth_settings
        pose = None if poses is None or np.isnan(poses[index]).any() else poses[index].copy()
        spacing = self.spacing_at(index)
        if pose is not None and not (
            spacing and all(abs(mm - 1) < 1e-3 for mm in pixel_size_mm(pose))
        ):
            spacing = pixel_size_mm(pose)
        return Frame(
            self.images.load(index),
            index,
            None if self.times_s is None else float(self.times_s[index]),
            spacing,
            pose,
            self.images.field(index) if self.images.field else None,
            reference=self.reference_name,
            depth_setting=depths[index] if depths else None,
            tools={name: _valid(each[index]) for name, each in self.tracking.tools.items()},
        )

    @property
    def size(self) -> tuple[int, int]:
        """Columns and rows of the first frame."""
        return self.images.size

    @property
    def names(self) -> list[str] | None:
        return self.images.names

    @property
    def fps(self) -> float | None:
        """The mean frame rate."""
        if self.times_s is None or self.times_s[-1] <= self.times_s[0]:
            return None
        return (len(self) - 1) / float(self.times_s[-1] - self.times_s[0])

    @property
    def spacing_mm(self) -> Spacing | None:
        return self.scale.spacing_mm if self.scale else None

    @property
    def spacing_source(self) -> str | None:
        return self.scale.source if self.scale else None

    def spacing_at(self, index: int) -> Spacing | None:
        return (
            self.scale.per_frame[index] if self.scale and self.scale.per_frame else self.spacing_mm
        )

    @property
    def poses(self) -> Array | None:
        return self.tracking.poses

    @property
    def chain(self) -> str | None:
        return self.tracking.chain

    @property
    def transforms(self) -> Mapping[Link, Array]:
        return self.tracking.transforms

    @property
    def valid(self) -> Array | None:
        """Whether each frame has a pose."""
        return None if self.poses is None else np.isfinite(self.poses[:, 0, 0])

    @property
    def reference_name(self) -> str | None:
        """The frame that the poses lead to: ``Reference``, or ``Tracker`` without a marker."""
        return self.chain and self.chain.split(" > ")[-1]

    @property
    def layout(self) -> Layout:
        return Layout(
            len(self), self.size, self.images.slicer_spacings[0], self.images.slicer_origin
        )

    @cached_property
    def stems(self) -> list[str]:
        """A distinct name for each frame's output: the picture's own where there is one."""
        if self.names is None:
            return [f"frame_{index:04d}" for index in range(len(self))]
        stems = [Path(name).stem for name in self.names]
        return stems if len({stem.casefold() for stem in stems}) == len(stems) else self.names

    def links(self, index: int) -> dict[Link, Array | None]:
        """The tracked transforms of one frame; ``None`` for one that is not valid."""
        return {link: _valid(matrices[index]) for link, matrices in self.transforms.items()}

    def require_poses(self) -> None:
        if self.poses is None:
            raise InputError(f"{self.path} gives no probe poses: {self.tracking.fault}.")

    def require_one_size(self) -> None:
        if self.images.mixed_sizes:
            raise InputError(f"{self.path} holds pictures of several sizes, so it is not one run.")


def _stacked(matrices: Sequence[Array | None]) -> Array:
    return np.array([np.full((4, 4), np.nan) if each is None else each for each in matrices])


def _valid(matrix: Array) -> Array | None:
    return matrix if np.isfinite(matrix).all() else None
