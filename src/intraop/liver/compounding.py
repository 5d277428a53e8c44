"""Tracked frames into one volume."""

from collections.abc import Sequence

import cv2
import numpy as np
from numba import njit

from intraop.errors import InputError
from intraop.geometry import Array, Frame, Volume
from intraop.geometry.fields import blurred
from intraop.geometry.sampling import mapped
from intraop.geometry.transforms import apply
from intraop.liver.fan import changing_region
from intraop.liver.features import POINT, VESSEL, Features, usable_pose

MAX_VOXELS = 100_000_000
_USUAL_VOXELS = 12_000_000


class Compounder:
    """Averages scattered values on a grid around ``points``, each shared among eight voxels."""

    def __init__(self, points: Array, spacing_mm: float) -> None:
        extent = np.ptp(points, axis=0)
        if np.prod(extent / spacing_mm + 4) > MAX_VOXELS:
            raise InputError(
                f"The sweep spans {' × '.join(f'{side:.0f}' for side in extent)} mm, which at "
                f"{spacing_mm:g} mm is over the limit of {MAX_VOXELS:,} voxels. "
                "Check its poses, or choose a larger spacing."
            )
        self._totals = Volume.around(points, spacing_mm, spacing_mm)
        self._weights = np.zeros_like(self._totals.array)

    def add(self, points: Array, values: Array) -> None:
        grid = self._totals.voxel_from_world
        points, values = np.ascontiguousarray(points), values.astype(np.float32)
        _splat(points, values, grid, self._totals.array, self._weights)

    def mean(self) -> Volume:
        """Gaps of a voxel or two between frames are filled from around; the rest is zero."""
        totals, weights = self._totals, self._totals.with_array(self._weights)
        sigma = totals.spacing_mm[0]
        around = blurred(weights, sigma).array
        gaps = (weights.array < 0.01) & (
            blurred(weights.with_array(weights.array >= 0.01), sigma).array > 0.33
        )
        values = totals.array / np.maximum(weights.array, 0.01) * (weights.array >= 0.01)
        values[gaps] = blurred(totals, sigma).array[gaps] / around[gaps]
        return totals.with_array(values)


def compound(frames: Sequence[Frame], spacing_mm: float | None = None) -> Volume:
    """The mean grey value of a sweep in the reference frame, as float32.

    Only the region of the screen that changes is used, which leaves out text and scales. The
    default spacing is 0.5 mm, or as much more as keeps the volume near 12 million voxels. Frames
    for which the first frame's calibration no longer holds are left out.

    Examples
    --------
    >>> compound(intraop.read("sweep.igs.mhd")[:5], spacing_mm=2.0).spacing_mm
    array([2., 2., 2.])
    """
    if spacing_mm is not None and not 0 < spacing_mm < np.inf:
        raise InputError(f"The voxel size must be a positive number, not {spacing_mm}.")
    poses: dict[int, Array] = {}
    extremes = first = None
    for index, frame in enumerate(frames):
        pose, setup = usable_pose(frame), frame.setup
        first = first or setup
        if pose is not None and first and setup and not first.conflict(setup):
            poses[index] = pose
            low, high = extremes or (frame.image, frame.image)
            if frame.image.shape != low.shape:
                raise InputError(f"The image changes size at frame {frame.index} of the sweep.")
            extremes = np.minimum(low, frame.image), np.maximum(high, frame.image)
    if extremes is None:
        raise InputError("No frame of the sweep has a valid pose.")
    outline = changing_region(*extremes)
    corners = np.vstack([apply(pose, outline) for pose in poses.values()])
    spacing_mm = spacing_mm or max(
        0.5, round((np.prod(np.ptp(corners, axis=0)) / _USUAL_VOXELS) ** (1 / 3), 1)
    )
    volume = Compounder(corners, spacing_mm)

    # Pixels far smaller than a voxel are averaged in blocks first.
    step = max(int(spacing_mm / np.linalg.norm(poses[min(poses)][:3, :2], axis=0).max()), 1)
    inside = cv2.fillConvexPoly(np.zeros(extremes[0].shape, np.float32), outline, 1)
    rows, columns = np.nonzero(_blocks(inside, step) > 0.99)
    pixels = np.column_stack([columns, rows]) * step + (step - 1) / 2
    for index, pose in poses.items():
        volume.add(apply(pose, pixels), _blocks(frames[index].image, step)[rows, columns])
    return volume.mean()


def compound_vessels(frames: Sequence[Features]) -> Volume:
    """The probability of vessel on a 2 mm grid in the reference frame."""
    cells = np.vstack([np.zeros((0, 7)), *(frame.cells for frame in frames)])
    volume = Compounder(cells[:, POINT] if len(cells) else np.zeros((1, 3)), 2.0)
    volume.add(cells[:, POINT], cells[:, VESSEL])
    return volume.mean()


def _blocks(image: Array, step: int) -> Array:
    height, width = (max(side // step, 1) for side in image.shape)
    whole = image[: height * step, : width * step].astype(np.float32)
    return cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA)


@njit(cache=True, nogil=True)
def _splat(points: Array, values: Array, grid: Array, totals: Array, weights: Array) -> None:
    depth, height, width = totals.shape
    for n in range(len(points)):
        x, y, z = mapped(grid, points[n, 0], points[n, 1], points[n, 2])
        if 0 <= x < width - 1 and 0 <= y < height - 1 and 0 <= z < depth - 1:
            for k in range(int(z), int(z) + 2):
                for j in range(int(y), int(y) + 2):
                    for i in range(int(x), int(x) + 2):
                        share = (1 - abs(x - i)) * (1 - abs(y - j)) * (1 - abs(z - k))
                        totals[k, j, i] += share * values[n]
                        weights[k, j, i] += share
