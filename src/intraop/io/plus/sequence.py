"""Reads PLUS sequence files: 2D frames, each with its time and transforms."""

from collections.abc import Mapping

import numpy as np

from intraop.errors import InputError
from intraop.geometry import Array
from intraop.io import limits
from intraop.io.images.pictures import to_grey
from intraop.io.metaimage_nrrd import Header, Samples
from intraop.io.plus.calibration import split_transform_name
from intraop.io.plus.poses import calibrated
from intraop.io.read_ahead import ReadAhead
from intraop.io.run import PLUS_IN_SLICER, Images, Link, Run, Scale, Tracking
from intraop.io.sources import reading


def open_sequence(header: Header, fixed: Mapping[Link, Array]) -> Run:
    channels, columns, rows, count = _shape(header)
    flips, notes = _flips(header)
    samples = Samples(header, count)

    def load(index: int) -> Array:
        image = to_grey(samples[index].reshape(rows, columns, channels))
        return np.ascontiguousarray(np.flip(image, flips))

    ahead = ReadAhead(load, count, in_order=True) if header.compressed else load
    with reading(header.path, "a PLUS sequence"):
        times = _column(header, "Timestamp", count, "nan").astype(float)
        scale = None
        if stored := header.fields.get("pixelspacingmm"):
            x, y = map(float, stored.split())
            scale = Scale((x, y), "recorded with the stream")
        usable = (_column(header, "ImageStatus", count, "OK") == "OK") & (
            _column(header, "Status", count, "OK") == "OK"
        )
        depth = next((name for name in header.frame_fields if "depth" in name.lower()), None)
        depths = None if depth is None else _column(header, depth, count, "").tolist()
        run = Run(
            header.path,
            "PLUS sequence",
            Images(count, (columns, rows), ahead, slicer_spacings=(PLUS_IN_SLICER,)),
            times if np.isfinite(times).all() else None,
            scale,
            Tracking(transforms=_transforms(header, count), depth_settings=depths),
        )
        return calibrated(run.noting(*notes), fixed, usable)


def _shape(header: Header) -> tuple[int, int, int, int]:
    path, sizes = header.path, header.sizes
    if not header.is_recording:
        raise InputError(f"{path} is a volume, not a run of 2D frames.")
    if 0 in sizes:
        poses = ", only poses" if header.frame_fields else ""
        raise InputError(f"{path} holds no images{poses}.")
    signal = header.fields.get("ultrasoundimagetype", "")
    orientation = header.fields.get("ultrasoundimageorientation", "")
    if signal.startswith("RF") or orientation[:2] in ("FM", "NM", "FU", "NU"):
        raise InputError(f"{path} holds raw RF signals, not B-mode images. Convert it in PLUS.")
    channels, *sizes = sizes if header.kinds[0] == "vector" else [1, *sizes]
    if len(sizes) == 4 and sizes[2] == 1:
        del sizes[2]
    if len(sizes) not in (2, 3) or not 1 <= channels <= 4 or header.kinds[0] == "list":
        raise InputError(f"{path} has the size {header.sizes}, which is not a run of 2D frames.")
    columns, rows, count = [*sizes, 1][:3]
    limits.check_frames(path, columns, rows, count)
    return channels, columns, rows, count


def _flips(header: Header) -> tuple[tuple[int, ...], list[str]]:
    """The axes to reverse for MF, the orientation that every PLUS calibration refers to."""
    orientation = header.fields.get("ultrasoundimageorientation", "")[:2].upper()
    known = {"MF": (), "UF": (1,), "MN": (0,), "UN": (0, 1)}
    if orientation in known:
        return known[orientation], []
    return (), ["The file states no image orientation, so its images are taken as they are (MF)."]


def _column(header: Header, name: str, count: int, default: str) -> Array:
    values = header.frame_fields.get(name, {})
    return np.array([values.get(index, default)[:40].upper() for index in range(count)])


def _transforms(header: Header, count: int) -> dict[Link, Array]:
    transforms: dict[Link, Array] = {}
    for name, values in header.frame_fields.items():
        link = split_transform_name(name.removesuffix("Transform"))
        if link is None or not name.endswith("Transform"):
            continue
        if len(transforms) == limits.TRANSFORMS:
            raise ValueError(f"it is over the limit of {limits.TRANSFORMS} transforms a frame")
        matrices = np.full((count, 16), np.nan)
        statuses = header.frame_fields.get(f"{name}Status", {})
        for index, text in values.items():
            # Windows prints a NaN as -nan(ind) or 1.#QNAN.
            sound = "(" not in text and "#" not in text
            if index < count and sound and statuses.get(index, "OK").upper() == "OK":
                if len(numbers := text.split()) != 16:
                    raise ValueError(f"{name} of frame {index} has {len(numbers)} numbers, not 16")
                matrices[index] = numbers
        transforms[link] = matrices.reshape(count, 4, 4)
    return transforms
