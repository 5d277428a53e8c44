"""CT series and DICOM segmentations, placed by the position of each slice."""

from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

from intraop.errors import InputError
from intraop.geometry import Array, Volume
from intraop.geometry.transforms import affine
from intraop.io import limits
from intraop.io.dicom.file import DicomFile
from intraop.io.dicom.index import Series, Slice, orientation, position
from intraop.io.sources import reading
from intraop.io.volumes.segments import Segment

_MEASURES = "PixelMeasuresSequence"


def series_grid(path: Path, series: Series) -> tuple[Array, Array]:
    """``world_from_voxel`` and each slice's index. A tilted gantry gives a sheared grid."""
    with reading(path, "a DICOM volume"):
        if len(series.slices) < 2:
            raise InputError(f"{path} holds one slice. Give the folder of the whole series.")
        grid, places = _grid(path, series.slices, gaps=False)
    limits.check_voxels(path, [*series.first.size, len(places)])
    return grid, places


def read_series(path: Path, series: Series) -> Volume:
    grid, places = series_grid(path, series)
    with reading(path, "a DICOM volume"):
        group = "PixelValueTransformationSequence"
        scales = np.array(
            [
                (f.value("RescaleSlope", group, n) or 1, f.value("RescaleIntercept", group, n) or 0)
                for f, n in series.slices
            ],
            dtype=float,
        )
        whole = series.first.modality == "CT" and (scales == scales.round()).all()
        array = np.empty((len(places), *series.first.size[::-1]), np.int16 if whole else np.float32)
        for (file, frame), place, scale in zip(series.slices, places, scales, strict=True):
            values = file.pixels(frame) * np.float32(scale[0]) + np.float32(scale[1])
            array[place] = values.clip(-(2**15), 2**15 - 1) if whole else values
    return Volume(array, grid)


def dicom_segments(series: Series) -> list[Segment]:
    file, header = series.first, series.first.header
    with reading(file.path, "a DICOM segmentation"):
        grid, places = _grid(file.path, series.slices, gaps=True)
        shape = (int(places.max()) + 1, *file.size[::-1])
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
            return Volume(mask, grid)

        return [
            Segment(
                str(item.get("SegmentLabel", "")),
                item.SegmentNumber,
                partial(load, item.SegmentNumber),
                file if label_map else None,
                header.get("FrameOfReferenceUID"),
            )
            for item in header.SegmentSequence
            if item.SegmentNumber
        ]


def _grid(path: Path, slices: list[Slice], gaps: bool) -> tuple[Array, Array]:
    """With ``gaps``, slices may repeat and be left out, as a segmentation's empty ones are."""
    found = [position(*each) for each in slices]
    axes = orientation(*slices[0])
    spacings = [file.value("PixelSpacing", _MEASURES, frame) for file, frame in slices]
    if any(value is None for value in found + spacings) or not axes.any():
        raise InputError(f"{path} does not state the position and pixel size of every slice.")
    if not np.allclose(np.array(spacings, float), np.array(spacings[0], float), rtol=1e-3):
        raise InputError(f"{path} has slices of different pixel sizes.")
    positions, normal = np.array(found), np.cross(*axes)
    heights = positions @ normal
    origin, last = positions[heights.argmin()], positions[heights.argmax()]
    steps = np.diff(np.sort(heights))
    if gaps:
        steps = steps[steps > 0.01]
        step = _segmentation_step(slices[0][0], steps)
        count = round(np.ptp(heights) / step)
    else:
        count = len(slices) - 1
        step = np.ptp(heights) / count
    if step < 1e-3:
        raise InputError(f"{path} has all its slices in one place.")
    between = (last - origin) / count if count else normal * step
    places = np.rint((heights - heights.min()) / (between @ normal)).astype(int)
    misplaced = np.linalg.norm(origin + places[:, None] * between - positions, axis=1).max()
    if misplaced > max(0.05 * step, 0.06) or not (gaps or len(set(places)) == len(places)):
        raise InputError(
            f"{path} has a missing slice or uneven steps: its slices are from {steps.min():.3g} "
            f"to {steps.max():.3g} mm apart. Export the whole series, or resample it in Slicer."
        )
    row_mm, column_mm = map(float, spacings[0])
    columns = [axes[0] * column_mm, axes[1] * row_mm, between]
    return affine(np.column_stack(columns), origin), places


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
    return float(np.median(steps[steps < 1.5 * steps.min()])) if steps.size else 1.0
