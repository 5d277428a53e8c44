"""3D Slicer's own sequence file, ``.seq.nrrd``, when it holds one slice a frame."""

from functools import cache
from urllib.parse import unquote

import numpy as np

from intraop.errors import InputError
from intraop.geometry import Array
from intraop.io import limits
from intraop.io.images.pictures import to_grey
from intraop.io.metaimage_nrrd import Header, Samples
from intraop.io.run import Images, Run, Scale, Tracking
from intraop.io.sources import reading

_NO_POSES = (
    "a Slicer sequence holds none. Record with PLUS, or save it from Slicer as a sequence "
    "metafile (.igs.mha)"
)


def open_slicer_sequence(header: Header) -> Run:
    path, sizes, kinds = header.path, header.sizes, header.kinds
    if not header.is_recording:
        raise InputError(f"{path} is a sequence of volumes, not of 2D frames.")
    axis = kinds.index("list")
    spatial = [size for size, kind in zip(sizes, kinds, strict=True) if kind == "domain"]
    plane = [0, 1] if spatial[2] == 1 else [n for n in range(3) if n != spatial.index(1)]
    (columns, rows), count = (spatial[n] for n in plane), sizes[axis]
    limits.check_frames(path, columns, rows, count)
    last = axis == len(sizes) - 1
    if not last:  # Each pixel's frames lie together, so one frame needs the whole file.
        limits.check_voxels(path, sizes, header.dtype.itemsize)
    samples = Samples(header, count if last else 1)
    whole = cache(lambda: np.moveaxis(samples[0].reshape(sizes[::-1]), -1 - axis, 0))

    def load(index: int) -> Array:
        image = samples[index] if last else whole()[index].copy()
        return to_grey(image.reshape(rows, columns, -1))

    with reading(path, "a Slicer sequence"):
        grid = header.world_from_voxel() if "space" in header.fields else np.eye(4)
        times_s = _times(header, axis)
    x, y = np.linalg.norm(grid[:3, plane], axis=0).tolist()
    steps = (*np.copysign((x, y), np.diag(grid)[:2]).tolist(), 1.0)
    return Run(
        path,
        "Slicer sequence",
        Images(
            count,
            (columns, rows),
            load,
            slicer_spacings=(steps,),
            slicer_origin=(*grid[:3, 3].tolist(),),
        ),
        times_s,
        None
        if x == y == 1
        else Scale((x, y), "the sequence's spacing, which may be the detector's"),
        Tracking(fault=_NO_POSES),
    )


def _times(header: Header, axis: int) -> Array | None:
    """The index, unless it is text or counts frames."""
    values = unquote(header.fields.get(f"axis{axis}indexvalues", "")).split()
    name, unit = (
        [*header.fields.get(key, "").split('"')[1::2], *[""] * 5][axis].lower()
        for key in ("labels", "units")
    )
    numeric = header.fields.get(f"axis{axis}indextype", "numeric") == "numeric"
    if not numeric or name not in ("", "time") or len(values) != header.sizes[axis]:
        return None
    times = np.array(values, float)
    if unit in ("s", "ms"):
        return times / (1000 if unit == "ms" else 1)
    return times if (times % 1).any() else None
