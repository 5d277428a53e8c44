"""One image of a run or recording."""

import dataclasses
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import overload

import numpy as np

from intraop.errors import InputError
from intraop.geometry.probe import ProbeSetup
from intraop.geometry.transforms import Array, pixel_size


@dataclass(frozen=True, eq=False)
class Frame:
    """An image, with whatever is known of its time and place. Unknowns are ``None``.

    Attributes
    ----------
    image
        Grey values ``[row, column]`` of any real type and range. Higher is brighter, so a wire
        is lower than its surroundings. Ultrasound has the probe at the top (PLUS's MF).
    index
        Place in the run, from 0.
    spacing_mm
        Pixel size ``(x, y)``.
    reference_from_image
        Tracked ultrasound only: an affine map from pixels ``(x, y, 0)`` to the tracker's
        reference frame in mm. ``None`` while a marker is hidden. A pose without scale takes
        its pixel size from ``spacing_mm``.
    field
        X-ray only: true inside the shutter and collimator, where the file states them.
    reference, depth_setting
        Tracked ultrasound only: as in `ProbeSetup`.
    tools
        Tracked ultrasound only: the 4×4 ``reference_from_tool`` of a needle or the like, by the
        name of its coordinate frame. ``None`` while it is hidden.
    """

    image: Array
    index: int = 0
    time_s: float | None = None
    spacing_mm: tuple[float, float] | None = None
    reference_from_image: Array | None = None
    field: Array | None = None
    reference: str | None = None
    depth_setting: str | None = None
    tools: Mapping[str, Array | None] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        if np.ndim(self.image) != 2 or np.size(self.image) == 0:
            raise InputError(
                f"Frame {self.index} has shape {np.shape(self.image)}; "
                "it needs one grey image of shape (rows, columns)."
            )
        stated = self._pose_spacing()
        if self.spacing_mm is not None and stated and max(abs(size - 1) for size in stated) < 1e-3:
            scale = np.r_[np.broadcast_to(self.spacing_mm, 2), 1, 1]
            object.__setattr__(self, "reference_from_image", self.reference_from_image * scale)

    @property
    def setup(self) -> ProbeSetup | None:
        """The probe's set-up, if the frame has a pose."""
        rows, columns = self.image.shape
        spacing = self._pose_spacing()
        return spacing and ProbeSetup((columns, rows), spacing, self.reference, self.depth_setting)

    def _pose_spacing(self) -> tuple[float, float] | None:
        pose = np.asarray(self.reference_from_image)
        if pose.shape != (4, 4):
            return None
        across, down = pixel_size(pose)
        return (across, down) if 0 < across * down < np.inf else None


class LazyFrames(Sequence[Frame]):
    """Frames that are made when they are asked for. Give it ``__len__`` and ``_frame``."""

    @abstractmethod
    def _frame(self, index: int) -> Frame:
        """``index`` is in range, and not negative."""

    def __iter__(self) -> Iterator[Frame]:
        return map(self._frame, range(len(self)))

    @overload
    def __getitem__(self, index: int) -> Frame: ...
    @overload
    def __getitem__(self, index: slice) -> list[Frame]: ...
    def __getitem__(self, index: int | slice) -> Frame | list[Frame]:
        if isinstance(index, slice):
            return [self._frame(each) for each in range(len(self))[index]]
        return self._frame(range(len(self))[index])
