"""CT series and DICOM segmentations, placed by the position of each slice."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median_low

import numpy as np
from pydicom.dataset import Dataset

from intraop.errors import InputError
from intraop.geometry import Array, Volume
from intraop.geometry.transforms import affine
from intraop.io import limits
from intraop.io.dicom.file import DicomFile, coded_term, reading_dicom
from intraop.io.dicom.index import Series, Slice, orientation, position
from intraop.io.dicom.slices import distinct, finest_step, gaps, slabs
from intraop.io.segment import Segment

_MEASURES = "PixelMeasuresSequence"


@dataclass(frozen=True, eq=False)
class DicomVolume(Volume):
    """With each file's header, so that a registration can refer to them when the files are gone."""

    headers: list[Dataset] = field(default_factory=list, repr=False)


def series_grid(path: Path, series: Series) -> tuple[Array, Array]:
    """``world_from_voxel``, and each slice's index, which is fractional where the steps vary.

    A tilted gantry gives a sheared grid.
    """
    with reading_dicom(path, "a DICOM volume"):
        if len(series.slices) < 2:
            raise InputError(f"{path} holds one slice. Give the folder of the whole series.")
        grid, places = _scan_grid(path, series.slices)
    limits.check_voxels(path, [*series.first.size, round(places.max()) + 1])
    return grid, places


def read_series(path: Path, series: Series) -> DicomVolume:
    """Slices at uneven steps are interpolated linearly, at the finest step."""
    grid, places = series_grid(path, series)
    with reading_dicom(path, "a DICOM volume"):
        group = "PixelValueTransformationSequence"
        scales = np.array(
            [
                (f.value("RescaleSlope", group, n) or 1, f.value("RescaleIntercept", group, n) or 0)
                for f, n in series.slices
            ],
            dtype=float,
        )
        frame_of_reference = _frame_of_reference(series.first)
    whole = series.first.modality == "CT" and (scales == scales.round()).all()
    shape = round(places.max()) + 1, *series.first.size[::-1]
    array = np.empty(shape, np.int16 if whole else np.float32)
    done, below, before = 0, np.empty(0), 0.0
    for index in np.argsort(places):
        (file, frame), place, (slope, intercept) = (
            series.slices[index],
            places[index],
            scales[index],
        )
        above = file.pixels(frame) * np.float32(slope) + np.float32(intercept)
        while done <= place:
            share = np.float32(1 if done == place else (done - before) / (place - before))
            values = above if share == 1 else below + share * (above - below)
            array[done] = np.rint(values).clip(-(2**15), 2**15 - 1) if whole else values
            done += 1
        below, before = above, place
    headers = [file.header for file in dict.fromkeys(file for file, _ in series.slices)]
    return DicomVolume(array, grid, frame_of_reference, headers)


def dicom_segments(series: Series) -> list[Segment]:
    file, header = series.first, series.first.header
    with reading_dicom(file.path, "a DICOM segmentation"):
        grid, places = _segmentation_grid(file.path, series.slices)
        frame_of_reference = _frame_of_reference(file)
        shape = (max(place.stop for place in places), *file.size[::-1])
        limits.check_voxels(file.path, shape)
        label_map = header.get("SegmentationType") == "LABELMAP"
        half = float(header.get("MaximumFractionalValue") or 1) / 2
        frames = defaultdict(list)
        for frame in range(file.frames):
            number = file.value("ReferencedSegmentNumber", "SegmentIdentificationSequence", frame)
            frames[None if label_map else number].append(frame)

        def load(number: int) -> Volume:
            mask = np.zeros(shape, bool)
            for frame in frames[None if label_map else number]:
                values = file.pixels(frame)
                mask[places[frame]] |= values == number if label_map else values >= half
            return Volume(mask, grid, frame_of_reference)

        return [
            Segment(
                str(item.get("SegmentLabel", "")),
                item.SegmentNumber,
                partial(load, item.SegmentNumber),
                file if label_map else None,
                coded_term(item, "SegmentedPropertyTypeCodeSequence"),
            )
            for item in header.SegmentSequence
            if item.SegmentNumber
        ]


def _frame_of_reference(file: DicomFile) -> str | None:
    return str(file.header.get("FrameOfReferenceUID") or "") or None


def _planes(path: Path, slices: list[Slice]) -> tuple[Array, Array, Array]:
    """Each slice's position and height along their normal, and a grid's steps with 1 mm on it."""
    found = [position(*each) for each in slices]
    axes = orientation(*slices[0])
    spacings = [file.value("PixelSpacing", _MEASURES, frame) for file, frame in slices]
    if any(value is None for value in found + spacings) or not axes.any():
        raise InputError(f"{path} does not state the position and pixel size of every slice.")
    if not np.allclose(np.array(spacings, float), np.array(spacings[0], float), rtol=1e-3):
        raise InputError(f"{path} has slices of different pixel sizes.")
    positions, normal = np.array(found), np.cross(*axes)
    row_mm, column_mm = map(float, spacings[0])
    steps = np.column_stack([axes[0] * column_mm, axes[1] * row_mm, normal])
    return positions, positions @ normal, steps


def _scan_grid(path: Path, slices: list[Slice]) -> tuple[Array, Array]:
    positions, heights, steps = _planes(path, slices)
    planes, places = distinct(heights)
    if len(planes) < 2:
        raise InputError(f"{path} has all its slices in one place.")
    # Scanners round positions, most to 0.1 mm or finer; a line through all undoes that.
    tolerance = _rounding_mm(np.diff(planes).mean())
    steps[:, 2], origin = np.polyfit(places, positions, 1)
    if np.abs(origin + places[:, None] * steps[:, 2] - positions).max() > tolerance:
        _check_complete(path, slices, planes, places)
        count = round(np.ptp(heights) / finest_step(planes))
        places = ((heights - heights.min()) / np.ptp(heights) * count).round(6)
        steps[:, 2], origin = np.polyfit(places, positions, 1)
        if np.abs(origin + places[:, None] * steps[:, 2] - positions).max() > max(tolerance, 0.3):
            raise InputError(
                f"{path} has slices that do not lie along one line, as when blocks have their "
                "own centres. Export one block, or resample the series in Slicer."
            )
    return affine(steps, origin), places


def _rounding_mm(step: float) -> float:
    return max(0.05 * step, min(0.11, 0.25 * step))


def _check_complete(path: Path, slices: list[Slice], planes: Array, places: Array) -> None:
    numbers: list[list[int]] = [[] for _ in planes]
    for (file, _), place in zip(slices, places, strict=True):
        numbers[place].append(int(file.header.get("InstanceNumber") or 0))
    skips = np.array([np.abs(np.subtract.outer(*pair)).min() for pair in pairwise(numbers)])
    steps = np.diff(planes)
    beside = np.pad(steps, 1, "edge")
    # Where the numbers skip too, a longer step is no change of step.
    longer = steps > 1.5 * np.minimum(beside[:-2], beside[2:])
    missing = gaps(planes) | (longer & (skips > 1) & (skips <= 1.2 * steps / steps.min()))
    if not missing.any() and len(skips) > 7 and np.mean(skips != median_low(skips)) > 0.25:
        raise InputError(f"{path} mixes the slices of two scans in one series. Export just one.")
    if missing.any():
        low, high = planes[missing.argmax() :][:2]
        raise InputError(
            f"{path} has a missing slice: there is none from {low:.4g} to {high:.4g} mm, though "
            f"its slices are mostly {np.median(steps):.3g} mm apart. Export the whole series."
        )


def _segmentation_grid(path: Path, slices: list[Slice]) -> tuple[Array, list[slice]]:
    """The grid, and the part of it that each frame fills. Empty frames are usually left out."""
    positions, heights, steps = _planes(path, slices)
    planes, which = distinct(heights)
    step = _segmentation_step(slices[0][0], np.diff(planes))
    origin, last = positions[heights.argmin()], positions[heights.argmax()]
    along = (last - origin) / np.ptp(heights) if len(planes) > 1 else steps[:, 2].copy()
    if np.abs(origin + np.outer(heights - planes[0], along) - positions).max() > 0.3:
        raise InputError(f"{path} has frames that do not lie along one line.")
    step = np.ptp(planes) / count if (count := round(np.ptp(planes) / step)) else step
    first = np.rint((planes - planes[0]) / step)
    ends = first + 1
    if np.abs(planes[0] + first * step - planes).max() > _rounding_mm(step):
        # Drawn on a scan with uneven steps: thin slices keep each frame's faces in place.
        (below, above), step = slabs(planes), finest_step(planes) / 4
        first, ends = np.rint((below - below[0]) / step), np.rint((above - below[0]) / step)
        origin = origin + along * (below[0] + step / 2 - planes[0])
    steps[:, 2] = along * step
    return affine(steps, origin), [slice(int(first[n]), int(ends[n])) for n in which]


def _segmentation_step(file: DicomFile, steps: Array) -> float:
    """The measured step; but a few frames may all have empty slices between them."""
    keywords = ["SpacingBetweenSlices"] + ["SliceThickness"] * (steps.size == 0)
    stated = next((abs(float(v)) for k in keywords if (v := file.value(k, _MEASURES))), 0.0)
    if (
        stated
        and steps.size < 3
        and np.allclose(steps / stated, (steps / stated).round(), atol=0.05)
    ):
        return stated
    return float(np.mean(steps[steps < 1.5 * steps.min()])) if steps.size else 1.0
