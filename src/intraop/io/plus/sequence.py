"""Reads PLUS sequence files: 2D frames, each with its time and transforms."""

from collections.abc import Mapping

import numpy as np

from intraop.errors import InputError
from intraop.geometry import Array
from intraop.io import limits
from intraop.io.images.pictures import to_grey
from intraop.io.metaimage_nrrd import Raster, Samples
from intraop.io.plus.calibration import Link, split_transform_name
from intraop.io.plus.poses import add_poses
from intraop.io.run import Run
from intraop.io.sources import reading


def open_sequence(raster: Raster, fixed: Mapping[Link, Array]) -> Run:
    channels, columns, rows, count = _shape(raster)
    flips, notes = _flips(raster)
    samples = Samples(raster, count)

    def load(index: int) -> Array:
        image = to_grey(samples[index].reshape(rows, columns, channels))
        return np.ascontiguousarray(np.flip(image, flips))

    run = Run(raster.path, "PLUS sequence", count, (columns, rows), load, notes=notes)
    with reading(raster.path, "a PLUS sequence"):
        times = _column(raster, "Timestamp", count, "nan").astype(float)
        run.times_s = times if np.isfinite(times).all() else None
        if stored := raster.fields.get("pixelspacingmm"):
            x, y = map(float, stored.split())
            run.spacing_mm, run.spacing_source = (x, y), "recorded with the stream"
        usable = (_column(raster, "ImageStatus", count, "OK") == "OK") & (
            _column(raster, "Status", count, "OK") == "OK"
        )
        depth = next((name for name in raster.frame_fields if "depth" in name.lower()), None)
        depths = None if depth is None else _column(raster, depth, count, "")
        add_poses(run, _transforms(raster, count), fixed, usable, depths)
    return run


def _shape(raster: Raster) -> tuple[int, int, int, int]:
    path, sizes = raster.path, raster.sizes
    if raster.is_slicer_sequence:
        raise InputError(
            f"{path} is a Slicer sequence, which holds no probe poses. "
            "Record with PLUS, or save it from Slicer as a sequence metafile (.igs.mha)."
        )
    if not raster.is_recording:
        raise InputError(f"{path} is a volume, not a run of 2D frames.")
    if 0 in sizes:
        poses = ", only poses" if raster.frame_fields else ""
        raise InputError(f"{path} holds no images{poses}.")
    signal = raster.fields.get("ultrasoundimagetype", "")
    orientation = raster.fields.get("ultrasoundimageorientation", "")
    if signal.startswith("RF") or orientation[:2] in ("FM", "NM", "FU", "NU"):
        raise InputError(f"{path} holds raw RF signals, not B-mode images. Convert it in PLUS.")
    channels, *sizes = sizes if raster.kinds[0] == "vector" else [1, *sizes]
    if len(sizes) == 4 and sizes[2] == 1:
        del sizes[2]
    if len(sizes) not in (2, 3) or not 1 <= channels <= 4 or raster.kinds[0] == "list":
        raise InputError(f"{path} has the size {raster.sizes}, which is not a run of 2D frames.")
    columns, rows, count = [*sizes, 1][:3]
    limits.check_frames(path, columns, rows, count)
    return channels, columns, rows, count


def _flips(raster: Raster) -> tuple[tuple[int, ...], list[str]]:
    """The axes to reverse for MF, the orientation that every PLUS calibration refers to."""
    orientation = raster.fields.get("ultrasoundimageorientation", "")[:2].upper()
    known = {"MF": (), "UF": (1,), "MN": (0,), "UN": (0, 1)}
    if orientation in known:
        return known[orientation], []
    return (), ["The file states no image orientation, so its images are taken as they are (MF)."]


def _column(raster: Raster, name: str, count: int, default: str) -> Array:
    values = raster.frame_fields.get(name, {})
    return np.array([values.get(index, default)[:40].upper() for index in range(count)])


def _transforms(raster: Raster, count: int) -> dict[Link, Array]:
    transforms: dict[Link, Array] = {}
    for name, values in raster.frame_fields.items():
        link = split_transform_name(name.removesuffix("Transform"))
        if link is None or not name.endswith("Transform"):
            continue
        if len(transforms) == limits.TRANSFORMS:
            raise ValueError(f"it is over the limit of {limits.TRANSFORMS} transforms a frame")
        matrices = np.full((count, 16), np.nan)
        statuses = raster.frame_fields.get(f"{name}Status", {})
        for index, text in values.items():
            # Windows prints a NaN as -nan(ind) or 1.#QNAN.
            sound = "(" not in text and "#" not in text
            if index < count and sound and statuses.get(index, "OK").upper() == "OK":
                if len(numbers := text.split()) != 16:
                    raise ValueError(f"{name} of frame {index} has {len(numbers)} numbers, not 16")
                matrices[index] = numbers
        transforms[link] = matrices.reshape(count, 4, 4)
    return transforms
